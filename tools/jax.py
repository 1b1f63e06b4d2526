"""The JAX env on a CPU and on a GPU: equality with the compiled env, speed, and the PPO example."""

import runpy
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import count, groupby, product
from operator import itemgetter
from typing import Any

from easthaven_env import EasthavenError, Rules, evaluate
from easthaven_env._util.checks import require
from easthaven_experiments.bench import jax_env
from easthaven_experiments.bench.timing import describe_machine, measure
from easthaven_experiments.formatting import Table, rate
from tools.studies import Parts

# The steps of each player, under each of 8 rule mixes and 2 sets of arguments: 10**8 in all.
STEPS = {"random": 2_000_000, "greedy": 2_000_000, "sloppy": 2_000_000, "wanderer": 250_000}
WEIGHTS = {"flip": 0.1, "foundation": 0.03, "step": -0.001, "win": 2.7}
ARGUMENTS: tuple[dict[str, Any], ...] = (
    {},
    {"allow_repeats": True, "reveal": True, "reward": WEIGHTS, "max_episode_steps": 150},
)
DEALS_A_RUN = 2**14
BATCHES = {"cpu": (1024,), "gpu": (1024, 8192, 65536)}
GPU_STEPS, GOAL = [5_000_000 * 2**power for power in range(5)], 0.4


def _equality(device: str, jobs: int) -> dict[str, Any]:
    from tools.lockstep import play_both

    def play(seed: int, run: tuple[int, dict[str, Any], str]) -> Counter[str]:
        bits, arguments, style = run
        deals = range(seed * DEALS_A_RUN, (seed + 1) * DEALS_A_RUN)
        steps, rules = STEPS[style], Rules.from_bits(bits)
        games = steps // 1000  # So that each plays well past the step limit.
        return play_both(deals, games, steps, style, seed, rules=rules, **arguments)

    with ThreadPoolExecutor(max(jobs, 1)) as pool:  # Threads can share a GPU and its compiled code.
        counts = pool.map(play, count(), product(range(8), ARGUMENTS, STEPS))
        return dict(sum(counts, Counter[str]()))


def _speed(device: str, jobs: int) -> dict[str, Any]:
    cases = []
    for batch in BATCHES[device]:
        cases += measure(list(jax_env.scanned_cases(batch, 200)), 9, lambda _: None)
    return {"cases": cases, "first_step_seconds": jax_env.first_step_seconds()}


def _ppo(device: str, jobs: int) -> dict[str, Any]:
    """On a GPU, runs of twice the steps each, up to the first that wins GOAL of `validation`."""
    require("optax", "jax")
    example = runpy.run_path("examples/jax_ppo.py")
    settings = example["ON_A_GPU"] if device == "gpu" else example["Settings"]()
    runs = []
    for steps in GPU_STEPS if device == "gpu" else [settings.steps]:
        require("jax", "jax").clear_caches()  # So that every run pays to compile.
        params, costs = example["train"](settings._replace(steps=steps))
        report = evaluate(example["likeliest"](params), "validation", batch_size=1024)
        runs.append(report.summary() | {"training": costs})
        if report.win_rate >= GOAL:
            break
    return {"settings": settings._asdict(), "runs": runs}


def _on(device: str, measurement: Any, jobs: int) -> dict[str, Any]:
    jax = require("jax", "jax")
    if jax.default_backend() != device:
        hint = "set JAX_PLATFORMS=cpu" if device == "cpu" else "it finds no GPU"
        raise EasthavenError(f"this part needs JAX to run on a {device.upper()}; {hint}")
    machine = describe_machine() | {"jax": jax.__version__}
    name = jax.devices()[0].device_kind if device == "gpu" else f"{machine['cores']} CPU cores"
    return measurement(device, jobs) | {"device": name, "machine": machine}


PARTS: Parts = {
    f"{device}/{name}": partial(_on, device, measurement)
    for device in ("cpu", "gpu")
    for name, measurement in (("equality", _equality), ("speed", _speed), ("ppo", _ppo))
}


def tables(results: dict[str, Any]) -> dict[str, Table]:
    def parts(name: str) -> list[Any]:
        return [result for part, result in results.items() if part.endswith(name)]

    events = "steps", "games", "wins", "truncated", "masked_actions"
    equality = [[part["device"], *(f"{part[e]:,}" for e in events)] for part in parts("equality")]
    speed, ppo = [], []
    for part in parts("speed"):
        for batch, cases in groupby(part["cases"], itemgetter("batch")):
            rates = (f"{case['steps_per_second'] / 1e6:.3g}M" for case in cases)
            random, greedy, pgx, sampled = rates
            speed.append([part["device"], f"{batch:,}", random, greedy, sampled, pgx])
    for part in parts("ppo"):
        for run in part["runs"]:
            costs = run["training"]
            row = [part["device"], f"{costs['steps']:,}"]
            row += [f"{costs[name]:.0f}" for name in ("compile_seconds", "train_seconds")]
            ppo.append([*row, f"{costs['steps'] / costs['train_seconds']:,.0f}", rate(run)])
    return {
        "jax-equality": (
            ["Device", "Equal steps", "Games", "Won", "Truncated", "Masked actions"],
            equality,
        ),
        "jax-speed": (
            ["Device", "Games", "Random play", "Greedy play", "With sampling", "Pgx 2048"],
            speed,
        ),
        "jax-ppo": (
            ["Device", "Steps", "Compiling (s)", "Training (s)", "Steps/s", "Wins (95% interval)"],
            ppo,
        ),
    }
