"""The benchmark beside OpenSpiel, and the time that first use takes from an empty kernel cache."""

import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from itertools import cycle
from typing import Any

from easthaven_agents.plots import AMBER, BLUE, panels, picture
from easthaven_agents.tables import Table
from easthaven_env._util.checks import require
from easthaven_experiments import bench
from tools.studies import Parts

_EXAMPLE = """
import gymnasium as gym, easthaven_agents, easthaven_env
env = gym.make("easthaven_env:Easthaven-v0", deals="train")
obs, info = env.reset(seed=7)
env.step(env.action_space.sample(info["action_mask"]))
easthaven_env.evaluate(easthaven_agents.load("greedy"), "validation")
"""
_COMMAND = "-m", "easthaven_experiments"
FIRST_USES = {
    "A step, then `greedy` on `validation`": ("-c", _EXAMPLE),
    "`evaluate planner`, 100 deals": (*_COMMAND, "evaluate", "planner", "--deals", "0-99"),
    "`evaluate expert`, 2 deals": (*_COMMAND, "evaluate", "expert", "--deals", "0-1"),
    "The first update of `easthaven train`": (*_COMMAND, "train", "--steps", "1"),
}


def _open_spiel(steps: int) -> Iterator[bench.Case]:
    """Klondike by its fastest Python path: the observer writes into a reused buffer."""
    game = require("pyspiel", "peers").load_game("solitaire")
    observer = require("open_spiel.python.observation", "peers").make_observation(game)
    rng, history = random.Random(0), []

    def play(choose: Any, draw: Any) -> None:
        state, done = game.new_initial_state(), 0
        while done < steps:
            if state.is_terminal():
                state = game.new_initial_state()
            elif state.is_chance_node():  # Cards are drawn as they turn up; that is not a step.
                state.apply_action(draw(state))
            else:
                observer.set_from(state, 0)
                state.apply_action(choose(state.legal_actions()))
                done += 1

    def note(options: list[int]) -> int:
        history.append(rng.choice(options))
        return history[-1]

    def replay() -> None:
        recorded = iter(history)
        play(lambda _: next(recorded), lambda _: next(recorded))

    play(note, lambda state: note(state.legal_actions()))
    sampled = partial(play, rng.choice, lambda state: rng.choice(state.legal_actions()))
    size = observer.tensor.nbytes
    yield bench.Case("OpenSpiel solitaire", 1, steps, replay, bytes_per_step=size)
    yield bench.Case("OpenSpiel solitaire", 1, steps, sampled, sampling=True, bytes_per_step=size)


def _cold_starts(jobs: int) -> dict[str, Any]:
    seconds: dict[str, list[float]] = {use: [] for use in FIRST_USES}
    for use, arguments in [*FIRST_USES.items()] * 3:
        with tempfile.TemporaryDirectory() as folder:
            began, variables = time.perf_counter(), os.environ | {"NUMBA_CACHE_DIR": folder}
            subprocess.check_output([sys.executable, *arguments], cwd=folder, env=variables)
            seconds[use].append(round(time.perf_counter() - began, 2))
    times = {use: {"ours": spent} for use, spent in seconds.items()}
    return {"machine": bench.describe_machine(), "seconds": times}


PARTS: Parts = {
    "bench": lambda jobs: bench.measure([*bench.cases(), *_open_spiel(10_000)]),
    "cold starts": _cold_starts,
}


def tables(results: dict[str, Any]) -> dict[str, Table]:
    shown = [
        case
        for case in results["bench"]["cases"]
        if case["workload"] == "random" and case["batch"] in (1, bench.MAIN, bench.LARGE)
    ]
    speed = bench.speed_table(results["bench"] | {"cases": shown})
    cold = [
        [use, f"{statistics.median(times['ours']):.1f}"]
        for use, times in results["cold starts"]["seconds"].items()
    ]
    return {
        "speed": speed.columns("Games", "Steps/s", "With sampling"),
        "cold-starts": Table("", ["From an empty cache", "Seconds"], cold),
    }


def pictures(results: dict[str, Any]) -> dict[str, bytes]:
    """Steps a second by the size of the batch."""
    figure, (axes,) = panels(1, 4.2)
    lines: dict[str, dict[int, float]] = {}
    for case in results["bench"]["cases"]:
        if not case["sampling"] and (case["workload"] == "random" or case["env"] == bench.VECTOR):
            label = case["env"] + ", greedy play" * (case["workload"] == "greedy")
            lines.setdefault(label, {})[case["batch"]] = case["steps_per_second"]
    for (label, rates), marker in zip(lines.items(), cycle("osP^vXD*hp")):
        style = marker + "-" * (len(rates) > 1)
        colour = BLUE if label.startswith("Easthaven") else AMBER
        axes.plot([*rates], [*rates.values()], style, color=colour, label=label, markersize=5)
    axes.set(xscale="log", yscale="log", xlabel="Games in a batch", ylabel="Steps per second")
    axes.set_xticks(bench.BATCHES, [f"{n:,}" for n in bench.BATCHES])
    axes.set_xticks([], minor=True)
    axes.set_title("Step alone. The peers, in amber, are different games.")
    axes.grid(alpha=0.25)
    figure.legend(loc="outside right center", frameon=False, fontsize=9)
    return {"speed": picture(figure)}
