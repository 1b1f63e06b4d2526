"""A game's allowed actions: the legal ones, less any that repeat a position.

`allowed` is eight sets of cards, one for each destination, so that an action is bit `action >> 3`
of set `action & 7`. `mask` is the same as one byte per action.
"""

import numpy as np

from easthaven_env.engine import table as t
from easthaven_env.engine.jit import inline, routine
from easthaven_env.engine.machine import as_int, count_bits, erase, lowest_bit, store_word
from easthaven_env.engine.table import ACTIONS, CARDS, COLUMNS, TO_FOUNDATION, Array, Table

# The only two cards that might go onto each support. Any two will do where none can.
_BUILDERS = t.BUILDERS % CARDS
_KINGS = CARDS - 4
# For an empty column's base, that column's byte in a card's eight bytes of the mask.
_EMPTY_BYTE = np.zeros(t.SUPPORTS, np.int64)
_EMPTY_BYTE[t.BASE : t.BASE + COLUMNS] = 1 << 8 * np.arange(COLUMNS)


@inline
def is_allowed(allowed: Array, action: int) -> bool:
    return (allowed[action & 7] >> (action >> 3)) & 1 != 0


@inline
def history_note(table: Table, card: int) -> int:
    """What the history keeps of a move: the card, and the support that it leaves."""
    return card << 8 | as_int(table.support[card])


@inline
def _allow_card_moves(table: Table, allowed: Array, mask: Array) -> None:
    # Candidates are written whether legal or not, since a branch on each would be mispredicted.
    movable = t.movable_cards(table)
    empty_row = 0
    for column in range(COLUMNS):
        top = table.top[column]
        allowed[column] = movable & t.accepted_on(table, top)
        empty_row |= _EMPTY_BYTE[top]
    allowed[TO_FOUNDATION] = homeward = t.cards_for_foundation(table)
    erase(mask, ACTIONS)
    into_empty = movable & t.accepted_on(table, t.BASE) if empty_row else 0
    while into_empty:
        store_word(mask, 8 * lowest_bit(into_empty), empty_row)
        into_empty &= into_empty - 1
    for column in range(COLUMNS):
        top, cards = table.top[column], allowed[column]
        for which in range(2):
            card = as_int(_BUILDERS[top, which])
            mask[8 * card + column] = (cards >> card) & 1
    for suit in range(4):
        card = lowest_bit(homeward & t.CLUBS << suit | 1 << _KINGS + suit)
        mask[8 * card + TO_FOUNDATION] = (homeward >> card) & 1


@inline
def _destination_of(table: Table, support: int) -> int:
    """Where a bare support is now: its column may have changed since the card left it."""
    found = 1 << TO_FOUNDATION
    for column in range(COLUMNS):
        found |= (table.top[column] == support) << column
    return lowest_bit(found)


@inline
def _forbid_repeats(
    table: Table, history: Array, length: int, earlier: Array, allowed: Array, mask: Array
) -> None:
    """Walk back through the history, tracking which cards lay on another support than now.

    A move changes one card's support, so an earlier position is one move away exactly when one
    card differs. That needs no hashing, and costs nothing per legal move.
    """
    differing = 0
    for index in range(length - 1, -1, -1):
        note = as_int(history[np.uint64(index)])
        card = note >> 8
        earlier[card] = note & 255
        differing = differing & ~(1 << card) | (table.support[card] != note & 255) << card
        if count_bits(differing) == 1:
            card = lowest_bit(differing)
            destination = _destination_of(table, earlier[card])
            allowed[destination] &= ~differing
            mask[8 * card + destination] = 0


@inline
def update_mask(
    table: Table, history: Array, length: int, scratch: Array, allowed: Array, mask: Array
) -> bool:
    """Fill `allowed` and `mask`, and return whether anything besides `resign` is allowed."""
    _allow_card_moves(table, allowed, mask)
    _forbid_repeats(table, history, length, scratch, allowed, mask)
    mask[t.DEAL] = dealable = t.can_deal(table)
    others = as_int(dealable)
    for destination in range(8):
        others |= allowed[destination]
    mask[t.RESIGN] = resignable = t.can_resign(table, others)
    allowed[t.DEAL & 7] |= dealable << CARDS
    allowed[t.RESIGN & 7] |= resignable << CARDS
    return others != 0


@routine
def write_mask(allowed: Array, mask: Array) -> None:
    erase(mask, ACTIONS)
    for destination in range(8):
        cards = allowed[destination]
        while cards:
            mask[8 * lowest_bit(cards) + destination] = 1
            cards &= cards - 1
