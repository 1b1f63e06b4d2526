"""Python's entry points for work on tables. A single one is passed as an array of length 1."""

import numpy as np

from easthaven_env.engine import chance, observe
from easthaven_env.engine import table as rules
from easthaven_env.engine.jit import (
    ByteRows,
    Bytes,
    IntRows,
    Ints,
    Words,
    kernel,
)
from easthaven_env.engine.table import CARDS, COLUMNS, TableArray


@kernel
def lay_out_numbers(tables: TableArray, rows: Ints, numbers: Words) -> None:
    for index in range(len(rows)):
        chance.lay_out_number(tables[rows[index]], numbers[index])


@kernel
def draw_unknown(
    tables: TableArray, slots: Ints, cards: Bytes, seeds: Words, scratch: Bytes
) -> None:
    """Shuffle `cards` into those slots of each table's deck."""
    for row in range(len(tables)):
        for index in range(len(cards)):
            scratch[index] = cards[index]
        chance.shuffle(scratch, len(cards), seeds[row])
        for index in range(len(cards)):
            tables[row].deck[slots[index]] = scratch[index]


@kernel
def redraw(tables: TableArray, seeds: Words) -> None:
    for row in range(len(tables)):
        chance.redraw(tables[row], seeds[row])


@kernel
def lay_out_decks(tables: TableArray, rows: Ints) -> None:
    for row in rows:
        rules.lay_out(tables[row])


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


@kernel
def shuffle(cards: Bytes, seed: np.uint64) -> None:
    chance.shuffle(cards, len(cards), seed)
