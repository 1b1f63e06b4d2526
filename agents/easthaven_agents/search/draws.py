"""The agents' one sampler of hidden cards: what chance could make of an exit.

An exit's outcomes are numbered, in an order whose every beginning is a fair sample. They come in
rounds, in each of which every unseen card meets every place once, and none comes twice before all
have come. Exits with the same seed and the same unseen cards share their draws.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from easthaven_agents.search.surveys import (
    UNDEALT,
    arrangements,
    deals_to_come,
    is_unseen,
    next_cards,
    pending_flip,
)
from easthaven_env.engine import table as t
from easthaven_env.engine.chance import shuffle, split
from easthaven_env.engine.jit import Array, Bytes, Ints, Words, inline, kernel, routine
from easthaven_env.engine.machine import copy, lowest_bit
from easthaven_env.engine.table import CARDS, TABLE, Table, TableArray
from easthaven_env.game.position import Tables

_STRIDE = 2**40 - 87  # A prime above any number of rounds, so that it steps through them all.

Seeds = NDArray[np.uint64]


@inline
def take_exit(table: Table) -> None:
    """Let chance act. This is the one place where the agents read `table.deck`."""
    column = pending_flip(table)
    if column >= 0:
        t.flip(table, column)
    elif table.stock >= UNDEALT:
        t.open_game(table, deals_to_come(table) - 1)
    else:
        t.deal(table)


@routine
def _place_cards(table: Table, cards: Array, unseen: int, number: int) -> None:
    """Put the outcome with this number on top of the deck, given the shuffled unseen cards."""
    first, places = next_cards(table)
    digits = (number // unseen + 1) * _STRIDE % arrangements(unseen - 1, places - 1)
    free = -1  # The offsets into `cards` that no place has yet. The first place takes 0.
    for place in range(places):
        later = free
        if place:
            for _ in range(digits % (unseen - place)):
                later &= later - 1
            digits //= unseen - place
        offset = lowest_bit(later)
        free ^= 1 << offset
        table.deck[first + place] = cards[(offset + number) % unseen]


@kernel
def _draw(
    exits: TableArray, seeds: Words, starts: Ints, stops: Ints, cards: Bytes, drawn: TableArray,
    drawn_seeds: Words,
) -> None:  # fmt: skip
    row = 0
    for index in range(len(exits)):
        table, seed, unseen = exits[index], seeds[index], 0
        for card in range(CARDS):
            cards[unseen] = card
            unseen += is_unseen(table, card)
            seed += t.CARD_KEY[card] * np.uint64(table.support[card] == t.UNSEEN)
        shuffle(cards, unseen, seed)
        for number in range(starts[index], stops[index]):
            copy(drawn[row], table)
            _place_cards(drawn[row], cards, unseen, number)
            take_exit(drawn[row])
            drawn_seeds[row] = split(seed, number)
            row += 1


def draw(exits: Tables, seeds: Any, stops: Any, starts: Any = 0) -> tuple[Tables, Seeds]:
    """The outcomes of each exit from number `starts` up to `stops`, and a new seed for each.

    The three arguments are each one number, or one for each exit. An exit that is drawn from must
    have a flip or a deal to come. No hidden card is read.
    """
    starts, stops = np.full(len(exits), starts, np.int64), np.full(len(exits), stops, np.int64)
    count = np.maximum(stops - starts, 0).sum()
    drawn = np.empty(count, TABLE), np.empty(count, np.uint64)
    seeds = np.full(len(exits), seeds, np.uint64)
    _draw(exits, seeds, starts, stops, np.empty(CARDS, np.uint8), *drawn)
    return drawn


def means(values: NDArray[np.float64], counts: NDArray[np.int64]) -> NDArray[np.float64]:
    """Each exit's mean, given a value for each of its draws."""
    return np.bincount(np.repeat(np.arange(len(counts)), counts), values, len(counts)) / counts
