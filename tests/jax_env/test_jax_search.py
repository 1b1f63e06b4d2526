"""Random actions, and games made from observations."""

# ruff: noqa: E402

import random

import numpy as np
import pytest

jax = pytest.importorskip("jax")

import easthaven_env.jax
from easthaven_env import ACTIONS, RESIGN, EasthavenError, Game, evaluate
from easthaven_env.jax import as_policy, sample_actions
from helpers import ALL_RULES, random_position

KEY = jax.random.key(0)


def test_pgx_names_for_the_sizes():
    env = easthaven_env.jax.make()
    assert (env.num_actions, env.observation_shape) == (418, env.init(KEY).observation.shape)


@pytest.mark.parametrize("allowed", [[0], [416], [417], [31, 32, 415, 416, 417], range(ACTIONS)])
def test_allowed_actions_are_drawn_evenly(allowed):
    masks = np.zeros((200, 3 * len(allowed), ACTIONS), bool)
    masks[..., allowed] = True
    actions = sample_actions(KEY, masks)
    assert actions.shape == masks.shape[:2] and actions.dtype == np.int32
    counts = np.bincount(np.ravel(actions), minlength=ACTIONS)
    assert not counts[~masks[0, 0]].any() and (abs(counts[allowed] - 600) < 5 * 600**0.5).all()


def test_masks_of_other_kinds():
    with jax.numpy_dtype_promotion("strict"), jax.numpy_rank_promotion("raise"):
        assert sample_actions(KEY, np.eye(ACTIONS, dtype=np.int8)[77]) == 77
    assert sample_actions(KEY, np.zeros(ACTIONS, bool)) == RESIGN
    with pytest.raises(EasthavenError, match="masks must have shape"):
        sample_actions(KEY, np.ones((ACTIONS, 2)))


@pytest.fixture(scope="module")
def games():
    rng = random.Random(0)
    return [Game(random_position(rng), ALL_RULES[index % 8]) for index in range(64)]


def test_an_open_observation_gives_its_own_game(games):
    games = [game.copy() for game in games]
    env = easthaven_env.jax.make(reveal=True, allow_repeats=True)
    states = jax.jit(env.from_observations)(np.array([g.observation(True) for g in games]), KEY)
    for key in jax.random.split(KEY, 30):
        assert np.array_equal(states.observation, [game.observation(True) for game in games])
        masks = np.array(states.legal_action_mask)
        live = ~np.array(states.terminated) & masks[:, :RESIGN].any(axis=1)
        assert np.array_equal(masks[live], np.array([g.action_mask() for g in games])[live])
        masks[:, RESIGN] = False
        actions = np.where(live, sample_actions(key, masks), -1)
        states = jax.vmap(env.step)(states, actions)
        for index in np.flatnonzero(live):
            games[index].play(int(actions[index]))


def test_hidden_cards_are_drawn_from_the_key(games):
    seen = np.array([game.observation() for game in games])
    env = easthaven_env.jax.make(reveal=True, allow_repeats=True)
    one, other = (
        np.array(env.from_observations(seen, k).observation) for k in jax.random.split(KEY)
    )
    assert not np.array_equal(one, other)
    assert np.array_equal([Game.from_observation(obs, 0).observation() for obs in one], seen)


def test_what_is_no_observation_is_refused(games):
    env, seen = easthaven_env.jax.make(), games[0].observation()
    for arguments in (seen, KEY), (seen[None], KEY, np.ones((2, ACTIONS))), (seen[None] + 1, KEY):
        with pytest.raises(EasthavenError, match=r"observation|masks"):
            env.from_observations(*arguments)


def test_a_search_is_a_fair_policy():
    env = easthaven_env.jax.make()

    def search(observations, masks, key):
        return sample_actions(
            key, env.from_observations(observations, key, masks).legal_action_mask
        )

    report = evaluate(as_policy(search, seed=0), "level2:0-15")
    assert report.illegal_moves == 0 and report.steps > 3
