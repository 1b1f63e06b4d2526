"""The JAX env under strict settings, in its form for GPUs, and with keys anyone would pick."""

import numpy as np
import pytest

from easthaven_env import DEAL, Game, decode
from helpers import DECK

jax = pytest.importorskip("jax")
ours = pytest.importorskip("easthaven_env.jax")
lockstep = pytest.importorskip("lockstep")


def test_a_redraw_with_the_key_that_dealt_the_game_tells_nothing():
    env, keys = ours.make(), jax.random.split(jax.random.key(0), 2000)
    states = jax.vmap(env.init)(keys)
    for derive in lambda k: k, lambda k: jax.random.split(k)[0], lambda k: jax.random.fold_in(k, 1):
        redrawn = jax.vmap(env.redraw)(states, jax.vmap(derive)(keys))
        assert np.mean(redrawn._table.deck[:, 21:] == states._table.deck[:, 21:]) < 0.026


def test_strict_promotion_changes_nothing():
    def play():
        env, keys = (
            ours.make(reveal=True, max_episode_steps=2),
            jax.random.split(jax.random.key(0), 3),
        )
        states = jax.vmap(env.redraw)(jax.vmap(env.init)(keys), keys)
        for _ in range(2):
            states, _ = jax.vmap(ours.auto_reset(env))(states, np.full(3, DEAL), keys)
        one = ours.GymnaxEnv(env).step(keys[0], env.init(keys[1]), DEAL)
        return states.observation, env.from_deals("0-1").observation, one[0]

    with jax.numpy_dtype_promotion("strict"), jax.numpy_rank_promotion("raise"):
        strict = play()
    assert all(map(np.array_equal, strict, play()))


@pytest.fixture
def gpu_form(monkeypatch):
    jax.clear_caches()
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    yield
    jax.clear_caches()


def test_the_gpu_form_plays_the_same_games(gpu_form):
    assert lockstep.play_both("0-63", 32, 8000, "wanderer", 0)["games"] > 20
    env, keys = ours.make(max_episode_steps=1), jax.random.split(jax.random.key(0), 4)
    states, _ = jax.vmap(ours.auto_reset(env))(env.from_deals("0-3"), np.full(4, DEAL), keys)
    assert np.array_equal(states.observation, jax.vmap(env.init)(keys).observation)


def test_the_gpu_forms_memory_grows_with_the_games_alone(gpu_form):
    env = ours.make()

    def scratch_bytes(*shape):
        step, one = env.step, jax.eval_shape(env.init, jax.random.key(0))
        for _ in shape:
            step = jax.vmap(step)
        states = jax.tree.map(lambda p: jax.ShapeDtypeStruct((*shape, *p.shape), p.dtype), one)
        compiled = jax.jit(step).lower(states, np.zeros(shape, np.int32)).compile()
        return compiled.memory_analysis().temp_size_in_bytes

    assert scratch_bytes(64, 64, 8) < 2 * scratch_bytes(32768)


@pytest.mark.parametrize("level", [1, 2, 4])
def test_a_level_is_laid_out_under_jit_as_the_compiled_env_lays_it(level):
    env, key = ours.make(reveal=True, max_episode_steps=1, level=level), jax.random.key(3)
    whole = decode(ours.make(reveal=True).init(key).observation)
    order = [*(cards[row] for row in range(3) for cards in whole.columns), *whole.stock]
    order = [card for card in order if card not in DECK[: 7 * (5 - level)]]
    state = env.init(key)
    position = decode(state.observation)
    assert position.columns == tuple(tuple(order[column:21:7]) for column in range(7))
    assert position.stock == tuple(order[21:])
    game = Game(position)
    game.play(DEAL)
    renewed, outcome = ours.auto_reset(env)(state, DEAL, key)
    assert np.array_equal(outcome.observation, game.observation(reveal=True))
    assert np.array_equal(outcome.legal_action_mask, game.action_mask())
    assert np.array_equal(renewed.observation, state.observation)
    assert np.array_equal(
        env.from_deals(7).observation[0], Game(f"level{level}:7").observation(True)
    )
