"""The observation's layout, written from a table and read back into one.

Every feature of a card depends only on its own place and its support, so a move rewrites the rows
of the cards it touches and nothing else.
"""

import numpy as np

from easthaven_env.engine.jit import inline, routine
from easthaven_env.engine.machine import count_bits
from easthaven_env.engine.table import (
    BASE,
    CARDS,
    CLUBS,
    COLUMNS,
    FOUNDATION,
    FULL_STOCK,
    MAX_FACE_DOWN,
    Array,
    Table,
    clear,
    fits,
    lay,
    put_on_foundation,
)

# A row of features for each card...
PLACE, HEIGHT, FACE_UP, ON_FOUNDATION, OPEN, FITS, BLOCKS, COVERS = range(8)
FEATURES = 8
# ...then the counts and the rule switches.
FACE_DOWN_AT = CARDS * FEATURES
LENGTHS_AT = FACE_DOWN_AT + COLUMNS
FOUNDATIONS_AT = LENGTHS_AT + COLUMNS
STOCK_AT = FOUNDATIONS_AT + 4
RULES_AT = STOCK_AT + 1
SIZE = RULES_AT + 3

# Values of PLACE besides 0, unseen, and the columns, 1 to 7.
IN_FOUNDATION = 8
IN_STOCK = 9


@inline
def show_face_up(obs: Array, table: Table, card: int, column: int, is_open: bool) -> None:
    """Add a card to the end of a column."""
    row = np.uint32(FEATURES * card)
    support = table.support[card]
    fitting = fits(card, support)
    obs[row + PLACE] = column + 1
    obs[row + HEIGHT] = obs[LENGTHS_AT + column]
    obs[row + FACE_UP] = 1
    obs[row + ON_FOUNDATION] = 0
    obs[row + OPEN] = is_open
    obs[row + FITS] = fitting
    obs[row + BLOCKS] = (support < CARDS) & (not fitting)
    obs[row + COVERS] = support >= BASE + 8
    obs[LENGTHS_AT + column] += 1


@inline
def show_on_foundation(obs: Array, card: int) -> None:
    row = np.uint32(FEATURES * card)
    for feature in range(FEATURES):
        obs[row + feature] = 0
    obs[row + PLACE] = IN_FOUNDATION
    obs[row + ON_FOUNDATION] = 1
    obs[FOUNDATIONS_AT + (card & 3)] += 1


@inline
def show_open(obs: Array, support: int, is_open: bool) -> None:
    if support < CARDS:
        obs[FEATURES * support + OPEN] = is_open


@routine
def show_table(obs: Array, table: Table, reveal: bool) -> None:
    """Write a whole observation."""
    for index in range(SIZE):
        obs[index] = 0
    for column in range(COLUMNS):
        length = np.int64(table.face_down[column])
        obs[FACE_DOWN_AT + column] = length
        card = np.int64(table.top[column])
        while card < CARDS:
            length += 1
            card = np.int64(table.support[card])
        card = np.int64(table.top[column])
        height = length
        while card < CARDS:
            height -= 1
            obs[LENGTHS_AT + column] = height
            show_face_up(obs, table, card, column, height == length - 1)
            card = np.int64(table.support[card])
        obs[LENGTHS_AT + column] = length
    if table.foundation:
        for card in range(CARDS):
            if table.support[card] == FOUNDATION:
                show_on_foundation(obs, card)
    obs[STOCK_AT] = table.stock
    for switch in range(3):
        obs[RULES_AT + switch] = (table.rules >> switch) & 1
    if reveal:
        for column in range(COLUMNS):
            for height in range(table.face_down[column]):
                row = FEATURES * table.deck[COLUMNS * height + column]
                obs[row + PLACE] = column + 1
                obs[row + HEIGHT] = height
        for height in range(table.stock):
            row = FEATURES * table.deck[CARDS - 1 - height]
            obs[row + PLACE] = IN_STOCK
            obs[row + HEIGHT] = height


@routine
def read_table(obs: Array, table: Table, grid: Array) -> bool:
    """Rebuild the visible table from any SIZE bytes, and return whether they made sense.

    `grid` is scratch space of shape (COLUMNS, CARDS). The deck is left as it was.
    """
    stock = np.int64(obs[STOCK_AT])
    if stock > FULL_STOCK or (stock != 0 and stock % COLUMNS != FULL_STOCK % COLUMNS):
        return False
    table.stock = stock
    table.rules = 0
    for switch in range(3):
        table.rules |= (obs[RULES_AT + switch] != 0) << switch
    total = stock
    for column in range(COLUMNS):
        down, length = obs[FACE_DOWN_AT + column], obs[LENGTHS_AT + column]
        if down > MAX_FACE_DOWN or length > CARDS or (down > 0 and length <= down):
            return False
        table.face_down[column] = down
        total += length
        for height in range(length):
            grid[column, height] = CARDS
    clear(table)
    for card in range(CARDS):
        place, height = obs[FEATURES * card + PLACE], obs[FEATURES * card + HEIGHT]
        if place == IN_FOUNDATION:
            put_on_foundation(table, card)
        elif obs[FEATURES * card + FACE_UP]:
            if not 1 <= place <= COLUMNS:
                return False
            if not obs[FACE_DOWN_AT + place - 1] <= height < obs[LENGTHS_AT + place - 1]:
                return False
            if grid[place - 1, height] != CARDS:
                return False
            grid[place - 1, height] = card
    for column in range(COLUMNS):
        for height in range(table.face_down[column], obs[LENGTHS_AT + column]):
            if grid[column, height] == CARDS:
                return False
            lay(table, np.int64(grid[column, height]), column)
    for suit in range(4):
        if count_bits(table.foundation & (CLUBS << suit)) != obs[FOUNDATIONS_AT + suit]:
            return False
    no_gaps = (table.foundation >> 4) & ~table.foundation == 0
    return no_gaps and total + count_bits(table.foundation) == CARDS
