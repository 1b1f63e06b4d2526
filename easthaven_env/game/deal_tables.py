"""Find the column of deals in a table, as pandas, R and spreadsheets write them."""

import csv
import re
from collections.abc import Iterator
from itertools import chain, islice

from easthaven_env._util.checks import brief, warn
from easthaven_env.errors import EasthavenError
from easthaven_env.game.typed_text import MAX_TITLE_LINES, split_lines

_DEAL = re.compile(r"(deal|game)[ _.-]?(idx?|index|no\.?|number|name|#)?|deals", re.I)
_DELIMITERS = "\t;,| "
# Words apart by spaces are a title, such as `Deal list`, unless one is plainly another column's.
_COLUMN = re.compile(
    r"steps|won|wins?|moves|score|reward|return|verdict|nodes|seconds|\w+_\w+", re.I
)
_SKIPPED = re.compile(r"\s*(#(?!\w+[/!?])|//|sep=)|[-=*_+:|,;\"\s]*$")


def _cells(line: str, delimiter: str) -> list[str]:
    line = line.strip("\ufeff\x1a") if delimiter != " " else " ".join(line.strip("\ufeff").split())
    try:
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error:  # A huge cell. The line's own reader says what is wrong with it.
        return [line]
    return [cell.strip().strip("'") for cell in cells]


def _header(line: str) -> tuple[str, list[str]] | None:
    """The delimiter and names, if one of several columns is plainly that of the deals."""
    if line.startswith(" ") and _DEAL.fullmatch(line.strip()):  # A printed data frame.
        return " ", [line.strip()]
    for delimiter in _DELIMITERS:
        names = _cells(line, delimiter)
        if len(names) < 2 or not any(map(_DEAL.fullmatch, names)):
            continue
        is_prose = delimiter == " " or (
            line.lower().startswith("deals") and f"{delimiter} " in line
        )
        if is_prose and (not any(map(_COLUMN.fullmatch, names)) or any(map(str.isdigit, names))):
            continue
        if sum(map(bool, names)) > 1 or not names[0]:  # Not a list that has gained empty columns.
            return delimiter, names
    return None


def deal_column(text: str) -> str:
    """A table's deals, each on the line where it stood. Any other text is returned as it is."""
    lines = split_lines(text)
    rows = [(index, line) for index, line in enumerate(lines) if not _SKIPPED.match(line)]
    for place, (index, line) in enumerate(islice(rows, MAX_TITLE_LINES + 1)):
        if header := _header(line):
            return _column(*header, list(_records(lines, index + 1, header[0])), len(lines))
        if re.match(r"\W*[0-9]", line):
            if place:
                _warn_of_a_table(rows[place - 1][1], [row for _, row in rows[place : place + 50]])
            break
    return text


def _records(lines: list[str], first: int, delimiter: str) -> Iterator[tuple[int, str]]:
    """Each row and the index of its first line. A quoted cell may run over several lines."""
    rest, index = iter(lines[first:]), first
    for line in rest:
        more = 0
        if not _SKIPPED.match(line):
            if line.count('"') % 2:
                reader = csv.reader(chain([line], rest), delimiter=delimiter, strict=True)
                try:
                    next(reader)
                except csv.Error:
                    raise EasthavenError(f"line {index + 1}: a quote is not closed") from None
                more = reader.line_num - 1
            yield index, " ".join(lines[index : index + more + 1])
        index += more + 1


def _column(delimiter: str, names: list[str], rows: list[tuple[int, str]], count: int) -> str:
    found = [name for name in names if _DEAL.fullmatch(name)]
    found = [name for name in found if name.lower().startswith("deal")] or found
    if len(found) > 1:
        raise EasthavenError(
            f"the columns {' and '.join(map(brief, found[:2]))} could both be the deals"
        )
    if "level" in map(str.lower, names):
        warn("the column level is not read; write a level into each deal, as in level2:7")
    table = [(index, _cells(line, delimiter)) for index, line in rows]
    table = [(index, cells) for index, cells in table if cells != names]
    # R, and a printed data frame, give the row numbers no heading.
    numbered = delimiter in " \t" and all(len(cells) == len(names) + 1 for _, cells in table)
    deals, column = [""] * count, names.index(found[0]) + numbered
    for index, cells in table:
        if any(cells[len(names) + numbered :]) or (delimiter == " " and len(cells) < len(names)):
            raise EasthavenError(
                f"line {index + 1}: it has {len(cells)} cells under {len(names)} headings"
            )
        deal = cells[column] if column < len(cells) else ""
        if not re.search("[0-9]", deal):
            raise EasthavenError(
                f"line {index + 1}: its deal is {brief(deal)}; fill or remove the row"
            )
        deals[index] = re.sub(r"^([0-9]{1,15})[.,]00?$", r"\1", deal)
    return "\n".join(deals)


def _warn_of_a_table(title: str, rows: list[str]) -> None:
    widths = {len(re.findall(r"[^\s,;|]+", line)) for line in (title, *rows)}
    if len(rows) > 1 and len(widths) == 1 and widths != {1}:
        warn(
            f"{brief(title)} is read as a title, and every number below it as a deal; "
            "if this is a table, separate its cells by commas and head the deals with `deal`"
        )
