"""Play every seed of every method on the same deals, and compare the methods."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from easthaven_agents.luck.reports import check_reviewable, review
from easthaven_agents.methods.intervals import Outcomes
from easthaven_agents.methods.results import MethodComparison, Played, differences, method_result
from easthaven_agents.methods.sources import SWITCHES, MethodsLike, Seed, find_seeds
from easthaven_agents.training.curves import Curves
from easthaven_agents.training.settings import MIXED
from easthaven_env import MAX_EPISODE_STEPS, EasthavenError, Report, Rules, evaluate
from easthaven_env._util.checks import switch
from easthaven_env._util.workers import run_tasks
from easthaven_env.game.deals import Deal, DealsLike, describe_deals, distinct_deals
from easthaven_env.game.levels import split_level
from easthaven_env.game.rules import RulesLike

Progress = Callable[[float], object]


def _shared(what: str, claims: Sequence[tuple[str, Any]], default: Any, hint: str = "") -> Any:
    """The value that everyone named has."""
    for name, value in claims:
        if value != claims[0][1]:
            raise EasthavenError(
                f"cannot mix {what}: {claims[0][1]} in {claims[0][0]}, {value} in {name}{hint}"
            )
    return claims[0][1] if claims else default


def _rules(seeds: list[Seed], asked: RulesLike | None) -> Rules:
    claims = [] if asked is None else [("the request", Rules.of(asked).name)]
    claims += [(seed.name, seed.report.rules.name) for seed in seeds if seed.report]
    _shared("rules", claims, None)
    if asked is None:
        trained = [(seed.name, seed.run.settings.rules) for seed in seeds if seed.run]
        claims += [claim for claim in trained if claim[1] != MIXED]
    return Rules.of(_shared("rules", claims, "standard", "; name the rules that all should play"))


def _deals(seeds: list[Seed], asked: DealsLike | None) -> list[Deal]:
    claims = [] if asked is None else [("the request", distinct_deals(asked))]
    claims += [(s.name, [row.deal for row in s.report.rows]) for s in seeds if s.report]
    if not claims:
        trained = [(seed.name, seed.run.settings.scored_deals) for seed in seeds if seed.run]
        usual = _shared("levels", trained, "validation", "; name the deals that all should play")
        claims = [("", distinct_deals(usual))]
    source, deals = claims[0]
    for name, theirs in claims:
        if set(theirs) != set(deals):
            raise EasthavenError(
                f"cannot mix sets of deals: {describe_deals(deals)} in {source}, "
                f"{describe_deals(theirs)} in {name}"
            )
    if len(deals) < 2:
        raise EasthavenError("an interval over deals needs at least two of them")
    return deals


def _play(deals: list[Deal], rules: Rules, limit: int, seed: Seed) -> Report:
    assert seed.policy
    switches: dict[str, Any] = {name: seed.played_with(name) for name in SWITCHES}
    return evaluate(seed.policy, deals, rules, max_episode_steps=limit, name=seed.name, **switches)


@dataclass(frozen=True)
class Plan:
    """A comparison whose input has all been read and checked, before any game is played."""

    methods: dict[str, list[Seed]]
    deals: list[Deal]
    rules: Rules
    max_episode_steps: int
    luck: bool
    notes: list[str]

    @classmethod
    def of(
        cls,
        methods: MethodsLike,
        deals: DealsLike | None,
        rules: RulesLike | None,
        luck: bool,
        trust_pickle: bool,
    ) -> "Plan":
        found, notes = find_seeds(methods, trust_pickle)
        seeds = [seed for method in found.values() for seed in method]
        limits = [(seed.name, seed.report.max_episode_steps) for seed in seeds if seed.report]
        limit = _shared("step limits", limits, MAX_EPISODE_STEPS)
        chosen = _rules(seeds, rules)
        plan = cls(found, _deals(seeds, deals), chosen, limit, switch("luck", luck), notes)
        if luck:
            check_reviewable(plan.deals, any(seed.played_with("reveal") for seed in seeds))
        for name, (seed, *_) in found.items():
            notes += [f"{name} plays with {s}." for s in SWITCHES if seed.played_with(s)]
            if seed.run and seed.run.settings.rules != chosen.name:
                notes.append(f"{name} was trained under {seed.run.settings.rules} rules.")
            if seed.run and {seed.run.settings.level} != {split_level(d)[0] for d in plan.deals}:
                notes.append(f"{name} was trained at level {seed.run.settings.level}.")
        if len(found) > 2:
            notes.append("Each pair is tested alone: of many equal pairs, 1 in 20 may differ.")
        return plan

    @property
    def curves(self) -> dict[str, list[Curves]]:
        return {name: [seed.curves for seed in seeds] for name, seeds in self.methods.items()}

    def _reports(self, jobs: int, ray: str | None, progress: Progress) -> Iterator[Report]:
        """Every seed's, in order."""
        seeds = [seed for method in self.methods.values() for seed in method]
        reports = {index: seed.report for index, seed in enumerate(seeds) if seed.report}
        waiting = [index for index in range(len(seeds)) if index not in reports]
        play = partial(_play, self.deals, self.rules, self.max_episode_steps)
        for task, report in run_tasks(play, [seeds[index] for index in waiting], jobs, ray):
            reports[waiting[task]] = report
            progress(0 if self.luck else 1 / len(waiting))  # Playing is little beside reviewing.
        return (reports[index] for index in range(len(seeds)))

    def run(self, jobs: int, ray: str | None, progress: Progress) -> MethodComparison:
        every_game = len(self.deals) * sum(map(len, self.methods.values()))

        def shown(games: int) -> None:
            progress(games / every_game)

        def outcomes(report: Report) -> Outcomes:
            found: Any = [row.won for row in report.rows]
            if self.luck:  # With one seed for all, the noise in a deal's opening cancels.
                found = review(report, mistakes=False, jobs=jobs, ray=ray, progress=shown).outcomes
            by_deal = dict(zip((row.deal for row in report.rows), found, strict=True))
            return np.array([by_deal[deal] for deal in self.deals], np.float64)

        played: dict[str, list[Played]] = {}
        notes, in_turn = list(self.notes), self._reports(jobs, ray, progress)
        for name, method in self.methods.items():
            reports = list(islice(in_turn, len(method)))
            played[name] = [
                Played(
                    seed.name,
                    outcomes(report),
                    report.foundation_cards,
                    report.truncations,
                    seed.fixed,
                )
                for seed, report in zip(method, reports, strict=True)
            ]
            if len({frozenset(report.rows) for report in reports}) < len(reports):
                notes.append(
                    f"Some seeds of {name} played the very same games. If they are copies, "
                    "its intervals are too narrow."
                )
        return MethodComparison(
            describe_deals(self.deals),
            len(self.deals),
            self.rules.name,
            self.luck,
            tuple(method_result(name, method) for name, method in played.items()),
            differences(played),
            tuple(notes),
            self.curves,
        )


def compare_methods(
    methods: MethodsLike,
    *,
    deals: DealsLike | None = None,
    rules: RulesLike | None = None,
    luck: bool = False,
    jobs: int = 1,
    ray: str | None = None,
    progress: Callable[[float], object] | None = None,
    trust_pickle: bool = False,
) -> MethodComparison:
    """Compare ways of training, with intervals that cover both the seeds and the deals.

    `easthaven_env.compare` compares two sets of weights. This asks whether another seed would
    give the same answer.

    Args:
        methods: A list of methods, or a dict of them by name. A method is a folder of run folders,
            as `easthaven train --seeds` makes; a folder of saved reports; a file with a report
            for each seed; any agent that `load` takes; or a list of paths and `Report`s. In a file
            or folder, reports whose names differ in more than a seed's number are of
            different methods.
        deals: The deals that each run's last weights play. By default those of the reports if
            there are any, and otherwise `"validation"` at the runs' level.
        rules: The rules that they play under. By default those of the runs and reports, which
            must then agree. Each run keeps its own `allow_repeats` and `reveal`.
        luck: Adjust every game for its luck, as `easthaven_agents.review` does.
        jobs: Worker processes on this machine. Results do not depend on it.
        ray: The address of a Ray cluster to use instead.
        progress: Called with the share of the work just done.
        trust_pickle: Allow SB3 models, whose pickles can run any code as they load.

    Returns:
        Each seed's rate, each method's mean, the differences, and notes on their limits.

    Raises:
        EasthavenError: Before any game is played, if a source cannot be read, if rules, deals or
            step limits are mixed, or if a method's runs differ in more than their seeds.

    Example:
        ```python
        result = compare_methods({"default": "runs/default", "slow": "runs/slow"})
        print(result)
        result.plot("curves.png")
        ```
    """
    plan = Plan.of(methods, deals, rules, luck, trust_pickle)
    return plan.run(jobs, ray, progress or (lambda _: None))
