"""Python's entry points for work on tables. A single one is passed as an array of length 1."""

import numpy as np

from easthaven_env.engine import chance, observe
from easthaven_env.engine import table as rules
from easthaven_env.engine.jit import Array, ByteRows, Bytes, IntRows, Ints, Words, kernel, routine
from easthaven_env.engine.machine import as_int
from easthaven_env.engine.table import CARDS, COLUMNS, TableArray


@kernel
def lay_out_numbers(tables: TableArray, rows: Ints, numbers: Words, levels: Ints) -> None:
    for index in range(len(rows)):
        chance.lay_out_number(tables[rows[index]], numbers[index], levels[rows[index]])


@routine
def _hides_these(number: np.uint64, slots: Array, unknown: int, deck: Array) -> bool:
    """Whether this deal has, at some level, just the `unknown` cards in those slots."""
    for level in range(rules.LEVELS, 0, -1):
        if unknown & (1 << rules.GIVEN[level]) - 1:
            break
        for card in range(CARDS):
            deck[card] = card
        chance.shuffle(deck, CARDS, number)
        rules.leave_out_given(deck, level)
        hidden = 0
        for slot in slots:
            hidden |= 1 << as_int(deck[slot])
        if hidden == unknown:
            return True
    return False


@kernel
def draw_unknown(
    tables: TableArray, slots: Ints, cards: Bytes, seeds: Words, scratch: Bytes
) -> None:
    """Shuffle `cards` into those slots of each table's deck. `scratch` holds a deck.

    Easthaven-v0 has frozen this shuffle, which shares its random numbers with the deal of the same
    number. On a position from that very deal it would show the true cards, so there it uses others.
    """
    unknown = 0
    for card in cards:
        unknown |= 1 << as_int(card)
    for row in range(len(tables)):
        seed = seeds[row]
        if _hides_these(seed, slots, unknown, scratch):
            seed = chance.redraw_seed(seed)
        for index in range(len(cards)):
            scratch[index] = cards[index]
        chance.shuffle(scratch, len(cards), seed)
        for index in range(len(cards)):
            tables[row].deck[slots[index]] = scratch[index]


@kernel
def lay_out_decks(tables: TableArray, rows: Ints, levels: Ints) -> None:
    for row in rows:
        rules.lay_out(tables[row], levels[row])


@kernel
def arrange(tables: TableArray, face_up: IntRows, foundations: Ints) -> None:
    """Put the face-up cards on a table. Each row of `face_up` is padded with CARDS."""
    table = tables[0]
    rules.clear(table)
    for column in range(COLUMNS):
        for card in face_up[column]:
            if card < CARDS:
                rules.lay(table, card, column)
    for suit in range(4):
        for rank in range(foundations[suit]):
            rules.put_on_foundation(table, 4 * rank + suit)


@kernel
def show(tables: TableArray, reveal: bool, obs: Bytes) -> None:
    observe.show_table(obs, tables[0], reveal)


@kernel
def read(obs: ByteRows, tables: TableArray, grid: ByteRows) -> int:
    """Rebuild a table from each row. Return the first row that makes no sense, or -1."""
    for row in range(len(obs)):
        if not observe.read_table(obs[row], tables[row], grid):
            return row
    return -1
