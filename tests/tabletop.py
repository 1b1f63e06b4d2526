"""Positions and a virtual screen, for the tests of pictures, play and replays."""

import os
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest

from easthaven_env import Position
from easthaven_env.game.notation import CARD_NAMES
from helpers import build

COMMAND = [sys.executable, "-m", "easthaven_experiments"]
PATIENCE = 60  # Seconds before a wait counts as a hang; a cold start may have to compile.

TWO_FROM_A_WIN = build("KS", "KH", foundations=(13, 13, 12, 12))
# Under strict rules nothing here can move.
STUCK = build(
    "7C 7S 8C 8S 9C", "9S", "TC TS", "JC JS", "QC QS", "KC", "KS", foundations=(6, 13, 13, 6)
)


def one_long_column(length):
    """`length` face-up cards in column 3, and the rest in column 6."""
    columns = [(), (), CARD_NAMES[:length], (), (), CARD_NAMES[length:], ()]
    return Position(columns, (0,) * 7, (0,) * 4, ())


def without_display():
    hidden = ("DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER")
    return {name: value for name, value in os.environ.items() if name not in hidden}


def wait_for(condition, what):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return result


@contextmanager
def running(command, **options):
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextmanager
def virtual_screen():
    """The environment variables that lead to a new X server."""
    if not (shutil.which("Xvfb") and shutil.which("xdotool")):
        pytest.skip("needs Xvfb and xdotool (Debian: xvfb, xdotool)")
    command = "Xvfb -displayfd 1 -screen 0 1024x1000x24 -nolisten tcp -noreset".split()  # noqa: SIM905
    with running(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        yield without_display() | {"DISPLAY": f":{int(server.stdout.readline())}"}


class Desk:
    """A person's mouse, keyboard and eyes on the Easthaven window."""

    def __init__(self, env):
        self.env = env
        search = ("search", "--onlyvisible", "--class", ".")
        wait_for(lambda: self._do(*search, check=False) and self._painted(), "the window")
        self.window = self._do(*search)
        self._do("windowfocus", "--sync", self.window)

    def _do(self, *words, check=True):
        command = ["xdotool", *map(str, words)]
        done = subprocess.run(command, env=self.env, capture_output=True, text=True, check=check)
        return done.stdout.strip()

    def _grab(self):
        from PIL import ImageGrab

        return ImageGrab.grab(xdisplay=self.env["DISPLAY"])

    def _painted(self):
        return self._grab().getbbox()

    def _to(self, point):
        return "mousemove", "--window", self.window, *point

    def click(self, point, button=1):
        self._do(*self._to(point), "mousedown", button, "mouseup", button)

    def drag(self, start, end):
        self._do(*self._to(start), "mousedown", 1, *self._to(end), "mouseup", 1)

    def keys(self, *names):
        self._do("key", *names)

    def resize(self, size):
        self._do("windowsize", "--sync", self.window, *size)
        wait_for(lambda: self.look().size == size, "the new size")

    def look(self):
        screen = self._grab()
        return screen.crop(screen.getbbox())
