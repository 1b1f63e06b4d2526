"""What an evaluation found, and how two of them compare."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from easthaven_env._plumbing.checks import brief
from easthaven_env._plumbing.files import PathLike
from easthaven_env.errors import EasthavenError
from easthaven_env.evaluation.intervals import mcnemar, paired_interval, wilson
from easthaven_env.game.deals import Deal, describe_deals
from easthaven_env.game.rules import Rules
from easthaven_env.game.verdicts import shipped_verdict


@dataclass(frozen=True)
class Row:
    """One deal's game."""

    deal: Deal
    won: bool
    foundation_cards: int
    steps: int
    truncated: bool
    illegal_moves: int
    moves: tuple[str, ...]
    """The moves made. Masked actions count as steps but are left out, so the list replays."""


@dataclass(frozen=True, repr=False)
class Report:
    """One policy's games: a row per deal, in the order given."""

    name: str
    rules: Rules
    allow_repeats: bool
    reveal: bool
    max_episode_steps: int
    seconds: float
    """CPU time spent in the policy."""
    rows: tuple[Row, ...]

    def __post_init__(self) -> None:
        if not self.rows:
            raise EasthavenError("a report needs at least one game")
        ((deal, count),) = Counter(row.deal for row in self.rows).most_common(1)
        if count > 1:  # It would narrow the interval, and pair wrongly in a comparison.
            raise EasthavenError(f"deal {deal} is listed twice")

    @property
    def games(self) -> int:
        return len(self.rows)

    @property
    def wins(self) -> int:
        return sum(row.won for row in self.rows)

    @property
    def win_rate(self) -> float:
        return self.wins / self.games

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's 95% interval for the win rate."""
        return wilson(self.wins, self.games)

    @property
    def foundation_cards(self) -> float:
        """The mean number of cards on the foundations at the end."""
        return sum(row.foundation_cards for row in self.rows) / self.games

    @property
    def steps(self) -> float:
        """The mean length of a game."""
        return sum(row.steps for row in self.rows) / self.games

    @property
    def truncations(self) -> int:
        return sum(row.truncated for row in self.rows)

    @property
    def illegal_moves(self) -> int:
        return sum(row.illegal_moves for row in self.rows)

    @property
    def among_winnable(self) -> dict[str, Any] | None:
        """The results on deals that the shipped verdicts call winnable, if any were played."""
        won = [r.won for r in self.rows if shipped_verdict(r.deal, self.rules) == "winnable"]
        if not won:
            return None
        games, wins = len(won), sum(won)
        return {
            "games": games,
            "wins": wins,
            "win_rate": wins / games,
            "interval": wilson(wins, games),
        }

    def summary(self) -> dict[str, Any]:
        """Everything but the rows, ready for JSON."""
        figures = (
            "allow_repeats reveal max_episode_steps games wins win_rate interval among_winnable "
            "foundation_cards steps truncations illegal_moves seconds"
        )
        deals = describe_deals([row.deal for row in self.rows])
        head = {"name": self.name, "deals": deals, "rules": self.rules.name}
        return head | {figure: getattr(self, figure) for figure in figures.split()}

    def save(self, path: PathLike) -> None:
        """Write the report as `.json` or `.csv`."""
        from easthaven_env.evaluation.report_files import save_reports

        save_reports(path, [self])

    def __repr__(self) -> str:
        (low, high), summary = self.interval, self.summary()
        return (
            f"{self.name}: {self.wins} of {self.games} won, {self.win_rate:.1%} (95% interval "
            f"{low:.1%} to {high:.1%}) on {summary['deals']}, {self.rules.name} rules"
        )


@dataclass(frozen=True)
class Comparison:
    """Two policies on the same deals."""

    first: str
    second: str
    games: int
    only_first: int
    """Deals that the first won and the second lost."""
    only_second: int
    difference: float
    """The first's win rate less the second's."""
    interval: tuple[float, float]
    p_value: float
    """McNemar's exact test, two-sided."""


def compare(first: Report, second: Report) -> Comparison:
    """Compare two reports deal by deal. They may list the deals in different orders."""
    for report in (first, second):
        if not isinstance(report, Report):
            raise EasthavenError(f"only reports can be compared, not {brief(report)}")
    if first.rules != second.rules:
        raise EasthavenError(
            f"cannot compare games under {first.rules.name} and {second.rules.name} rules"
        )
    theirs = {row.deal: row.won for row in second.rows}
    if theirs.keys() != {row.deal for row in first.rows}:
        raise EasthavenError(f"{first.name} and {second.name} did not play the same deals")
    outcomes = ((row.won, theirs[row.deal]) for row in first.rows)
    return compare_outcomes(first.name, second.name, outcomes)


def compare_outcomes(first: str, second: str, outcomes: Iterable[tuple[bool, bool]]) -> Comparison:
    """Compare two named policies, given whether each won on each deal."""
    pairs = Counter(outcomes)
    only_first, only_second = pairs[True, False], pairs[False, True]
    return Comparison(
        first,
        second,
        pairs.total(),
        only_first,
        only_second,
        (only_first - only_second) / pairs.total(),
        paired_interval(pairs[True, True], only_first, only_second, pairs[False, False]),
        mcnemar(only_first, only_second),
    )
