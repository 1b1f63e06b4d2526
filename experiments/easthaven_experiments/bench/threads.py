"""What a second thread can gain on this machine, measured with parts of a step's work."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import gymnasium as gym
import numpy as np

from easthaven_env import ENV_ID
from easthaven_env.engine import single
from easthaven_env.engine.table import TABLE
from easthaven_experiments.bench.ours import BYTES, record, step_vector
from easthaven_experiments.bench.timing import Case

ARITHMETIC = "Shuffles that stay in the cache"
MEMORY = "Plain copies of a step's bytes"
APART = "Two half-size envs that never wait for each other"
CONTROLS = ARITHMETIC, MEMORY, APART

Job = Callable[[], object]


def _in_turn(jobs: Sequence[Job]) -> None:
    for job in jobs:
        job()


def _at_once(jobs: Sequence[Job]) -> None:
    with ThreadPoolExecutor(1) as pool:
        second = pool.submit(jobs[1])
        jobs[0]()
        second.result()


def _shuffles(count: int) -> Job:
    numbers = np.arange(4096, dtype=np.uint64)
    rows = np.zeros(len(numbers), np.int64)
    job = partial(single.lay_out_numbers, np.zeros(4, TABLE)[1:], rows, numbers)
    return partial(_in_turn, [job] * (count // len(numbers)))


def _copies(games: int, steps: int) -> Job:
    """Two outputs take turns, as a caller who holds the last step's makes them."""
    source, *outputs = np.ones((3, games, BYTES), np.uint8)
    return partial(_in_turn, [partial(np.copyto, outputs[i % 2], source) for i in range(steps)])


def control_cases(batch: int, steps: int) -> Iterator[Case]:
    """Each control is two equal jobs, run by one thread and then by two."""
    half = batch // 2
    envs = [gym.make_vec(ENV_ID, half) for _ in range(2)]
    actions = record("random", half, steps, "NextStep")
    reset = partial(_in_turn, [partial(env.reset, seed=0) for env in envs])
    controls: dict[str, tuple[Job, list[Job]]] = {
        ARITHMETIC: (tuple, [_shuffles(half * steps) for _ in envs]),
        MEMORY: (tuple, [_copies(half, steps) for _ in envs]),
        APART: (reset, [partial(step_vector, env, actions) for env in envs]),
    }
    for name, (prepare, jobs) in controls.items():
        for label, way in (name, _in_turn), (f"{name}, 2 threads", _at_once):
            yield Case(label, batch, "random", False, 0, batch * steps, prepare, partial(way, jobs))
