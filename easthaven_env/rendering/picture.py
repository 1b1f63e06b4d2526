"""A position as a picture of a card table, and a game as a GIF. Importing this needs Pillow."""

import io
import math
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np

from easthaven_env._util.checks import as_array, brief, real_number, switch
from easthaven_env._util.files import PathLike, as_path, check_writable, write_atomically
from easthaven_env.errors import EasthavenError
from easthaven_env.game import Game, Games
from easthaven_env.game.notation import CARD_NAMES, CARD_NUMBERS, SUITS
from easthaven_env.game.observation import OBSERVATION_SIZE, decode
from easthaven_env.game.position import Position
from easthaven_env.rendering import cards, layout
from easthaven_env.rendering.cards import GOLD, PAPER, Image, ImageDraw, font
from easthaven_env.rendering.layout import FULL_STRIP, HEIGHT, WIDTH, Box, Spot

__all__ = ["draw_table"]

PALE, DARK = "#bfe3cd", "#10281d"
_FELT = (24, 112, 72)
MAX_GIF_MOVES = 1000  # Every frame is held in memory. An agent's game is shorter.
_GIF_SIZE = WIDTH * 5 // 8, HEIGHT * 5 // 8
_GIF_COLOURS = 48
_GIF_ENDING_SECONDS = 3
Picture = Image.Image


@cache
def _empty_table() -> Picture:
    y, x = np.ogrid[-1 : 1 : HEIGHT * 1j, -1 : 1 : WIDTH * 1j]  # type: ignore[misc]
    light = 1.04 - 0.13 * (x * x + y * y)
    table = Image.fromarray((light[..., None] * _FELT).astype(np.uint8))
    draw = ImageDraw.Draw(table)
    for suit, box in zip(SUITS, layout.FOUNDATIONS, strict=True):
        _put(table, cards.slot(suit), box)
    _put(table, cards.slot(), layout.STOCK)
    for number, box in enumerate(layout.COLUMN_BASES, 1):
        _put(table, cards.slot(), box)
        draw.text((box.centre[0], box.top - 8), str(number), PALE, font(16), "ms")
    return table


def _put(picture: Picture, sprite: Picture, at: Sequence[int]) -> None:
    picture.paste(sprite, (at[0], at[1]), sprite)


def _sprite(spot: Spot) -> Picture:
    if spot.card is None:
        return cards.back()
    return cards.face(spot.card, min(FULL_STRIP, spot.box.bottom - spot.box.top), spot.face_up)


def outline(picture: Picture, boxes: Sequence[Box], colour: str) -> None:
    """Draw a frame around neighbouring boxes, such as those of a run."""
    if boxes:
        # The top edge stays low, clear of the rank of a tightly covered card above.
        frame = boxes[0].left - 3, boxes[0].top - 1, boxes[-1].right + 2, boxes[-1].bottom + 2
        ImageDraw.Draw(picture).rounded_rectangle(frame, 10, outline=colour, width=3)


def draw_run(picture: Picture, run: Sequence[str], left: int, top: int) -> None:
    """Draw cards that are being carried."""
    for index, card in enumerate(run):
        _put(picture, cards.face(card), (left, top + index * FULL_STRIP))


def _moved(position: Position, move: str | None) -> list[list[Box]]:
    """The groups of cards that a move has just put down."""
    if move == "deal":
        ends = {spot.pile: spot.box for spot in layout.spots(position)}
        dealt = "1234567" if position.stock else "123"
        return [[ends[pile]] for pile in dealt if pile in ends]
    return [[spot.box for spot in layout.run_from(position, (move or "")[:2])]]


def _draw_stock(picture: Picture, count: int) -> None:
    left, top = layout.STOCK[:2]
    for layer in reversed(range(math.ceil(count / 7))):  # A layer for each deal to come.
        _put(picture, cards.back(), (left + 2 * layer, top + layer))
    draw, (x, y) = ImageDraw.Draw(picture), layout.STOCK.centre
    if count:
        draw.rounded_rectangle((x - 25, y - 19, x + 25, y + 19), 9, PAPER)
    draw.text((x, y), str(count), cards.BLACK if count else PALE, font(26), "mm")


def fitted(text: str, size: int, width: int) -> str:
    """Text cut to a width, in the characters that the built-in font has."""
    text = "".join(c if " " <= c <= "~" else "?" for c in text[:200])
    while font(size).getlength(text) > width:
        text = text[:-4] + "..."
    return text


def draw_banner(picture: Picture, title: str, note: str) -> None:
    draw, x, y = ImageDraw.Draw(picture), WIDTH // 2, HEIGHT * 3 // 5
    draw.rounded_rectangle((x - 230, y - 62, x + 230, y + 62), 16, DARK, GOLD, 2)
    draw.text((x, y + 2), title, GOLD, font(46), "ms", stroke_width=1)
    draw.text((x, y + 38), note, PAPER, font(18), "ms")


def _position_of(shown: Any) -> Position:
    if isinstance(shown, Position):
        return shown
    if isinstance(shown, Game):
        return shown.position()
    obs = shown.observations() if isinstance(shown, Games) else getattr(shown, "observation", shown)
    shape = np.shape(obs) if isinstance(obs, list) else tuple(getattr(obs, "shape", ()))
    if shape[-1:] != (OBSERVATION_SIZE,):
        raise EasthavenError(
            f"draw_table takes a Game, one observation or a Position, not {brief(shown)}; "
            "for an env, pass its observation"
        )
    if (games := math.prod(shape[:-1])) != 1:
        raise EasthavenError(
            f"draw_table draws one game, not {games:,}; pick one, as in games[0] or observations[0]"
        )
    return decode(as_array("an observation", obs).reshape(-1))


def draw_table(
    position: Any,
    last_move: str | None = None,
    caption: Sequence[str] = (),
    lifted: Sequence[str] = (),
) -> Picture:
    """Draw a position, as `render_mode="rgb_array"` does. It needs the `render` extra.

    Args:
        position: A `Game`, one observation, a `Position`, or a `Games` or JAX state of one game.
            Hidden cards are shown only if a position or an observation names them.
        last_move: A move such as `"9H>4"` or `"deal"`, whose cards are outlined.
        caption: Short lines of text to write on the table.
        lifted: Cards to leave out, such as those being dragged.

    Returns:
        A Pillow RGB image, always of the same size.

    Raises:
        EasthavenError: It is not one game.
    """
    if isinstance(position, Game) and position.moves and last_move is None:
        last_move = position.moves[-1]
    position = _position_of(position)
    picture = _empty_table().copy()
    _draw_stock(picture, len(position.stock))
    for spot in layout.spots(position):
        if spot.card is None or spot.card not in lifted:
            _put(picture, _sprite(spot), spot.box)
        elif spot.pile == "F" and spot.card[0] != "A":
            _put(picture, cards.face(CARD_NAMES[CARD_NUMBERS[spot.card] - 4]), spot.box)
    if not lifted:
        for boxes in _moved(position, last_move):
            outline(picture, boxes, GOLD)
    lines = [(line, 16, PALE) for line in caption] + [(last_move, 22, GOLD)] * bool(last_move)
    draw, (x, y) = ImageDraw.Draw(picture), layout.CAPTION.centre
    width = layout.CAPTION.right - layout.CAPTION.left
    for index, (text, size, colour) in enumerate(lines):
        place = x, y + 25 * index - 25 * (len(lines) - 1) // 2
        draw.text(place, fitted(str(text), size, width), colour, font(size), "mm")
    if sum(position.foundations) == 52:
        draw_banner(picture, "Game won", "All 52 cards are on the foundations")
    return picture


def tile(pictures: Sequence[Picture]) -> Picture:
    """Several tables in one picture of the usual size."""
    across = math.ceil(math.sqrt(len(pictures)))
    if across == 1:
        return pictures[0]
    sheet = Image.new("RGB", (WIDTH, HEIGHT), DARK)
    for index, picture in enumerate(pictures):
        row, column = divmod(index, across)
        sheet.paste(picture.reduce(across), (column * WIDTH // across, row * HEIGHT // across))
    return sheet


def write_gif(path: PathLike, pictures: Iterable[Picture], moves: int, delay: float) -> int:
    """Write a picture a move, and return the file's size."""
    if moves > MAX_GIF_MOVES:
        raise EasthavenError(f"a GIF can show at most {MAX_GIF_MOVES:,} moves")
    frames, palette = [], _palette()
    for picture in pictures:
        # One palette and no dithering, so that each frame stores only what changed.
        small = picture.resize(_GIF_SIZE, Image.Resampling.HAMMING)
        frames.append(small.quantize(palette=palette, dither=Image.Dither.NONE))
    times = [max(20, round(1000 * delay))] * len(frames)  # Browsers slow down shorter frames.
    times[-1] += 1000 * _GIF_ENDING_SECONDS
    content = io.BytesIO()
    frames[0].save(content, "GIF", save_all=True, append_images=frames[1:], duration=times, loop=0)
    write_atomically(path, content.getvalue())
    return content.tell()


def save_game(game: Game, path: PathLike, delay: float, reveal: bool) -> None:
    if as_path(path).suffix.lower() != ".gif":
        raise EasthavenError(f"a GIF's name must end in .gif, not {path}")
    delay, reveal, moves = real_number("delay", delay, 0, 60), switch("reveal", reveal), game.moves
    check_writable(path)

    def pictures() -> Iterator[Picture]:
        again = game.copy()
        for _ in moves:
            again.undo()
        for count, move in enumerate([None, *moves]):
            if move:
                again.play(move)
            yield draw_table(again.position(reveal), move, [game.rules.name, f"move {count}"])

    write_gif(path, pictures(), len(moves), delay)


def _palette() -> Any:
    """Colours from a table that has some of everything."""
    game = Game(7)
    game.play("deal")
    sample = draw_table(game.position(), "deal", ["Easthaven"])
    draw_banner(sample, "Game won", "Easthaven")
    draw_run(sample, ["KS", "QH", "JC", "AD"], 20, 500)
    small = sample.resize(_GIF_SIZE, Image.Resampling.HAMMING)
    return small.quantize(_GIF_COLOURS, Image.Quantize.MAXCOVERAGE, kmeans=4)
