"""Review a whole report: its win rate with the luck taken out, and where it gave wins away."""

import heapq
import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise
from typing import Any

import numpy as np

from easthaven_agents.core.appraise import Floats, cpu_seconds
from easthaven_agents.core.network import load_value_weights
from easthaven_agents.luck.appraiser import Appraiser, check_budget, cut, measure_games, totals
from easthaven_agents.luck.decisions import KINDS, Decision, judge
from easthaven_env import Comparison, EasthavenError, Game, Report, Rules, compare
from easthaven_env._util.checks import brief, seed_number, switch, warn, whole_number
from easthaven_env._util.workers import run_tasks, task_size
from easthaven_env.evaluation.intervals import Z
from easthaven_env.evaluation.report import Row
from easthaven_env.game.deals import Deal, Name
from easthaven_env.game.replay import replay_lines

STAGES = range(5, -1, -1)  # The deals left.
_GAMES_A_TASK = 16  # At a budget of 1. Memory grows with both.
_SHORTEST_RANGE = 10
_SUSPECT_ERRORS, _SUSPECT_GAMES = 4.0, 30
_PRIOR = 1.0  # Pulls a slope towards 1, as about four more games would.


@dataclass(frozen=True)
class ReviewRow:
    """One reviewed game.

    Attributes:
        deal: The game's deal.
        won: Whether it was won.
        luck: How much the opening, the flips and the stock deals changed a good player's chance of
            winning, from about -1 to 1. It averages 0 over random games.
        decisions: The lines that the review doubted, costliest first.
    """

    deal: Name
    won: bool
    luck: float
    decisions: tuple[Decision, ...]


@dataclass(frozen=True, repr=False)
class Review:
    """What `review` found in a report.

    Attributes:
        report: The report, with the plain figures.
        rows: One for each game, in the report's order.
        budget: The effort asked for.
        seed: The seed of the draws.
        mistakes: Whether decisions were judged.
        seconds: CPU time spent on the games.
    """

    report: Report
    rows: tuple[ReviewRow, ...]
    budget: float
    seed: int
    mistakes: bool
    seconds: float

    @cached_property
    def outcomes(self) -> Floats:
        """Each game's result, 1 for a win, minus its luck times a fitted slope."""
        won, lucks = np.array([(row.won, row.luck) for row in self.rows], np.float64).T
        outcomes = adjusted(won, lucks)
        outcomes.flags.writeable = False
        return outcomes

    @property
    def win_rate(self) -> float:
        """The mean of `outcomes`: an unbiased estimate of the win rate over all deals.

        It is not clipped, so for a player who hardly ever wins it can fall just below 0.
        """
        return float(self.outcomes.mean())

    @property
    def interval(self) -> tuple[float, float]:
        """The 95% interval of `win_rate`, with the error of every sampled mean in it."""
        return interval(self.outcomes, 0.0)

    @property
    def variance_ratio(self) -> float:
        """How many plain games one reviewed game is worth. It is 1 if all games ended alike."""
        plain = self.report.win_rate * (1 - self.report.win_rate)
        return plain / float(self.outcomes.var()) if plain else 1.0

    def compare(self, other: "Review") -> Comparison:
        """Compare two players deal by deal, on their adjusted outcomes.

        Reviews with the same seed and budget give the narrowest interval.

        Args:
            other: A review of the same deals, in any order, under the same rules.

        Returns:
            As `easthaven_env.compare`, with `difference` (this player less the other), `interval`
            and `p_value` adjusted for luck. The counts of deals won alone stay plain.

        Raises:
            EasthavenError: The deals or the rules differ.
        """
        if not isinstance(other, Review):
            raise EasthavenError(f"a review is compared with another review, not {brief(other)}")
        plain = compare(self.report, other.report)
        theirs = dict(zip((row.deal for row in other.rows), other.outcomes, strict=True))
        gaps = self.outcomes - [theirs[row.deal] for row in self.rows]
        return replace(
            plain,
            difference=float(gaps.mean()),
            interval=interval(gaps, -1.0),
            p_value=p_value(gaps),
        )

    def _decisions(self) -> list[Decision]:
        if not self.mistakes:
            raise EasthavenError("this review was made with mistakes=False")
        return [decision for row in self.rows for decision in row.decisions]

    def costliest(self, count: int = 10) -> list[Decision]:
        """Up to `count` decisions, from all games, that are estimated to cost most.

        Raises:
            EasthavenError: The review was made with `mistakes=False`.
        """
        mistaken = (decision for decision in self._decisions() if decision.cost > 0)
        return heapq.nlargest(whole_number("count", count, 0, 10**9), mistaken, lambda d: d.cost)

    def points_lost(self) -> dict[str, dict[int, float]]:
        """Estimated points of win rate given away, by kind of decision and then by deals left.

        Raises:
            EasthavenError: The review was made with `mistakes=False`.
        """
        points = {kind: dict.fromkeys(STAGES, 0.0) for kind in KINDS}
        for decision in self._decisions():
            points[decision.kind][decision.deals_left] += 100 * decision.cost / len(self.rows)
        return points

    def summary(self) -> dict[str, Any]:
        """The adjusted figures and the settings that made them, ready for JSON."""
        figures = "win_rate", "interval", "variance_ratio", "budget", "seed", "seconds"
        mean_luck = float(np.mean([row.luck for row in self.rows]))
        head = {"games": len(self.rows), "luck": mean_luck}
        return head | {figure: getattr(self, figure) for figure in figures}

    def __repr__(self) -> str:
        low, high = self.interval
        return f"{self.report}; with luck taken out, {self.win_rate:.1%} ({low:.1%} to {high:.1%})"


def review(
    report: Report,
    *,
    budget: float = 1.0,
    seed: int = 0,
    mistakes: bool = True,
    jobs: int = 1,
    ray: str | None = None,
    progress: Callable[[int], object] | None = None,
) -> Review:
    """Take the luck out of a report's win rate, and find the decisions that cost most.

    It needs only the stored moves, so any fair policy's report will do. The result is the same
    for a seed, whatever the number of jobs.

    Args:
        report: From `easthaven_env.evaluate` or `load_reports`, on a named set, a slice or ranges.
        budget: Scales the draws, and roughly the time, from 0.001 to 100. A small one widens the
            interval and adds no bias.
        seed: Seeds the draws.
        mistakes: False skips the judging of decisions, which saves time and changes no rate.
        jobs: Worker processes on this machine.
        ray: The address of a Ray cluster to use instead.
        progress: Called with the number of games just reviewed.

    Returns:
        The adjusted `win_rate` and `interval`, and in `rows` each game's luck and decisions.

    Raises:
        EasthavenError: The games were played with `reveal`, from given positions, or on deals
            that may have been picked by outcome; a game does not replay; or an argument is bad.

    Example:
        >>> report = easthaven_env.evaluate(easthaven_agents.load("planner"), "0-199")
        >>> low, high = easthaven_agents.review(report).interval
    """
    if not isinstance(report, Report):
        raise EasthavenError(f"only a report can be reviewed, not {brief(report)}")
    budget, seed, mistakes = check_budget(budget), seed_number(seed), switch("mistakes", mistakes)
    most = max(1, int(_GAMES_A_TASK / max(budget, 0.25)))
    size = task_size(report.games, most, jobs, ray)
    check_reviewable([row.deal for row in report.rows], report.reveal)
    _check_replays(report)  # Now, not hours later.
    tasks = [report.rows[first : first + size] for first in range(0, report.games, size)]
    work = partial(_review_games, budget, seed, report.rules, mistakes)
    done, seconds = {}, 0.0
    for index, (reviewed, spent) in run_tasks(work, tasks, jobs, ray):
        done[index] = reviewed
        seconds += spent
        if progress:
            progress(len(reviewed))
    rows = tuple(row for index in sorted(done) for row in done[index])
    warn_of_odd_luck(report.name, np.array([row.luck for row in rows]))
    return Review(report, rows, budget, seed, mistakes, seconds)


def _check_replays(report: Report) -> None:
    lines = [" ".join(row.moves) for row in report.rows]
    games = replay_lines([row.deal for row in report.rows], report.rules, lines)
    for row, (moves, home) in zip(report.rows, games, strict=True):
        stated = row.foundation_cards, row.won, row.steps - row.illegal_moves
        if (home, home == 52, len(moves)) != stated:
            raise EasthavenError(
                f"deal {row.deal} does not replay: its {len(moves)} moves bring {home} cards to "
                "the foundations, which is not the result that is listed"
            )


def _review_games(
    budget: float, seed: int, rules: Rules, mistakes: bool, rows: Sequence[Row]
) -> tuple[list[ReviewRow], float]:
    appraiser = Appraiser(load_value_weights(), budget, seed)
    games = [cut(Game(row.deal, rules), row.moves) for row in rows]
    start = cpu_seconds()
    events = measure_games(appraiser, games)
    judged = judge(appraiser, rules, rows, games, events) if mistakes else [[]] * len(rows)
    reviewed = [
        ReviewRow(row.deal, row.won, total, tuple(sorted(found, key=lambda d: -d.cost)))
        for row, total, found in zip(rows, totals(events, games).tolist(), judged, strict=True)
    ]
    return reviewed, cpu_seconds() - start


def check_reviewable(deals: Sequence[Deal | Name], reveal: bool) -> None:
    """Refuse games in which what came may not have been a fair draw from the unseen cards."""
    if reveal:
        raise EasthavenError(
            "cannot measure luck in games played with reveal: "
            "no card comes by chance to a player who sees them all"
        )
    listed = [*map(Deal.of, deals)]
    if any(deal.position for deal in listed):
        raise EasthavenError(
            "cannot measure luck in games from given positions or layouts: "
            "their hidden cards were chosen, not shuffled"
        )
    numbers = defaultdict(list)
    for deal in listed:
        numbers[deal.level, deal.shuffle].append(deal.number)
    if not all(map(_are_ranges, numbers.values())):
        raise EasthavenError(
            "cannot measure luck on deals that may have been picked by outcome, as "
            "benchmark-winnable was; play a named set, a slice such as validation[:500], or ranges"
        )


def _are_ranges(numbers: list[int]) -> bool:
    """Whether deal numbers are evenly spaced, or lie in long ranges that are far apart."""
    steps = [b - a for a, b in pairwise(sorted(numbers))]
    ends = [-1, *(place for place, step in enumerate(steps) if step > 1), len(steps)]
    lengths, gaps = [b - a for a, b in pairwise(ends)], [step - 1 for step in steps if step > 1]
    return len(set(steps)) < 2 or min(lengths + gaps) >= _SHORTEST_RANGE


def warn_of_odd_luck(name: str, luck: Floats) -> None:
    """A fair player's luck averages 0, and one who has memorised the deals picks lucky flips."""
    errors = abs(luck.sum()) / max(float(np.sqrt(luck @ luck)), 1e-9)
    if len(luck) >= _SUSPECT_GAMES and errors > _SUSPECT_ERRORS:
        warn(
            f"{name}'s luck averages {100 * luck.mean():+.1f} points, {errors:.1f} standard errors "
            "from 0. If the policy knows the hidden cards, the adjusted rate is wrong."
        )


def adjusted(won: Floats, luck: Floats) -> Floats:
    """Each game's result, less the share of its luck that this player turns into wins.

    That share is the slope of results on luck in the *other* games. Being independent of the game's
    own luck, it leaves the mean unbiased.
    """
    others = max(len(won) - 1, 1)
    wins, lucks = won.sum() - won, luck.sum() - luck
    together = won @ luck - won * luck - wins * lucks / others
    spread = luck @ luck - luck * luck - lucks * lucks / others
    varied = (wins > 0) & (wins < others)
    return won - np.where(varied, (together + _PRIOR) / (spread + _PRIOR), 0) * luck


def margin(values: Floats) -> float:
    """Half the width of the 95% interval of the mean.

    It is at least 3/n, since an upset that happens that often can be missing from n games.
    """
    return max(
        Z * float(values.std(ddof=len(values) > 1)) / math.sqrt(len(values)), 3 / len(values)
    )


def interval(values: Floats, lowest: float) -> tuple[float, float]:
    """The 95% interval of the mean, kept between `lowest` and 1 unless the mean is outside."""
    mean, half = float(values.mean()), margin(values)
    return max(mean - half, min(lowest, mean)), min(mean + half, max(1.0, mean))


def p_value(values: Floats) -> float:
    """Two-sided, against a mean of 0. It is below 0.05 just when the interval leaves 0 out."""
    return math.erfc(abs(float(values.mean())) / margin(values) * Z / math.sqrt(2))
