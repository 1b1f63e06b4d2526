"""Show a game move by move: in the terminal, in a window, or as a GIF."""

import io
import math
import time
from collections.abc import Iterable, Iterator, Sized
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rich.console import Console

from easthaven_env import MAX_EPISODE_STEPS, EasthavenError, Game, Policy
from easthaven_env._plumbing.files import write_atomically
from easthaven_env.evaluation.policies import begin_games
from easthaven_env.game.deals import Deal
from easthaven_env.game.lines import deal_label
from easthaven_env.rendering.layout import HEIGHT, WIDTH
from easthaven_experiments.play.sitting import ask
from easthaven_experiments.terminal import say, show_table

MAX_GIF_MOVES = 1000  # Every frame is held in memory. An agent's game is shorter.
_GIF_SIZE = WIDTH * 5 // 8, HEIGHT * 5 // 8
_GIF_COLOURS = 48
_GIF_ENDING_SECONDS = 3


def agent_moves(policy: Policy, game: Game) -> Iterator[str]:
    """An agent's choices, each made once the one before has been played on `game`."""
    begin_games(policy, 1)
    for _ in range(MAX_EPISODE_STEPS):
        if game.over:
            return
        yield ask(policy, game)


@dataclass
class Playback:
    """`moves` are played on `game` as they are shown, so they may be chosen as it goes."""

    player: str
    deal: Deal
    game: Game
    moves: Iterable[str]
    delay: float
    reveal: bool = False

    def _steps(self) -> Iterator[str | None]:
        """The move that led to each position, starting with None for the first."""
        yield None
        for move in self.moves:
            self.game.play(move)
            yield move

    def _caption(self, count: int) -> list[str]:
        return [self.player, f"{deal_label(self.deal)}, {self.game.rules.name}", f"move {count}"]

    def _pictures(self) -> Iterator[Any]:
        from easthaven_env.rendering.picture import draw_table

        for count, move in enumerate(self._steps()):
            yield draw_table(self.game.position(self.reveal), move, self._caption(count))

    def outcome(self) -> str:
        game, home = self.game, sum(self.game.position().foundations)
        count = f"{len(game.moves)} move{'s' * (len(game.moves) != 1)}"
        if game.won:
            return f"Won in {count}."
        ending = "Lost" if game.over else "Stopped"
        return f"{ending} after {count}, with {home} of 52 cards on the foundations."

    def to_terminal(self) -> None:
        """Animated on a terminal. Into a pipe, or with no delay, every position is printed."""
        console = Console()
        animated = console.is_terminal and self.delay > 0
        for count, move in enumerate(self._steps()):
            if animated:
                time.sleep(self.delay if move else 0)
                console.clear()
            heading = ", ".join(self._caption(count))
            show_table(console, heading, self.game.position(self.reveal), move)
        say(console, self.outcome())

    def to_window(self) -> None:
        """The last position stays up until the window is closed."""
        from easthaven_env.rendering.screen import NoDisplayError, Screen

        try:
            screen = Screen((WIDTH, HEIGHT))
        except NoDisplayError as error:
            raise EasthavenError(f"{error}; leave out --window, or use --gif") from error
        with closing(screen):
            for picture in self._pictures():
                screen.show(picture)
                if not screen.hold(self.delay):
                    break
            else:
                screen.hold(math.inf)
        print(self.outcome())

    def to_gif(self, path: Path) -> None:
        from easthaven_env.rendering.cards import Image

        if isinstance(self.moves, Sized) and len(self.moves) > MAX_GIF_MOVES:
            raise EasthavenError(f"a GIF can show at most {MAX_GIF_MOVES:,} moves")
        frames: list[Image.Image] = []
        palette = _palette()
        for picture in self._pictures():
            # One palette and no dithering, so that each frame stores only what changed.
            small = picture.resize(_GIF_SIZE, Image.Resampling.HAMMING)
            frames.append(small.quantize(palette=palette, dither=Image.Dither.NONE))
        # Browsers slow down frames that are shorter than 20 ms.
        times = [max(20, round(1000 * self.delay))] * len(frames)
        times[-1] += 1000 * _GIF_ENDING_SECONDS
        content = io.BytesIO()
        frames[0].save(
            content, "GIF", save_all=True, append_images=frames[1:], duration=times, loop=0
        )
        write_atomically(path, content.getvalue())
        say(Console(), f"{self.outcome()} Wrote {path} ({content.tell() / 1000:,.0f} kB).")


def _palette() -> Any:
    """Colours from a table that has some of everything."""
    from easthaven_env.rendering.cards import Image
    from easthaven_env.rendering.picture import draw_banner, draw_run, draw_table

    game = Game(7)
    game.play("deal")
    sample = draw_table(game.position(), "deal", ["Easthaven"])
    draw_banner(sample, "Game won", "Easthaven")
    draw_run(sample, ["KS", "QH", "JC", "AD"], 20, 500)
    small = sample.resize(_GIF_SIZE, Image.Resampling.HAMMING)
    return small.quantize(_GIF_COLOURS, Image.Quantize.MAXCOVERAGE, kmeans=4)
