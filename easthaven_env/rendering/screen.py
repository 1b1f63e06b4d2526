"""A window that shows pictures. Importing this needs pygame-ce and Pillow."""

import os
import sys
import time
from typing import TYPE_CHECKING

from easthaven_env._util.checks import require
from easthaven_env.errors import EasthavenError
from easthaven_env.rendering.layout import Point
from easthaven_env.rendering.picture import DARK, Picture

os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
# Otherwise SDL turns SIGTERM into a closed window, and a training run would outlive `kill`.
os.environ.setdefault("SDL_NO_SIGNAL_HANDLERS", "1")
os.environ.setdefault("SDL_MOUSE_FOCUS_CLICKTHROUGH", "1")
if TYPE_CHECKING:
    import pygame
else:
    pygame = require("pygame", "render")


class NoDisplayError(EasthavenError):
    """There is no screen to open a window on."""


class Screen:
    """A resizable window. Pictures of the given size are scaled to fit it."""

    def __init__(self, size: Point, title: str = "Easthaven") -> None:
        self._size, self._title = size, title
        self._shown_at = 0.0
        self._picture: pygame.Surface | None = None
        self._open()

    def _open(self) -> None:
        try:
            # Probing for a display that is not there makes Wayland print errors of its own.
            ways = ("DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER")
            if sys.platform == "linux" and not any(map(os.environ.get, ways)):
                raise pygame.error
            pygame.display.init()
            # With no display SDL quietly draws to nowhere, which only suits those who ask for it.
            driver = pygame.display.get_driver()
            if driver in ("offscreen", "dummy") and os.environ.get("SDL_VIDEODRIVER") != driver:
                raise pygame.error
            scale = min(1.0, 0.9 * pygame.display.get_desktop_sizes()[0][1] / self._size[1])
            pygame.display.set_caption(self._title)
            pygame.display.set_mode([round(n * scale) for n in self._size], pygame.RESIZABLE)
        except pygame.error as error:
            pygame.display.quit()
            raise NoDisplayError("there is no display to open a window on") from error

    def _surface(self) -> "pygame.Surface":
        # pygame has one window, so another environment may have closed it.
        while (surface := pygame.display.get_surface()) is None:
            self._open()
        return surface

    def _area(self) -> "pygame.Rect":
        return pygame.Rect((0, 0), self._size).fit(self._surface().get_rect())

    def point(self, place: Point) -> Point:
        """The picture's pixel under a place in the window."""
        area = self._area()
        scale = self._size[0] / max(1, area.width)
        return round((place[0] - area.left) * scale), round((place[1] - area.top) * scale)

    def show(self, picture: Picture) -> None:
        self._picture = pygame.image.frombytes(picture.tobytes(), picture.size, "RGB")
        self._paint()
        self._shown_at = time.monotonic()

    def _paint(self) -> None:
        if self._picture is not None:
            surface, area = self._surface(), self._area()
            surface.fill(DARK)
            surface.blit(pygame.transform.smoothscale(self._picture, area.size), area)
            pygame.display.flip()

    def events(self, seconds: float) -> "list[pygame.event.Event]":
        """Wait up to `seconds` for events, keeping the window painted."""
        self._surface()
        events = [pygame.event.wait(max(1, round(1000 * seconds))), *pygame.event.get()]
        if any(e.type in (pygame.WINDOWEXPOSED, pygame.WINDOWSIZECHANGED) for e in events):
            self._paint()
        return events

    def hold(self, seconds: float) -> bool:
        """Keep the last picture up until it is `seconds` old. False if the user closes it."""
        while True:
            left = self._shown_at + seconds - time.monotonic()
            for event in self.events(min(left, 0.1)):
                escape = event.type == pygame.KEYDOWN and event.key == pygame.K_ESCAPE
                if escape or event.type == pygame.QUIT:
                    return False
            if left <= 0:
                return True

    def close(self) -> None:
        pygame.display.quit()
