"""The speed benchmark: our envs beside CartPole. Its method is in docs/methods.md.

The workload `random` replays random legal moves, which makes short games and many resets. `greedy`
replays that agent's moves, which makes long games.
"""

import importlib.util
import os
import platform
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from importlib import metadata
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

import easthaven_agents
from easthaven_agents.tables import Table
from easthaven_env import ACTIONS, ENV_ID, OBSERVATION_SIZE, sample_actions

FORMAT, VERSION = "easthaven-bench", 1
BATCHES = 1, 4, 16, 64, 256, 1024, 4096, 16384
MAIN, LARGE = 1024, 16384
WORKLOADS = "random", "greedy"
VECTOR = "Easthaven vector"


@dataclass(frozen=True)
class Case:
    """One thing to time: `run` takes `steps` steps over all its games, after an untimed `reset`."""

    env: str
    batch: int
    steps: int
    run: Callable[[], object]
    reset: Callable[[], object] = tuple
    workload: str = "random"
    sampling: bool = False
    bytes_per_step: int = OBSERVATION_SIZE + ACTIONS


@cache
def _record(workload: str, batch: int, steps: int, autoreset: str) -> np.ndarray:
    """A workload's actions from seed 0, so that replaying them times the env and not the player."""
    env = gym.make_vec(ENV_ID, batch, autoreset_mode=autoreset)
    greedy, rng = easthaven_agents.load("greedy"), np.random.default_rng(0)
    obs, info = env.reset(seed=0)
    actions = np.empty((steps, batch), np.int64)
    for step in range(steps):
        masks = info["action_mask"]
        actions[step] = sample_actions(masks, rng) if workload == "random" else greedy(obs, masks)
        obs, *_, info = env.step(actions[step])
    return actions


def _step_vector(env: Any, actions: Any, sample: Any) -> None:
    for action in actions:
        result = env.step(action)
        if sample:
            sample(result[4])


def _step_single(env: Any, actions: Any, sample: Any) -> None:
    for action in actions:
        _, _, terminated, truncated, info = env.step(action)
        if terminated or truncated:
            _, info = env.reset()
        if sample:
            sample(info)


def _stepping(name: str, env: Any, actions: Any, sample: Any, **labels: Any) -> Iterator[Case]:
    """A replay of `actions`, and one that also pays for `sample(info)` at each step."""
    batch, reset = actions.shape[1], partial(env.reset, seed=0)
    if isinstance(env, gym.Env):
        run = partial(_step_single, env, actions[:, 0].tolist())
    else:
        run = partial(_step_vector, env, actions)
    yield Case(name, batch, actions.size, partial(run, None), reset, **labels)
    yield Case(name, batch, actions.size, partial(run, sample), reset, sampling=True, **labels)


def _ours(name: str, env: Any, steps: int) -> Iterator[Case]:
    rng = np.random.default_rng(0)
    batch, autoreset = (1, "SameStep") if isinstance(env, gym.Env) else (env.num_envs, "NextStep")

    def sample(info: dict[str, Any]) -> Any:
        return sample_actions(info["action_mask"], rng)

    for workload in WORKLOADS:
        actions = _record(workload, batch, steps, autoreset)
        yield from _stepping(name, env, actions, sample, workload=workload)


def _cartpole(name: str, env: Any, steps: int, size: int | None) -> Iterator[Case]:
    rng = np.random.default_rng(0)
    actions = rng.integers(2, size=(steps, size or 1))
    return _stepping(name, env, actions, lambda _: rng.integers(2, size=size), bytes_per_step=16)


def _sb3(steps: int) -> Iterator[Case]:
    """Each step fetches the masks as MaskablePPO does."""
    from sb3_contrib.common.maskable.utils import get_action_masks
    from stable_baselines3.common.vec_env import DummyVecEnv

    from easthaven_env.sb3 import EasthavenVecEnv

    def run(env: Any, actions: Any) -> None:
        for action in actions:
            get_action_masks(env)
            env.step(action)

    def reset(env: Any) -> None:
        env.seed(0)
        env.reset()

    actions = _record("random", MAIN, steps, "SameStep")
    for name, env in (
        ("Easthaven SB3 adapter", EasthavenVecEnv(MAIN)),
        ("Easthaven in DummyVecEnv", DummyVecEnv([partial(gym.make, ENV_ID)] * MAIN)),
    ):
        yield Case(name, MAIN, actions.size, partial(run, env, actions), partial(reset, env))


def cases(quick: bool = False) -> Iterator[Case]:
    """`quick` takes few steps, and leaves out the other batch sizes, threads and SB3."""
    steps, single_steps = (20, 500) if quick else (200, 10_000)
    for batch in [MAIN] if quick else BATCHES:
        yield from _ours(VECTOR, gym.make_vec(ENV_ID, batch), max(steps, single_steps // batch))
    yield from _ours("Easthaven single", gym.make(ENV_ID), single_steps)
    yield from _cartpole("CartPole vector", gym.make_vec("CartPole-v1", MAIN), steps, MAIN)
    yield from _cartpole("CartPole single", gym.make("CartPole-v1"), single_steps, None)
    if not quick:
        yield from _ours(f"{VECTOR}, 2 threads", gym.make_vec(ENV_ID, LARGE, num_threads=2), steps)
        if importlib.util.find_spec("sb3_contrib"):
            yield from _sb3(80)


def measure(
    cases: Sequence[Case], repeats: int = 9, progress: Callable[[float], object] = lambda _: None
) -> dict[str, Any]:
    """Run the cases in turn, over and over, so that the machine's moods touch all of them alike."""
    times = np.zeros((len(cases), repeats + 1, 2))
    for repeat in range(repeats + 1):
        for index, case in enumerate(cases):
            case.reset()
            wall, cpu = time.perf_counter(), time.process_time()
            case.run()
            times[index, repeat] = time.perf_counter() - wall, time.process_time() - cpu
            progress(1 / times[..., 0].size)
    measured = []
    for case, seconds in zip(cases, times[:, 1:], strict=True):  # The first round warms up.
        low, median, high = np.percentile(case.steps / seconds[:, 0], [25, 50, 75]).round().tolist()
        wall_ns, cpu_ns = (np.median(seconds, axis=0) / case.steps * 1e9).round(1).tolist()
        labels = {name: value for name, value in vars(case).items() if not callable(value)}
        rates = {"steps_per_second": median, "quartiles": [low, high]}
        measured.append(labels | rates | {"wall_ns": wall_ns, "cpu_ns": cpu_ns})
    header = {"format": FORMAT, "version": VERSION, "machine": describe_machine()}
    return header | {"repeats": repeats, "cases": measured}


def describe_machine() -> dict[str, Any]:
    """The processor, and the versions that bear on speed."""
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return {
        "processor": names[0] if names else platform.processor() or platform.machine(),
        "cores": os.cpu_count(),
        "system": platform.system(),
        "python": platform.python_version(),
    } | {name: metadata.version(name) for name in ("gymnasium", "numba", "numpy")}


def _short(rate: float) -> str:
    return f"{rate / 1e6:.3g}M" if rate >= 999_500 else f"{rate / 1e3:.3g}k"


def speed_table(results: dict[str, Any]) -> Table:
    """What `measure` returned, with a row for each env, batch size and workload."""
    rows: dict[tuple[str, ...], list[str]] = {}
    for case in results["cases"]:
        labels = case["env"], f"{case['batch']:,}", case["workload"]
        rate, quartiles = _short(case["steps_per_second"]), map(_short, case["quartiles"])
        if case["sampling"]:
            rows[labels][-1] = rate
        else:
            rows[labels] = [*labels, rate, "-".join(quartiles), f"{case['cpu_ns']:,.0f}", "-"]
    machine = ", ".join(f"{name} {value}" for name, value in results["machine"].items())
    header = "Env", "Games", "Workload", "Steps/s", "Quartiles", "CPU ns a step", "With sampling"
    return Table(f"Medians of {results['repeats']} runs; {machine}", header, [*rows.values()])
