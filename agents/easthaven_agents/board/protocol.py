"""What a learner is given, what it must yield, and the deals that it is scored on."""

import platform
import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from easthaven_env import TASKS, EasthavenError, Policy, Report, __version__, evaluate
from easthaven_env._util.checks import brief, one_of, whole_number
from easthaven_env.engine.table import LEVELS
from easthaven_env.game.tasks import TASK_ARGUMENTS
from easthaven_env.game.verdicts import verdicts_at

STEPS, GAMES, CURVE_GAMES, SEEDS = 1_000_000, 2000, 1000, range(5)
MAX_POINTS = 1000
LABELS = dict(zip(TASKS, [*(f"Level {n + 1}" for n in range(LEVELS)), "Open"], strict=True))
_LIBRARIES = "numpy", "numba", "gymnasium", "torch", "jax", "stable_baselines3", "sb3_contrib"

Learner = Callable[[str, int, int], Iterable[tuple[int, Policy]]]


class Point(NamedTuple):
    """A yielded policy's games on the curve's deals."""

    steps: int
    wins: int
    foundation_cards: float


@dataclass(frozen=True)
class Run:
    """One learner on one task with one seed. docs/files.md describes each field."""

    learner: str
    uses_knowledge: bool
    task: str
    seed: int
    steps: int
    games: int
    versions: dict[str, str]
    cpu_seconds: float
    curve: list[Point]
    truncations: int
    illegal_moves: int
    foundation_cards: list[int]

    @property
    def curve_games(self) -> int:
        return min(self.games, CURVE_GAMES)

    def outcomes(self, games: int) -> NDArray[np.float64]:
        """Whether it won each winnable deal among the first `games`."""
        won = np.array(self.foundation_cards[:games]) == 52
        return won[winnable(self.task)[:games]].astype(np.float64)


def level_of(task: str) -> int:
    return TASK_ARGUMENTS[task].get("level", LEVELS)


def deals_of(task: str, name: str, games: int) -> str:
    return f"level{level_of(task)}:{name}[:{games}]"


@cache
def winnable(task: str) -> NDArray[np.bool_]:
    return np.array([verdict == "winnable" for verdict in verdicts_at(level_of(task)).values()])


def check_games(games: Any) -> int:
    """Verdicts ship for `GAMES` deals of each level, and an interval needs two winnable ones."""
    fewest = max(int(np.flatnonzero(winnable(task))[1]) + 1 for task in TASKS)
    return whole_number("games", games, fewest, GAMES)


def parse_tasks(tasks: str | Iterable[str]) -> list[str]:
    """Env ids, or their short names `level1` to `level5` and `open`, in the scoreboard's order."""
    listed = [tasks] if isinstance(tasks, str) or not isinstance(tasks, Iterable) else list(tasks)
    if not all(isinstance(text, str) for text in listed):
        raise EasthavenError(f"tasks are env ids such as {TASKS[0]}, not {brief(tasks)}")
    known = {label.replace(" ", "").lower(): task for task, label in LABELS.items()}
    known |= {task.lower(): task for task in TASKS}
    words = re.findall(r"[^\s,;]+", " ".join(listed).replace("easthaven_env:", ""))
    chosen = {known.get(word.lower()) or one_of("task", word, TASKS) for word in words}
    if not chosen:
        raise EasthavenError("give at least one task")
    return [task for task in TASKS if task in chosen]


def play(policy: Policy, task: str, name: str, games: int) -> Report:
    reveal = TASK_ARGUMENTS[task].get("reveal", False)
    return evaluate(policy, deals_of(task, name, games), reveal=reveal, batch_size=games)


def _yielded(learn: Learner, task: str, seed: int, budget: int) -> Iterator[tuple[int, Policy]]:
    items = learn(task, seed, budget)
    if not isinstance(items, Iterable):
        raise EasthavenError(f"the learner must yield (steps, policy), but returned {brief(items)}")
    before, count = 0, 0
    for count, item in enumerate(items, 1):
        if not isinstance(item, tuple | list) or len(item) != 2:
            raise EasthavenError(f"the learner must yield (steps, policy), not {brief(item)}")
        steps = whole_number("the steps that the learner yields", item[0], 0, float("inf"))
        if steps > budget:
            raise EasthavenError(f"the learner took {steps:,} steps, over its budget of {budget:,}")
        if steps < before:
            raise EasthavenError(f"the learner went back from {before:,} steps to {steps:,}")
        if count > MAX_POINTS:
            raise EasthavenError(f"the learner yielded over the limit of {MAX_POINTS:,} policies")
        yield (before := steps), item[1]
    if not count:
        raise EasthavenError("the learner yielded nothing")


def _versions() -> dict[str, str]:
    loaded = {name: getattr(sys.modules.get(name), "__version__", None) for name in _LIBRARIES}
    ours = {"easthaven-env": __version__, "python": platform.python_version()}
    return ours | {name: str(version) for name, version in loaded.items() if version}


def run_once(
    learn: Learner, name: str, uses_knowledge: bool, task: str, seed: int, steps: int, games: int
) -> Run:
    """Train and score. Each policy is played as it is yielded, and the last again at the end."""
    curve, seconds, began = {}, 0.0, time.process_time()
    with closing(_yielded(learn, task, seed, steps)) as policies:  # type: ignore[type-var]
        for so_far, policy in policies:
            seconds += time.process_time() - began
            report = play(policy, task, "validation", min(games, CURVE_GAMES))
            curve[so_far] = Point(so_far, report.wins, round(report.foundation_cards, 3))
            began = time.process_time()
    report = play(policy, task, "benchmark", games)
    return Run(
        name, uses_knowledge, task, seed, steps, games, _versions(), round(seconds, 1),
        list(curve.values()), report.truncations, report.illegal_moves,
        [row.foundation_cards for row in report.rows],
    )  # fmt: skip
