"""A game's allowed actions: the legal ones, less any that repeat a position.

`allowed` is eight sets of cards, one for each destination, in which an action is its card's bit.
`deal` and `resign` are the bit after the last card's. `mask` is the same as one byte per action.
"""

import numpy as np

from easthaven_env.engine import table as t
from easthaven_env.engine.jit import Array, inline
from easthaven_env.engine.machine import as_int, count_bits, lowest_bit, spread_bits
from easthaven_env.engine.observe import place_of
from easthaven_env.engine.table import CARDS, COLUMNS, TO_FOUNDATION, Table


@inline
def is_allowed(allowed: Array, action: int) -> bool:
    return (allowed[t.destination_of(action)] >> t.card_of(action)) & 1 != 0


@inline
def has_moves(allowed: Array) -> bool:
    """Whether anything besides `resign` is allowed."""
    cards = 0
    for destination in range(t.DESTINATIONS):
        cards |= allowed[destination]
    return cards & t.ALL_CARDS != 0 or is_allowed(allowed, t.DEAL)


@inline
def history_note(table: Table, card: int) -> int:
    """What the history keeps of a move: the card, and the support that it leaves."""
    return card << 8 | as_int(table.support[card])


@inline
def forbid_repeats(
    table: Table, obs: Array, history: Array, length: int, earlier: Array, allowed: Array
) -> None:
    """Walk back through the history, tracking which cards lay on another support than now.

    A move changes one card's support, so an earlier position is one move away exactly when one
    card differs. That needs no hashing, and costs nothing per legal move.
    """
    differing = count = 0
    while length > 0 and length >= count - 1:  # Each move back mends at most one card.
        length -= 1
        note = as_int(history[np.uint64(length)])
        card = note >> 8 & 63
        earlier[card] = note & 255
        differing = differing & ~(1 << card) | (table.support[card] != note & 255) << card
        count = count_bits(differing)
        if count == 1:
            # The support's column may have changed since.
            destination = place_of(obs, as_int(earlier[np.uint64(lowest_bit(differing))]))
            allowed[destination] &= ~differing


@inline
def allow_card_moves(table: Table, allowed: Array) -> None:
    """Start `allowed` afresh, with the legal moves of cards."""
    movable = t.movable_cards(table)
    for column in range(COLUMNS):
        allowed[column] = movable & t.accepted_on(table, table.top[column])
    allowed[TO_FOUNDATION] = t.cards_for_foundation(table)


@inline
def allow_others(table: Table, allowed: Array) -> bool:
    """Add `deal` and `resign` where allowed. Return whether anything besides `resign` is."""
    if t.can_deal(table):
        allowed[t.destination_of(t.DEAL)] |= 1 << CARDS
        return True
    others = 0
    for destination in range(t.DESTINATIONS):
        others |= allowed[destination]
    allowed[t.destination_of(t.RESIGN)] |= t.can_resign(table, others) << CARDS
    return others != 0


@inline
def write_mask(allowed: Array, mask: Array) -> None:
    spread_bits(mask, allowed, CARDS)
    mask[t.DEAL] = is_allowed(allowed, t.DEAL)
    mask[t.RESIGN] = is_allowed(allowed, t.RESIGN)
