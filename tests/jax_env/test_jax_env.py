"""What the JAX env adds to the rules: bad actions, deals from keys, redraws and autoreset."""

# ruff: noqa: E402

import random
from functools import partial

import numpy as np
import pytest

jax = pytest.importorskip("jax")

import jax.numpy as jnp

from easthaven_env import DEAL, RESIGN, EasthavenError, Game, decode, sample_actions, text_to_action
from easthaven_env.jax import auto_reset, make
from easthaven_env.jax.table import shuffled_deck
from helpers import DEAD_END, WINNING_DEAL, WINNING_LINE, run_python, with_unseen_shuffled

ENV, REVEALED = make(), make(reveal=True)
KEY = jax.random.key(0)


def row(states, index):
    return jax.tree.map(lambda part: np.asarray(part)[index], states)


def start(deal, env=ENV):
    return row(env.from_deals([deal]), 0)


def play(state, moves):
    for move in moves:
        state = ENV.step(state, np.int32(text_to_action(move)))
    return state


def same(first, second):
    return jax.tree.all(jax.tree.map(np.array_equal, first, second))


def test_a_won_game_returns_what_the_docs_say_under_scan():
    def step(state, action):
        state = ENV.step(state, action)
        return state, state.rewards

    actions = np.int32([text_to_action(move) for move in WINNING_LINE])
    last, rewards = jax.lax.scan(step, start(WINNING_DEAL), actions)
    assert rewards.shape == (len(actions), 1) and rewards.sum() == 1 + 66 / 128
    assert last.terminated and last.is_success and not last.truncated
    assert (last.observation.dtype, last.legal_action_mask.dtype) == (np.uint8, np.bool_)
    assert not jax.config.jax_enable_x64


@pytest.mark.parametrize("action", [0, RESIGN, 418, DEAL + 418, -1, -2, 2**31 - 1, -(2**31)])
def test_a_masked_or_out_of_range_action_only_uses_a_step(action):
    before = start("pysol:1")
    after = ENV.step(before, np.int32(action))
    assert after.illegal_action and after.step_count == 1
    after = after.replace(illegal_action=False, step_count=0, _history=before._history)
    assert same(after, before)


def test_a_finished_game_stays_as_it_is():
    won = play(start(WINNING_DEAL), WINNING_LINE)
    resigned = play(start(DEAD_END), ["resign"])
    cut = play(start(0).replace(step_count=np.int32(499)), ["deal"])
    assert won.rewards > 1 and resigned.terminated and cut.truncated and not cut.terminated
    for state in won, resigned, cut:
        for action in np.int32([state.legal_action_mask.argmax(), -1]):
            after = ENV.step(state, action).replace(_history=state._history)
            assert same(after, state.replace(rewards=np.zeros(1)))


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (partial(make, rules="easy"), "rules preset"),
        (partial(make, allow_repeats="no"), "allow_repeats"),
        (partial(make, reveal=1), "reveal"),
        (partial(make, reward={"flips": 1}), "reward weight"),
        (partial(make, max_episode_steps=0), "max_episode_steps"),
        (partial(make, max_episode_steps=2.5), "whole number"),
        (partial(make, max_episode_steps=-1), "needs allow_repeats=True"),
        (partial(make, max_episode_steps=10**9), "at most 100,000"),
        (partial(ENV.from_deals, []), "empty"),
        (partial(ENV.from_deals, "pysol:0"), "PySolFC deal number"),
        (partial(ENV.from_deals, "train"), "train"),
        (lambda: ENV.from_deals([Game(1).position()]), "unknown"),
        (lambda: ENV.step(start(0), 416.0), "whole number"),
        (lambda: ENV.step(start(0), True), "whole number"),
        (lambda: ENV.step(start(0), np.array([1, 2])), "one whole number"),
        (lambda: ENV.step(ENV.from_deals(0), 416), "jax.vmap"),
        (lambda: ENV.redraw(ENV.from_deals(0), KEY), "jax.vmap"),
        (lambda: make(max_episode_steps=501).step(start(0), 416), "other arguments"),
        (partial(auto_reset, ENV.step), "must come from"),
    ],
)
def test_bad_arguments_raise_at_once(call, cause):
    with pytest.raises(EasthavenError, match=cause):
        call()


def test_none_keeps_the_step_limit_and_numpy_values_are_accepted():
    assert make(max_episode_steps=None) == make(max_episode_steps=np.int64(500)) == ENV


def test_a_key_gives_the_opening_of_a_real_deal():
    state = REVEALED.init(KEY)
    twin = start(decode(np.asarray(state.observation)), REVEALED)
    assert same(state, twin.replace(_table=twin._table._replace(deck=state._table.deck)))
    assert state._table.stock == 31 and (state._table.length[:7] == 3).all()


def test_the_shuffle_is_uniform():
    count = 52 * 52 * 20
    decks = np.asarray(jax.jit(jax.vmap(shuffled_deck))(jax.random.split(KEY, count)), np.int64)
    assert (np.sort(decks) == np.arange(52)).all()

    def chi_square(cells, kinds):
        seen = np.bincount(cells.ravel())
        seen, expected = seen[seen > 0], cells.size / kinds
        assert len(seen) == kinds
        return ((seen - expected) ** 2).sum() / expected / kinds

    assert 0.9 < chi_square(52 * decks + np.arange(52), 52 * 52) < 1.1
    assert 0.9 < chi_square(52 * decks[:, :-1] + decks[:, 1:], 52 * 51) < 1.1


def test_a_redraw_keeps_what_shows_and_forgets_the_hidden_order():
    game = Game(WINNING_DEAL)
    for move in WINNING_LINE[:12]:
        game.play(move)
    true = game.position(reveal=True)
    first, second = start(true), start(with_unseen_shuffled(true, random.Random(0)))

    def shown(state, key):
        return decode(np.asarray(REVEALED.redraw(state, key).observation))

    assert shown(first, KEY) == shown(second, KEY) != shown(first, jax.random.key(1))
    assert Game(shown(first, KEY)).position() == game.position()
    played = play(start(WINNING_DEAL), WINNING_LINE[:13])
    guess = ENV.redraw(played, KEY)
    assert same(guess.replace(_table=guess._table._replace(deck=played._table.deck)), played)
    assert not same(play(guess, ["deal"]).observation, play(played, ["deal"]).observation)


def test_autoreset_keeps_the_last_step_and_deals_from_the_key():
    step = jax.jit(jax.vmap(auto_reset(ENV)))
    plain, init = jax.jit(jax.vmap(ENV.step)), jax.jit(jax.vmap(ENV.init))
    states, rng, ends = init(jax.random.split(KEY, 32)), np.random.default_rng(0), []
    for turn in range(40):
        if turn == 30:  # More games end at once than one pass deals for.
            states = states.replace(step_count=np.full(32, 499, np.int32))
        keys = jax.random.split(jax.random.key(turn + 1), 32)
        actions = sample_actions(np.asarray(states.legal_action_mask), rng)
        stepped, fresh = plain(states, actions), init(keys)
        states, outcome = step(states, actions, keys)
        assert same(list(outcome), [getattr(stepped, name) for name in outcome._fields])
        ended = outcome.terminated | outcome.truncated
        fresh = fresh.replace(_history=fresh._history._replace(notes=stepped._history.notes))
        assert same(states, jax.tree.map(partial(jax.vmap(jnp.where), ended), fresh, stepped))
        ends.append(ended.sum())
    assert ends[30] == 32 and sum(ends[:30]) > 20


def test_autoreset_keeps_each_games_rules_under_nested_vmaps_with_shared_arguments():
    state = start(0, make("kings")).replace(step_count=np.int32(499))
    over_keys = jax.vmap(auto_reset(ENV), (None, None, 0))
    keys = jax.random.split(KEY, 3)
    states, outcomes = jax.vmap(over_keys, (None, 0, None))(state, np.int32([DEAL, 0]), keys)
    assert outcomes.truncated.all() and outcomes.illegal_action[:, 0].tolist() == [False, True]
    assert same(states.observation[1, 2], make("kings").init(keys[2]).observation)


def test_it_works_with_64_bit_jax_and_on_several_devices():
    script = """
import jax, numpy as np, easthaven_env.jax as ours
env, keys = ours.make(), jax.random.split(jax.random.key(0), 2)
first = jax.eval_shape(jax.vmap(env.init), keys)
later, _ = jax.eval_shape(jax.vmap(ours.auto_reset(env)), first, np.array([416, 0]), keys)
assert later == first == jax.eval_shape(jax.vmap(env.redraw), env.from_deals("0-1"), keys)

def play(keys):
    step = lambda states, _: jax.vmap(ours.auto_reset(env))(states, states.step_count, keys)
    return jax.lax.scan(step, jax.vmap(env.init)(keys), length=3)[0]

mesh, split = jax.sharding.Mesh(jax.devices("cpu"), "games"), jax.sharding.PartitionSpec("games")
jax.eval_shape(jax.shard_map(play, mesh=mesh, in_specs=split, out_specs=split), keys)
print(jax.vmap(env.step)(env.from_deals("0-1"), np.array([416, 2**32 + 416])).illegal_action)
"""
    printed = run_python("-W", "error", "-c", script, JAX_ENABLE_X64=1, JAX_NUM_CPU_DEVICES=2)
    assert printed == "[False  True]"
