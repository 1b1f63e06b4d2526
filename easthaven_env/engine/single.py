"""Python's entry points for work on one table, which is passed as an array of length 1."""

import numpy as np

from easthaven_env.engine import chance, observe
from easthaven_env.engine import table as rules
from easthaven_env.engine.jit import kernel
from easthaven_env.engine.machine import as_int
from easthaven_env.engine.table import CARDS, COLUMNS, DEAL, RESIGN, Array


@kernel
def list_actions(tables: Array, met: Array, actions: Array) -> int:
    """Write the legal actions that lead to no key in `met`, and return how many."""
    table = tables[0]
    count = 0
    for index in range(rules.list_card_moves(table, actions)):
        action = as_int(actions[index])
        key = rules.key_with(table, action >> 3, rules.landing(table, action & 7))
        repeats = False
        for earlier in met:
            repeats |= earlier == key
        actions[count] = action
        count += not repeats
    actions[count] = DEAL
    count += rules.can_deal(table)
    actions[count] = RESIGN
    return count + rules.can_resign(table, count)


@kernel
def play(tables: Array, action: int) -> bool:
    return rules.play(tables[0], action)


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
