"""What a training loop needs around the env: autoreset, and a sampler of allowed actions."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from easthaven_env.engine.table import ACTIONS, DEAL, RESIGN
from easthaven_env.errors import EasthavenError
from easthaven_env.jax import table as t
from easthaven_env.jax.batching import on_cpu, usual_promotion, with_batch_form
from easthaven_env.jax.env import Env, State, checked_env


class Outcome(NamedTuple):
    """What a step led to, before any reset. The fields are those of `State`."""

    observation: Array
    legal_action_mask: Array
    rewards: Array
    terminated: Array
    truncated: Array
    illegal_action: Array
    is_success: Array
    step_count: Array


def auto_reset(env: Env) -> Callable[[State, ArrayLike, Array], tuple[State, Outcome]]:
    """Wrap `env.step` so that a game that ends gives way to a new deal in the same step.

    Args:
        env: What `make` returned.

    Returns:
        A pure function `(state, action, key) -> (state, outcome)` for one game. Go on from the new
        `state`, which is `env.init(key)` under the old game's rules if that game ended. Learn from
        `outcome`: it holds the reward, the endings, and the last observation for bootstrapping.

    Example:
        ```python
        step = jax.jit(jax.vmap(auto_reset(env)))
        states, outcomes = step(states, actions, jax.random.split(key, len(actions)))
        ```
    """
    return partial(_step_and_reset, checked_env(env))


@partial(jax.jit, static_argnums=0)
@usual_promotion()
def _step_and_reset(env: Env, state: State, action: ArrayLike, key: Array) -> tuple[State, Outcome]:
    state = env.step(state, action)
    outcome = Outcome(*(getattr(state, name) for name in Outcome._fields))
    # A new game needs no clean notes, only a length of 0, and they are half of a state's bytes.
    notes = state._history.notes
    return _with_notes(_renewer(env)(_with_notes(state, None), key), notes), outcome


def _with_notes(state: State, notes: Any) -> State:
    return state.replace(_history=state._history._replace(notes=notes))


def _renewer(env: Env) -> Callable[[State, Array], State]:
    """A function that replaces a game by a new one if it has ended."""

    def fresh(rules: Array, key: Array) -> State:
        return _with_notes(env._begin(t.lay_out(t.shuffled_deck(key), rules, env.level)), None)

    def renew(state: State, key: Array) -> State:
        choose = partial(jnp.where, state.terminated | state.truncated)
        return jax.tree.map(choose, fresh(state._table.rules, key), state)

    def any_ended(states: State) -> Array:
        return jnp.any(states.terminated | states.truncated)

    def renew_batch(states: State, keys: Array) -> State:
        """`vmap(renew)` would deal for every game. Random play ends one in 16 at each step."""

        def renew_some(states: State) -> State:
            ended = states.terminated | states.truncated
            (rows,) = jnp.nonzero(ended, size=len(ended) // 12 + 1, fill_value=len(ended))
            new = jax.vmap(fresh)(states._table.rules[rows], keys[rows])
            return jax.tree.map(lambda old, new: old.at[rows].set(new, mode="drop"), states, new)

        return jax.lax.while_loop(any_ended, renew_some, states)

    return with_batch_form(renew, renew_batch) if on_cpu() else renew


_WORD = 32


def _kth_bit(word: Array, rank: Array) -> Array:
    """The place of the set bit that has `rank` set bits below it, by halving."""
    place = jnp.zeros_like(word)
    for half in 16, 8, 4, 2, 1:
        below = jax.lax.population_count(word & (np.uint32(1) << place + np.uint32(half)) - 1)
        place += np.uint32(half) * (below <= rank)
    return place


@jax.jit
@usual_promotion()
def sample_actions(key: Array, masks: ArrayLike) -> Array:
    """Draw an allowed action for each game, with equal chances.

    On a CPU this is many times quicker than `jax.random.categorical` over 418 logits.

    Args:
        key: One JAX random key for the whole batch.
        masks: Shape `(..., 418)`, nonzero for the allowed actions.

    Returns:
        `int32` actions of shape `(...)`. A mask that allows nothing gives `resign`.

    Raises:
        EasthavenError: While tracing, if the masks have another shape.
    """
    allowed = jnp.asarray(masks) != 0
    if allowed.shape[-1:] != (ACTIONS,):
        raise EasthavenError(f"masks must have shape (..., {ACTIONS}), not {allowed.shape}")
    moves = allowed[..., :DEAL].reshape(*allowed.shape[:-1], DEAL // _WORD, _WORD)
    words = jnp.sum(moves << np.arange(_WORD, dtype=np.uint32), axis=-1, dtype=jnp.uint32)
    counts = jax.lax.population_count(words)
    ends = jnp.cumsum(counts, axis=-1, dtype=jnp.uint32)
    last, deals = ends[..., -1], allowed[..., DEAL]
    total = last + deals + allowed[..., RESIGN]
    rank = jax.random.bits(key, total.shape, jnp.uint32) % jnp.maximum(total, 1)
    passed = ends <= rank[..., None]
    index = jnp.sum(passed, axis=-1, dtype=jnp.uint32)
    word = jnp.take_along_axis(words, index[..., None], axis=-1, mode="clip")[..., 0]
    bit = _kth_bit(word, rank - jnp.sum(counts * passed, axis=-1, dtype=jnp.uint32))
    other = jnp.where(deals & (rank == last), DEAL, RESIGN)
    return jnp.where(rank < last, _WORD * index + bit, other).astype(jnp.int32)
