"""The observation's space, views and decoder."""

import random

import numpy as np
import pytest

from easthaven_env import CARD_FEATURES, EasthavenEnv, EasthavenError, Game, Rules, decode, views
from easthaven_env.game.observation import observation_space
from helpers import DECK, WON, build, play_against_referee, player, random_position

FORTY = build("[AC] [AD] " + " ".join(DECK[2:40]), "KC QD", stock="JC JD JH JS QC QH QS KD KH KS")
ALL_IN_ONE = build(" ".join(DECK))


@pytest.mark.parametrize("reveal", [False, True])
def test_any_position_is_in_the_space_and_decodes(reveal):
    rng, space = random.Random(0), observation_space()
    for start in [0, WON, FORTY, ALL_IN_ONE, *(random_position(rng) for _ in range(100))]:
        game = Game(start)
        assert space.contains(game.observation(reveal))
        assert decode(game.observation(reveal)) == game.position(reveal)


def test_a_column_of_40_cards_survives_and_grows():
    env = EasthavenEnv(reveal=True)
    obs, _ = env.reset(options={"position": FORTY})
    assert views(obs).lengths[0] == 40 and decode(obs) == FORTY
    assert decode(env.step(416)[0]).columns[0] == (*DECK[:40], "JC")
    play_against_referee(FORTY, Rules(), False, player("sloppy", random.Random(0)))


def test_views_name_the_parts_and_share_memory():
    obs = Game(0, "kings").observation()
    parts = views(obs)
    ace_of_spades = dict(zip(CARD_FEATURES, parts.cards[3].tolist(), strict=True))
    set_features = {name: value for name, value in ace_of_spades.items() if value}
    assert set_features == {"place": 1, "height": 2, "face_up": 1, "open": 1, "covers": 1}
    assert [part.tolist() for part in parts[1:]] == [[2] * 7, [3] * 7, [0] * 4, 31, [0, 1, 1]]
    batch = np.tile(obs, (2, 3, 1))
    for part, single in zip(views(batch), parts, strict=True):
        assert np.shares_memory(part, batch) and np.array_equal(part[1, 2], single)


def test_decode_takes_the_forms_that_libraries_store():
    obs = Game(0).observation()
    frozen = np.frombuffer(obs.tobytes(), np.uint8)
    for form in (obs.tolist(), obs.astype(np.float32), np.repeat(obs, 2)[::2], frozen):
        assert decode(form) == Game(0).position()


def test_no_damaged_byte_is_decoded_into_another_position():
    obs = Game(0).observation()
    for index in range(len(obs) - 3):  # Any mix of the rule switches is valid.
        for value in {0, 1, 255} - {int(obs[index])}:
            damaged = obs.copy()
            damaged[index] = value
            with pytest.raises(EasthavenError):
                decode(damaged)


@pytest.mark.parametrize(
    ("obs", "cause"),
    [
        (np.zeros(437, np.uint8), "shape"),
        (np.zeros((1, 438), np.uint8), "shape"),
        (None, "shape"),
        ([[1], [1, 2]], "must be an array"),
        (np.zeros(438, np.uint8), "possible position"),
        (np.full(438, 0.5), "normalised"),
        (np.full(438, np.nan), "whole numbers"),
        (np.full(438, 256), "whole numbers"),
        (np.full(438, "1"), "numbers"),
    ],
)
def test_decode_refuses(obs, cause):
    with pytest.raises(EasthavenError, match=cause):
        decode(obs)


def test_views_refuse_other_shapes():
    with pytest.raises(EasthavenError, match="438"):
        views(np.zeros((438, 2)))
