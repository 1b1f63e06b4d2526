"""What the scoreboard's runs show: scores, differences and curves."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from itertools import combinations
from statistics import fmean
from typing import Any

import numpy as np

from easthaven_agents import plots
from easthaven_agents.learners import LEARNERS
from easthaven_agents.results import statistics
from easthaven_agents.results.runs import GAMES, LABELS, REFERENCES, SEEDS, STEPS, Run, winnable
from easthaven_agents.results.statistics import Difference, Interval, Method, MethodResult
from easthaven_agents.tables import Table, page, rate, share
from easthaven_env import TASKS
from easthaven_env._util.files import PathLike, read_json, write_atomically

MARKS = REFERENCES / "marks.json"


@dataclass(frozen=True)
class LearnerResult:
    """One learner on the scoreboard. A score is a share of the deals known to be winnable.

    Attributes:
        name: Its name.
        deals: `benchmark`, or `validation` for a trial.
        tasks: For each env id that it ran, its seeds and their mean score.
        mean: The mean of its tasks' scores, which compares only with one over the same tasks.
        mean_interval: The 95% interval of `mean`, over seeds and deals.
        iqm: The interquartile mean of all its runs' scores.
        interval: The 95% interval of `iqm`. None if a task has only one seed.
        off_protocol: Each way in which its runs depart from the protocol, in words.
        uses_knowledge: Whether it is marked as using knowledge of the game.
        self_counted: Whether the steps of some run are known only from the learner's own count.
    """

    name: str
    deals: str
    tasks: dict[str, MethodResult]
    mean: float
    mean_interval: Interval
    iqm: float
    interval: Interval | None
    off_protocol: tuple[str, ...]
    uses_knowledge: bool
    self_counted: bool


@dataclass(frozen=True)
class Improvement:
    """Two learners, on the tasks and deals that both ran.

    Attributes:
        first: One learner's name.
        second: The other's.
        probability: The chance that a run of the first scores above a run of the second, on a task
            drawn at random. A tie counts as a half.
        interval: Its 95% interval over seeds, which is wide unless they are many.
    """

    first: str
    second: str
    probability: float
    interval: Interval


@dataclass(frozen=True, repr=False)
class Scoreboard:
    """What `scoreboard` returns. Printing it gives its tables.

    Two learners are a pair if they share a task and a set of deals. The later one comes first.

    Attributes:
        learners: A result for each learner by its name, the reference ones first.
        improvements: One for each pair.
        differences: One for each pair, in their mean score over the tasks that they share.
        task_differences: For each env id, one for each pair that ran it.
    """

    learners: dict[str, LearnerResult]
    improvements: tuple[Improvement, ...]
    differences: tuple[Difference, ...]
    task_differences: dict[str, tuple[Difference, ...]]
    _runs: Mapping[str, Sequence[Run]] = field(compare=False)

    def summary(self) -> dict[str, Any]:
        """Return every attribute as data that is ready for JSON."""
        data = asdict(replace(self, _runs={}))
        return {name: value for name, value in data.items() if name != "_runs"}

    def tables(self) -> list[Table]:
        """Return the scores, foundation cards and differences for each set of deals."""
        found = []
        for deals in dict.fromkeys(result.deals for result in self.learners.values()):
            group = [result for result in self.learners.values() if result.deals == deals]
            tasks = [task for task in TASKS if any(task in result.tasks for result in group)]
            played = f"Share won of the winnable {deals} deals, standard rules"
            found += _score_tables(group, tasks, played, deals)
            rows = [
                (f"{d.first} vs {d.second}{label}", d)
                for pair in self.differences
                if self.learners[pair.first].deals == deals
                and (pair.first not in LEARNERS or self.learners.keys() == LEARNERS.keys())
                for label, d in self._by_task(pair)
            ]
            found += [statistics.differences_table(played, rows)] * bool(rows)
        return found

    def _by_task(self, pair: Difference) -> list[tuple[str, Difference]]:
        tasks = [
            (f", {LABELS[task]}", d)
            for task, own in self.task_differences.items()
            for d in own
            if (d.first, d.second) == (pair.first, pair.second)
        ]
        mean = [(f", {len(tasks)} tasks", pair)] * (len(tasks) > 1)
        return mean if len(tasks) == len(TASKS) else mean + tasks

    def plot(self, path: PathLike) -> None:
        """Draw each task's learning curves: wins and foundation cards on the `validation` deals.

        It shows the tasks and steps that your own learners ran.

        Args:
            path: A `.png`, `.svg` or `.pdf` file, which is replaced if it exists.

        Raises:
            EasthavenError: If the name has another ending, or the `plot` extra is missing.
        """
        kind = plots.picture_kind(path)
        write_atomically(path, plots.picture(self._figure(), kind))

    def _figure(self) -> Any:
        own = [run for name, runs in self._runs.items() if name not in LEARNERS for run in runs]
        tasks = [task for task in TASKS if not own or any(run.task == task for run in own)]
        end = max((run.curve[-1].steps for run in own), default=STEPS)
        marked = {_marked(self.learners[name]): runs for name, runs in self._runs.items()}
        rows = [[panel(marked, task, wins, end) for task in tasks] for wins in (True, False)]
        return plots.curves_figure(
            rows, "Validation deals, standard rules: mean and range of seeds"
        )

    @property
    def notes(self) -> list[str]:
        """A sentence for each learner that is off the protocol."""
        return [
            f"{name} is off the protocol: {'; '.join(result.off_protocol)}."
            for name, result in self.learners.items()
            if result.off_protocol
        ]

    def __repr__(self) -> str:
        return page(self.tables(), self.notes)


def panel(
    learners: Mapping[str, Sequence[Run]], task: str, wins: bool = True, end: int | None = None
) -> plots.Panel:
    """A task's curves of wins, or of foundation cards, as far as `end` steps."""

    def rows(run: Run) -> list[tuple[int, float]]:
        scale = 100 / run.terms.curve_games
        return [(p.steps, scale * p.wins if wins else p.foundation_cards) for p in run.curve]

    lines: dict[str, Any] = {}
    for name, runs in learners.items():
        if seeds := [sorted(rows(run)) for run in runs if run.task == task]:
            curve = plots.mean_curve(seeds, end)
            if end is not None and curve.steps[0] > end:  # Nothing earlier is known of it.
                lines[f"{name} at {curve.steps[0]:,.0f} steps"] = curve.mean[0]
            else:
                lines[name] = curve
    key, scale = ("win_rate", 100) if wins else ("foundation_cards", 1)
    marks = {
        name: scale * m[key] for name, m in read_json(MARKS)["tasks"][task].items() if key in m
    }
    label = "Games won (%)" if wins else "Foundation cards"
    return plots.Panel(LABELS[task] * wins, lines, label, marks)


def _marked(result: LearnerResult) -> str:
    marks = {
        "uses knowledge": result.uses_knowledge,
        "off protocol": result.off_protocol,
        "self-counted": result.self_counted,
    }
    shown = ", ".join(mark for mark, applies in marks.items() if applies)
    return f"{result.name} [{shown}]" if shown else result.name


def _score_tables(
    group: Sequence[LearnerResult], tasks: Sequence[str], played: str, deals: str
) -> list[Table]:
    scores, cards, labels = [], [], [LABELS[task] for task in tasks]
    for result in group:
        own = [result.tasks.get(task) for task in tasks]
        # A mean over fewer tasks than the others' would flatter or shame.
        means = (result.mean, result.mean_interval), (result.iqm, result.interval)
        summary = [share(*mean) if all(own) else "-" for mean in means]
        scores.append([_marked(result), *summary, *(rate(vars(m) if m else None) for m in own)])
        home = [f"{fmean(s.foundation_cards for s in m.seeds):.1f}" if m else "-" for m in own]
        cards.append([_marked(result), *home])
    table = Table(f"{played} (95% interval)", ["Learner", "Mean", "IQM", *labels], scores)
    shown = ["Mean"] * (len(tasks) > 1) + ["IQM"] * (len(tasks) == len(TASKS)) + labels
    title = f"Foundation cards at the end of a game. All the {deals} deals played, standard rules"
    return [table.columns(*shown), Table(title, ["Learner", *labels], cards)]


def tasks_of(*learners: Sequence[Run]) -> list[str]:
    """The tasks that all these learners ran."""
    return [t for t in TASKS if all(any(run.task == t for run in runs) for runs in learners)]


def method(
    runs: Sequence[Run], tasks: Sequence[str], games: int, name: str = "", trim: bool = False
) -> Method:
    """A learner's first `games` deals of these tasks, as one method."""
    cards = [[run.foundation_cards[:games] for run in runs if run.task == task] for task in tasks]
    counted = [winnable(task, runs[0].terms.deals)[:games] for task in tasks]
    won = [np.equal(own, 52).astype(float) for own in cards]
    return statistics.over_tasks(name, won, counted, trim)


def method_result(name: str, runs: Sequence[Run], tasks: Sequence[str], games: int) -> MethodResult:
    """The mean over these tasks, and that of each seed that ran them all."""
    seeds = []
    for seed in dict.fromkeys(run.seed for run in runs):
        own = [run for run in runs if run.seed == seed and run.task in tasks]
        if len(own) == len(tasks):
            cards = fmean(fmean(run.foundation_cards[:games]) for run in own)
            score, cut = method(own, tasks, games).rate(), sum(run.truncations for run in own)
            seeds.append(statistics.SeedResult(f"seed {seed}", *score, cards, cut))
    return MethodResult(name, tuple(seeds), *method(runs, tasks, games).rate())


def _result(name: str, runs: Sequence[Run]) -> LearnerResult:
    tasks, (steps, games, deals) = tasks_of(runs), runs[0].terms
    seeds = {tuple(run.seed for run in runs if run.task == task) for task in tasks}
    listed = ", ".join(map(str, min(seeds))) if len(seeds) == 1 else "that differ by task"
    departures = {
        f"{steps:,} steps, not {STEPS:,}": steps != STEPS,
        f"{games:,} games, not {GAMES:,}": games != GAMES,
        f"{len(tasks)} of the {len(TASKS)} tasks": len(tasks) != len(TASKS),
        f"seeds {listed}, not {SEEDS[0]} to {SEEDS[-1]}": seeds != {tuple(SEEDS)},
        f"scored on {deals}, not benchmark": deals != "benchmark",
    }
    iqm, interval = method(runs, tasks, games, trim=True).rate()
    return LearnerResult(
        name,
        deals,
        {task: method_result(name, runs, [task], games) for task in tasks},
        *method(runs, tasks, games).rate(),
        iqm,
        interval if min(map(len, seeds)) > 1 else None,
        tuple(text for text, departs in departures.items() if departs),
        any(run.uses_knowledge for run in runs),
        any(run.self_counted for run in runs),
    )


def improvement(pairs: Sequence[Sequence[Method]]) -> Improvement:
    """The mean over tasks of Mann and Whitney's U, as a share."""
    from scipy.special import betaincinv

    rates = [[method.outcomes.mean(axis=1) for method in pair] for pair in pairs]
    chance = fmean((1 + np.sign(a[:, None] - b).mean()) / 2 for a, b in rates)
    # U varies no more than a share of the fewer seeds does, so Clopper and Pearson's bounds hold.
    seeds = min(len(own) for pair in rates for own in pair)
    low, short = (
        p and float(betaincinv(seeds * p, seeds * (1 - p) + 1, 0.025)) for p in (chance, 1 - chance)
    )
    return Improvement(pairs[0][0].name, pairs[0][1].name, chance, (low, 1 - short))


def summarise(learners: Mapping[str, Sequence[Run]]) -> Scoreboard:
    """Compare every pair of learners, on each task and over all that they share."""
    improvements, differences = [], []
    by_task: dict[str, tuple[Difference, ...]] = dict.fromkeys(TASKS, ())
    for pair in combinations(learners.items(), 2):
        (_, theirs), (_, ours) = pair
        tasks, games = tasks_of(ours, theirs), min(ours[0].terms.games, theirs[0].terms.games)
        if not tasks or ours[0].terms.deals != theirs[0].terms.deals:
            continue
        (first, second), *each = (
            [method(runs, some, games, name) for name, runs in pair[::-1]]
            for some in (tasks, *([task] for task in tasks))
        )
        differences.append(first.minus(second))
        improvements.append(improvement(each))
        for task, (first, second) in zip(tasks, each, strict=True):
            by_task[task] += (first.minus(second),)
    results = {name: _result(name, runs) for name, runs in learners.items()}
    return Scoreboard(results, tuple(improvements), tuple(differences), by_task, learners)
