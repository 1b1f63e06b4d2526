"""Reports on disk. The formats are in docs/files.md."""

import csv
import io
import json
import math
from collections.abc import Sequence
from dataclasses import asdict, fields
from itertools import combinations
from pathlib import Path
from typing import Any

from easthaven_env._plumbing.checks import brief, switch, whole_number
from easthaven_env._plumbing.files import PathLike, check_format, read_json, write_atomically
from easthaven_env.errors import EasthavenError
from easthaven_env.evaluation.report import Report, Row, compare
from easthaven_env.game.batch import ENV_ID
from easthaven_env.game.deals import parse_deal
from easthaven_env.game.notation import MOVE_NAMES, text_to_action
from easthaven_env.game.rules import Rules

FORMAT, VERSION = "easthaven-report", 1


def report_suffix(path: PathLike) -> str:
    suffix = Path(path).suffix.lower()
    if suffix not in (".json", ".csv"):
        raise EasthavenError(f"a report's name must end in .json or .csv, not {path}")
    return suffix


def check_report_file(path: PathLike, games: int) -> None:
    report_suffix(path)


def _row_data(row: Row) -> dict[str, Any]:
    return vars(row) | {"moves": " ".join(row.moves)}


def reports_data(reports: Sequence[Report], rows: bool = True) -> dict[str, Any]:
    """The JSON form of reports on the same deals, with every pair compared."""
    entries = [report.summary() for report in reports]
    if rows:
        for entry, report in zip(entries, reports, strict=True):
            entry["rows"] = [_row_data(row) for row in report.rows]
    pairs = [asdict(compare(later, earlier)) for earlier, later in combinations(reports, 2)]
    return {
        "format": FORMAT,
        "version": VERSION,
        "env": ENV_ID,
        "reports": entries,
        "comparisons": pairs,
    }


def _as_text(cell: str) -> str:
    """Keep a spreadsheet from running a cell as a formula."""
    return "'" + cell if cell.lstrip().startswith(tuple("=+-@")) or cell[:1].isspace() else cell


def _csv(reports: Sequence[Report]) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(["version", "agent", "rules", *(field.name for field in fields(Row))])
    for report in reports:
        head = [VERSION, _as_text(report.name), report.rules.name]
        writer.writerows([*head, *_row_data(row).values()] for row in report.rows)
    return text.getvalue()


def save_reports(path: PathLike, reports: Sequence[Report]) -> None:
    """Write reports on the same deals to one `.json` or `.csv` file."""
    listed = isinstance(reports, Sequence) and all(isinstance(r, Report) for r in reports)
    if not listed or not reports:
        raise EasthavenError(f"a list of one or more reports is needed, not {brief(reports)}")
    is_csv = report_suffix(path) == ".csv"
    write_atomically(path, _csv(reports) if is_csv else json.dumps(reports_data(reports)) + "\n")


def _read_row(data: dict[str, Any]) -> Row:
    row = Row(
        parse_deal(data["deal"]),
        switch("won", data["won"]),
        whole_number("foundation_cards", data["foundation_cards"], 0, 52),
        whole_number("steps", data["steps"], 0, 2**62),
        switch("truncated", data["truncated"]),
        whole_number("illegal_moves", data["illegal_moves"], 0, 2**62),
        tuple(MOVE_NAMES[text_to_action(move)] for move in data["moves"].split()),
    )
    if row.won != (row.foundation_cards == 52) or len(row.moves) + row.illegal_moves > row.steps:
        raise EasthavenError(f"the figures for deal {row.deal} contradict each other")
    return row


def _read_report(data: dict[str, Any]) -> Report:
    if not 0 <= data["seconds"] < math.inf:
        raise EasthavenError(f"seconds cannot be {brief(data['seconds'])}")
    return Report(
        str(data["name"]),
        Rules.of(data["rules"]),
        switch("allow_repeats", data["allow_repeats"]),
        switch("reveal", data["reveal"]),
        whole_number("max_episode_steps", data["max_episode_steps"], 1, 2**62),
        float(data["seconds"]),
        tuple(map(_read_row, data["rows"])),
    )


def load_reports(path: PathLike) -> list[Report]:
    """Read the reports in a JSON file."""
    data = check_format(read_json(path), FORMAT, VERSION, path)
    if data.get("env") != ENV_ID:
        raise EasthavenError(f"{path} holds games of {brief(data.get('env'))}, not of {ENV_ID}")
    try:
        if not data["reports"]:
            raise EasthavenError("it holds no report")
        return [_read_report(entry) for entry in data["reports"]]
    except KeyError as error:
        raise EasthavenError(f"{path} is not a whole report: it lacks {error}") from error
    except (TypeError, ValueError, AttributeError, OverflowError) as error:
        raise EasthavenError(f"{path} is damaged: {error}") from error
