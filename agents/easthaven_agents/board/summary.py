"""What the scoreboard's runs show: scores, their summary over tasks, and who improves on whom."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from itertools import combinations
from statistics import fmean
from typing import Any

import numpy as np

from easthaven_agents.board.figure import curves_figure
from easthaven_agents.board.protocol import GAMES, LABELS, SEEDS, STEPS, Run
from easthaven_agents.methods.results import MethodResult, Played, method_result, picture_kind
from easthaven_agents.plots import picture
from easthaven_env import TASKS
from easthaven_env._util.checks import require
from easthaven_env._util.files import PathLike, write_atomically

_RESAMPLES = 10_000
Interval = tuple[float, float] | None


@dataclass(frozen=True)
class LearnerResult:
    """One learner on the scoreboard.

    Attributes:
        name: Its name.
        tasks: For each env id that it ran, its seeds and their mean. Every `win_rate` here is a
            share of the deals that are known to be winnable.
        iqm: The interquartile mean of all its runs' scores. Tasks differ greatly, so it compares
            only with that of a learner on the same ones. Tables show it only if all six ran.
        interval: The 95% interval of `iqm`, by a bootstrap of the seeds within each task. None if
            a task has fewer than three seeds.
        off_protocol: Each way in which its runs depart from the protocol, in words.
        uses_knowledge: Whether it is marked as using knowledge of the game.
    """

    name: str
    tasks: dict[str, MethodResult]
    iqm: float
    interval: Interval
    off_protocol: tuple[str, ...]
    uses_knowledge: bool


@dataclass(frozen=True)
class Improvement:
    """Two learners, on the tasks and deals that both ran.

    Attributes:
        first: One learner's name.
        second: The other's.
        probability: The chance that a run of the first scores above a run of the second, on a task
            drawn at random. A tie counts as a half.
        interval: Its 95% interval, as for `LearnerResult.interval`.
    """

    first: str
    second: str
    probability: float
    interval: Interval


@dataclass(frozen=True, repr=False)
class Scoreboard:
    """What `scoreboard` returns. Printing it gives a line for each learner.

    Attributes:
        learners: A result for each learner by its name, the reference ones first.
        improvements: One for each pair that shares a task, the later learner first.
    """

    learners: dict[str, LearnerResult]
    improvements: tuple[Improvement, ...]
    _runs: Mapping[str, Sequence[Run]] = field(compare=False)

    def summary(self) -> dict[str, Any]:
        """Return every attribute as data that is ready for JSON."""
        return {
            "learners": {name: asdict(result) for name, result in self.learners.items()},
            "improvements": [asdict(pair) for pair in self.improvements],
        }

    def plot(self, path: PathLike) -> None:
        """Draw each task's learning curves: wins and foundation cards on the `validation` deals.

        Args:
            path: A `.png`, `.svg` or `.pdf` file, which is replaced if it exists.

        Raises:
            EasthavenError: If the name has another ending, or the `plot` extra is missing.
        """
        kind = picture_kind(path)
        write_atomically(path, picture(self._figure(), kind))

    def _figure(self) -> Any:
        return curves_figure({marked(self.learners[n]): runs for n, runs in self._runs.items()})

    def __repr__(self) -> str:
        lines = ["Share of the winnable benchmark deals, standard rules, with 95% intervals"]
        for result in self.learners.values():
            scores = {"IQM": (result.iqm, result.interval)} if has_every_task(result) else {}
            scores |= {LABELS[t]: (m.win_rate, m.interval) for t, m in result.tasks.items()}
            cells = (f"{label} {with_interval(*score)}" for label, score in scores.items())
            lines.append(f"{marked(result)}: {', '.join(cells)}")
        return "\n".join([*lines, *notes(self)])


def with_interval(share: float, interval: Interval) -> str:
    bounds = f" ({100 * interval[0]:.1f}-{100 * interval[1]:.1f})" if interval else ""
    return f"{share:.1%}{bounds}"


def has_every_task(result: LearnerResult) -> bool:
    return len(result.tasks) == len(TASKS)


def marked(result: LearnerResult) -> str:
    """A learner's name as every table and figure shows it."""
    marks = " [uses knowledge]" * result.uses_knowledge
    return result.name + marks + " [off protocol]" * bool(result.off_protocol)


def notes(board: Scoreboard) -> list[str]:
    return [
        f"{name} is off the protocol: {'; '.join(result.off_protocol)}."
        for name, result in board.learners.items()
        if result.off_protocol
    ]


def _by_task(runs: Sequence[Run]) -> dict[str, list[Run]]:
    ordered = sorted(runs, key=lambda run: run.seed)
    return {task: own for task in TASKS if (own := [r for r in ordered if r.task == task])}


def seeds_of(runs: Sequence[Run], task: str) -> list[Played]:
    """A learner on a task, as the method with seeds that `compare_methods` works on."""
    return [
        Played(f"seed {r.seed}", r.outcomes(r.games), fmean(r.foundation_cards), r.truncations)
        for r in _by_task(runs)[task]
    ]


def _departures(runs: Sequence[Run]) -> tuple[str, ...]:
    tasks, first = _by_task(runs), runs[0]
    seeds = {tuple(run.seed for run in own) for own in tasks.values()}
    listed = ", ".join(map(str, min(seeds))) if len(seeds) == 1 else "that differ by task"
    found = {
        f"{first.steps:,} steps, not {STEPS:,}": first.steps != STEPS,
        f"{first.games:,} games, not {GAMES:,}": first.games != GAMES,
        f"{len(tasks)} of the {len(TASKS)} tasks": len(tasks) != len(TASKS),
        f"seeds {listed}, not {SEEDS[0]} to {SEEDS[-1]}": seeds != {tuple(SEEDS)},
    }
    return tuple(text for text, departs in found.items() if departs)


def _bootstrap(groups: Sequence[Any], statistic: Callable[..., Any]) -> tuple[float, Interval]:
    """SciPy resamples each group apart from the others, which stratifies by task."""
    value = float(statistic(*groups, axis=-1))
    if min(map(len, groups)) < 3:
        return value, None
    options = {"n_resamples": _RESAMPLES, "batch": 500, "method": "percentile", "rng": 0}
    found = require("scipy.stats", "plot").bootstrap(groups, statistic, vectorized=True, **options)
    return value, (float(found.confidence_interval.low), float(found.confidence_interval.high))


def _iqm(*tasks: Any, axis: int) -> Any:
    return require("scipy.stats", "plot").trim_mean(np.concatenate(tasks, axis), 0.25, axis)


def _chance_above(*groups: Any, axis: int) -> Any:
    """The mean over tasks of Mann and Whitney's U, as a share. Groups come in pairs."""
    pairs = zip(groups[::2], groups[1::2], strict=True)
    signs = [np.sign(a[..., :, None] - b[..., None, :]).mean((-2, -1)) for a, b in pairs]
    return (1 + np.mean(signs, axis=0)) / 2


def _scores(runs: Sequence[Run], games: int) -> dict[str, Any]:
    tasks = _by_task(runs).items()
    return {task: np.array([run.outcomes(games).mean() for run in own]) for task, own in tasks}


def summarise(learners: Mapping[str, Sequence[Run]]) -> Scoreboard:
    results = {
        name: LearnerResult(
            name,
            {task: method_result(name, seeds_of(runs, task)) for task in _by_task(runs)},
            *_bootstrap(list(_scores(runs, runs[0].games).values()), _iqm),
            _departures(runs),
            any(run.uses_knowledge for run in runs),
        )
        for name, runs in learners.items()
    }
    improvements = []
    for earlier, later in combinations(learners, 2):
        games = min(learners[name][0].games for name in (earlier, later))
        first, second = _scores(learners[later], games), _scores(learners[earlier], games)
        if groups := [own[task] for task in first if task in second for own in (first, second)]:
            improvements.append(Improvement(later, earlier, *_bootstrap(groups, _chance_above)))
    return Scoreboard(results, tuple(improvements), learners)
