"""What an evaluation found, and how two of them compare."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from easthaven_env._util.checks import brief
from easthaven_env._util.files import PathLike
from easthaven_env.engine.table import LEVELS
from easthaven_env.errors import EasthavenError
from easthaven_env.evaluation.intervals import mcnemar, paired_interval, wilson
from easthaven_env.evaluation.report_formats import document, write_document
from easthaven_env.game.deals import Deal, Name, describe_deals, describe_levels
from easthaven_env.game.rules import Rules

__all__ = ["Comparison", "Report", "Row", "compare"]


@dataclass(frozen=True)
class Row:
    """One deal's game.

    Attributes:
        deal: A number, a name such as `pysol:7`, or a position on one line.
        won: Whether all 52 cards reached the foundations.
        foundation_cards: How many did.
        steps: The actions taken, masked ones included.
        truncated: Whether the step limit ended the game, or a language model's refusals did.
        illegal_moves: The masked actions taken, or a language model's refused replies.
        moves: The moves made. Masked actions are left out, so the list replays.
    """

    deal: Name
    won: bool
    foundation_cards: int
    steps: int
    truncated: bool
    illegal_moves: int
    moves: tuple[str, ...]


@dataclass(frozen=True, repr=False)
class Report:
    """One policy's games, as `evaluate` returns them and `load_reports` reads them.

    Attributes:
        name: The policy's name.
        rules: The rules played by.
        allow_repeats: Whether the mask let positions repeat.
        reveal: Whether the policy saw the hidden cards.
        max_episode_steps: The step limit.
        seconds: CPU time spent in the policy.
        rows: A `Row` for each deal, in the order given.
        made_by: The policy's identity: digests of its code, weights and settings. None in a CSV,
            and in a report of an earlier release.
        usage: A chat agent's counts of `tokens`, `finishes` and `replies`, with those of any runs
            that were resumed. Empty for other policies, and in a CSV.
    """

    name: str
    rules: Rules
    allow_repeats: bool
    reveal: bool
    max_episode_steps: int
    seconds: float
    rows: tuple[Row, ...]
    made_by: dict[str, Any] | None = field(default=None, compare=False)
    usage: dict[str, dict[str, int]] = field(default_factory=dict, compare=False)

    def __post_init__(self) -> None:
        if not self.rows:
            raise EasthavenError("a report needs at least one game")
        ((deal, count),) = Counter(row.deal for row in self.rows).most_common(1)
        if count > 1:  # It would narrow the interval, and pair wrongly in a comparison.
            raise EasthavenError(f"deal {deal} is listed twice")

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({"usage": {}} | state)  # A pickle from before 0.4.0 has none.

    @property
    def games(self) -> int:
        """The number of deals played."""
        return len(self.rows)

    @property
    def level(self) -> int | None:
        """The level of its deals, from 1 to 5, or None if they are of several."""
        return min(levels) if len(levels := self._levels) == 1 else None

    @property
    def _levels(self) -> set[int]:
        return {Deal.of(row.deal).level or LEVELS for row in self.rows}

    @property
    def wins(self) -> int:
        """The number of deals won."""
        return sum(row.won for row in self.rows)

    @property
    def win_rate(self) -> float:
        """The share of deals won, from 0 to 1."""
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
        """The number of games that the step limit ended."""
        return sum(row.truncated for row in self.rows)

    @property
    def illegal_moves(self) -> int:
        """The number of masked actions taken, over all games."""
        return sum(row.illegal_moves for row in self.rows)

    @property
    def among_winnable(self) -> dict[str, Any] | None:
        """`games`, `wins`, `win_rate` and `interval` on the deals known to be winnable.

        None if there were none: verdicts ship for `validation` and `benchmark` under standard
        rules, and below level 5 for their first 2,000 deals.
        """
        won = [row.won for row in self.rows if Deal.of(row.deal).verdict == "winnable"]
        if not won or self.rules != Rules():
            return None
        games, wins = len(won), sum(won)
        return {
            "games": games,
            "wins": wins,
            "win_rate": wins / games,
            "interval": wilson(wins, games),
        }

    def summary(self) -> dict[str, Any]:
        """The settings and every figure, without the rows, as a dict ready for JSON."""
        figures = (
            "allow_repeats reveal max_episode_steps games wins win_rate interval among_winnable "
            "foundation_cards steps truncations illegal_moves seconds"
        )
        deals = describe_deals([row.deal for row in self.rows])
        head = {"name": self.name, "deals": deals, "level": self.level, "rules": self.rules.name}
        return head | {name: getattr(self, name) for name in figures.split()} | usage_data(self)

    def save(self, path: PathLike) -> None:
        """Write the report, whole or not at all, replacing any file that is there.

        Args:
            path: A name that ends in `.json` or `.csv`.

        Raises:
            EasthavenError: The name has another ending, or the file cannot be written.
        """
        write_document(path, document([report_entry(self)], []))

    def __repr__(self) -> str:
        (low, high), deals = self.interval, describe_deals([row.deal for row in self.rows])
        if self.games == 1:  # `evaluate(policy, 100)` may have been meant as 100 games.
            deals = f"{Deal.of(self.rows[0].deal)} alone"
        notes = {
            "cards revealed": self.reveal,
            "repeats allowed": self.allow_repeats,
            f"{self.illegal_moves:,} illegal moves (masked or refused)": self.illegal_moves,
            f"{self.truncations:,} truncated": self.truncations,
        }
        return (
            f"{self.name}: {self.wins} of {self.games} won, {self.win_rate:.1%} (95% interval "
            f"{low:.1%} to {high:.1%}) on {deals}, {self.rules.name} rules"
        ) + "".join(f", {note}" for note, shown in notes.items() if shown)


def usage_data(report: Report) -> dict[str, Any]:
    if not (replies := Counter(report.usage.get("replies"))).total():
        return report.usage
    refused = replies.total() - replies["accepted"]
    return report.usage | {"refused_share": refused / replies.total()}


def report_entry(report: Report) -> dict[str, Any]:
    """A report as plain data, with its rows."""
    entry = report.summary() | {"made_by": report.made_by, "rows": [*map(row_data, report.rows)]}
    usual = ("level", LEVELS), ("made_by", None)
    return {key: value for key, value in entry.items() if (key, value) not in usual}


def row_data(row: Row) -> dict[str, Any]:
    return vars(row) | {"moves": " ".join(row.moves)}


@dataclass(frozen=True)
class Comparison:
    """Two policies on the same deals, as `compare` returns it.

    Attributes:
        first: The first policy's name.
        second: The second's.
        games: The number of deals.
        only_first: Deals that the first won and the second lost.
        only_second: Deals that the second won and the first lost.
        difference: The first's win rate less the second's.
        interval: Newcombe's 95% interval for that difference.
        p_value: McNemar's exact test, two-sided.
    """

    first: str
    second: str
    games: int
    only_first: int
    only_second: int
    difference: float
    interval: tuple[float, float]
    p_value: float

    def __str__(self) -> str:
        low, high = (100 * bound for bound in self.interval)
        return (
            f"{self.first} minus {self.second}: {100 * self.difference:+.1f} points "
            f"(95% interval {low:+.1f} to {high:+.1f}) on {self.games:,} deals, "
            f"p = {self.p_value:.2g}"
        )


def compare(first: Report, second: Report) -> Comparison:
    """Compare two policies deal by deal.

    This compares these two policies, not the methods that made them: runs of one method differ too.

    Args:
        first: A report.
        second: A report on the same deals, in any order, under the same rules.

    Returns:
        The difference in win rate, with its interval and p-value.

    Raises:
        EasthavenError: The reports differ in their deals, levels or rules.
    """
    for report in (first, second):
        if not isinstance(report, Report):
            raise EasthavenError(f"only reports can be compared, not {brief(report)}")
    if first.rules != second.rules:
        raise EasthavenError(
            f"cannot compare games under {first.rules.name} and {second.rules.name} rules"
        )
    if first._levels != second._levels:
        raise EasthavenError(
            f"cannot compare games of {describe_levels(first._levels)} with games of "
            f"{describe_levels(second._levels)}"
        )
    ours, theirs = ({Deal.of(row.deal): row.won for row in r.rows} for r in (first, second))
    if ours.keys() != theirs.keys():
        raise EasthavenError(f"{first.name} and {second.name} did not play the same deals")
    outcomes = ((won, theirs[deal]) for deal, won in ours.items())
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
