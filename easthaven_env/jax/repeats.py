"""The ban on moves back to a position already met, in fixed shapes."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from easthaven_env.engine.table import CARDS
from easthaven_env.jax.batching import on_cpu, with_batch_form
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


def _repeats(histories: History, cards: Array, tops: Array) -> Array:
    """For a batch of games, the bits of `legal_moves` that lead to a position in the history.

    A move changes one card's support, so an earlier position is a move away when exactly one card
    lay elsewhere. Walking back, we sum a label for each card that did. When there is one, the sum
    is its label, which names the card and where it lay.

    All games' notes are walked as one list, a block at a time, so that one long history does not
    make every game pay for its length.
    """
    games, ends = len(cards), jnp.cumsum(histories.length, dtype=jnp.int32)
    block = games // 2 + 8 if on_cpu() else 4 * games + 32768

    def walk(turn: Array, carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        total, bases, banned = carry
        passed = jnp.zeros(block, jnp.int32).at[jnp.maximum(ends - turn * block, 0)]
        game = jnp.cumsum(passed.add(1, mode="drop"), dtype=jnp.int32)  # `games` past the end.
        index = pick(ends, game) - 1 - turn * block - jnp.arange(block, dtype=jnp.int32)
        notes = pick(histories.notes, (game, index)).astype(jnp.int32)
        card = notes >> 8
        now = SUPPORT.read(pick(cards, (game, card)))

        def label(seat: Array) -> Array:
            support = _support(card, seat)
            return jnp.where(support == now, 0, _DIFFERS + (card << 8) + support)

        change = label(notes >> 4 & 15) - label(notes & 15)
        totals = total + jnp.cumsum(change, dtype=jnp.int32)  # Overflow cancels in `sums`.
        is_first = index == pick(histories.length, game) - 1
        bases = bases.at[jnp.where(is_first, game, games)].set(totals - change, mode="drop")
        sums = totals - pick(bases, game)
        back = as_bits(pick(tops, game) == sums[:, None] & 255).astype(jnp.uint8)
        alone = jnp.where(sums // _DIFFERS == 1, sums >> 8 & 63, CARDS)
        # No position is met twice, so no bit is added twice.
        return totals[-1], bases, banned.at[game, alone].add(back, mode="drop")

    start = jnp.zeros_like(ends[-1]), jnp.zeros_like(ends), jnp.zeros_like(cards, jnp.uint8)
    return jax.lax.fori_loop(0, (ends[-1] + block - 1) // block, walk, start)[2]


def without_repeats(history: History, table: Table, piles: Array) -> Array:
    """Clear from `piles`, which `legal_moves` gave, each move to a position in the history."""

    def one(*game: Any) -> Array:
        return _repeats(*jax.tree.map(lambda part: part[None], game))[0]

    return piles & ~with_batch_form(one, _repeats)(history, table.cards, table.top)
