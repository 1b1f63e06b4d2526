"""A game as an animated GIF. Importing this needs Pillow."""

import io
from collections.abc import Iterable, Iterator
from typing import Any

from easthaven_env._util.checks import real_number, switch
from easthaven_env._util.files import PathLike, as_path, check_writable, write_atomically
from easthaven_env.errors import EasthavenError
from easthaven_env.game import Game
from easthaven_env.rendering.cards import Image
from easthaven_env.rendering.layout import HEIGHT, WIDTH
from easthaven_env.rendering.picture import Picture, draw_banner, draw_run, draw_table

MAX_GIF_MOVES = 1000  # Every frame is held in memory. An agent's game is shorter.
_GIF_SIZE = WIDTH * 5 // 8, HEIGHT * 5 // 8
_GIF_COLOURS = 48
_GIF_ENDING_SECONDS = 3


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
