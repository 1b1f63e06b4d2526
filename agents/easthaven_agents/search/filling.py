"""Keeping every column filled, under rules that allow no deal while one is empty."""

from easthaven_env.engine import table as t
from easthaven_env.engine.jit import inline
from easthaven_env.engine.machine import as_int, count_bits
from easthaven_env.engine.table import BASE, CARDS, COLUMNS, Table

# What a move costs in log-odds where columns must be filled. There each search finds other ways to
# fill them, all about as good, and without a price the player goes from one to the next for ever.
FILLING_MOVE = 0.008


@inline
def strands_the_stock(table: Table, action: int) -> bool:
    """Whether a move leaves too few cards to fill the columns for that deal."""
    spare = CARDS - count_bits(table.foundation) - as_int(table.stock) - COLUMNS
    return t.must_fill(table) and spare <= 0 and t.destination_of(action) == t.TO_FOUNDATION


@inline
def filler_worth(table: Table, action: int) -> int:
    """How well a move fills an empty column: best if it untangles a card, 0 if it fills none."""
    card, destination = t.card_of(action), t.destination_of(action)
    if action >= t.DEAL or destination == t.TO_FOUNDATION or table.run[destination]:
        return 0
    under = as_int(table.support[card])
    if BASE <= under < t.ON_FACE_DOWN:
        return 0
    return 1 + card + CARDS * (under != t.FOUNDATION and not t.fits(card, under))
