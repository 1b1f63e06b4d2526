"""Four pruning rules for search, and why none of them loses a win.

Symmetry. Columns that will get no more stock cards are interchangeable: all seven once the stock is
gone, and columns 4 to 7 before the last deal. No rule but the deal tells columns apart, so
renumbering them turns a winning line into a winning line. Positions that differ only in that way
are searched once, and only the first such empty column is tried as a destination. Columns with
face-down cards are never merged.

Settled cards. A card is settled when both cards that could be built on it are on the foundations.
Where cards may leave a foundation, the two cards that could be built on those must be there too. A
settled card that can go to its foundation does so at once, and never comes back.

Let S be that card and the foundation cards that could be built on it, directly or not, with the
lower cards of their suits. Take any winning line and delete every move of a card in S, leaving S on
the foundations. The rest stays legal:

- No card outside S is ever built on a card of S, so no remaining move loses its destination.
- A card *dealt* onto a card of S now lies on whatever was beneath, and moves as freely as before.
- Taking cards out of a column only uncovers others sooner, which forbids no move.

The exception is a deal that needs every column filled. Under such rules this pruning waits until
the stock is gone.

Deadlock. Pretend that nothing is ever used up or covered: every stock card is available now, a card
once uncovered stays uncovered, and any number of cards may be built on it. Grow the sets of cards
that could be uncovered, could move and could reach a foundation until they stop growing. Each real
move is also a move in this easier game, by induction on the line. So a card that cannot reach its
foundation there cannot in the real game either, and the position is lost. If a column could be
emptied and would take any card, the test gives up and claims nothing.

Twins. Two cards of one rank and colour are twins, and take the same two cards. Once the stock is
gone, call positions alike if they differ only in which twin, within the open runs, a card is built
on. They have the same movable cards, and as many of each pair of twins at an open end, so a move to
a column in one has its match in the other. So has a move to a foundation, after at most one more
move, which shifts the card's load to its twin. Alike positions are searched once for each set of
cards that can go to a foundation now, so that this shift is never dropped as nothing new.

Klondike's usual short cut, splitting a run only to free a card for a foundation, is not used. It
would call the winnable `pysol:56`, `467`, `486` and `980` lost.
"""

import numpy as np

from easthaven_env.engine import table as t
from easthaven_env.engine.jit import Array, inline, routine
from easthaven_env.engine.machine import as_int, highest_bit, lowest_bit
from easthaven_env.engine.table import ALL_CARDS, BASE, CARDS, COLUMNS, Table, builders_of

# Each rule has a bit, so that tests can check it alone against a search without it.
SYMMETRY, SETTLED, DEADLOCK, TWINS = 1, 2, 4, 8
# TWINS is for action values alone: it would change the lines that `solve` and the agents find.
ALL_RULES = SYMMETRY | SETTLED | DEADLOCK
_ON_A_TWIN, _CAN_GO_HOME = 54, 55  # Numbers that no support has, for their random keys.

# Row `n` gives the bare bases of the columns from `n` on one key.
SHARED_BASE_KEY = np.tile(t.SUPPORT_KEY, (COLUMNS + 1, 1))
for _first in range(COLUMNS):
    SHARED_BASE_KEY[_first, BASE + _first : BASE + COLUMNS] = t.SUPPORT_KEY[BASE + _first]


@inline
def first_alike_column(table: Table, pruning: int) -> int:
    """The columns from this one on get no more cards, so they are interchangeable."""
    return min(as_int(table.stock), COLUMNS) if pruning & SYMMETRY else COLUMNS


@routine
def _twins_key(table: Table, first: int) -> np.uint64:
    built = 0  # The cards of the open runs, but for each run's highest.
    for column in range(COLUMNS):
        built |= table.run[column] & ~(1 << highest_bit(table.run[column] | 1))
    key = np.uint64(0)
    for card in range(CARDS):
        support = _ON_A_TWIN if built >> card & 1 else as_int(table.support[card])
        key += t.CARD_KEY[card] * SHARED_BASE_KEY[first, support]
    ready = t.cards_for_foundation(table)
    while ready:
        key += t.CARD_KEY[lowest_bit(ready)] * t.SUPPORT_KEY[_CAN_GO_HOME]
        ready &= ready - 1
    return key


@inline
def search_key(table: Table, pruning: int) -> np.uint64:
    """A key shared by positions that symmetry or twins make alike."""
    first = first_alike_column(table, pruning)
    if pruning & TWINS and table.stock == 0:
        return _twins_key(table, first)
    if first == COLUMNS:
        return table.key
    key = np.uint64(0)
    for card in range(CARDS):
        key += t.CARD_KEY[card] * SHARED_BASE_KEY[first, table.support[card]]
    return key


@inline
def parents_of(cards: int) -> int:
    return builders_of(cards << 8)


@inline
def settled_cards(table: Table, pruning: int) -> int:
    """Cards that no card outside the foundations could ever be built on, directly or not."""
    if not pruning & SETTLED or t.must_fill(table):
        return 0
    needed = parents_of(ALL_CARDS & ~table.foundation)
    if t.may_return(table):
        needed |= parents_of(needed)  # A needed card could come back and be built on these.
    return ALL_CARDS & ~needed


@routine
def list_moves(table: Table, pruning: int, moves: Array) -> int:
    """Write the card moves and the deal that a search needs to try, and return how many."""
    settled = settled_cards(table, pruning)
    alike = first_alike_column(table, pruning)
    empty = t.empty_columns(table) >> alike << alike
    spare = empty & (empty - 1)  # Of the interchangeable empty columns, all but the first.
    count = 0
    for index in range(t.list_card_moves(table, moves)):
        action = as_int(moves[index])
        card, destination = t.card_of(action), t.destination_of(action)
        is_settled = (settled >> card) & 1
        if is_settled and destination == t.TO_FOUNDATION:
            moves[0] = action
            return 1
        moves[count] = action
        is_home = (table.foundation >> card) & 1
        count += not (is_settled & is_home | (spare >> destination) & 1)
    moves[count] = t.DEAL
    return count + t.can_deal(table)


@inline
def _place_beneath(table: Table, card: int) -> int:
    """The base that a face-down card will lie on once it is turned."""
    for height in range(t.MAX_FACE_DOWN):
        for column in range(COLUMNS):
            if table.deck[COLUMNS * height + column] == card and height < table.face_down[column]:
                return t.base_of(column, height)
    return BASE


@routine
def is_deadlocked(table: Table) -> bool:
    """Whether some card cannot reach a foundation even if no move ever used anything up."""
    movable = reachable = 0  # Cards that could be in an open run; that could be at an open end.
    anywhere = t.accepted_on(table, BASE)
    spare = 0  # The cards that could move to an empty column.
    for column in range(COLUMNS):
        run = table.run[column]
        movable |= run
        reachable |= run & -run
        spare |= anywhere * (run == 0)
    for slot in range(CARDS - table.stock, CARDS):
        reachable |= 1 << as_int(table.deck[slot])
    left = reachable & ~movable  # Cards that have left their place, or have none.
    home = table.foundation
    returns = table.foundation if t.may_return(table) else 0
    while spare != ALL_CARDS:
        before = home, reachable, left
        homes = builders_of(reachable) | spare
        home |= (home << 4 | t.ACES) & reachable
        reachable |= returns & homes & ~((table.foundation & ~reachable) >> 4)
        leaving = movable & (homes | home) & ~left
        left |= leaving
        while leaving:
            card = lowest_bit(leaving)
            leaving &= leaving - 1
            under = as_int(table.support[card])
            if under == t.UNSEEN:
                under = _place_beneath(table, card)
            if under < CARDS:
                reachable |= 1 << under
                movable |= t.run_ending_in(table, under)
            elif under >= t.ON_FACE_DOWN:
                slot = COLUMNS * (t.face_down_under(under) - 1) + t.column_of(under)
                turned = as_int(table.deck[slot])
                reachable |= 1 << turned
                movable |= 1 << turned
            else:
                spare = anywhere
        if before == (home, reachable, left):
            return home != ALL_CARDS
    return False
