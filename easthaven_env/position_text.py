"""Positions as text. The format is in docs/files.md."""

import re

from easthaven_env.errors import EasthavenError, brief
from easthaven_env.notation import CARD_NAMES, text_to_card
from easthaven_env.position import Position

VERSION = 1


def format_position(position: Position, separator: str = "\n") -> str:
    """Write a position, a pile to a line. With `separator=" / "` it takes one line."""
    tops = [CARD_NAMES[4 * (n - 1) + suit] for suit, n in enumerate(position.foundations) if n]
    lines = [f"easthaven position {VERSION}", f"foundations: {' '.join(tops) or '-'}"]
    for index, (cards, down) in enumerate(zip(position.columns, position.face_down, strict=True)):
        words = [f"[{card}]" if card else "??" for card in cards[:down]]
        lines.append(f"{index + 1}: {' '.join([*words, *map(str, cards[down:])]) or '-'}")
    known = " ".join(card or "??" for card in position.stock)
    lines.append(f"stock: {known if any(position.stock) else len(position.stock)}")
    return separator.join(lines)


def parse_position(text: str) -> Position:
    if not isinstance(text, str):
        raise EasthavenError(f"a position must be text, not {brief(text)}")
    piles = {}
    for line in re.split(r"[\n/]", text):
        label, colon, rest = line.partition(":")
        if colon:
            piles[label.strip()] = [word for word in rest.split() if word != "-"]
    columns, face_down, foundations = [], [], [0] * 4
    for label in "1234567":
        if label not in piles:
            raise EasthavenError(f"column {label} is missing")
        columns.append(tuple(None if w == "??" else w.strip("[]") for w in piles[label]))
        face_down.append(sum(word[0] in "[?" for word in piles[label]))
    for card in map(text_to_card, piles.get("foundations", [])):
        foundations[card % 4] = card // 4 + 1
    words = piles.get("stock", [])
    if len(words) == 1 and words[0].isdigit():
        words = ["??"] * int(words[0])
    stock = tuple(None if word == "??" else word for word in words)
    return Position(tuple(columns), tuple(face_down), tuple(foundations), stock)
