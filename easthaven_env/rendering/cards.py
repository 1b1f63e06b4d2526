"""The cards, drawn from shapes and Pillow's built-in font. Callers must not change the images."""

import math
from functools import cache
from typing import TYPE_CHECKING, Any

from easthaven_env._util.checks import require
from easthaven_env.game.notation import RANKS
from easthaven_env.rendering.layout import CARD_HEIGHT, CARD_WIDTH, FULL_STRIP

if TYPE_CHECKING:
    from PIL import Image, ImageDraw, ImageFont
else:
    Image, ImageDraw, ImageFont = (
        require(f"PIL.{name}", "render") for name in ("Image", "ImageDraw", "ImageFont")
    )

RED, BLACK, PAPER, GOLD = "#c8202f", "#1b1d24", "#fdfcf7", "#f5c542"
_EDGE, _TINT, _BLUE, _PALE_BLUE, _OUTLINE = "#6d7470", "#b9c8e6", "#274b93", "#6f8fd0", "#58a57d"
_ZOOM = 4  # Pillow does not smooth shapes, so they are drawn large and reduced.
_RADIUS = 7
_MIDDLE = CARD_WIDTH / 2

# Each rank's pips: heights in the two side rows and in the middle one, from 0 (top) to 1.
_PIPS = {
    "2": ((), (0, 1)),
    "3": ((), (0, 0.5, 1)),
    "4": ((0, 1), ()),
    "5": ((0, 1), (0.5,)),
    "6": ((0, 0.5, 1), ()),
    "7": ((0, 0.5, 1), (0.25,)),
    "8": ((0, 0.5, 1), (0.25, 0.75)),
    "9": ((0, 1 / 3, 2 / 3, 1), (0.5,)),
    "T": ((0, 1 / 3, 2 / 3, 1), (1 / 6, 5 / 6)),
}
# The upper edge of each court card's headgear, from left to right.
_HATS = {
    "J": ((-16, 54), (-11, 47), (8, 45), (21, 39), (15, 51)),
    "Q": ((-17, 47), (-8, 53), (0, 42), (8, 53), (17, 47)),
    "K": ((-20, 42), (-14, 52), (-9, 41), (-4, 51), (0, 38), (4, 51), (9, 41), (14, 52), (20, 42)),
}
Shape = list[tuple[float, float]]


@cache
def font(size: int) -> Any:
    return ImageFont.load_default(size)


def _disc(x: float, y: float, radius: float) -> Shape:
    return [(x + radius * math.cos(i / 6), y + radius * math.sin(i / 6)) for i in range(38)]


def _suit_shapes(suit: str) -> list[Shape]:
    """Polygons that fill about -1 to 1 each way."""
    turns = [math.tau * i / 60 for i in range(60)]
    heart = [
        (
            0.95 * math.sin(t) ** 3,
            -(13 * math.cos(t) - 5 * math.cos(2 * t) - 2 * math.cos(3 * t) - math.cos(4 * t)) / 15
            - 0.15,
        )
        for t in turns
    ]
    stem = [(0.0, -0.2), (0.12, 0.65), (0.38, 1.0), (-0.38, 1.0), (-0.12, 0.65)]
    if suit == "H":
        return [heart]
    if suit == "S":
        return [[(0.9 * x, -0.85 * y - 0.17) for x, y in heart], stem]
    if suit == "D":
        return [[(0, -1), (0.78, 0), (0, 1), (-0.78, 0)]]
    leaves = [_disc(0, -0.56, 0.43), _disc(-0.55, 0.2, 0.43), _disc(0.55, 0.2, 0.43)]
    return [*leaves, _disc(0, 0, 0.22), stem]


class _Sheet:
    """A blank card to draw on, in the picture's pixels."""

    def __init__(self, fill: str | None, edge: str, width: float = 1) -> None:
        self._image = Image.new("RGBA", (CARD_WIDTH * _ZOOM, CARD_HEIGHT * _ZOOM))
        self._draw = ImageDraw.Draw(self._image)
        self.panel(0, 0, fill, edge, width)

    def panel(self, margin: int, top: int, fill: str | None, edge: str, width: float = 1) -> None:
        box = (margin, top, CARD_WIDTH - margin, CARD_HEIGHT - margin)
        left, top, right, bottom = (side * _ZOOM for side in box)
        radius = (_RADIUS - margin // 2) * _ZOOM
        self._draw.rounded_rectangle(
            (left, top, right - 1, bottom - 1), radius, fill, edge, round(width * _ZOOM)
        )

    def shape(self, points: Shape, fill: str) -> None:
        self._draw.polygon([(x * _ZOOM, y * _ZOOM) for x, y in points], fill)

    def pip(self, suit: str, x: float, y: float, radius: float, fill: str) -> None:
        for shape in _suit_shapes(suit):
            self.shape([(x + radius * a, y + radius * b) for a, b in shape], fill)

    def write(self, text: str, x: float, y: float, height: float, fill: str, anchor: str) -> float:
        """Bold capitals `height` tall, standing on `y`. Returns their width."""
        face = font(round(1.33 * height * _ZOOM))
        bold = max(1, round(height * _ZOOM / 26))
        self._draw.text(
            (x * _ZOOM, y * _ZOOM - bold), text, fill, face, anchor + "s", stroke_width=bold
        )
        return face.getlength(text) / _ZOOM

    def finish(self) -> "Image.Image":
        return self._image.reduce(_ZOOM)


@cache
def face(card: str, strip: int = FULL_STRIP, face_up: bool = True) -> "Image.Image":
    """A card whose rank and suit fit in its top `strip` pixels. One not face up is tinted."""
    rank, suit = card[0], card[1]
    ink = RED if suit in "DH" else BLACK
    sheet = _Sheet(PAPER if face_up else _TINT, _EDGE)
    height = min(18, strip - 3 - strip // 16)
    top = (min(strip, FULL_STRIP) + 1 - height) / 2
    sheet.write("10" if rank == "T" else rank, 7, top + height, height, ink, "l")
    sheet.pip(suit, CARD_WIDTH - 16, top + height / 2, height / 2, ink)
    if rank == RANKS[0]:
        sheet.pip(suit, _MIDDLE, 72, 25, ink)
    elif rank in _HATS:
        sheet.panel(9, FULL_STRIP + 2, "#f8efd2", "#d8bd6e")
        hat = [*_HATS[rank], (15, 63), (-15, 63)]
        sheet.shape([(_MIDDLE + x, y) for x, y in hat], "#dba521")
        sheet.shape([(_MIDDLE + x, y) for x, y in ((-15, 60), (15, 60), (15, 64), (-15, 64))], ink)
        sheet.pip(suit, _MIDDLE, 89, 18, ink)
    else:
        sides, middle = _PIPS[rank]
        for x, heights in ((-22, sides), (22, sides), (0, middle)):
            for share in heights:
                sheet.pip(suit, _MIDDLE + x, 44 + 63 * share, 8.5, ink)
    return sheet.finish()


@cache
def back() -> "Image.Image":
    sheet = _Sheet(PAPER, _EDGE)
    sheet.panel(4, 4, _BLUE, _BLUE)
    for row in range(14):
        for x in range(14 + 4 * (row % 2), CARD_WIDTH - 10, 8):
            sheet.pip("D", x, 10 + 8 * row, 3, _PALE_BLUE)
    return sheet.finish()


@cache
def slot(suit: str | None = None) -> "Image.Image":
    """An empty place, with its suit if it is a foundation."""
    sheet = _Sheet(None, _OUTLINE, 2)
    if suit:
        sheet.pip(suit, _MIDDLE, CARD_HEIGHT / 2, 20, _OUTLINE)
    return sheet.finish()
