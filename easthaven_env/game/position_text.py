"""Positions as text. The format is in docs/files.md."""

import re

from easthaven_env._util.checks import brief
from easthaven_env._util.files import PathLike
from easthaven_env.errors import EasthavenError
from easthaven_env.game.notation import CARD_NAMES, CARD_PATTERN, foundation_tops, text_to_card
from easthaven_env.game.position import Cards, Position
from easthaven_env.game.typed_text import Line, content_lines, located, read_typed, words

__all__ = ["format_position", "parse_position", "read_position"]

VERSION = 1
MAX_BYTES = 2**16

_COLUMNS = [f"column {number}" for number in range(1, 8)]
_NAME = r"(?:(?:column|col\.?|c|pile) ?)?([0-9]{1,2})|(foundations?)|(stock)"
_LABEL = re.compile(rf"(?:{_NAME})(?:[ ,;]?([:=.)])|[ ,;]|$)", re.I)
_NEXT_PILE = re.compile(rf"/ ?(?=(?:{_NAME}) ?:)", re.I)
_HEADER = re.compile(r"easthaven[ ,;]+position[ ,;]+([0-9]{1,3})", re.I)
_RULES = re.compile(r"rules ?[:=]", re.I)
_CARD = re.compile(rf"(?<!\w){CARD_PATTERN}(?!\w)", re.I)
_UNKNOWN = {"??", "?", "##", "xx", "x"}
_NOTHING = {"-", "--", "empty", "(empty)", "none"}


def format_position(position: Position, separator: str = "\n") -> str:
    """Write a position as `parse_position` reads it.

    Args:
        position: The position. Its unknown cards are written `??`.
        separator: What stands between piles. With `" / "` the text takes one line.
    """
    if not isinstance(position, Position):
        raise EasthavenError(f"a Position is needed, not {brief(position)}")
    tops = filter(None, foundation_tops(position.foundations))
    lines = [f"easthaven position {VERSION}", f"foundations: {' '.join(tops) or '-'}"]
    for index, (cards, down) in enumerate(zip(position.columns, position.face_down, strict=True)):
        shown = [f"[{card}]" if card else "??" for card in cards[:down]]
        lines.append(f"{index + 1}: {' '.join([*shown, *map(str, cards[down:])]) or '-'}")
    known = " ".join(card or "??" for card in position.stock)
    lines.append(f"stock: {known if any(position.stock) else len(position.stock)}")
    return separator.join(lines)


def is_position(text: str) -> bool:
    """Whether text is meant as a position and not as deals: every position names its stock."""
    return "stock" in text.lower()


def read_position(path: PathLike) -> Position:
    """Like `parse_position`, for a file in any common encoding. Errors name the file too."""
    return read_typed(path, MAX_BYTES, parse_position)


def parse_position(text: str) -> Position:
    """Read a position as `format_position` writes it, or as a person types it.

    Args:
        text: A pile to a line, as in `1: ?? ?? 9H`, or the piles joined by ` / `. At most 64 KiB.

    Raises:
        EasthavenError: The text is no possible position. The message names the line.
    """
    if not isinstance(text, str):
        raise EasthavenError(f"a position must be text, not {brief(text)}")
    if len(text) > MAX_BYTES:
        raise EasthavenError(f"the position is longer than the limit of {MAX_BYTES:,} characters")
    lines = _find_piles(text)
    piles: dict[str, Cards] = {}
    face_down: dict[str, int] = {}
    homes: dict[str, str] = {}
    for name, line in lines.items():
        with located(f"line {line.number}"):
            if name == "stock":
                piles[name] = _stock(line.text)
            elif name == "foundations":
                piles[name] = _foundations(line.text)
            else:
                piles[name], face_down[name] = _column(line.text)
            for card in filter(None, piles[name]):
                if card in homes:
                    raise EasthavenError(f"duplicate card: {card} is already in {homes[card]}")
                homes[card] = f"{name} (line {line.number})"
    home = [text_to_card(card) % 4 for card in piles.get("foundations", ()) if card]
    try:
        return Position(
            tuple(piles[name] for name in _COLUMNS),
            tuple(face_down[name] for name in _COLUMNS),
            tuple(map(home.count, range(4))),
            piles["stock"],
        )
    except EasthavenError as error:
        for name, line in lines.items():
            if name in str(error):
                raise EasthavenError(f"line {line.number}: {error}") from error
        raise


def _is_title(text: str) -> bool:
    """Every pile is needed and the cards are counted, so a pile taken for a title is missed."""
    if _HEADER.fullmatch(text) or _RULES.match(text) or _NEXT_PILE.search(text):
        return False
    cards = len(_CARD.findall(text)) + text.count("??")
    if label := _LABEL.match(text):  # "7 March" is a title, but "7 KH" is a column.
        rest = text[label.end() :]
        return not (label[4] or cards or "cards" in rest) and any(
            word.isalpha() and word.lower() not in _NOTHING for word in words(rest)
        )
    return cards < 2


def _find_piles(text: str) -> dict[str, Line]:
    """Each pile's text, by the pile's name."""
    piles: dict[str, Line] = {}
    for number, whole in content_lines(text, _is_title):
        with located(f"line {number}"):
            for part in re.sub(_NEXT_PILE, "\n", whole).split("\n"):
                part = part.strip(" ,;/")
                if header := _HEADER.fullmatch(part):
                    _check_version(int(header[1]))
                elif part:
                    name, rest = _split_label(part)
                    if name in piles:
                        raise EasthavenError(f"{name} is already on line {piles[name].number}")
                    piles[name] = Line(number, rest)
    if not piles:
        raise EasthavenError("there is no position here; write a pile a line, as in 1: ?? ?? 9H")
    for name in (*_COLUMNS, "stock"):
        if name not in piles:
            example = "stock: 0" if name == "stock" else f"{name[-1]}: -"
            raise EasthavenError(f"{name} is missing; if it is empty, write '{example}'")
    return piles


def _check_version(version: int) -> None:
    if version != VERSION:
        raise EasthavenError(
            f"this is position version {version}, but this release reads version {VERSION}; "
            + ("upgrade easthaven-env" if version > VERSION else "no release writes that")
        )


def _split_label(text: str) -> tuple[str, str]:
    if _RULES.match(text):
        raise EasthavenError("the rules are not part of a position; give them as an option")
    label = _LABEL.match(text)
    if not label:
        raise EasthavenError(
            f"{brief(text)} names no pile; start with 1: to 7:, foundations: or stock:, "
            "or with # for a comment"
        )
    name = f"column {int(label[1])}" if label[1] else "foundations" if label[2] else "stock"
    if label[1] and name not in _COLUMNS:
        raise EasthavenError(f"there is no {name}; the columns are 1 to 7")
    return name, text[label.end() :]


def _cards(text: str) -> list[tuple[str | None, bool]]:
    """Each card, or None for an unknown one, and whether it is face down."""
    text = _CARD.sub(lambda card: card[0].replace(" ", ""), text)
    cards: list[tuple[str | None, bool]] = []
    inside = False
    for word in words(re.sub(r"[\[\]]", r" \g<0> ", text)):
        if word in ("[", "]"):
            if inside == (word == "["):
                raise EasthavenError("the square brackets do not pair up")
            inside = not inside
        elif word.lower() in _UNKNOWN:
            cards.append((None, True))
        elif word.lower() not in _NOTHING:
            cards.append((CARD_NAMES[text_to_card(word)], inside))
    if inside:
        raise EasthavenError("the square brackets do not pair up")
    return cards


def _column(text: str) -> tuple[Cards, int]:
    cards = _cards(text)
    down = sum(hidden for _, hidden in cards)
    if any(hidden for _, hidden in cards[down:]):
        raise EasthavenError(
            "a face-down card follows a face-up one; write a column from its most buried card "
            "to its open end"
        )
    return tuple(card for card, _ in cards), down


def _foundations(text: str) -> Cards:
    """Every card on the foundations, from each suit's top card or from all of its cards."""
    named = _cards(" ".join(word for word in words(text) if word != "0"))
    if any(hidden for _, hidden in named):
        raise EasthavenError("foundation cards are face up; name the top card of each suit")
    numbers = sorted(text_to_card(str(card)) for card, _ in named)
    cards: list[str] = []
    for suit in range(4):
        given = [CARD_NAMES[card] for card in numbers if card % 4 == suit]
        pile = CARD_NAMES[suit : text_to_card(given[-1]) + 1 : 4] if given else ()
        if len(given) > 1 and tuple(given) != pile:
            raise EasthavenError(
                f"{given[0]} and {given[-1]} cannot both top a foundation; name one card a suit"
            )
        cards += pile
    return tuple(cards)


def _stock(text: str) -> Cards:
    if count := re.fullmatch(r"([0-9]{1,3})(?: cards?)?(?: left)?", " ".join(words(text)), re.I):
        return (None,) * int(count[1])
    return tuple(card for card, _ in _cards(text))
