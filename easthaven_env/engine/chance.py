"""The project's own random numbers and shuffle. Frozen: deal numbers depend on every bit."""

import numpy as np

from easthaven_env.engine.jit import Array, ByteRows, Ints, Shorts, inline, kernel, routine
from easthaven_env.engine.machine import as_int, load_word, lowest_bit
from easthaven_env.engine.table import (
    ACTIONS,
    CARDS,
    DEAL,
    DESTINATIONS,
    UNSEEN,
    Table,
    action_of,
    is_hidden,
    lay_out,
)

# SplitMix64 (Steele, Lea and Flood, 2014): add GAMMA to a counter, then mix it.
GAMMA = np.uint64(0x9E3779B97F4A7C15)
# Any constant. It keeps a redraw's random numbers apart from those of the deal of the same number.
_REDRAW = np.uint64(0xD1B54A32D192ED03)


@inline
def mix(bits: np.uint64) -> np.uint64:
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@inline
def split(seed: np.uint64, index: int) -> np.uint64:
    """One of many seeds, unrelated to the others and to those split from any other seed."""
    return mix(mix(seed + GAMMA) + np.uint64(index + 1) * GAMMA)


@inline
def below(bits: np.uint64, limit: int) -> int:
    """Turn 64 random bits into a number under a small limit."""
    return as_int(((bits >> np.uint64(32)) * np.uint64(limit)) >> np.uint64(32))


@routine
def shuffle(cards: Array, count: int, seed: np.uint64) -> None:
    """Fisher-Yates on the first `count` cards."""
    counter = mix(seed)
    for last in range(count - 1, 0, -1):
        counter += GAMMA
        other = np.uint64(below(mix(counter), last + 1))
        cards[last], cards[other] = cards[other], cards[last]


@inline
def lay_out_number(table: Table, number: np.uint64, level: int) -> None:
    for card in range(CARDS):
        table.deck[card] = card
    shuffle(table.deck, CARDS, number)
    lay_out(table, level)


@inline
def redraw_seed(seed: np.uint64) -> np.uint64:
    return mix(seed ^ _REDRAW)


@routine
def redraw(table: Table, seed: np.uint64) -> None:
    """Shuffle the unseen cards. They start sorted, so their true order has no effect."""
    unseen = 0
    for card in range(CARDS):
        if table.support[card] == UNSEEN:
            table.deck[unseen] = card
            unseen += 1
    shuffle(table.deck, unseen, redraw_seed(seed))
    # Spread them to their slots from the back, so that none is overwritten before it has moved.
    for slot in range(CARDS - 1, -1, -1):
        if is_hidden(table, slot):
            unseen -= 1
            table.deck[slot] = table.deck[unseen]


@inline
def hash_bytes(row: Array, seed: np.uint64) -> np.uint64:
    """Random bits that depend only on the seed and a row of at least eight bytes."""
    bits = mix(seed + GAMMA)
    for offset in range(0, len(row) - 8, 8):
        bits = mix(bits ^ np.uint64(load_word(row, offset)))
    return mix(bits ^ np.uint64(load_word(row, len(row) - 8)))


@inline
def list_allowed(mask: Array, actions: Array) -> int:
    """Write out the actions that a mask allows, and return how many."""
    cards = 0
    for card in range(CARDS):
        cards |= (load_word(mask, action_of(card, 0)) != 0) << card
    count = 0
    while cards:
        first = action_of(lowest_bit(cards), 0)
        for action in range(first, first + DESTINATIONS):
            actions[np.uint64(count)] = action
            count += mask[np.uint64(action)] != 0
        cards &= cards - 1
    for action in range(DEAL, ACTIONS):
        actions[np.uint64(count)] = action
        count += mask[action] != 0
    return count


@kernel
def sample_allowed(masks: ByteRows, seed: np.uint64, scratch: Shorts, chosen: Ints) -> int:
    """Choose an allowed action in each row. Return the first row that has none, or -1."""
    counter = mix(seed)
    for row in range(len(masks)):
        count = list_allowed(masks[row], scratch)
        if count == 0:
            return row
        counter += GAMMA
        chosen[row] = scratch[below(mix(counter), count)]
    return -1
