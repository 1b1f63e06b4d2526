"""What every file that a person types has in common: encodings, comments, titles, line numbers."""

import csv
import difflib
import io
import json
import math
import re
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple, TypeVar

from easthaven_env._util.checks import brief
from easthaven_env._util.files import PathLike, read_bytes, refuse_stored
from easthaven_env.errors import EasthavenError

T = TypeVar("T")

MAX_TITLE_LINES = 3
_THOUSANDS_MARK = re.compile(r"(?<=[0-9])['\u2019\u00a0\u2009\u202f](?=[0-9]{3}\b)")
_DASHES = "\u2010\u2011\u2012\u2013\u2014\u2212"
_QUOTES = "\"'`\u2018\u2019\u201c\u201d"
_INVISIBLE = "\ufeff\u200b\u200c\u200d\u200e\u200f\u2060\ufe0e\ufe0f\x1a"
_TIDY = str.maketrans(_DASHES + _QUOTES, "-" * len(_DASHES) + " " * len(_QUOTES), _INVISIBLE)
# After the start of a line, `##` by itself is a face-down card, as the text rendering shows one.
_COMMENT = re.compile(r"^#|//|(?<!#)#(?!#(?:[ ,;\]]|$))")
# A cell that has lost its value would otherwise pass for a comment or a title.
_LOST_CELL = re.compile(r"#(?:n/a|(?:div/0|name|null|num|ref|value)[!?])|n/?a|nan|inf|null", re.I)
_NUMBERED_DEAL = re.compile(r"(deal|game)[ :,;]*# ?(pysol|level|[0-9])", re.I)
_BULLET = re.compile(r"^[-*\u2022] ")
_BLANK = re.compile(r"[-=*_ ,;]*")


class Line(NamedTuple):
    number: int
    text: str


def decode(content: bytes) -> str:
    """Text from UTF-8, UTF-16, UTF-32 or Windows-1252, with or without a byte-order mark."""
    from charset_normalizer import from_bytes

    content = content.removesuffix(b"\x1a")  # The end-of-file mark of Windows' `copy`.
    # Left to judge by looks, it takes a short line such as 9♥>4 for Chinese in UTF-16. So it is
    # given two encodings, and next to nothing to look at: the first that fits every byte wins.
    encodings = [json.detect_encoding(content).removesuffix("-sig"), "cp1252"]
    found = from_bytes(
        content,
        steps=1,
        chunk_size=1,
        threshold=math.inf,
        cp_isolation=encodings,
        preemptive_behaviour=False,
    ).best()
    if found is None or "\0" in str(found):
        raise EasthavenError("it is not plain text; save it as UTF-8")
    return str(found)


def read_typed(path: PathLike, limit: int, parse: Callable[[str], T]) -> T:
    """Parse a text file of at most `limit` bytes. Errors name the file."""
    refuse_stored(path, "a typed list or position")
    content = read_bytes(path, limit)
    with located(str(path)):
        return parse(decode(content))


@contextmanager
def located(place: str) -> Iterator[None]:
    """Put a place, such as `line 3`, in front of any error's message."""
    try:
        yield
    except EasthavenError as error:
        raise type(error)(f"{place}: {error}") from error


def split_lines(text: str) -> list[str]:
    if not isinstance(text, str):
        raise EasthavenError(f"expected text, not {brief(text)}")
    return re.split(r"\r?\r?\n|\r", text)


def content_lines(text: str, is_title: Callable[[str], bool]) -> Iterator[Line]:
    """The lines that say something, tidied, without comments or the titles above the first."""
    titles_left = MAX_TITLE_LINES
    for number, line in enumerate(split_lines(text), 1):
        line = _THOUSANDS_MARK.sub(",", line)  # Tidied to a space, it would make two numbers.
        line = unicodedata.normalize("NFKC", line).translate(_TIDY).replace("\t", ";")
        if _LOST_CELL.fullmatch(cell := line.strip(" ,;")):
            raise EasthavenError(f"line {number}: {cell} marks a missing value; fill or remove it")
        line = " ".join(line.split()).lstrip(" ,;")
        if titles_left and _NUMBERED_DEAL.match(line):
            raise EasthavenError(
                f"line {number}: in {brief(line)}, the # could start a comment or a deal's number; "
                "leave it out, or start the line with it"
            )
        line = _COMMENT.split(line, maxsplit=1)[0]
        if _BLANK.fullmatch(line):
            continue
        line = _BULLET.sub("", line).strip(" ,;")
        if titles_left and is_title(line):
            titles_left -= 1
            continue
        titles_left = 0
        yield Line(number, line)


def csv_rows(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """The cells of each row that has any, with the number of its line."""
    # A game may be longer than the csv module's limit on a cell, which is shared by all its users.
    csv.field_size_limit(max(csv.field_size_limit(), 2**23))
    lines = io.StringIO(text, newline="")
    rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        for row in rows:
            if any(cells := [cell.strip() for cell in row]):
                yield rows.line_num, cells
    except csv.Error as error:
        raise EasthavenError(
            f"line {rows.line_num}: a cell's quotes are wrong ({error})"
        ) from error


def refuse_rounded(deals: str) -> None:
    """Refuse deals that a spreadsheet has cut to the 15 digits that it keeps."""
    long = re.findall(r"(?<![\w:-])[0-9]{16,}\b", deals)
    if long and not any(number[15:].strip("0") for number in long):
        raise EasthavenError(
            f"deal {long[0]} looks rounded by a spreadsheet, which keeps 15 digits; "
            f"write such deals as text, as in level5:{long[0]}"
        )


def words(text: str) -> list[str]:
    return text.replace(",", " ").replace(";", " ").split()


def resembles(word: str, *keywords: str) -> bool:
    """Whether a word may be a mistyped keyword, which must not be skipped as a title."""
    return len(word) < 30 and bool(difflib.get_close_matches(word.lower(), keywords, cutoff=0.75))
