"""Save reports, and load them with every game checked. The formats are in docs/files.md."""

from collections.abc import Sequence
from dataclasses import asdict
from itertools import combinations
from typing import Any

from easthaven_env._util.checks import brief, real_number, switch, whole_number
from easthaven_env._util.files import PathLike
from easthaven_env.errors import EasthavenError
from easthaven_env.evaluation import report_formats
from easthaven_env.evaluation.report import Report, Row, compare, report_entry
from easthaven_env.evaluation.report_formats import FORMAT as FORMAT
from easthaven_env.evaluation.report_formats import VERSION as VERSION
from easthaven_env.evaluation.report_formats import Data, report_suffix
from easthaven_env.game.deals import Deal, parse_deal
from easthaven_env.game.replay import BadLineError, Replayed, deal_label, replay_lines
from easthaven_env.game.rules import Rules

__all__ = ["load_reports", "save_reports"]

_MAX_STEPS = 2**62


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


def _at(row: Data, error: EasthavenError) -> EasthavenError:
    return EasthavenError(f"line {row['line']}: {error}" if "line" in row else str(error))


def _read_row(data: Data, deal: Deal, game: Replayed, limit: int, has_moves: bool) -> Row:
    moves, home = game
    if "line" in data:  # Of a CSV's columns, only those that name the game are needed.
        steps = data.setdefault("steps", len(moves))
        data = {"won": home == 52, "foundation_cards": home, "illegal_moves": 0} | data
        data.setdefault("truncated", steps == limit and not data["won"])
    row = Row(
        deal,
        switch("won", data["won"]),
        whole_number("foundation_cards", data["foundation_cards"], 0, 52),
        whole_number("steps", data["steps"], 0, _MAX_STEPS),
        switch("truncated", data["truncated"]),
        whole_number("illegal_moves", data["illegal_moves"], 0, _MAX_STEPS),
        moves,
    )
    if row.won != (row.foundation_cards == 52) or len(moves) + row.illegal_moves > row.steps:
        raise EasthavenError(f"the figures for {deal_label(deal)} contradict each other")
    if has_moves and home != row.foundation_cards:
        raise EasthavenError(
            f"the moves for {deal_label(deal)} leave {home} cards on the foundations, "
            f"not the {row.foundation_cards} that its row claims"
        )
    return row


def read_rows(rows: list[Data], rules: Rules, limit: int) -> tuple[Row, ...]:
    row: Data = {}
    read = []
    try:
        deals, lines = [], []
        for row in rows:
            deals.append(parse_deal(row["deal"]))
            lines.append(row["moves"])
            if not isinstance(lines[-1], str):
                raise EasthavenError(f"the moves for {deal_label(deals[-1])} are not text")
        # A report with no move at all holds results only, which nothing here can check.
        has_moves = any(lines)
        games = replay_lines(deals, rules, lines) if has_moves else [Replayed((), 0)] * len(rows)
        for row, deal, game in zip(rows, deals, games, strict=True):
            read.append(_read_row(row, deal, game, limit, has_moves))
    except BadLineError as error:
        raise _at(rows[error.index], error) from error
    except EasthavenError as error:
        raise _at(row, error) from error
    return tuple(read)


def _read_report(data: dict[str, Any]) -> Report:
    if not isinstance(data["name"], str):
        raise EasthavenError(f"a report's name must be text, not {brief(data['name'])}")
    rules = Rules.of(data["rules"])
    limit = whole_number("max_episode_steps", data["max_episode_steps"], 1, _MAX_STEPS)
    return Report(
        data["name"],
        rules,
        switch("allow_repeats", data["allow_repeats"]),
        switch("reveal", data["reveal"]),
        limit,
        real_number("seconds", data["seconds"], 0, 1e300),
        read_rows(data["rows"], rules, limit),
    )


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
    data = report_formats.read_document(path)
    try:
        if not data["reports"]:
            raise EasthavenError("it holds no report")
        return [_read_report(entry) for entry in data["reports"]]
    except KeyError as error:
        advice = "; --json prints a summary, and --out saves the games" * (error.args == ("rows",))
        raise EasthavenError(f"{path} is not a whole report: it lacks {error}{advice}") from error
    except EasthavenError as error:
        raise EasthavenError(f"{path} is damaged: {error}") from error
    except (TypeError, ValueError, AttributeError) as error:
        raise EasthavenError(f"{path} is damaged: a value has the wrong type ({error})") from error
