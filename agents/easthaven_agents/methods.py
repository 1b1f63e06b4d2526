"""Compare training methods across seeds."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from itertools import combinations
from operator import attrgetter
from typing import Any

import numpy as np

from easthaven_agents import plots
from easthaven_agents.luck.reports import check_reviewable, review
from easthaven_agents.results import board, statistics
from easthaven_agents.results.runs import LABELS, TASK_OF, Run
from easthaven_agents.results.sources import MethodsLike, Seed, find_learners, find_seeds
from easthaven_agents.results.statistics import Difference, Method, MethodResult, SeedResult
from easthaven_agents.tables import Table, page, rate
from easthaven_env import MAX_EPISODE_STEPS, EasthavenError, Report, evaluate
from easthaven_env._util.checks import switch
from easthaven_env._util.files import PathLike, write_atomically
from easthaven_env._util.workers import check_jobs, run_tasks
from easthaven_env.game.deals import Deal, DealsLike, describe_deals
from easthaven_env.game.rules import RulesLike
from easthaven_env.game.tasks import Task, choose_games

__all__ = ["Difference", "MethodComparison", "MethodResult", "SeedResult", "compare_methods"]


@dataclass(frozen=True, repr=False)
class MethodComparison:
    """What `compare_methods` returns. Printing it gives its tables and notes.

    Attributes:
        deals: A label for the deals that every seed played, with their level if it is below 5.
        games: How many deals those are.
        rules: The name of the rules that they were played under.
        luck: Whether all rates are adjusted for luck.
        methods: A result for each method, in the order given.
        differences: One for each pair, the later method less the earlier.
        notes: Sentences on what limits the answer, such as one seed or an unfinished run.
        reveal: Whether the hidden cards were shown.
        allow_repeats: Whether the mask let positions repeat.
    """

    deals: str
    games: int
    rules: str
    luck: bool
    methods: tuple[MethodResult, ...]
    differences: tuple[Difference, ...]
    notes: tuple[str, ...]
    reveal: bool = False
    allow_repeats: bool = False
    _panels: Sequence[plots.Panel] = field(default=(), compare=False)

    @property
    def _played(self) -> str:
        switches = ", cards revealed" * self.reveal + ", repeats allowed" * self.allow_repeats
        return (
            f"Deals {self.deals}, {self.rules} rules{switches}" + ", adjusted for luck" * self.luck
        )

    def summary(self) -> dict[str, Any]:
        """Return every attribute as data that is ready for JSON."""
        return {name: value for name, value in asdict(self).items() if name != "_panels"}

    def tables(self) -> list[Table]:
        """Return a table of the seeds, one of the methods, and one of any differences."""
        seeds = [
            [
                m.name,
                s.name.removeprefix(m.name).lstrip("/\\: "),
                rate(vars(s)),
                f"{s.foundation_cards:.1f}",
                str(s.truncations),
            ]
            for m in self.methods
            for s in m.seeds
        ]
        means = [[m.name, str(len(m.seeds)), rate(vars(m))] for m in self.methods]
        each = ["Method", "Seed", "Wins (95% interval)", "Foundation cards", "Truncated"]
        whole = ["Method", "Seeds", "Mean wins (95% interval)"]
        pairs = [(f"{d.first} vs {d.second}", d) for d in self.differences]
        return [
            Table(f"Each seed. {self._played}", each, seeds),
            Table(f"Over seeds and deals. {self._played}", whole, means),
            *[statistics.differences_table(self._played, pairs)] * bool(pairs),
        ]

    def plot(self, path: PathLike) -> None:
        """Draw each method's learning curve: the mean of its seeds, in a band of their range.

        Where no method has a curve, it draws the final scores.

        Args:
            path: A `.png`, `.svg` or `.pdf` file, which is replaced if it exists.

        Raises:
            EasthavenError: If the name has another ending, or the `plot` extra is missing.
        """
        kind = plots.picture_kind(path)
        if self._panels:
            figure = plots.curves_figure([self._panels], "Mean and range of seeds")
        else:
            figure, (axes,) = plots.panels(1, 1.4 + 0.5 * len(self.methods))
            for place, method in enumerate(self.methods):
                reach = 100 * np.abs(np.array(method.interval)[:, None] - method.win_rate)
                axes.barh(place, 100 * method.win_rate, 0.6, xerr=reach, color="C0", alpha=0.5)
                rates = [100 * seed.win_rate for seed in method.seeds]
                axes.plot(rates, [place] * len(rates), "C0.")
            names = [method.name[-40:] for method in self.methods]
            axes.set_yticks(range(len(names)), names, parse_math=False)
            axes.invert_yaxis()
            axes.set(title=self._played, xlabel="Games won (%): mean, 95% interval and each seed")
        write_atomically(path, plots.picture(figure, kind))

    def __repr__(self) -> str:
        return page(self.tables(), self.notes)


def _compared(
    methods: Sequence[tuple[Method, MethodResult]], notes: list[str], **played: Any
) -> MethodComparison:
    for method, _ in methods:
        if len(method.outcomes) == 1 and not method.fixed:
            notes.append(
                f"{method.name} has only one seed. Its intervals cover the deals alone, so they "
                "describe these weights and not the method that made them."
            )
    if len(methods) > 2:
        notes.append("Each pair is tested alone: of many equal pairs, 1 in 20 may differ.")
    return MethodComparison(
        methods=tuple(result for _, result in methods),
        differences=tuple(b.minus(a) for (a, _), (b, _) in combinations(methods, 2)),
        notes=tuple(notes),
        **played,
    )


def _compare_learners(learners: Mapping[str, list[Run]], named: dict[str, Any]) -> MethodComparison:
    """The scoreboard's own figures, over the tasks that all ran and that fit what is named."""
    sets = {runs[0].terms.deals for runs in learners.values()}
    if len(sets) > 1:
        raise EasthavenError("cannot mix sets of deals: trials play validation, not benchmark")
    games = min(runs[0].terms.games for runs in learners.values())
    shared = board.tasks_of(*learners.values())
    tasks = [task for task in shared if replace(TASK_OF[task], **named) == TASK_OF[task]]
    if not tasks:
        raise EasthavenError("these runs share no task" + " such as you named" * bool(shared))
    methods = [
        (board.method(runs, tasks, games, name), board.method_result(name, runs, tasks, games))
        for name, runs in learners.items()
    ]
    return _compared(
        methods,
        [],
        deals=f"{min(sets)}[:{games}], the winnable ones of {', '.join(LABELS[t] for t in tasks)}",
        games=games,
        rules="standard",
        luck=False,
        reveal=all(TASK_OF[task].reveal for task in tasks),
        _panels=[board.panel(learners, task) for task in tasks],
    )


def _choose_games(
    seeds: Sequence[Seed], asked: DealsLike | None, named: dict[str, Any]
) -> tuple[Task, list[Deal], int]:
    """The task, deals and step limit. Reports were played already, so they must all agree."""
    reports = [(seed, seed.report) for seed in seeds if seed.report]
    facts = {key: (value, "the request") for key, value in named.items()}
    for seed, report in reports:
        for key, value in (seed.task | {"step limits": report.max_episode_steps}).items():
            first, source = facts.setdefault(key, (value, seed.name))
            if first != value:
                one, other = (getattr(own, "name", own) for own in (first, value))
                raise EasthavenError(f"cannot mix {key}: {one} in {source}, {other} in {seed.name}")
    players = {seed.name: seed for seed in seeds}
    task, deals = choose_games(players, "validation" if asked is None else asked, **named)
    if reports and asked is None:
        deals = [Deal.of(row.deal) for row in reports[0][1].rows]
    for seed, report in reports:
        if set(theirs := [Deal.of(row.deal) for row in report.rows]) != set(deals):
            raise EasthavenError(
                f"cannot mix sets of deals: {describe_deals(theirs)} in {seed.name}, "
                f"and {describe_deals(deals)}"
            )
    if len(deals) < 2:
        raise EasthavenError("an interval over deals needs at least two of them")
    return task, deals, reports[0][1].max_episode_steps if reports else MAX_EPISODE_STEPS


def _play(task: Task, deals: list[Deal], limit: int, seed: Seed) -> Report:
    assert seed.policy
    return evaluate(seed.policy, deals, max_episode_steps=limit, name=seed.name, **task.arguments())


def _method(
    name: str, played: Sequence[tuple[Seed, Report, statistics.Outcomes]], notes: list[str]
) -> tuple[Method, MethodResult]:
    samples: dict[object, list[statistics.Outcomes]] = {}
    results = []
    for seed, report, outcomes in played:
        weights = not seed.fixed and seed.made_by.get("weights")
        samples.setdefault(str(weights) if weights else frozenset(report.rows), []).append(outcomes)
        score = Method(seed.name, outcomes[None]).rate()
        results.append(SeedResult(seed.name, *score, report.foundation_cards, report.truncations))
    if len(samples) < len(played):
        notes.append(f"Seeds of {name} with the same weights or the very same games count as one.")
    rows = np.array([np.mean(same, axis=0) for same in samples.values()])
    method = Method(name, rows, all(seed.fixed for seed, *_ in played))
    return method, MethodResult(name, tuple(results), *method.rate())


def _curves(found: Mapping[str, list[Seed]], methods: Sequence[MethodResult]) -> list[plots.Panel]:
    """A method with no run is a level line at its score."""
    runs = {name: [seed.run for seed in seeds if seed.run] for name, seeds in found.items()}
    levels = {method.name: 100 * method.win_rate for method in methods if not runs[method.name]}
    panels = []
    for title, kind, curve in (
        ("Training games", "training", plots.training_curve),
        ("Held-out deals", "held_out", plots.held_out_curve),
    ):
        rows = {name: [*filter(None, map(attrgetter(kind), own))] for name, own in runs.items()}
        if curves := {name: curve(seeds) for name, seeds in rows.items() if seeds}:
            panels.append(plots.Panel(title, curves | levels))
    return panels


def compare_methods(
    methods: MethodsLike,
    *,
    deals: DealsLike | None = None,
    rules: RulesLike | None = None,
    level: int | None = None,
    reveal: bool | None = None,
    allow_repeats: bool | None = None,
    luck: bool = False,
    jobs: int = 1,
    ray: str | None = None,
    progress: Callable[[float], object] | None = None,
    trust_pickle: bool = False,
) -> MethodComparison:
    """Compare ways of training, with intervals that cover both the seeds and the deals.

    `easthaven_env.compare` compares two sets of weights. This asks whether another seed would
    give the same answer. All methods play one task: their own, unless you name another.

    Args:
        methods: A list of methods, or a dict of them by name. A method is a folder of run folders,
            as `easthaven train --seeds` makes; a folder of saved reports; a file with a report
            for each seed; any agent that `load` takes; or a list of paths and `Report`s. In a file
            or folder, reports whose names differ in more than the number after `seed` are of
            different methods. Folders of the scoreboard compare with each other, by its scores.
        deals: The deals that each run's last weights play. By default those of the reports if
            there are any, and otherwise `"validation"`.
        rules: The rules that all play under.
        level: The level of deals that name none.
        reveal: Whether all see the hidden cards.
        allow_repeats: Whether all may return to an earlier position.
        luck: Adjust every game for its luck, as `easthaven_agents.review` does.
        jobs: Worker processes on this machine. Results do not depend on it.
        ray: The address of a Ray cluster to use instead.
        progress: Called with the share of the work just done.
        trust_pickle: Allow SB3 models, whose pickles can run any code as they load.

    Returns:
        Each seed's rate, each method's mean, the differences, and notes on their limits.

    Raises:
        EasthavenError: Before any game is played, if a source cannot be read, if tasks, deals or
            step limits are mixed, or if a method's runs differ in more than their seeds.

    Example:
        ```python
        result = compare_methods({"default": "runs/default", "slow": "runs/slow"})
        print(result)
        result.plot("curves.png")
        ```
    """
    given = {"rules": rules, "level": level, "reveal": reveal, "allow_repeats": allow_repeats}
    named = {k: v for k, v in vars(Task.choose({}, **given)).items() if given[k] is not None}
    luck, jobs, advance = switch("luck", luck), check_jobs(jobs, ray), progress or (lambda _: None)
    if learners := find_learners(methods):
        if luck or deals is not None:
            raise EasthavenError("runs of the scoreboard keep no moves, so take no deals or luck")
        return _compare_learners(learners, named)
    notes: list[str] = []
    found = find_seeds(methods, notes, trust_pickle)
    seeds = [seed for method in found.values() for seed in method]
    task, listed, limit = _choose_games(seeds, deals, named)
    if luck:
        check_reviewable(listed, task.reveal)
    for name, (seed, *_) in found.items():
        own = replace(task, **seed.task).arguments().items() - task.arguments().items()
        notes += [f"{name} was made for {key}={value}." for key, value in sorted(own)]

    reports = {id(seed): seed.report for seed in seeds if seed.report}
    waiting = [seed for seed in seeds if not seed.report]
    for index, report in run_tasks(partial(_play, task, listed, limit), waiting, jobs, ray):
        reports[id(waiting[index])] = report
        advance(0 if luck else 1 / len(waiting))  # Playing is little beside reviewing.

    def played(seed: Seed) -> tuple[Seed, Report, statistics.Outcomes]:
        report = reports[id(seed)]
        outcomes: Any = [row.won for row in report.rows]
        if luck:  # With one seed for all, the noise in a deal's opening cancels.
            outcomes = review(report, mistakes=False, jobs=jobs, ray=ray, progress=shown).outcomes
        by_deal = dict(zip((Deal.of(row.deal) for row in report.rows), outcomes, strict=True))
        return seed, report, np.array([by_deal[deal] for deal in listed], np.float64)

    def shown(games: int) -> None:
        advance(games / len(listed) / len(seeds))

    result = _compared(
        [_method(name, [*map(played, method)], notes) for name, method in found.items()],
        notes,
        deals=describe_deals(listed),
        games=len(listed),
        rules=task.rules.name,
        luck=luck,
        reveal=task.reveal,
        allow_repeats=task.allow_repeats,
    )
    return replace(result, _panels=_curves(found, result.methods))
