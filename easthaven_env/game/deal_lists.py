"""Files of deals as people type them, or as a table's column. The format is in docs/files.md."""

import re
from collections.abc import Iterator
from functools import partial
from itertools import islice

from easthaven_env._util.checks import brief
from easthaven_env._util.files import PathLike, as_path
from easthaven_env.engine.table import LEVELS
from easthaven_env.errors import EasthavenError
from easthaven_env.game import typed_text as typed
from easthaven_env.game.deals import MAX_DEALS, SET_NAMES, Deal, Name, deals_in
from easthaven_env.game.position_text import is_position
from easthaven_env.game.typed_text import Line

__all__ = ["parse_deal_list", "read_deal_list"]

MAX_BYTES = 2**24

_HEADING = re.compile(r"(deal|game)[ _.-]?(idx?|index|no\.?|number|name|#)?|deals", re.I)
_NO_ROW = re.compile(r"\s*(#(?!\w+[/!?])|//|sep=)|[-=*_+:|,;\"\s]*$")
_TABLE_HEAD = re.compile(r"[^,;0-9]+(?:[,;][^ ,;0-9][^,;0-9]*)+")
_PREFIXES = re.compile(
    r"\b(?:(?:deal|game):? (?=[0-9]|pysol|level)|(pysol)(?:fc)? ?:? ?(?=[0-9]))", re.I
)
_AS_FLOAT = re.compile(r"(?<![0-9.])([0-9]{1,15})\.0(?![0-9.])")  # As pandas writes it.
_LIKE_DEALS = re.compile(r"\S*[a-z]:?[0-9]|[a-z-]+ ?\[[0-9 ]*:|level ?[0-9]+ ?: ?\w", re.I)


def read_deal_list(path: PathLike) -> list[Name]:
    """Read a file of deals, or a table's column `deal`, in any common encoding.

    Args:
        path: A file of at most 16 MiB and 1,000,000 deals.

    Returns:
        The deals in order, as `parse_deals` names them.

    Raises:
        EasthavenError: A line is no deal or is ambiguous, or a deal is listed twice and so would
            count twice. The message names the file and the line.
    """
    return [deal.name for deal in deals_in_file(path)]


def parse_deal_list(text: str) -> list[Name]:
    """Like `read_deal_list`, for text."""
    return [deal.name for deal in _deals(LEVELS, text)]


def deals_in_file(path: PathLike, level: int | None = LEVELS) -> list[Deal]:
    """`read_deal_list` as values, with a level for those that name none."""
    is_csv = as_path(path).suffix.lower() == ".csv"
    return typed.read_typed(path, MAX_BYTES, partial(_deals, level, is_csv=is_csv))


def _deals(level: int | None, text: str, is_csv: bool = False) -> list[Deal]:
    column = _deal_column(text)
    lines = list(typed.content_lines(text if column is None else column, _is_title))
    if not lines:
        raise EasthavenError("there are no deals here; write them like 7, pysol:7 or 0-999")
    if is_csv and lines[0] == (1, "0") and len(lines) > 1 and lines[1].text != "1":
        raise EasthavenError("line 1: 0 could be a deal or pandas' heading; head the column `deal`")
    found: dict[Deal, int] = {}
    for number, line in lines:
        with typed.located(f"line {number}"):
            for deal in _on_line(line, level, may_be_title=not found):
                if deal in found:
                    raise EasthavenError(f"{deal} is listed twice, first on line {found[deal]}")
                found[deal] = number
            if len(found) > MAX_DEALS:
                raise EasthavenError(f"there are more deals than the limit of {MAX_DEALS:,}")
    if column is None:
        _refuse_doubts(typed.split_lines(text), lines)
    typed.refuse_rounded(" ".join(line.text for line in lines))
    return list(found)


def _on_line(line: str, level: int | None, may_be_title: bool) -> list[Deal]:
    advice = "; if this is a title, start it with #" * (may_be_title and line[0].isalpha())
    if "winnable" in line.lower():  # Which deals those are depends on the level.
        level = level or LEVELS
    if not is_position(line):
        if _TABLE_HEAD.fullmatch(line):
            raise EasthavenError("this looks like a table; head its column of deals with `deal`")
        line = _PREFIXES.sub(lambda prefix: "pysol:" if prefix[1] else "", line)
        line = _AS_FLOAT.sub(r"\1", line).replace(";", ", ")
    try:
        return [*islice(deals_in(line, level, ranges_end_prefixes=False), MAX_DEALS + 1)]
    except EasthavenError as error:
        raise EasthavenError(f"{error}{advice}") from error


def _is_title(line: str) -> bool:
    """Words that cannot be deals. `Hard ones: 5 7` ends in deals, so it is not skipped."""
    parts = typed.words(line)
    if not parts or not line[0].isalpha() or (is_position(line) and ":" in line):
        return False
    if any(pattern.match(line) for pattern in (_PREFIXES, _LIKE_DEALS)):
        return False
    if _TABLE_HEAD.fullmatch(line) or re.fullmatch(r"(\w+:)*[0-9]+(-[0-9]+)?", parts[-1]):
        return False
    if typed.resembles(parts[0], "benchmark", "benchmark-winnable"):
        return parts[-1].lower() in ("deals", "games", "set", "list")
    return not all(typed.resembles(part, "validation", "benchmark") for part in parts)


def _refuse_doubts(every: list[str], lines: list[Line]) -> None:
    """Refuse a list whose title or shape suggests other deals than its lines name."""
    first, rows = lines[0], [typed.words(line.text) for line in lines]
    titles = [line for line in every[: first.number - 1] if not _NO_ROW.match(line)]
    for word in re.findall(r"pysol|level(?=[\W_]*[1-4])", " ".join(titles).lower()):
        if not all(word in line.text.lower() for line in lines):
            raise EasthavenError(
                f"the title speaks of {word}, but a title sets nothing; write it into each deal, "
                "as in level2:0-99 or pysol:7, or start the title with #"
            )
    if first.text.lower() in SET_NAMES and len(lines) > 1 and lines[1].text[0].isdigit():
        raise EasthavenError(
            f"line {first.number}: {first.text} could be a title or that set; start a title "
            f"with #, or write {first.text}[:] for the set"
        )
    width = len(rows[0])
    if width > 1 and all(len(row) == width and row[0].isdigit() for row in rows):
        is_headed = bool(titles) and width == len(typed.words(titles[-1]))
        counts = [row[0] for row in rows[:2]] in (["0", "1"], ["1", "2"])
        is_aligned = "   " in every[first.number - 1].strip()
        if (width == 2 and is_aligned) or (len(rows) > 1 and (width == 2 or is_headed or counts)):
            raise EasthavenError(
                f"line {first.number}: this looks like a printed table, in which not every number "
                "is a deal; write one deal to a line, or a CSV with a column headed `deal`"
            )


def _deal_column(text: str) -> str | None:
    """A table's deals, each on the line where it stood. None if the text is no table."""
    lines = ["" if _NO_ROW.match(line) else line for line in typed.split_lines(text)]
    for place in islice((n for n, line in enumerate(lines) if line), typed.MAX_TITLE_LINES + 1):
        for delimiter in "\t;,|":
            names = [name.strip("\ufeff\"' ") for name in lines[place].split(delimiter)]
            is_prose = lines[place].lower().startswith(f"deals{delimiter} ")
            has_others = sum(map(bool, names)) > 1 or not names[0]
            if has_others and any(map(_HEADING.fullmatch, names)) and not is_prose:
                deals = dict(_cells(lines, place, delimiter))
                return "\n".join(deals.get(number, "") for number in range(1, len(lines) + 1))
    return None


def _cells(lines: list[str], place: int, delimiter: str) -> Iterator[tuple[int, str]]:
    """The number of each row's line, and its deal, below the header at `lines[place]`."""
    (_, header), *rows = typed.csv_rows("\n" * place + "\n".join(lines[place:]), delimiter)
    names = [name.strip("\ufeff'").lower() for name in header]
    found = [name for name in names if _HEADING.fullmatch(name)]
    found = [name for name in found if name.startswith("deal")] or found
    found += ["seed"] * ("seed" in names and not "".join(found).startswith("deal"))
    if len(found) != 1:
        raise EasthavenError(f"the columns {brief(found or names)} could each be the deals")
    for number, cells in rows:
        if any(cells[len(names) :]):
            raise EasthavenError(
                f"line {number}: it has {len(cells)} cells under {len(names)} headings"
            )
        row = dict(zip(names, cells, strict=False))
        deal = re.sub(r"^([0-9]{1,15})[.,]00?$", r"\1", row.get(found[0], "").strip("'"))
        if cells == header:  # Files joined end to end repeat it.
            continue
        if not re.search("[0-9]", deal) or re.fullmatch(r"[0-9]+( [0-9]+)+", deal):
            raise EasthavenError(
                f"line {number}: its deal is {brief(deal)}; fill or remove the row"
            )
        has_level = row.get("level") and not deal.lower().startswith("level")
        yield number, f"level{row['level'].removesuffix('.0')}:{deal}" if has_level else deal
