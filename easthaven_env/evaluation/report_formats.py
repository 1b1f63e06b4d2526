"""A report's two forms on disk, JSON and CSV, to and from plain data. See docs/files.md."""

import csv
import io
import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from easthaven_env._util.checks import brief
from easthaven_env._util.files import (
    MAX_RESULT_BYTES,
    PathLike,
    as_path,
    check_format,
    parse_json,
    read_bytes,
    read_start,
    refuse_stored,
    write_atomically,
)
from easthaven_env.errors import EasthavenError
from easthaven_env.game.settings import MAX_EPISODE_STEPS
from easthaven_env.game.tasks import ENV_ID
from easthaven_env.game.typed_text import csv_rows, decode, located, refuse_rounded

FORMAT, VERSION = "easthaven-report", 1
MAX_GAMES = MAX_RESULT_BYTES // 4096  # A game of 500 moves takes less than 4,096 bytes.

Data = dict[str, Any]
_ROW = ("deal", "won", "foundation_cards", "steps", "truncated", "illegal_moves", "moves")
_NEEDED = {"version", "agent", "rules", "deal", "moves"}
# These get a column only where a report departs from them.
_USUAL: Data = {"allow_repeats": False, "reveal": False, "max_episode_steps": MAX_EPISODE_STEPS}
_SWITCHES = ("won", "truncated", "allow_repeats", "reveal")
_TRUTH = {"true": True, "1": True, "yes": True, "false": False, "0": False, "no": False}
_DELIMITERS = ",;\t|"
_HEAD_BYTES = 4096


def report_suffix(path: PathLike) -> str:
    suffix = as_path(path).suffix.lower()
    if suffix not in (".json", ".csv"):
        raise EasthavenError(f"a report's name must end in .json or .csv, not {path}")
    return suffix


def document(entries: Sequence[Data], comparisons: Sequence[Data]) -> Data:
    head = {"format": FORMAT, "version": VERSION, "env": ENV_ID}
    return head | {"reports": entries, "comparisons": comparisons}


def write_document(path: PathLike, data: Data) -> None:
    is_csv = report_suffix(path) == ".csv"
    text = _csv_text(data["reports"]) if is_csv else json.dumps(data) + "\n"
    write_atomically(path, text, MAX_RESULT_BYTES)


def read_document(path: PathLike) -> Data:
    """What `write_document` wrote, by the file's content. A CSV's rows also give their `line`."""
    refuse_stored(path, FORMAT)
    start = read_start(path, _HEAD_BYTES)
    if start is not None and not is_csv_report(start) and b"{" not in start:  # It may be huge.
        raise EasthavenError(f"{path} is not a report: it is not JSON, nor CSV with our header")
    content = read_bytes(path, MAX_RESULT_BYTES)
    if is_csv_report(content[:_HEAD_BYTES]):
        with located(str(path)):
            return document(_csv_entries(decode(content)), [])
    data = check_format(parse_json(content, path), FORMAT, VERSION, path)
    if data.get("env") != ENV_ID:
        raise EasthavenError(f"{path} holds games of {brief(data.get('env'))}, not of {ENV_ID}")
    return data


def _header_line(start: str) -> str:
    """The line that has both `deal` and `moves` as cells, unless JSON begins first."""
    for line in start.lower().splitlines():
        if line.lstrip().startswith(("{", "[")):
            break
        if {"deal", "moves"} <= {cell.strip(' "') for cell in re.split(f"[{_DELIMITERS}]", line)}:
            return line
    return ""


def is_csv_report(start: bytes) -> bool:
    """Whether a file that starts so has a report's header. In any encoding, that is ASCII."""
    return bool(_header_line(start.replace(b"\0", b"").decode("ascii", "ignore")))


def as_text(cell: str) -> str:
    """Keep a spreadsheet from running a cell as a formula, or dropping its first character."""
    is_formula = cell.lstrip().startswith(tuple("=+-@"))
    return "'" + cell if is_formula or cell[:1].isspace() or cell[:1] == "'" else cell


def _csv_text(entries: Sequence[Data]) -> str:
    settings = [key for key, usual in _USUAL.items() if any(e[key] != usual for e in entries)]
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(["version", "agent", "rules", *_ROW, *settings])
    for entry in entries:
        head, tail = [VERSION, as_text(entry["name"]), entry["rules"]], [*map(entry.get, settings)]
        for row in entry["rows"]:
            is_long = isinstance(row["deal"], int) and row["deal"] >= 10**15
            # As text, since a spreadsheet keeps only 15 digits of a number.
            game = row | {"deal": f"level5:{row['deal']}"} if is_long else row
            writer.writerow([*head, *map(game.get, _ROW), *tail])
    return text.getvalue()


def _csv_rows(text: str) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row below the header, with its line, also as a spreadsheet saves the file."""
    delimiter = max(_DELIMITERS, key=_header_line(text[:_HEAD_BYTES]).count)
    header: list[str] = []
    for line, cells in csv_rows(text, delimiter):
        names = [cell.lower().replace(" ", "_") for cell in cells]
        if {"deal", "moves"} <= set(names):  # Files joined end to end repeat their header.
            header = names
            if twice := {name for name in (*_NEEDED, *_ROW) if names.count(name) > 1}:
                raise EasthavenError(f"line {line}: the column {min(twice)} stands twice")
        elif header:
            yield line, dict(zip(header, cells, strict=False))


def _csv_value(name: str, cell: str) -> Any:
    if name in _SWITCHES:
        return _TRUTH.get(cell.lower(), cell)
    number = re.fullmatch(r"([0-9]{1,20})(?:[.,]00?)?", cell)
    return int(number[1]) if number else cell


def _csv_game(cells: dict[str, str]) -> Data:
    version = _csv_value("version", cells.get("version", ""))
    if "version" in cells and not (isinstance(version, int) and cells.get("deal")):
        first = next(filter(None, cells.values()), "")
        raise EasthavenError(f"the row that starts with {brief(first)} is not a game; remove it")
    if lacking := _NEEDED - cells.keys():
        raise EasthavenError(f"the row lacks {', '.join(sorted(lacking))}")
    check_format({"format": FORMAT, "version": version}, FORMAT, VERSION, "the row")
    game = {name: _csv_value(name, cells[name]) for name in (*_ROW, *_USUAL) if cells.get(name)}
    for name in ("won", "truncated"):  # A spreadsheet may translate these. The moves tell.
        if isinstance(game.get(name), str):
            del game[name]
    return game | {"moves": cells["moves"]}


def _csv_entries(text: str) -> list[Data]:
    entries: list[Data] = []
    # Two reports may share a name. Then each deal comes twice, and the second goes to the second.
    namesakes: dict[Any, list[Data]] = {}
    seen: dict[Any, int] = {}
    for line, cells in _csv_rows(text):
        with located(f"line {line}"):
            game = _csv_game(cells)
        head = {"name": cells["agent"].removeprefix("'"), "rules": cells["rules"].lower()}
        head |= {key: game.pop(key, usual) for key, usual in _USUAL.items()}
        group = namesakes.setdefault(key := tuple(head.values()), [])
        turn = seen[key, game["deal"]] = seen.get((key, game["deal"]), -1) + 1
        if turn == len(group):
            group.append(head | {"seconds": 0.0, "rows": []})
            entries.append(group[-1])
        group[turn]["rows"].append(game | {"line": line})
    if not entries:
        raise EasthavenError("the report holds no games")
    refuse_rounded(" ".join(str(deal) for _, deal in seen))
    return entries
