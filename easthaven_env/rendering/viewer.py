"""What the environments do for each `render_mode`."""

from collections.abc import Sequence
from typing import Any

from easthaven_env.batch import Batch
from easthaven_env.errors import one_of
from easthaven_env.rendering.text import render_text

RENDER_MODES = ["ansi", "rgb_array", "human"]
RENDER_FPS = 4


class Viewer:
    """Renders the games of a batch. Drawing libraries load at the first frame, not before."""

    def __init__(self, batch: Batch, mode: str | None) -> None:
        self._batch = batch
        self.mode = None if mode is None else one_of("render_mode", mode, RENDER_MODES)

    def render(self, games: Sequence[int] | None = None) -> tuple[Any, ...]:
        """One result for each game: text, a picture, or None once shown in the window."""
        batch = self._batch
        games = range(batch.size) if games is None else games
        if self.mode is None:
            return (None,) * len(games)
        scenes = [(batch.position(i, batch.reveal), batch.last_move(i)) for i in games]
        return tuple(render_text(*scene) for scene in scenes)

    def close(self) -> None:
        pass
