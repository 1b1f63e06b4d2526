"""Lists of moves as people type them. The format is in docs/files.md."""

import re
from typing import NamedTuple

from easthaven_env._plumbing.files import PathLike
from easthaven_env._plumbing.typed_text import content_lines, located, read_typed, resembles, words
from easthaven_env.errors import EasthavenError
from easthaven_env.game.notation import CARD_PATTERN, MOVE_NAMES, text_to_action

MAX_BYTES = 2**20

_MOVE = re.compile(
    rf"(?<!\w)({CARD_PATTERN}) ?(?:[-=]{{0,2}}>|→|-| to ) ?(?:col(?:umn)? ?)?(foundation|\w+)", re.I
)
_COUNTER = re.compile(r"(?<![^ ,;])[0-9]{1,6}[.):](?![0-9][ ,;]|[0-9]$)")
_NEAR_MOVE = re.compile(rf".*[>→]|{CARD_PATTERN}(?![a-z]| [a-z]{{2}})|[0-9]+[a-z]\b", re.I)


class TypedMove(NamedTuple):
    line: int
    move: str


def read_moves(path: PathLike) -> list[TypedMove]:
    """Read a file of moves. Errors name the file and the line."""
    return read_typed(path, MAX_BYTES, parse_moves)


def parse_moves(text: str) -> list[TypedMove]:
    """Moves in the standard notation, each with its line, for messages about illegal ones."""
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
