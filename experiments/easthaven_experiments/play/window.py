"""The window front end: turns the mouse and keys into moves."""

import math
import textwrap
from collections.abc import Collection
from dataclasses import dataclass

from easthaven_env import PRESETS, EasthavenError
from easthaven_env._util.checks import is_users
from easthaven_env.game.notation import SUITS
from easthaven_env.game.refusals import why_stuck
from easthaven_env.rendering import layout
from easthaven_env.rendering import picture as drawing
from easthaven_env.rendering.cards import BLACK, GOLD, PAPER, Image, ImageDraw, font
from easthaven_env.rendering.layout import HEIGHT, WIDTH, Box, Point
from easthaven_env.rendering.picture import DARK, PALE, Picture, fitted
from easthaven_env.rendering.screen import Screen, pygame
from easthaven_experiments.play.sitting import Sitting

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


_SELECTED, _HINTED = "#4fd8ff", "#ff7ad9"
_DRAG_PIXELS = 5  # A click may wobble this far.
_KEYS = {"u": "Undo", "z": "Undo", "r": "Redo", "y": "Redo", "h": "Hint", "n": "New game"}
_KEYS |= {"d": "Deal", "space": "Deal", "q": "Quit"}


@dataclass
class _Grip:
    """A card under a pressed button."""

    spot: layout.Spot
    start: Point
    at: Point
    dragged: bool = False

    @property
    def corner(self) -> Point:
        box = self.spot.box
        return box.left + self.at[0] - self.start[0], box.top + self.at[1] - self.start[1]


class Window:
    def __init__(self, sitting: Sitting, screen: Screen) -> None:
        self.sitting, self._screen = sitting, screen
        self.message = f"{sitting.greeting} Drag or click cards; click the stock to deal."
        self.open = True
        self._refused = False
        self._selected: str | None = None
        self._hint: str | None = None
        self._grip: _Grip | None = None
        self._form: Form | None = None

    def run(self) -> None:
        self._screen.show(self.picture())
        while self.open:
            # A list, so that every event is handled before the one redraw.
            if any([self.handle(event) for event in self._screen.events(0.2)]):  # noqa: C419
                self._screen.show(self.picture())

    def handle(self, event: "pygame.event.Event") -> bool:
        """Act on an event, and return whether the picture may have changed."""
        point = self._screen.point(getattr(event, "pos", (0, 0)))
        try:
            if event.type == pygame.QUIT:
                self.open = False
            elif event.type == pygame.MOUSEBUTTONDOWN and event.button in (1, 3):
                self._tell("")
                self._press(point, right=event.button == 3)
            elif event.type == pygame.MOUSEMOTION and self._grip:
                self._carry(self._grip, point)
            elif event.type == pygame.MOUSEBUTTONUP and event.button == 1 and self._grip:
                self._release(self._grip, point)
            elif event.type == pygame.KEYDOWN:
                self._key(event)
            elif event.type == pygame.TEXTINPUT and self._form:
                # The N that opens the form arrives as text too, and starts no deal's name.
                self._form.deal = (self._form.deal + event.text).lstrip("nN")[:30]
            else:
                return False
        except EasthavenError as error:
            if is_users(error):
                raise
            text = str(error)
            self._tell(f"{text[0].upper()}{text[1:]}.", refused=True)
        return True

    def _tell(self, message: str, refused: bool = False) -> None:
        self.message, self._refused = message, refused

    def _let_go(self) -> None:
        self._selected = self._grip = self._hint = None

    def _play(self, move: str) -> None:
        self._let_go()
        self._tell(self.sitting.play(move))

    def _press(self, point: Point, right: bool) -> None:
        buttons = FORM_BUTTONS if self._form else BUTTONS
        button = button_at(buttons, point)
        if button or self._form:
            return self._command(button)
        if layout.STOCK.holds(point):
            return self._play("deal")
        position, selected = self.sitting.game.position(), self._selected
        spot, pile = layout.spot_at(position, point), layout.pile_at(point)
        if right:
            return self._play(f"{spot.card}>F") if spot and spot.face_up else self._let_go()
        if selected and pile and pile != layout.run_from(position, selected)[0].pile:
            return self._play(f"{selected}>{pile}")
        self._let_go()
        if spot is None:
            return None
        if spot.card is None:
            raise EasthavenError("a face-down card turns up by itself once it is uncovered")
        if reason := why_stuck(self.sitting.game.position(), self.sitting.game.rules, spot.card):
            raise EasthavenError(reason)
        self._grip = _Grip(spot, point, point)
        self._selected = selected if selected == spot.card else None
        return None

    def _carry(self, grip: _Grip, point: Point) -> None:
        grip.at = point
        grip.dragged |= math.dist(grip.start, point) > _DRAG_PIXELS

    def _release(self, grip: _Grip, point: Point) -> None:
        self._carry(grip, point)
        card, second_click = grip.spot.card, self._selected is not None
        self._let_go()
        if grip.dragged:
            # People aim the card, not the pointer.
            pile = layout.pile_at((grip.corner[0] + layout.CARD_WIDTH // 2, point[1]))
            if pile and pile != grip.spot.pile:
                self._play(f"{card}>{pile}")
        elif not second_click:
            self._selected = card
        elif f"{card}>F" in self.sitting.game.legal_moves():
            self._play(f"{card}>F")

    def _key(self, event: "pygame.event.Event") -> None:
        name = pygame.key.name(event.key)
        if self._form is None:
            if name == "escape":
                self._let_go()
            self._command(_KEYS.get(name))
        elif name == "backspace":
            self._form.deal = self._form.deal[:-1]
        else:
            self._command({"return": "Start", "enter": "Start", "escape": "Cancel"}.get(name))

    def _command(self, name: str | None) -> None:
        if name is None:
            return
        sitting, form = self.sitting, self._form
        self._let_go()
        self._tell("")
        actions = {"Undo": sitting.undo, "Redo": sitting.redo, "Restart": sitting.restart}
        if name in actions:
            self._tell(actions[name]())
        elif name == "Deal":
            self._play("deal")
        elif name == "Hint":
            self._tell(f"Asking {sitting.agent}...")  # Its first answer may have to compile.
            self._screen.show(self.picture())
            self._hint = sitting.hint()
            self._tell(f"Hint from {sitting.agent}: {self._hint}")
        elif name == "New game":
            self._form = Form(sitting.game.rules.name)
        elif name == "Quit":
            self.open = False
        elif form and name in PRESETS:
            form.rules = name
        elif form:
            if name == "Start":
                self._tell(sitting.new_game(form.deal.strip() or None, form.rules))
            self._form = None

    def _hint_boxes(self, move: str) -> list[list[Box]]:
        if move == "deal":
            return [[layout.STOCK]]
        position = self.sitting.game.position()
        card, pile = move.split(">")
        if pile == "F":
            target = layout.FOUNDATIONS[SUITS.index(card[1])]
        else:
            column = [spot.box for spot in layout.spots(position) if spot.pile == pile]
            target = column[-1] if column else layout.COLUMN_BASES[int(pile) - 1]
        return [[spot.box for spot in layout.run_from(position, card)], [target]]

    def picture(self) -> Picture:
        sitting, grip = self.sitting, self._grip
        game, position = sitting.game, sitting.game.position()
        run = layout.run_from(position, (grip.spot.card if grip else self._selected) or "")
        carried = [str(spot.card) for spot in run] if grip and grip.dragged else []
        caption = [str(sitting.deal), f"{game.rules.name} rules", f"move {len(game.moves)}"]
        table = drawing.draw_table(position, sitting.last_move, caption, carried)
        for boxes in self._hint_boxes(self._hint) if self._hint else []:
            drawing.outline(table, boxes, _HINTED)
        if sitting.dead_end and not run:
            drawing.draw_banner(table, "Dead end", "Undo, restart or start a new game")
        if grip and carried:
            drawing.draw_run(table, carried, *grip.corner)
        else:
            drawing.outline(table, [spot.box for spot in run], _SELECTED)
        if self._form:
            draw_form(table, self._form)
        disabled = ["Undo", "Restart"] * (not game.moves) + ["Redo"] * (not sitting.undone)
        news = sitting.news + " Quit to see how easthaven review goes over it." * bool(
            sitting.review_tip
        )
        message = self.message if self._refused else news or self.message
        return with_panel(table, message, self._refused or bool(sitting.save_error), disabled)
