"""The ban on moves back to a position already met, in fixed shapes."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.custom_batching import custom_vmap

from easthaven_env.engine.table import CARDS
from easthaven_env.jax.table import BLOCKS, COVERS, SUPPORT, Table, as_bits, pick

_DIFFERS = 1 << 20  # More than the sum of 52 cards' labels.


class History(NamedTuple):
    """The latest moves that could all be taken back. No position before them can come again."""

    notes: Array  # uint16: the card << 8 | the seat that it left << 4 | the seat that it took.
    length: Array


def _seat(support: Array) -> Array:
    """Four bits for a support that a given card can move to: a card's suit, or 4 and up."""
    return jnp.where(support < CARDS, support & 3, support - CARDS + 4) & 15


def _support(card: Array, seat: Array) -> Array:
    return jnp.where(seat < 4, (card & ~3) + 4 + seat, seat + CARDS - 4)


def remember(
    history: History, table: Table, card: Array, destination: Array, moves: Array, deals: Array
) -> History:
    """The history after `play` with the same arguments."""
    word = pick(table.cards, card)
    note = card << 8 | _seat(SUPPORT.read(word)) << 4 | _seat(pick(table.top, destination))
    # No move puts a card back on a face-down card, or on one that it does not fit.
    for_good = deals | (moves & (COVERS.read(word) + BLOCKS.read(word) > 0))
    notes = history.notes.at[history.length].set(note.astype(jnp.uint16), mode="drop")
    return History(notes, jnp.where(for_good, 0, history.length + moves))


@custom_vmap
def _longest(length: Array) -> Array:
    """Under `vmap`, the batch's maximum: a loop with one count for all games needs no masking."""
    return length


@_longest.def_vmap
def _(size: int, batched: list[bool], lengths: Array) -> tuple[Array, bool]:
    return _longest(lengths.max(initial=0)), False


def without_repeats(history: History, table: Table, piles: Array) -> Array:
    """Clear from `piles`, which `legal_moves` gave, each move to a position in the history.

    A move changes one card's support, so an earlier position is a move away when exactly one card
    lay elsewhere. Walking back, `total` is the sum of a label for each card that did. When there is
    one, the sum is its label, which names the card and where it lay.
    """
    stride = 4 if jax.default_backend() == "cpu" else 64  # A GPU pays for each turn of a loop.

    def walk(turn: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        total, banned = carry
        index = history.length - 1 - stride * turn - jnp.arange(stride, dtype=jnp.int32)
        notes = pick(history.notes, index).astype(jnp.int32)
        card = notes >> 8
        now = SUPPORT.read(pick(table.cards, card))

        def label(seat: Array) -> Array:
            support = _support(card, seat)
            return jnp.where(support == now, 0, _DIFFERS + (card << 8) + support)

        totals = total + jnp.cumsum(label(notes >> 4 & 15) - label(notes & 15), dtype=jnp.int32)
        alone = (totals // _DIFFERS == 1) & (index >= 0)
        back = as_bits(table.top == totals[:, None] & 255).astype(jnp.uint8)
        # No position is met twice, so no bit is added twice.
        banned = banned.at[jnp.where(alone, totals >> 8 & 63, CARDS)].add(back, mode="drop")
        return totals[-1], banned

    turns = (_longest(history.length) + stride - 1) // stride
    start = jnp.zeros_like(history.length), jnp.zeros_like(piles)
    return piles & ~jax.lax.fori_loop(0, turns, walk, start)[1]
