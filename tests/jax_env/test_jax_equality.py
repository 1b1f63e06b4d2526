"""The JAX env returns exactly what the compiled env does."""

# ruff: noqa: E402

import random

import numpy as np
import pytest

jax = pytest.importorskip("jax")

import lockstep

import easthaven_env.jax
from easthaven_env import RESIGN, Game, text_to_action
from helpers import ALL_RULES, DEAD_END, ONE_FROM_WINNING, ROOMY, WON, moves_in, random_position
from referee import read_reference

WEIGHTS = {"flip": 0.1, "foundation": 0.03, "step": -0.001, "win": 2.7}
ARGUMENTS = (
    {},
    {"allow_repeats": True, "reveal": True, "reward": WEIGHTS, "max_episode_steps": 150},
)
GAMES = 32
# Every run has as many starts and games, so that the step is compiled once for each ARGUMENTS.
DEALS = list(range(128))
_rng = random.Random(0)
POSITIONS = [WON, ONE_FROM_WINNING, DEAD_END, *[ROOMY] * 5]
POSITIONS += [random_position(_rng) for _ in range(len(DEALS) - len(POSITIONS))]


@pytest.mark.parametrize("arguments", ARGUMENTS, ids=["defaults", "others"])
@pytest.mark.parametrize("rules", ALL_RULES, ids=lambda rules: rules.name)
def test_a_seeded_sample_is_equal(rules, arguments):
    def play(deals, style, steps):
        seed = rules.bits
        return lockstep.play_both(deals, GAMES, steps, style, seed, rules=rules, **arguments)

    counts = play(DEALS, "greedy", 6000) + play(DEALS, "random", 2000)
    counts += play(POSITIONS, "sloppy", 6000)
    assert counts["wins"] > 5 and counts["masked_actions"] > 5


@pytest.mark.parametrize("rules", ALL_RULES[:2], ids=lambda rules: rules.name)
def test_the_ban_is_equal_through_histories_as_long_as_the_limit(rules, monkeypatch):
    monkeypatch.setattr(lockstep, "WANDERING", 1.0)
    counts = lockstep.play_both([ROOMY] * 128, GAMES, 600 * GAMES, "wanderer", 0, rules=rules)
    assert counts["truncated"] > 0


def test_a_difference_is_noticed(monkeypatch):
    make = easthaven_env.jax.make
    monkeypatch.setattr(easthaven_env.jax, "make", lambda: make(rules="kings"))
    with pytest.raises(lockstep.DifferenceError, match="observation differs on entry 0"):
        lockstep.play_both(DEALS, GAMES, 100, "random", 0)


def test_pysolfc_games_replay_move_for_move():
    records = read_reference("pysolfc_games")
    env = easthaven_env.jax.make(allow_repeats=True, max_episode_steps=-1)
    states = env.from_deals([f"pysol:{record['number']}" for record in records])
    games = [Game(f"pysol:{record['number']}") for record in records]
    step = jax.jit(jax.vmap(env.step))
    for turn in range(max(len(record["steps"]) for record in records)):
        actions = np.full(len(records), -1)  # Masked, for games whose record has run out.
        observations, masks = np.asarray(states.observation), np.asarray(states.legal_action_mask)
        for row, (record, game) in enumerate(zip(records, games, strict=True)):
            if turn < len(record["steps"]):
                assert moves_in(masks[row, :RESIGN]) == set(record["steps"][turn]["legal"])
                assert np.array_equal(observations[row], game.observation())
                actions[row] = text_to_action(record["steps"][turn]["move"])
                game.play(actions[row])
        states = step(states, actions)
    won = [record["won"] for record in records]
    assert any(won) and states.is_success.tolist() == won
