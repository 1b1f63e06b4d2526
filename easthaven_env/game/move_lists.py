"""Lists of moves as people type them. The format is in docs/files.md."""

import re
from typing import NamedTuple

from easthaven_env._util.files import PathLike
from easthaven_env.errors import EasthavenError
from easthaven_env.game.notation import ARROW_PATTERN, CARD_PATTERN, MOVE_NAMES, text_to_action
from easthaven_env.game.typed_text import content_lines, located, read_typed, resembles, words

__all__ = ["TypedMove", "parse_moves", "read_moves"]

MAX_BYTES = 2**20

# With no arrow, the destination must not be the next move's number, as in "9H 4. AS F".
_NO_ARROW = r"[ ,;] ?(?=(?:[0-9]|f|foundation)(?:[ ,;]|\.?$))"
_MOVE = re.compile(rf"(?<!\w)({CARD_PATTERN})(?:{ARROW_PATTERN}|{_NO_ARROW})(\w+)", re.I)
_COUNTER = re.compile(r"(?<![^ ,;])[0-9]{1,6}[.):](?![0-9][ ,;]|[0-9]$)")
_NEAR_MOVE = re.compile(rf".*[>→]|{CARD_PATTERN}(?![a-z]| [a-z]{{2}})|[0-9]+[a-z]\b", re.I)


class TypedMove(NamedTuple):
    """A `move` in the standard notation, and the number of the `line` that it was typed on."""

    line: int
    move: str


def read_moves(path: PathLike) -> list[TypedMove]:
    """Read a file of moves, in any common encoding.

    Args:
        path: A file of at most 1 MiB.

    Returns:
        The moves in order. Whether they are legal is not checked.

    Raises:
        EasthavenError: It holds no move, or something else. The message names the file and line.
    """
    return read_typed(path, MAX_BYTES, parse_moves)


def parse_moves(text: str) -> list[TypedMove]:
    """Like `read_moves`, for text.

    Examples:
        >>> [typed.move for typed in parse_moves("1. ah f  2. deal")]
        ['AH>F', 'deal']
    """
    moves = []
    for number, line in content_lines(text, _is_title):
        with located(f"line {number}"):
            moves += [TypedMove(number, MOVE_NAMES[text_to_action(word)]) for word in _split(line)]
    if not moves:
        raise EasthavenError("there are no moves here; write them like 9H>4, AS>F or deal")
    return moves


def _split(line: str) -> list[str]:
    def close_up(move: re.Match[str]) -> str:
        target = "F" if move[2].lower() == "foundation" else move[2]
        return f"{move[1].replace(' ', '')}>{target}"

    return words(_COUNTER.sub(" ", _MOVE.sub(close_up, line)).removesuffix("."))


def _is_title(line: str) -> bool:
    """A mistyped first move must be reported, not skipped."""
    parts = _split(line)
    if not any(map(str.isalpha, parts)) or _NEAR_MOVE.match(" ".join(parts)):
        return False
    names_deal = re.match(r"deal (pysol|[0-9]+(?![0-9.)]))", line, re.I)
    return bool(names_deal) or not resembles(parts[0], "deal", "resign")
