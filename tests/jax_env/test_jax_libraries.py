"""The JAX env with `evaluate`, gymnax, Pgx, optax and mctx."""

# ruff: noqa: E402

import re

import numpy as np
import pytest

jax = pytest.importorskip("jax")

import jax.numpy as jnp

import easthaven_agents
from easthaven_env import DEAL, EasthavenError, evaluate
from easthaven_env.jax import GymnaxEnv, as_policy, make
from helpers import ROOT, run_python
from tools.jax import scan_of

KEY = jax.random.key(0)


def uniform(observations, masks, key):
    return jax.random.categorical(key, jnp.log(masks))


def test_evaluate_scores_a_jax_policy_with_few_compilations():
    shapes = []

    def first(observations, masks):
        shapes.append(len(masks))
        return masks.argmax(axis=1)

    rows = evaluate(as_policy(first), "0-49").rows
    assert shapes == [64, 16, 4]
    assert rows == evaluate(first, "0-49").rows and len(set(shapes)) > 10


def test_a_seeded_policy_repeats_and_gets_fresh_keys():
    first, again, other = (evaluate(as_policy(uniform, seed), "0-3") for seed in (0, 0, 1))
    assert first.rows == again.rows != other.rows and first.illegal_moves == 0
    policy, seen = as_policy(uniform, 0), (np.zeros((4, 438)), np.ones((4, 418), bool))
    assert policy(*seen).tolist() != policy(*seen).tolist()


def test_a_policy_of_the_wrong_shape_is_refused():
    with pytest.raises(EasthavenError, match="shape"):
        evaluate(as_policy(lambda observations, masks: masks), "0-2")


def test_gymnax_wrappers_log_our_episodes():
    wrappers = pytest.importorskip("gymnax.wrappers")
    split = "returned_episode_valid" in wrappers.purerl.LogEnvState.__annotations__  # gymnax 1.1
    env = wrappers.LogWrapper(wrappers.FlattenObservationWrapper(GymnaxEnv(split_done=split)))
    params = env.default_params.replace(max_steps_in_episode=3)
    first, state = env.reset(KEY, params)
    assert env.observation_space(params).contains(first)
    assert env.action_space(params).n == env.num_actions == 418

    def step(state, key):
        observation, state, _, *done, info = env.step(key, state, DEAL, params)
        return state, (observation, done[-1], info)

    state = state.replace(episode_returns=0.0, returned_episode_returns=0.0)
    observations, done, info = jax.lax.scan(step, state, jax.random.split(KEY, 6))[1]
    assert done.tolist() == info["truncated"].tolist() == [False, False, True] * 2
    assert info["returned_episode_lengths"][-1] == 3 and info["discount"].all()
    assert observations[:3, 434].tolist() == [24, 17, 31]
    assert info["final_observation"][:3, 434].tolist() == [24, 17, 10]


def test_split_done_gives_both_endings():
    env = GymnaxEnv(split_done=True)
    _, state = jax.eval_shape(env.reset, KEY)
    _, _, reward, terminated, truncated, _ = jax.eval_shape(env.step, KEY, state, DEAL)
    assert (reward.shape, terminated.dtype, truncated.dtype) == ((), bool, bool)


def test_pgx_own_autoreset_works():
    auto_reset = pytest.importorskip("pgx.experimental").auto_reset
    env = make(max_episode_steps=2)
    step, state, stocks = jax.jit(auto_reset(env.step, env.init)), env.init(KEY), []
    for _ in range(4):
        state = step(state, DEAL, KEY)
        stocks.append(state.observation[434])
    assert stocks == [24, 31, 24, 31]


def test_the_benchmark_replays_legal_play():
    import easthaven_env.jax as ours

    env, greedy = ours.make(), easthaven_agents.load("greedy")
    for sample in None, ours.sample_actions:
        state, outcome = scan_of(env.init, ours.auto_reset(env), 8, 30, greedy, sample)()[0]
        assert state.step_count.max() > 10 and not outcome.illegal_action.any()


def test_the_examples_learn_and_search():
    pytest.importorskip("optax")
    pytest.importorskip("mctx")
    options = "--steps 80000 --games 64 --minibatch 256 --width 16 --deals 2000000-2000015"
    printed = run_python(ROOT / "examples/jax_search.py", *options.split(), "--simulations", 4)
    cards = re.findall(r"([\d.]+) foundation cards, 0 illegal", printed)
    assert len(cards) == 2 and min(map(float, cards)) > 8, printed  # Random play gets under 2.


@pytest.mark.parametrize("prepare", [lambda function: function, jax.jit], ids=["plain", "jitted"])
def test_a_policy_plays_the_weights_as_they_are_now(prepare):
    weights = {"sign": jnp.float32(1)}

    @prepare
    def scored(observations, masks):
        return jnp.where(masks, weights["sign"] * jnp.arange(418.0), -999).argmax(axis=1)

    policy = as_policy(scored)
    for count in 1, 5, 1500:
        seen = np.zeros((count, 438), np.uint8), np.ones((count, 418), bool)
        for sign, action in (1, 417), (-1, 0), (1, 417):
            weights["sign"] = jnp.float32(sign)
            assert policy(*seen).tolist() == [action] * count
    resigning = evaluate(policy, "0-3")
    weights["sign"] = jnp.float32(-1)
    by_hand = evaluate(lambda observations, masks: masks.argmax(axis=1), "0-3")
    assert evaluate(policy, "0-3").rows == by_hand.rows != resigning.rows


@pytest.mark.parametrize("allow_repeats", [False, True])
@pytest.mark.parametrize("library", ["flax", "orbax"])
def test_a_state_is_saved_and_plays_on_alike(library, allow_repeats, tmp_path):
    env = make(allow_repeats=allow_repeats)
    state, other = env.step(env.init(jax.random.key(0)), DEAL), env.init(jax.random.key(1))
    if library == "flax":
        serialization = pytest.importorskip("flax.serialization")
        restored = serialization.from_bytes(other, serialization.to_bytes(state))
    else:
        with pytest.importorskip("orbax.checkpoint").StandardCheckpointer() as saver:
            saver.save(tmp_path / "state", state)
            saver.wait_until_finished()
            restored = saver.restore(tmp_path / "state", other)
    assert jax.tree.all(
        jax.tree.map(np.array_equal, env.step(restored, DEAL), env.step(state, DEAL))
    )
