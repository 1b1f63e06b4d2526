"""Show a game move by move: in the terminal, in a window, or as a GIF."""

import math
import time
from collections.abc import Iterable, Iterator, Sized
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rich.console import Console

from easthaven_env import MAX_EPISODE_STEPS, EasthavenError, Game, Policy
from easthaven_env.evaluation.policies import begin_games
from easthaven_env.game.deals import Deal
from easthaven_env.rendering.layout import HEIGHT, WIDTH
from easthaven_experiments.play.prompt import say, show_table
from easthaven_experiments.play.sitting import ask


def agent_moves(policy: Policy, game: Game, reveal: bool) -> Iterator[str]:
    """An agent's choices, each made once the one before has been played on `game`."""
    begin_games(policy, 1)
    for _ in range(MAX_EPISODE_STEPS):
        if game.over:
            return
        yield ask(policy, game, reveal)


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
        return [self.player, f"{self.deal}, {self.game.rules.name}", f"move {count}"]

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

    def show(self, gif: Path | None, window: bool) -> None:
        if gif is not None:
            self._to_gif(gif)
        elif window:
            self._to_window()
        else:
            self._to_terminal()

    def _to_terminal(self) -> None:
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

    def _to_window(self) -> None:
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

    def _to_gif(self, path: Path) -> None:
        from easthaven_env.rendering.picture import write_gif

        moves = len(self.moves) if isinstance(self.moves, Sized) else 0
        size = write_gif(path, self._pictures(), moves, self.delay)
        say(Console(), f"{self.outcome()} Wrote {path} ({size / 1000:,.0f} kB).")
