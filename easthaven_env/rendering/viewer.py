"""A table as text, and an environment's games in any render mode."""

import logging
from collections.abc import Callable, Sequence
from itertools import zip_longest
from typing import TYPE_CHECKING, Any

import numpy as np

from easthaven_env.game.notation import foundation_tops
from easthaven_env.game.position import Position
from easthaven_env.rendering.layout import HEIGHT, WIDTH

if TYPE_CHECKING:
    from easthaven_env.rendering.screen import Screen

RENDER_MODES = ["ansi", "rgb_array", "human"]
RENDER_FPS = 4
MAX_GAMES_IN_WINDOW = 4  # More would make the cards too small to read.

Scene = tuple[Position, str | None]


def render_text(position: Position, last_move: str | None = None) -> str:
    """Face-down cards show as `##`, or in brackets where the position names them."""
    tops = [card or "--" for card in foundation_tops(position.foundations)]
    columns = [
        [f"[{card}]" if card else " ## " for card in cards[:down]]
        + [f" {c} " for c in cards[down:]]
        for cards, down in zip(position.columns, position.face_down, strict=True)
    ]
    lines = [f"stock {len(position.stock):<2}  foundations {' '.join(tops)}", ""]
    lines.append(" ".join(f" {number}  " for number in range(1, 8)))
    lines += (" ".join(row) for row in zip_longest(*columns, fillvalue="    "))
    if any(position.stock):
        lines += ["", "to come: " + " ".join(card or "##" for card in position.stock)]
    if last_move:
        lines += ["", f"last move: {last_move}"]
    return "".join(line.rstrip() + "\n" for line in lines)


class Viewer:
    """Renders the games of a batch. Drawing libraries load at the first frame, not before."""

    def __init__(self, scene: Callable[[int], Scene], size: int) -> None:
        self._scene, self._size = scene, size
        self._screen: Screen | None = None
        self._shown: list[Scene] = []
        self._dismissed = False

    def render(self, mode: str | None, games: Sequence[int] | None = None) -> tuple[Any, ...]:
        """One result for each game: text, a picture, or None once shown in the window."""
        games = range(self._size) if games is None else games
        if mode == "ansi":
            return tuple(render_text(*self._scene(game)) for game in games)
        if mode == "rgb_array":
            from easthaven_env.rendering.picture import draw_table

            return tuple(np.array(draw_table(*self._scene(game))) for game in games)
        if mode == "human" and not self._dismissed:
            self._show()
        return (None,) * len(games)

    def _show(self) -> None:
        from easthaven_env.rendering.picture import draw_table, tile
        from easthaven_env.rendering.screen import NoDisplayError, Screen

        scenes = [self._scene(game) for game in range(min(self._size, MAX_GAMES_IN_WINDOW))]
        try:
            self._screen = self._screen or Screen((WIDTH, HEIGHT))
        except NoDisplayError as error:
            # Not raised or warned: Gymnasium's checker tries every mode, on servers too.
            logging.getLogger("easthaven_env").warning("%s; use rgb_array or ansi", error)
            self._dismissed = True
            return
        # Stable-Baselines3 asks once for each game, so an unchanged frame must cost no time.
        changed = scenes != self._shown
        if not self._screen.hold(changed / RENDER_FPS):
            self.close()
            self._dismissed = True
        elif changed:
            self._screen.show(tile([draw_table(*scene) for scene in scenes]))
            self._shown = scenes

    def close(self) -> None:
        if self._screen is not None:
            self._screen.close()
        self._screen, self._shown = None, []

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_screen": None, "_shown": []}
