"""The windows, driven by real mouse and key events on a virtual screen."""

import json
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import pytest

from easthaven_env import Game
from easthaven_env.game.position_text import format_position
from easthaven_env.rendering import layout
from easthaven_env.rendering.picture import draw_table
from easthaven_experiments.play import window as panels
from tabletop import (
    COMMAND,
    PATIENCE,
    TWO_FROM_A_WIN,
    Desk,
    running,
    virtual_screen,
    wait_for,
    without_display,
)


@pytest.fixture
def display():
    with virtual_screen() as env:
        yield env


class Player(Desk):
    def __init__(self, env, save):
        super().__init__(env)
        self.save = save

    def saved(self):
        return json.loads(self.save.read_text())

    def expect(self, moves):
        wait_for(lambda: self.saved()["moves"] == moves, f"the moves {moves!r}")

    def card(self, name):
        saved = self.saved()
        game = Game(saved["deal"], saved["rules"])
        for move in saved["moves"].split():
            game.play(move)
        return layout.run_from(game.position(), name)[0].box.centre

    def press(self, name):
        self.click((panels.BUTTONS | panels.FORM_BUTTONS)[name].centre)

    def reads(self, message, warning=False):
        """Wait until the message line shows exactly this text."""
        line = (0, layout.HEIGHT, layout.WIDTH, layout.HEIGHT + 48)
        wanted = panels.with_panel(draw_table(TWO_FROM_A_WIN), message, warning, ()).crop(line)
        wait_for(lambda: self.look().crop(line).tobytes() == wanted.tobytes(), repr(message))


@contextmanager
def playing(display, save, *options):
    command = [*COMMAND, "play", "--agent", "greedy", "--save", save, *options]
    with running(command, env=display, stdout=subprocess.DEVNULL) as process:
        player = Player(display, save)
        yield player
        player.keys("q")
        assert process.wait(PATIENCE) == 0


def column(number):
    return layout.COLUMN_BASES[number - 1].centre[0], 400


def test_a_game_by_mouse_and_its_resumption(display, tmp_path):
    save = tmp_path / "save.json"
    with playing(display, save, "--deal", "7") as player:
        player.drag(player.card("QD"), column(1))
        player.reads("QD does not go on AH, which takes no card.", warning=True)
        player.drag(player.card("QD"), column(4))
        player.expect("QD>4")
        player.click(player.card("AH"))
        player.click(layout.FOUNDATIONS[0].centre)
        player.expect("QD>4 AH>F")
        player.press("Undo")
        player.expect("QD>4")
        player.press("Hint")
        player.reads("Hint from greedy: AH>F")
        player.press("Redo")
        player.click(layout.STOCK.centre)
        player.expect("QD>4 AH>F deal")
        player.drag(player.card("JC"), column(1))
        player.reads("JC does not go on 8H, which takes 7C or 7S.", warning=True)
    with playing(display, save) as player:
        player.press("Restart")
        player.expect("")
        assert player.saved()["undone"] == "QD>4 AH>F deal"
        player.keys("n", *"pysol", "colon", "5", "3", "BackSpace")
        player.press("kings")
        player.press("Start")
        wait_for(lambda: player.saved()["deal"] == "pysol:5", "the new deal")
        assert player.saved()["rules"] == "kings"
        player.resize((400, 430))
        player.click([n // 2 for n in layout.STOCK.centre])
        player.expect("deal")
        player.click([n // 2 for n in panels.BUTTONS["Undo"].centre])
        player.expect("")


def test_runs_move_as_one_and_a_win_is_announced(display, tmp_path):
    start = tmp_path / "position.txt"
    start.write_text(format_position(TWO_FROM_A_WIN))
    with playing(display, tmp_path / "save.json", "--deal", start) as player:
        player.drag(player.card("QH"), column(1))
        player.expect("QH>1")
        player.drag(player.card("KS"), column(7))
        player.expect("QH>1 KS>7")
        player.click(player.card("QH"), button=3)
        player.expect("QH>1 KS>7 QH>F")
        king = player.card("KS")
        player.click(king)
        player.click(king)
        player.drag(player.card("KH"), layout.FOUNDATIONS[2].centre)
        player.reads("You won in 5 moves! Quit to see how easthaven review goes over it.")


def test_human_mode_shows_the_rgb_array_picture(display):
    script = (
        "import gymnasium\n"
        "env = gymnasium.make('easthaven_env:Easthaven-v0', render_mode='human')\n"
        "env.reset(seed=7); env.step(416); input(); env.close(); env.close()"
    )
    game = Game(7)
    game.play("deal")
    wanted = np.array(draw_table(game.position(), "deal"))
    with running([sys.executable, "-c", script], env=display, stdin=subprocess.PIPE) as process:
        desk = Desk(display)
        wait_for(lambda: np.array_equal(desk.look(), wanted), "the picture")
        process.communicate(b"\n", PATIENCE)
        assert process.returncode == 0


def test_escape_closes_a_watched_game(display):
    command = [*COMMAND, "watch", "greedy", "--deal", "3", "--window", "--delay", "0"]
    with running(command, env=display, stdout=subprocess.PIPE, text=True) as process:
        Desk(display).keys("Escape")
        assert "of 52 cards on the foundations" in process.communicate(timeout=PATIENCE)[0]
        assert process.returncode == 0


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a display")
def test_with_no_display_play_points_to_the_terminal(tmp_path):
    command = [*COMMAND, "play", "--agent", "greedy", "--save", tmp_path / "save.json"]
    done = subprocess.run(
        command, env=without_display(), capture_output=True, text=True, timeout=PATIENCE
    )
    assert done.returncode == 1
    assert done.stderr.startswith("error: there is no display")
    assert "--text" in done.stderr and not any(tmp_path.iterdir())
