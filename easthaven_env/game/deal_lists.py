"""Files of deals as people type them. The format is in docs/files.md."""

import re

from easthaven_env._util.checks import warn
from easthaven_env._util.files import PathLike
from easthaven_env.errors import EasthavenError
from easthaven_env.game.deal_tables import deal_column
from easthaven_env.game.deals import MAX_DEALS, SET_NAMES, Deal, check_separators, parse_deals
from easthaven_env.game.typed_text import (
    Line,
    content_lines,
    located,
    read_typed,
    resembles,
    words,
)

__all__ = ["parse_deal_list", "read_deal_list"]

MAX_BYTES = 2**24

_PREFIXES = re.compile(
    r"\b(?:(?:deal|game):? (?=[0-9]|pysol|level)|(pysol)(?:fc)? ?:? ?(?=[0-9]))", re.I
)
_TABLE_HEAD = re.compile(r"[^,;0-9]+(?:[,;][^ ,;0-9][^,;0-9]*)+")
_AS_FLOAT = re.compile(r"(?<![0-9.])([0-9]{1,15})\.0(?![0-9.])")  # As pandas writes it.
_LEVELLED = re.compile(r"level ?[0-9]+ ?: ?(?:[0-9]|pysol|train|validation|benchmark)", re.I)
_NUMBERED = re.compile(r"(?:\w+:)*[0-9]+(?:-[0-9]+)?")


def read_deal_list(path: PathLike) -> list[Deal]:
    """Read a file of deals, or a table's column `deal`, in any common encoding.

    Args:
        path: A file of at most 16 MiB and 1,000,000 deals.

    Returns:
        The deals in order, as `parse_deals` names them.

    Raises:
        EasthavenError: A line is no deal or is ambiguous, or a deal is listed twice and so would
            count twice. The message names the file and the line.
    """
    return read_typed(path, MAX_BYTES, parse_deal_list)


def parse_deal_list(text: str) -> list[Deal]:
    """Like `read_deal_list`, for text."""
    lines: dict[Deal, int] = {}
    for number, line in _without_heading(list(content_lines(deal_column(text), _is_title))):
        with located(f"line {number}"):
            try:
                deals = _deals(line)
            except EasthavenError as error:
                if lines or not line[0].isalpha():
                    raise
                raise EasthavenError(f"{error}; if this is a title, start it with #") from error
            for deal in deals:
                if deal in lines:
                    raise EasthavenError(
                        f"deal {deal} is listed twice, first on line {lines[deal]}"
                    )
                lines[deal] = number
            if len(lines) > MAX_DEALS:
                raise EasthavenError(f"there are more deals than the limit of {MAX_DEALS:,}")
    if not lines:
        raise EasthavenError("there are no deals here; write them like 7, pysol:7 or 0-999")
    if re.match(r"\s*level ?[1-4]\b(?! ?: ?\w)", text, re.I) and "level" not in str([*lines]):
        warn("a title sets no level; write it into each deal or range, as in level2:0-99")
    return list(lines)


def _without_heading(lines: list[Line]) -> list[Line]:
    """`validation` alone is that set, but above numbered deals it is their title."""
    if (
        len(lines) > 1
        and lines[0].text.lower() == "validation"
        and lines[1].text.lower() not in SET_NAMES
    ):
        warn(f"line {lines[0].number}, validation, is read as a title; the set is validation[:]")
        return lines[1:]
    return lines


def _deals(line: str) -> list[Deal]:
    if "stock" in line.lower():
        return parse_deals(line)
    if _TABLE_HEAD.fullmatch(line):
        raise EasthavenError("this looks like a table; head its column of deals with `deal`")
    check_separators(line, lenient=False)
    line = _AS_FLOAT.sub(r"\1", line)
    line = _PREFIXES.sub(lambda prefix: "pysol:" if prefix[1] else "", line)
    return parse_deals(line.replace(";", ", "))


def _is_title(line: str) -> bool:
    """Words that cannot be deals. `Hard ones: 5 7` ends in deals, so it is not skipped."""
    parts = words(line)
    if not parts or not parts[0][0].isalpha() or _TABLE_HEAD.fullmatch(line):
        return False
    if "stock" in line.lower() and ":" in line:
        return False
    if _NUMBERED.fullmatch(parts[-1]) or re.search(r"[a-z]:?[0-9]", parts[0], re.I):
        return False
    if (
        _PREFIXES.match(line)
        or re.match(r"[a-z-]+ ?\[[0-9 ]*:", line, re.I)
        or _LEVELLED.match(line)
    ):
        return False
    if resembles(parts[0], "benchmark", "benchmark-winnable"):
        return parts[-1].lower() in ("deals", "games", "set", "list")
    return not all(resembles(part, "validation", "benchmark") for part in parts)
