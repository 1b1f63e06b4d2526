"""The window's furniture around the table: buttons, the message line and the new-game form."""

import textwrap
from collections.abc import Collection
from dataclasses import dataclass

from easthaven_env import PRESETS
from easthaven_env.rendering.cards import BLACK, GOLD, PAPER, Image, ImageDraw, font
from easthaven_env.rendering.layout import HEIGHT, WIDTH, Box, Point
from easthaven_env.rendering.picture import DARK, PALE, Picture, fitted

# The table is at the origin, so that the mouse needs no second set of coordinates.
SIZE = WIDTH, HEIGHT + 92
BUTTONS = {
    name: Box(24 + 127 * index, HEIGHT + 50, 24 + 127 * index + 117, HEIGHT + 84)
    for index, name in enumerate(("Undo", "Redo", "Hint", "Restart", "New game", "Quit"))
}
FORM_BUTTONS = {
    **{name: Box(190 + 144 * i, 380, 322 + 144 * i, 416) for i, name in enumerate(PRESETS)},
    "Cancel": Box(334, 496, 466, 532),
    "Start": Box(478, 496, 610, 532),
}
_FORM, _FIELD = Box(160, 210, 640, 556), Box(190, 300, 610, 336)
_BUTTON, _FADED, _WARNING = "#2c5a43", "#5d8470", "#ffb4a0"
_RULE_NOTES = {
    "standard": "Cards may leave a foundation; any card fills a gap.",
    "strict": "Foundation cards stay; no deal while a column is empty.",
    "kings": "Foundation cards stay; only a king fills a gap.",
}


@dataclass
class Form:
    """What the player has entered for a new game."""

    rules: str
    deal: str = ""


def button_at(buttons: dict[str, Box], point: Point) -> str | None:
    return next((name for name, box in buttons.items() if box.holds(point)), None)


def _button(draw: "ImageDraw.ImageDraw", box: Box, name: str, fill: str, ink: str) -> None:
    draw.rounded_rectangle(box, 7, fill)
    draw.text(box.centre, name, ink, font(17), "mm")


def with_panel(table: Picture, message: str, warning: bool, disabled: Collection[str]) -> Picture:
    picture = Image.new("RGB", SIZE, DARK)
    picture.paste(table)
    draw = ImageDraw.Draw(picture)
    lines = textwrap.wrap(message, 92, max_lines=2, placeholder="...")
    for index, line in enumerate(lines):
        place = 24, HEIGHT + 35 - 10 * len(lines) + 20 * index
        ink = _WARNING if warning else PAPER
        draw.text(place, fitted(line, 16, WIDTH - 36), ink, font(16), "lm")
    for name, box in BUTTONS.items():
        _button(draw, box, name, _BUTTON, _FADED if name in disabled else PAPER)
    return picture


def draw_form(picture: Picture, form: Form) -> None:
    draw, left = ImageDraw.Draw(picture), _FIELD.left
    draw.rounded_rectangle(_FORM, 16, DARK, GOLD, 2)
    draw.text((left, 252), "New game", GOLD, font(26), "ls")
    draw.text((left, 290), "Deal: 7, pysol:7, or nothing for a random one", PALE, font(16), "ls")
    draw.rounded_rectangle(_FIELD, 7, PAPER)
    draw.text(
        (left + 10, _FIELD.centre[1]), fitted(form.deal + "|", 18, 400), BLACK, font(18), "lm"
    )
    draw.text((left, 370), "Rules", PALE, font(16), "ls")
    draw.text((left, 446), _RULE_NOTES.get(form.rules, ""), PALE, font(16), "ls")
    for name, box in FORM_BUTTONS.items():
        lit = name in (form.rules, "Start")
        _button(draw, box, name, GOLD if lit else _BUTTON, BLACK if lit else PAPER)
