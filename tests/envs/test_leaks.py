"""Nothing that a player is shown depends on the order of the unseen cards."""

import random

import numpy as np
import pytest

from easthaven_env import EasthavenEnv, EasthavenVectorEnv, Game, text_to_action
from helpers import (
    ALL_RULES,
    WINNING_DEAL,
    WINNING_LINE,
    assert_same,
    random_position,
    with_unseen_shuffled,
)


def pairs_of_positions():
    """Each pair looks the same and hides different cards."""
    rng, game = random.Random(0), Game(WINNING_DEAL)
    positions = [random_position(rng) for _ in range(20)]
    for move in WINNING_LINE[:45]:
        positions.append(game.position(reveal=True))
        game.play(move)
    pairs = [(position, with_unseen_shuffled(position, rng)) for position in positions]
    return [pair for pair in pairs if pair[0] != pair[1]]


@pytest.mark.parametrize("rules", ALL_RULES, ids=lambda rules: rules.name)
def test_an_env_shows_the_same_until_a_card_turns(rules):
    rng, steps = random.Random(1), 0
    envs = [EasthavenEnv(rules, render_mode="ansi") for _ in range(2)]
    for pair in pairs_of_positions():
        results = [env.reset(options={"position": p}) for env, p in zip(envs, pair, strict=True)]
        hidden = pair[0].face_down
        for _ in range(5):
            assert_same(*results)
            assert_same(*((env.render(), env.action_masks(), env.position()) for env in envs))
            moves = np.flatnonzero(envs[0].action_masks()[:416]).tolist()
            if not moves:
                break
            action = rng.choice(moves)
            results = [env.step(action) for env in envs]
            if envs[0].position().face_down != hidden:
                break
            steps += 1
    assert steps > 50


def test_a_vector_env_shows_the_same():
    first, second = zip(*pairs_of_positions(), strict=True)
    envs = [
        EasthavenVectorEnv(len(deals), deals=deals, share_deals=True, render_mode="ansi")
        for deals in (first, second)
    ]
    assert_same(*((env.reset(), env.render(), env.action_masks()) for env in envs))


def test_a_game_shows_the_same_and_redraws_the_same():
    for seed, pair in enumerate(pairs_of_positions()):
        games = [Game(position) for position in pair]
        assert_same(*((str(g), g.observation(), g.legal_moves(), g.position()) for g in games))
        assert_same(*(game.redraw(seed).to_text() for game in games))


def test_a_redraw_does_not_depend_on_how_the_position_was_reached():
    game = Game(WINNING_DEAL)
    for move in WINNING_LINE[:30]:
        game.play(move)
        assert game.redraw(5).to_text() == Game.from_text(str(game), seed=9).redraw(5).to_text()


def test_reveal_does_show_the_hidden_cards():
    for pair in pairs_of_positions():
        assert not np.array_equal(*(Game(p).observation(reveal=True) for p in pair))


def test_info_does_not_name_the_deal():
    env = EasthavenEnv()
    infos = [env.reset(seed=3)[1], env.step(text_to_action("deal"))[4]]
    assert all(info.keys() == {"action_mask", "illegal_action", "is_success"} for info in infos)
