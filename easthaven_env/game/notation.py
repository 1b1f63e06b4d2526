"""Cards and moves as text."""

import re
from collections.abc import Sequence
from typing import SupportsIndex

from easthaven_env._util.checks import brief, whole_number
from easthaven_env.engine.table import ACTIONS, DEAL, RESIGN
from easthaven_env.errors import EasthavenError

__all__ = ["action_to_text", "text_to_action"]

RANKS = "A23456789TJQK"
SUITS = "CDHS"
CARD_NAMES = tuple(rank + suit for rank in RANKS for suit in SUITS)
CARD_NUMBERS = {name: card for card, name in enumerate(CARD_NAMES)}
MOVE_NAMES = (*(f"{card}>{to}" for card in CARD_NAMES for to in "1234567F"), "deal", "resign")
_ACTIONS = {name.upper(): action for action, name in enumerate(MOVE_NAMES)}
assert (_ACTIONS["DEAL"], _ACTIONS["RESIGN"], len(_ACTIONS)) == (DEAL, RESIGN, ACTIONS)

CARD_PATTERN = r"(?:10|[2-9ATJQK]) ?[CDHS♣♦♥♠♧♢♡♤]"
"""A card as people type it, for patterns that ignore case."""
ARROW_PATTERN = r" ?(?:[-=]{0,2}>|→|-| to ) ?(?:col(?:umn)? ?)?"
"""What people type between a card and where it goes."""
_TYPED_MOVE = re.compile(
    rf"({CARD_PATTERN})(?:{ARROW_PATTERN}|[ ,]|, )?([1-7]|f)(?:(?<=f)oundation)?", re.I
)

# Phones follow a suit symbol with a variation selector.
_SYMBOLS = str.maketrans("♣♦♥♠♧♢♡♤", SUITS * 2, "\ufe0e\ufe0f")


def _plain(text: object) -> str:
    if not isinstance(text, str):
        return ""
    return re.sub(r"^10", "T", "".join(text.translate(_SYMBOLS).upper().split()))


def text_to_card(text: str) -> int:
    """Read `TH`, `th`, `10H` or `10♥`."""
    card = CARD_NUMBERS.get(_plain(text))
    if card is None:
        raise EasthavenError(f"{brief(text)} is not a card; write rank then suit, as in 9H or 10S")
    return card


def foundation_tops(heights: Sequence[int]) -> list[str | None]:
    """The top card of each suit's foundation."""
    return [CARD_NAMES[4 * (n - 1) + suit] if n else None for suit, n in enumerate(heights)]


def action_to_text(action: SupportsIndex) -> str:
    """An action's move in the notation.

    Args:
        action: A Python or NumPy integer from 0 to 417.

    Returns:
        Text such as `9H>4`, `AS>F`, `deal` or `resign`.

    Raises:
        EasthavenError: It is no such integer.
    """
    return MOVE_NAMES[whole_number("action", action, 0, ACTIONS - 1)]


def text_to_action(text: str) -> int:
    """A move's action number.

    Args:
        text: `deal`, `resign`, or a card and then a column from 1 to 7, or `F` for its foundation.
            `9H>4`, `9h 4`, `9♥ to 4` and `9h->4` are all the same.

    Returns:
        The action, from 0 to 417, whether or not it is legal anywhere.

    Raises:
        EasthavenError: The text is not a move.

    Examples:
        >>> text_to_action("as f")
        31
    """
    words = text.translate(_SYMBOLS).split() if isinstance(text, str) else []
    typed = _TYPED_MOVE.fullmatch(" ".join(words))
    plain = _plain(f"{typed[1]}>{typed[2]}" if typed else text)
    action = _ACTIONS.get(plain.replace("->", ">").replace("→", ">"))
    if action is None:
        raise EasthavenError(
            f"{brief(text)} is not a move; write one like 9H>4 (columns are 1 to 7), AS>F or deal"
        )
    return action
