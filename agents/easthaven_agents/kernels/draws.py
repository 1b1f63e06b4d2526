"""The ways in which chance can act on an exit, in an order whose every beginning is a fair sample.

Draws come in rounds, in each of which every unseen card meets every place once. No outcome comes
twice before all have come. No hidden card is read.
"""

import numpy as np

from easthaven_agents.kernels import exits as x
from easthaven_env.engine import table as t
from easthaven_env.engine.chance import shuffle
from easthaven_env.engine.jit import Array, inline, routine
from easthaven_env.engine.machine import as_int, lowest_bit
from easthaven_env.engine.table import CARDS, COLUMNS, Table

_STRIDE = 2**40 - 87  # A prime above any number of rounds, so that it steps through them all.


@inline
def next_cards(table: Table) -> tuple[int, int]:
    """The first of the deck's slots that chance will turn up at an exit, and how many it will."""
    column = x.pending_flip(table)
    if column >= 0:
        return COLUMNS * (as_int(table.face_down[column]) - 1) + column, 1
    return CARDS - as_int(table.stock), min(as_int(table.stock), COLUMNS)


@inline
def _arrangements(cards: int, places: int) -> int:
    count = 1
    for place in range(places):
        count *= cards - place
    return count


@inline
def count_draws(table: Table, unseen: int) -> int:
    return _arrangements(unseen, next_cards(table)[1])


@routine
def shuffle_unseen(table: Table, seed: np.uint64, cards: Array) -> int:
    """List the unseen cards in an order set by the seed and by them alone. Return how many."""
    unseen = 0
    for card in range(CARDS):
        hidden = table.support[card] == t.UNSEEN
        cards[unseen] = card
        unseen += hidden
        seed += t.CARD_KEY[card] * np.uint64(hidden)
    shuffle(cards, unseen, seed)
    return unseen


@routine
def take_draw(table: Table, cards: Array, unseen: int, number: int) -> None:
    """Let chance act on an exit in the way that has this number, given the shuffled cards."""
    first, places = next_cards(table)
    digits = (number // unseen + 1) * _STRIDE % _arrangements(unseen - 1, places - 1)
    free = -1  # The offsets into `cards` that no place has yet. The first place takes 0.
    for place in range(places):
        later = free
        if place:
            digits, skipped = divmod(digits, unseen - place)
            for _ in range(skipped):
                later &= later - 1
        offset = lowest_bit(later)
        free ^= 1 << offset
        table.deck[first + place] = cards[(offset + number) % unseen]
    x.take_exit(table)
