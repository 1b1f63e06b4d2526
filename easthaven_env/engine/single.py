"""Python's entry points for work on one table, which is passed as an array of length 1."""

import numpy as np

from easthaven_env.engine import chance, masks, observe
from easthaven_env.engine import table as rules
from easthaven_env.engine.jit import kernel
from easthaven_env.engine.table import CARDS, COLUMNS, Array


@kernel
def write_mask(tables: Array, history: Array, scratch: Array, mask: Array) -> None:
    masks.update_allowed(tables[0], history, len(history), scratch[8:], scratch[:8])
    masks.write_mask(scratch[:8], mask)


@kernel
def play(tables: Array, action: int) -> int:
    """Make a legal card move or deal. Return its history note, or -1 if it showed a card."""
    note = masks.history_note(tables[0], min(rules.card_of(action), CARDS - 1))
    return -1 if rules.play(tables[0], action) else note


@kernel
def redraw(tables: Array, seed: np.uint64) -> None:
    chance.redraw(tables[0], seed)


@kernel
def lay_out_number(tables: Array, number: np.uint64) -> None:
    chance.lay_out_number(tables[0], number)


@kernel
def lay_out_deck(tables: Array) -> None:
    rules.lay_out(tables[0])


@kernel
def arrange(tables: Array, face_up: Array, foundations: Array) -> None:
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
def show(tables: Array, reveal: bool, obs: Array) -> None:
    observe.show_table(obs, tables[0], reveal)


@kernel
def read(obs: Array, tables: Array, grid: Array) -> int:
    """Rebuild a table from each row. Return the first row that makes no sense, or -1."""
    for row in range(len(obs)):
        if not observe.read_table(obs[row], tables[row], grid):
            return row
    return -1


@kernel
def shuffle(cards: Array, seed: np.uint64) -> None:
    chance.shuffle(cards, len(cards), seed)
