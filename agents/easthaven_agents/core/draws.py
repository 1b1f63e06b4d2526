"""What can be seen of a table, and the agents' one sampler of the cards that cannot.

An exit's outcomes are numbered, in an order whose every beginning is a fair sample. They come in
rounds, in each of which every unseen card meets every place once, and none comes twice before all
have come. Exits with the same seed and the same unseen cards share their draws.
"""

from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from easthaven_env.engine import table as t
from easthaven_env.engine.chance import GAMMA, mix, shuffle, split
from easthaven_env.engine.jit import Array, Bytes, Ints, Words, inline, kernel, routine
from easthaven_env.engine.machine import as_int, copy, lowest_bit
from easthaven_env.engine.table import CARDS, COLUMNS, TABLE, Table, TableArray
from easthaven_env.game.position import Tables

# An opening with this added to its stock stands for the exit before its face-up cards were laid.
UNDEALT = 128

SURVEY = np.dtype(
    [
        ("key", np.uint64),  # A hash of all that a player can see.
        ("deals_left", np.int64),
        ("flip", np.int64),  # The column that waits for a flip, or -1.
        ("unseen", np.int64),
        ("outcomes", np.int64),  # In how many ways chance can act on it, as an exit.
        ("won", np.bool_),
        ("must_fill", np.bool_),
    ],
    align=True,
)
SurveyArray = Annotated[Any, SURVEY, 1]
_TABLE_BYTES = np.dtype((np.void, TABLE.itemsize))
_STRIDE = 2**40 - 87  # A prime above any number of rounds, so that it steps through them all.

Seeds = NDArray[np.uint64]


@inline
def pending_flip(table: Table) -> int:
    """The column whose face-down card is uncovered, or -1."""
    for column in range(COLUMNS):
        if table.top[column] >= t.ON_FACE_DOWN:
            return column
    return -1


@inline
def visible_key(table: Table) -> np.uint64:
    """A hash of all that a player can see."""
    rest = as_int(table.rules)
    for column in range(COLUMNS):
        rest = 4 * rest + as_int(table.face_down[column])
    return table.key ^ mix(np.uint64(rest) + GAMMA)


@inline
def is_unseen(table: Table, card: int) -> bool:
    support = table.support[card]
    return support == t.UNSEEN or (table.stock >= UNDEALT and support != t.FOUNDATION)


@inline
def deals_to_come(table: Table) -> int:
    """Laying the opening counts as one."""
    return (table.stock % UNDEALT + COLUMNS - 1) // COLUMNS + table.stock // UNDEALT


@inline
def next_cards(table: Table) -> tuple[int, int]:
    """The first of the deck's slots that chance will turn up at an exit, and how many it will."""
    column = pending_flip(table)
    if column >= 0:
        return COLUMNS * (as_int(table.face_down[column]) - 1) + column, 1
    if table.stock >= UNDEALT:
        return COLUMNS * t.MAX_FACE_DOWN, COLUMNS
    return CARDS - as_int(table.stock), min(as_int(table.stock), COLUMNS)


@inline
def arrangements(cards: int, places: int) -> int:
    count = 1
    for place in range(places):
        count *= cards - place
    return count


@kernel
def _write_surveys(tables: TableArray, surveys: SurveyArray) -> None:
    for row in range(len(tables)):
        table, out, unseen = tables[row], surveys[row], 0
        for card in range(CARDS):
            unseen += is_unseen(table, card)
        out.key, out.deals_left = visible_key(table), deals_to_come(table)
        out.flip, out.unseen = pending_flip(table), unseen
        out.outcomes = arrangements(unseen, next_cards(table)[1])
        out.won, out.must_fill = t.is_won(table), t.must_fill(table)


def survey(tables: Tables) -> NDArray[np.void]:
    """A `SURVEY` record for each table."""
    surveys = np.empty(len(tables), SURVEY)
    _write_surveys(tables, surveys)
    return surveys


def is_opening(table: Tables) -> bool:
    """Whether one table is the opening of some level."""
    given = t.FULL_STOCK - int(table["stock"][0])
    untouched = (table["face_down"] == t.MAX_FACE_DOWN).all() and table["stock"][0] > 0
    untouched &= table["foundation"][0] == (1 << given) - 1
    return bool(untouched and survey(table)["unseen"][0] == CARDS - COLUMNS - given)


def undealt(opening: Tables) -> Tables:
    """The exit that leads to an opening."""
    before = opening.copy()
    before["stock"] += UNDEALT
    return before


def pick(tables: Tables, rows: Any) -> Tables:
    """A contiguous copy of `tables[rows]`, made as bytes: NumPy copies records field by field."""
    return np.ascontiguousarray(tables.view(_TABLE_BYTES)[rows]).view(TABLE)


def joined(parts: Sequence[Tables]) -> Tables:
    """As `np.concatenate`, which would drop the records' padding."""
    return np.concatenate([part.view(_TABLE_BYTES) for part in parts]).view(TABLE)


@inline
def _take_exit(table: Table) -> None:
    """Let chance act. This is the one place where the agents read `table.deck`."""
    column = pending_flip(table)
    if column >= 0:
        t.flip(table, column)
    elif table.stock >= UNDEALT:
        t.open_game(table, deals_to_come(table) - 1)
    else:
        t.deal(table)


@kernel
def take_exits(tables: TableArray) -> None:
    """Let chance act on each exit, with the cards that its deck holds."""
    for row in range(len(tables)):
        _take_exit(tables[row])


@kernel
def go_to_exits(tables: TableArray, actions: Ints) -> None:
    """Play each table's action, which must be legal and show cards, up to where chance acts."""
    for row in range(len(tables)):
        if actions[row] != t.DEAL:
            t.move(tables[row], actions[row])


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
            _take_exit(drawn[row])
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
