"""Compare training methods across seeds."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np

from easthaven_agents import plots
from easthaven_agents.luck.reports import check_reviewable, review
from easthaven_agents.results import board
from easthaven_agents.results.runs import LABELS, TASK_OF, Run
from easthaven_agents.results.sources import MethodsLike, Seed, find_learners, find_seeds
from easthaven_agents.results.statistics import (
    Difference,
    Method,
    MethodResult,
    Outcomes,
    SeedResult,
    differences_table,
    mean_rate,
)
from easthaven_agents.tables import Table, page, rate
from easthaven_env import MAX_EPISODE_STEPS, EasthavenError, Report, evaluate
from easthaven_env._util.checks import switch
from easthaven_env._util.files import PathLike, write_atomically
from easthaven_env._util.workers import check_jobs, run_tasks
from easthaven_env.game.deals import Deal, DealsLike, deal_set, describe_deals
from easthaven_env.game.rules import RulesLike
from easthaven_env.game.tasks import Task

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
        seeds, means = [], []
        for method in self.methods:
            for seed in method.seeds:
                seeds.append(
                    [
                        seed.name,
                        rate(vars(seed)),
                        f"{seed.foundation_cards:.1f}",
                        str(seed.truncations),
                    ]
                )
            rates = [100 * seed.win_rate for seed in method.seeds]
            spread = f"{min(rates):.1f}-{max(rates):.1f}"
            means.append([method.name, str(len(rates)), rate(vars(method)), spread])
        each = ["Seed", "Wins (95% interval over deals)", "Foundation cards", "Truncated"]
        whole = ["Method", "Seeds", "Mean wins (95% interval)", "Lowest to highest"]
        pairs = [(f"{d.first} vs {d.second}", d) for d in self.differences]
        return [
            Table(f"Each seed. {self._played}", each, seeds),
            Table(f"Over seeds and deals. {self._played}", whole, means),
            *[differences_table(self._played, pairs)] * bool(pairs),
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
    methods: Sequence[tuple[Method, Sequence[SeedResult]]], notes: list[str], **played: Any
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
        methods=tuple(method.result(seeds) for method, seeds in methods),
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
    methods = []
    for name, runs in learners.items():
        seeds = [
            replace(s, name=f"{name}, {s.name}") for s in board.seed_results(runs, tasks, games)
        ]
        if not seeds:
            raise EasthavenError(f"no seed of {name} ran all the tasks; name one by its level")
        methods.append((Method(name, board.outcomes(runs, tasks, games)), seeds))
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
    reports = [seed.report for seed in seeds if seed.report]
    fixed = {key: (value, "the request") for key, value in named.items()}
    for seed in (seed for seed in seeds if seed.report):
        for key, value in seed.task.items():
            if (first := fixed.setdefault(key, (value, seed.name)))[0] != value:
                ours, theirs = (getattr(own, "name", own) for own in (first[0], value))
                raise EasthavenError(
                    f"cannot mix {key}: {ours} in {first[1]}, {theirs} in {seed.name}"
                )
    task = Task.choose({seed.name: seed for seed in seeds}, **named)
    usual = [row.deal for row in reports[0].rows] if reports else f"level{task.level}:validation"
    deals = deal_set(usual if asked is None else asked)
    for seed in seeds:
        if seed.report and set(theirs := [Deal.of(row.deal) for row in seed.report.rows]) != set(
            deals
        ):
            raise EasthavenError(
                f"cannot mix sets of deals: {describe_deals(theirs)} in {seed.name}, "
                f"and {describe_deals(deals)}"
            )
    if len(limits := {report.max_episode_steps for report in reports}) > 1:
        raise EasthavenError(f"cannot mix step limits: {min(limits)} and {max(limits)}")
    if len(deals) < 2:
        raise EasthavenError("an interval over deals needs at least two of them")
    return task, deals, min(limits, default=MAX_EPISODE_STEPS)


def _unlike(seed: Seed, task: Task) -> str:
    """What a seed was made for and does not play."""
    own = replace(task, **seed.task).arguments()
    return ", ".join(
        f"{key}={own[key]}" for key, value in task.arguments().items() if own[key] != value
    )


def _play(task: Task, deals: list[Deal], limit: int, seed: Seed) -> Report:
    assert seed.policy
    arguments = {key: value for key, value in task.arguments().items() if key != "level"}
    return evaluate(seed.policy, deals, max_episode_steps=limit, name=seed.name, **arguments)


def _method(
    name: str, played: Sequence[tuple[Seed, Report, Outcomes]], notes: list[str]
) -> tuple[Method, list[SeedResult]]:
    samples: dict[object, list[Outcomes]] = {}
    results = []
    for seed, report, outcomes in played:
        origin = seed.made_by.get("weights") or frozenset(report.rows)
        samples.setdefault(origin, []).append(outcomes)
        score = mean_rate(outcomes[None])
        results.append(SeedResult(seed.name, *score, report.foundation_cards, report.truncations))
    if len(samples) < len(played):
        notes.append(f"Seeds of {name} with the same weights or the very same games count as one.")
    rows = np.array([np.mean(same, axis=0) for same in samples.values()])
    return Method(name, rows, all(seed.fixed for seed, *_ in played)), results


def _curves(found: Mapping[str, list[Seed]], methods: Sequence[MethodResult]) -> list[plots.Panel]:
    """A method with no run is a level line at its score."""
    training: dict[str, Any] = {}
    held_out = {}
    for method in methods:
        runs = [seed.run for seed in found[method.name] if seed.run and seed.run.training]
        curve = plots.training_curve([run.training for run in runs]) if runs else None
        training[method.name] = held_out[method.name] = curve or 100 * method.win_rate
        if scored := [run.held_out for run in runs if run.held_out]:
            held_out[method.name] = plots.held_out_curve(scored)
        elif runs:
            del held_out[method.name]
    both = plots.Panel("Training games", training), plots.Panel("Held-out deals", held_out)
    return [p for p in both if any(isinstance(line, plots.Curve) for line in p.lines.values())]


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
        notes += [f"{name} was made for {other}." for other in [_unlike(seed, task)] if other]

    reports = {id(seed): seed.report for seed in seeds if seed.report}
    waiting = [seed for seed in seeds if not seed.report]
    for index, report in run_tasks(partial(_play, task, listed, limit), waiting, jobs, ray):
        reports[id(waiting[index])] = report
        advance(0 if luck else 1 / len(waiting))  # Playing is little beside reviewing.

    def played(seed: Seed) -> tuple[Seed, Report, Outcomes]:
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
