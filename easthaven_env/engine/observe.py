"""The observation's layout, written from a table and read back into one.

Every feature of a card depends only on its own place and its support, so a move rewrites the rows
of the cards it touches and nothing else.

The flags after `face_up` are there for flat networks. One-hot columns would nearly double the
input, and the study `observation` shows no gain from them.
"""

import numpy as np

from easthaven_env.engine.jit import Array, inline, routine
from easthaven_env.engine.machine import as_int, choose, count_bits, erase, lowest_bit, store_word
from easthaven_env.engine.table import (
    BUILDER_SET,
    BUILDERS,
    CARDS,
    CLUBS,
    COLUMNS,
    FOUNDATION,
    FULL_STOCK,
    MAX_FACE_DOWN,
    ON_FACE_DOWN,
    SUPPORTS,
    SWITCHES,
    TO_FOUNDATION,
    UNSEEN,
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
SIZE = RULES_AT + SWITCHES

# Values of PLACE besides 0, unseen, and the columns, 1 to 7.
IN_FOUNDATION = 8
IN_STOCK = 9
_ON_FOUNDATION_ROW = IN_FOUNDATION << 8 * PLACE | 1 << 8 * ON_FOUNDATION


def _row(card: int, support: int) -> int:
    """The features that follow from a face-up card and its support, as the bytes of a word."""
    fitting = bool(BUILDER_SET[support] >> card & 1)
    features = {
        FACE_UP: True,
        FITS: fitting,
        BLOCKS: support < CARDS and not fitting,
        COVERS: support >= ON_FACE_DOWN,
    }
    return sum(on << 8 * feature for feature, on in features.items())


# Indexed by support, then by whether the card fits it.
FACE_UP_ROWS = np.array([[_row(CARDS, s), _row(BUILDERS[s, 0], s)] for s in range(SUPPORTS)])


@inline
def place_of(obs: Array, support: int) -> int:
    """The column of a visible card or any other support, or TO_FOUNDATION."""
    shown = as_int(obs[np.uint64(FEATURES * min(support, CARDS - 1) + PLACE)]) - 1
    return choose(support < CARDS, shown, choose(support == FOUNDATION, TO_FOUNDATION, support)) & 7


@inline
def show_card(obs: Array, support: int, card: int, column: int, height: int, is_open: bool) -> None:
    """Write the row of a face-up card in a column."""
    row = FACE_UP_ROWS[support, np.uint8(fits(card, support))]
    row |= (column + 1) << 8 * PLACE | height << 8 * HEIGHT | is_open << 8 * OPEN
    store_word(obs, FEATURES * card, row)


@inline
def show_on_foundation(obs: Array, card: int) -> None:
    store_word(obs, FEATURES * card, _ON_FOUNDATION_ROW)
    obs[FOUNDATIONS_AT + (card & 3)] += 1


@inline
def show_open(obs: Array, support: int, card: int, is_open: bool) -> None:
    """Mark a card's support. If that is no card, mark the card, whose row is written next."""
    obs[np.uint64(FEATURES * choose(support < CARDS, support, card) + OPEN)] = is_open


@routine
def show_table(obs: Array, table: Table, reveal: bool) -> None:
    """Write a whole observation."""
    erase(obs, SIZE)
    for column in range(COLUMNS):
        length = as_int(table.face_down[column])
        obs[FACE_DOWN_AT + column] = length
        card = as_int(table.top[column])
        while card < CARDS:
            length += 1
            card = as_int(table.support[card])
        obs[LENGTHS_AT + column] = length
        card = as_int(table.top[column])
        height = length
        while card < CARDS:
            height -= 1
            show_card(obs, table.support[card], card, column, height, height == length - 1)
            card = as_int(table.support[card])
    home = table.foundation
    for suit in range(4):
        obs[FOUNDATIONS_AT + suit] = count_bits(home & CLUBS << suit)
    while home:
        store_word(obs, FEATURES * lowest_bit(home), _ON_FOUNDATION_ROW)
        home &= home - 1
    obs[STOCK_AT] = table.stock
    for switch in range(SWITCHES):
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
    stock = as_int(obs[STOCK_AT])
    if stock > FULL_STOCK or (stock != 0 and stock % COLUMNS != FULL_STOCK % COLUMNS):
        return False
    table.stock = stock
    table.rules = 0
    for switch in range(SWITCHES):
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
            lay(table, as_int(grid[column, height]), column)
    for suit in range(4):
        if count_bits(table.foundation & (CLUBS << suit)) != obs[FOUNDATIONS_AT + suit]:
            return False
    no_gaps = (table.foundation >> 4) & ~table.foundation == 0
    return no_gaps and total + count_bits(table.foundation) == CARDS


@routine
def read_hidden(obs: Array, table: Table) -> int:
    """After `read_table`, put the hidden cards that `obs` shows in the deck, and count them.

    Return -1 if it shows only some, or any in an impossible place.
    """
    slots = unseen = 0
    for card in range(CARDS):
        if table.support[card] == UNSEEN:
            unseen += 1
            place = as_int(obs[FEATURES * card + PLACE])
            height = as_int(obs[FEATURES * card + HEIGHT])
            if place == IN_STOCK and height < table.stock:
                slot = CARDS - 1 - height
            elif 1 <= place <= COLUMNS and height < table.face_down[place - 1]:
                slot = COLUMNS * height + place - 1
            else:
                continue
            table.deck[slot] = card
            slots |= 1 << slot
    return count_bits(slots) if count_bits(slots) in (0, unseen) else -1
