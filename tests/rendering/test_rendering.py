"""The picture, and how the environments hand it out."""

import copy
import io
import subprocess
import sys

import gymnasium
import numpy as np
import pytest
from PIL import Image

from easthaven_env import DEAL, ENV_ID, EasthavenError, Game, Games
from easthaven_env.game.notation import CARD_NAMES
from easthaven_env.rendering import cards, layout
from easthaven_env.rendering.picture import draw_table
from tabletop import one_long_column, without_display

SHAPE = (layout.HEIGHT, layout.WIDTH, 3)


def frame(game, last_move=None, reveal=False):
    return np.array(draw_table(game.position(reveal), last_move))


def test_single_vector_and_sb3_frames_are_the_same_picture():
    from easthaven_env.sb3 import EasthavenVecEnv

    game = Game(8)
    game.play("deal")
    wanted = frame(game, "deal")
    single = gymnasium.make(ENV_ID, render_mode="rgb_array")
    single.reset(seed=8)
    single.step(DEAL)
    vector = gymnasium.make_vec(ENV_ID, 2, render_mode="rgb_array")
    vector.reset(seed=7)
    vector.step([DEAL, DEAL])
    adapter = EasthavenVecEnv(2, render_mode="rgb_array")
    adapter.seed(7)
    adapter.reset()
    adapter.step(np.array([DEAL, DEAL]))
    for found in (single.render(), vector.render()[1], adapter.get_images()[1]):
        assert (found.shape, found.dtype) == (SHAPE, np.uint8)
        assert np.array_equal(found, wanted)
        found[:] = 0
    assert np.array_equal(single.render(), wanted)
    assert not np.array_equal(vector.render()[0], wanted)


def test_hidden_cards_show_only_when_revealed():
    game = Game(7)
    assert np.array_equal(frame(game), frame(game.redraw(1)))
    assert not np.array_equal(frame(game, reveal=True), frame(game.redraw(1), reveal=True))


@pytest.mark.parametrize("length", [16, 25, 40, 52])
def test_every_card_of_a_long_column_shows_its_whole_rank_and_suit(length):
    position = one_long_column(length)
    picture = draw_table(position)
    assert np.shape(picture) == SHAPE
    strips = set()
    for spot in layout.run_from(position, CARD_NAMES[0])[:-1]:
        assert layout.spot_at(position, spot.box.centre) == spot
        strip = np.array(picture.crop(spot.box))[1:, 6:-6]
        ink = strip[..., 1] < 100
        rank, suit = ink[:, :40], ink[:, 40:]
        assert rank.any(axis=1).sum() >= 7 and suit.any(axis=1).sum() >= 6
        assert spot.card[0] == "Q" or not ink[-1].any()  # Only the Q's tail reaches the edge.
        strips.add(strip.tobytes())
    assert len(strips) == length - 1
    last = layout.run_from(position, CARD_NAMES[length - 1])[0].box
    assert last.bottom - last.top >= layout.FULL_STRIP


def test_the_last_move_is_marked_on_the_cards_that_moved():
    def marked(game, move):
        picture = draw_table(game.position(), move)
        gold = tuple(bytes.fromhex(cards.GOLD[1:]))
        edges = {s.card: (s.box.left - 2, s.box.centre[1]) for s in layout.spots(game.position())}
        return {card for card, edge in edges.items() if card and picture.getpixel(edge) == gold}

    game = Game(7)
    assert marked(game, None) == marked(game, "resign") == set()
    game.play("QD>4")
    assert marked(game, "QD>4") == {"QD"}
    for _ in range(5):
        game.play("deal")
    assert marked(game, "deal") == set(Game(7).position(reveal=True).stock[-3:])


def test_an_env_with_a_window_can_be_copied_and_outlives_its_twin(monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    env = gymnasium.make_vec(ENV_ID, 5, render_mode="human")
    env.reset(seed=0)
    twin = copy.deepcopy(env)
    assert twin.render() == (None,) * 5
    twin.close()
    env.step([DEAL] * 5)
    from easthaven_env.rendering.screen import pygame

    assert pygame.surfarray.array3d(pygame.display.get_surface()).max() > 240
    env.close()
    assert not pygame.display.get_init()


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a display")
def test_libraries_load_at_the_first_frame_and_no_display_is_needed():
    script = """
import sys, gymnasium, pytest
make = lambda mode: gymnasium.make("easthaven_env:Easthaven-v0", render_mode=mode)
env = make("rgb_array")
env.reset(seed=0)
assert not {"PIL", "pygame"} & sys.modules.keys()
sys.modules["PIL"] = None
with pytest.raises(ImportError, match=r"pip install '\\.\\[render\\]'"):
    env.render()
del sys.modules["PIL"]
env.render()
assert "pygame" not in sys.modules
env = make("human")
env.reset(seed=0)
env.step(416)
"""
    command = [sys.executable, "-c", script]
    done = subprocess.run(command, env=without_display(), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("there is no display") == 1


def test_record_video(tmp_path):
    clips = pytest.importorskip("moviepy.video.io.VideoFileClip", reason="it is in the dev extra")
    env = gymnasium.wrappers.RecordVideo(
        gymnasium.make(ENV_ID, render_mode="rgb_array"), str(tmp_path / "videos")
    )
    env.reset(seed=0)
    env.step(DEAL)
    shown = env.unwrapped.render()
    env.close()
    (video,) = (tmp_path / "videos").glob("*.mp4")
    with clips.VideoFileClip(str(video)) as clip:
        before, after = (np.abs(frame - shown.astype(int)).mean() for frame in clip.iter_frames())
    assert after < before / 2


def test_one_game_is_drawn_from_whatever_shows_it():
    game = Game(7)
    expected = draw_table(game.position()).tobytes()
    for shown in game, game.observation(), game.observation().tolist(), Games(7):
        assert draw_table(shown).tobytes() == expected
    assert Image.open(io.BytesIO(game._repr_png_())).tobytes() == expected
    for bad, cause in (
        (Games("0-2"), r"games\[0\]"),
        (7, "takes a Game"),
        (np.zeros(438), "possible"),
    ):
        with pytest.raises(EasthavenError, match=cause):
            draw_table(bad)


def test_a_game_is_saved_as_a_gif(tmp_path):
    game = Game(7)
    for _ in range(3):
        game.play("deal")
    game.save_gif(tmp_path / "game.gif", delay=0.1)
    with Image.open(tmp_path / "game.gif") as gif:
        assert (gif.n_frames, gif.info["duration"], len(game.moves)) == (4, 100, 3)
    with pytest.raises(EasthavenError, match=r"\.gif"):
        game.save_gif(tmp_path / "game.png")
