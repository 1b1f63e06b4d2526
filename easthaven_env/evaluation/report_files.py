"""Save reports, and load them with every game checked. The formats are in docs/files.md."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from itertools import combinations

from easthaven_env._util.checks import brief, real_number, whole_number
from easthaven_env._util.files import PathLike, checked
from easthaven_env.errors import EasthavenError
from easthaven_env.evaluation import report_formats
from easthaven_env.evaluation.report import Report, Row, compare, report_entry
from easthaven_env.evaluation.report_formats import Data, report_suffix
from easthaven_env.game.deals import Deal, Name
from easthaven_env.game.replay import BadLineError, Replayed, replay_lines
from easthaven_env.game.rules import Rules
from easthaven_env.game.typed_text import located

__all__ = ["load_reports", "save_reports"]


@dataclass
class _Game:
    """A stored row. A CSV needs only the columns that name the game, and gives its `line`."""

    deal: Name
    moves: str
    won: bool | None = None
    foundation_cards: int | None = None
    steps: int | None = None
    truncated: bool | None = None
    illegal_moves: int = 0
    line: int | None = None


@dataclass
class _Entry:
    name: str
    rules: str
    allow_repeats: bool
    reveal: bool
    max_episode_steps: int
    seconds: float
    rows: list[Data] | None = None
    made_by: Data | None = None
    tokens: dict[str, int] | None = None
    finishes: dict[str, int] | None = None
    replies: dict[str, int] | None = None


def check_report_file(path: PathLike, games: int) -> None:
    """Refuse, before they are played, games that could not be saved there and read back."""
    report_suffix(path)
    if games > report_formats.MAX_GAMES:
        raise EasthavenError(
            f"{games:,} games are more than the {report_formats.MAX_GAMES:,} that one file "
            "can hold; evaluate fewer agents or deals at a time"
        )


def reports_data(reports: Sequence[Report], rows: bool = True) -> Data:
    """The JSON form of reports on the same deals, with every pair compared."""
    pairs = [asdict(compare(later, earlier)) for earlier, later in combinations(reports, 2)]
    entries = [report_entry(report) if rows else report.summary() for report in reports]
    return report_formats.document(entries, pairs)


def save_reports(path: PathLike, reports: Sequence[Report]) -> None:
    """Write reports to one file, whole or not at all, replacing any that is there.

    Args:
        path: A name that ends in `.json` or `.csv`.
        reports: One or more reports. JSON also holds a comparison of each pair, so there they must
            be on the same deals and rules.

    Raises:
        EasthavenError: The name or the reports are unusable, or the file cannot be written.
    """
    listed = isinstance(reports, Sequence) and all(isinstance(r, Report) for r in reports)
    if not listed or not reports:
        raise EasthavenError(f"a list of one or more reports is needed, not {brief(reports)}")
    if report_suffix(path) == ".csv":
        data = report_formats.document([report_entry(report) for report in reports], [])
    else:
        data = reports_data(reports)
    report_formats.write_document(path, data)


def _row(stored: _Game, game: Replayed, limit: int, has_moves: bool) -> Row:
    deal, (moves, home) = Deal.of(stored.deal), game
    cards = home if stored.foundation_cards is None else stored.foundation_cards
    steps = len(moves) if stored.steps is None else stored.steps
    is_possible = 0 <= cards <= 52 and 0 <= stored.illegal_moves <= steps - len(moves)
    if not is_possible or stored.won not in (None, cards == 52):
        raise EasthavenError(f"the figures for {deal} contradict each other")
    if has_moves and home != cards:
        raise EasthavenError(
            f"the moves for {deal} leave {home} cards on the foundations, "
            f"not the {cards} that its row claims"
        )
    truncated = (steps == limit and cards < 52) if stored.truncated is None else stored.truncated
    return Row(deal.name, cards == 52, cards, steps, truncated, stored.illegal_moves, moves)


def read_rows(rows: list[Data], rules: Rules, limit: int) -> tuple[Row, ...]:
    """Stored rows, each replayed to check it."""
    stored = [
        checked(row, _Game, f"line {row['line']}" if "line" in row else "a row") for row in rows
    ]
    # A report with no move at all holds results only, which nothing here can check.
    has_moves = any(game.moves for game in stored)
    read: list[Row] = []
    try:
        games = [Replayed((), 0)] * len(rows)
        if has_moves:
            games = replay_lines([g.deal for g in stored], rules, [g.moves for g in stored])
        for game, replayed in zip(stored, games, strict=True):
            read.append(_row(game, replayed, limit, has_moves))
    except EasthavenError as error:
        line = stored[error.index if isinstance(error, BadLineError) else len(read)].line
        raise EasthavenError(f"line {line}: " * bool(line) + str(error)) from error
    return tuple(read)


def _report(entry: _Entry) -> Report:
    rules, limit = (
        Rules.of(entry.rules),
        whole_number("the limit", entry.max_episode_steps, 1, 2**62),
    )
    seconds = real_number("seconds", entry.seconds, 0, 1e300)
    rows = read_rows(entry.rows or [], rules, limit)
    game = rules, entry.allow_repeats, entry.reveal, limit
    usage = {key: own for key in ("tokens", "finishes", "replies") if (own := getattr(entry, key))}
    return Report(entry.name, *game, seconds, rows, entry.made_by, usage)


def load_reports(path: PathLike) -> list[Report]:
    """Read the reports in a JSON or CSV file, and replay their games to check them.

    Args:
        path: A file that `save_reports`, `Report.save` or `easthaven evaluate --out` wrote. A CSV
            may have been saved again by a spreadsheet. It needs only the columns `version`,
            `agent`, `rules`, `deal` and `moves`, and holds no times, so `seconds` is 0. One from
            release 0.1.0 does not record `reveal` or `allow_repeats`, and is read as the defaults.
            A report with no moves in any row is read as results alone, unchecked.

    Returns:
        The reports, in the file's order.

    Raises:
        EasthavenError: The file is unreadable, damaged or from a later release, or a game's moves
            are illegal or do not give its result.
    """
    return read_reports(report_formats.read_document(path).get("reports"), path)


def read_reports(stored: object, path: PathLike) -> list[Report]:
    entries = checked(stored, list[_Entry], path)
    if not entries or any(entry.rows is None for entry in entries):
        raise EasthavenError(
            f"{path} is not a whole report: it lacks the games; --json prints a summary, and "
            "--out saves them"
        )
    with located(f"{path} is damaged"):
        return [_report(entry) for entry in entries]
