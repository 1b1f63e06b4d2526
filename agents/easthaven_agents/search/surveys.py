"""What a search needs to know of a table, for one in a kernel or for many in NumPy."""

from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from easthaven_env.engine import table as t
from easthaven_env.engine.chance import GAMMA, mix
from easthaven_env.engine.jit import inline, kernel
from easthaven_env.engine.machine import as_int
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


def pick(tables: Tables, rows: Any) -> Tables:
    """A contiguous copy of `tables[rows]`, made as bytes: NumPy copies records field by field."""
    return np.ascontiguousarray(tables.view(_TABLE_BYTES)[rows]).view(TABLE)


def joined(parts: Sequence[Tables]) -> Tables:
    """As `np.concatenate`, which would drop the records' padding."""
    return np.concatenate([part.view(_TABLE_BYTES) for part in parts]).view(TABLE)
