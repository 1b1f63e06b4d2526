"""Where everything lies in the picture, in pixels. Drawing and mouse handling share it."""

from typing import NamedTuple

from easthaven_env.game.notation import foundation_tops
from easthaven_env.game.position import Position

WIDTH, HEIGHT = 800, 768
CARD_WIDTH, CARD_HEIGHT = 92, 124
FULL_STRIP = 30
"""How much of a covered face-up card shows when there is room."""

_LEFT, _PITCH = 24, 110
_TOP, COLUMNS_TOP, _BOTTOM = 14, 168, HEIGHT - 8
_FACE_DOWN_STRIP = 14
_TIGHT_STRIP = 20  # Rather than squeeze further, let the last card run off the table's edge.

Point = tuple[int, int]


class Box(NamedTuple):
    left: int
    top: int
    right: int
    bottom: int

    def holds(self, point: Point) -> bool:
        return self.left <= point[0] < self.right and self.top <= point[1] < self.bottom

    @property
    def centre(self) -> Point:
        return (self.left + self.right) // 2, (self.top + self.bottom) // 2


class Spot(NamedTuple):
    """One card on the table."""

    card: str | None
    face_up: bool
    pile: str
    """`1` to `7` or `F`, as in a move."""
    box: Box
    """The part that no other card covers."""


def card_box(left: int, top: int) -> Box:
    return Box(left, top, left + CARD_WIDTH, top + CARD_HEIGHT)


STOCK = card_box(_LEFT, _TOP)
FOUNDATIONS = tuple(card_box(_LEFT + _PITCH * (3 + suit), _TOP) for suit in range(4))
COLUMN_BASES = tuple(card_box(_LEFT + _PITCH * column, COLUMNS_TOP) for column in range(7))
CAPTION = Box(STOCK.right + 10, STOCK.top, FOUNDATIONS[0].left - 10, STOCK.bottom)


def _strips(cards: tuple[str | None, ...]) -> list[int]:
    """The visible height of every card but the last."""
    backs = [card is None for card in cards[:-1]]
    faces = max(1, backs.count(False))
    room = _BOTTOM - COLUMNS_TOP
    back = _FACE_DOWN_STRIP
    face = min(FULL_STRIP, (room - CARD_HEIGHT - back * sum(backs)) // faces)
    if face < _TIGHT_STRIP:
        back = _FACE_DOWN_STRIP // 2
        face = min(_TIGHT_STRIP, (room - FULL_STRIP - back * sum(backs)) // faces)
    return [back if is_back else face for is_back in backs]


def spots(position: Position) -> list[Spot]:
    """The foundations' top cards, then each column from its most buried card."""
    tops = zip(foundation_tops(position.foundations), FOUNDATIONS, strict=True)
    found = [Spot(card, True, "F", box) for card, box in tops if card]
    for column, (cards, down) in enumerate(zip(position.columns, position.face_down, strict=True)):
        left, top, right, _ = COLUMN_BASES[column]
        for depth, (card, strip) in enumerate(
            zip(cards, [*_strips(cards), CARD_HEIGHT], strict=False)
        ):
            box = Box(left, top, right, min(top + strip, HEIGHT))
            found.append(Spot(card, depth >= down, str(column + 1), box))
            top += strip
    return found


def run_from(position: Position, card: str) -> list[Spot]:
    """A face-up card and those that lie on it."""
    table = spots(position)
    for index, spot in enumerate(table):
        if spot.card == card:
            return [spot] if spot.pile == "F" else [s for s in table[index:] if s.pile == spot.pile]
    return []


def spot_at(position: Position, point: Point) -> Spot | None:
    return next((spot for spot in spots(position) if spot.box.holds(point)), None)


def pile_at(point: Point) -> str | None:
    """The destination under a point. The gaps count, so that a drop need not be exact."""
    x, y = point
    column = (x - _LEFT + (_PITCH - CARD_WIDTH) // 2) // _PITCH
    if not (0 <= column < 7 and 0 <= y < HEIGHT):
        return None
    if y > (STOCK.bottom + COLUMNS_TOP) // 2:
        return str(column + 1)
    return "F" if column >= 3 else None
