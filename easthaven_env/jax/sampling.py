"""Random allowed actions, from one random number a game."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from easthaven_env.engine.table import ACTIONS, DEAL, RESIGN
from easthaven_env.errors import EasthavenError
from easthaven_env.jax.batching import usual_promotion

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
