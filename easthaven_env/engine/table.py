"""The rules of Easthaven. Every other part of the project plays through these functions.

A card is `4 * rank + suit`, and a set of cards is an integer with one bit per card. Columns are
chains: each face-up card records its *support*, the thing it lies on, so that moving a run of any
length changes one link.

    column 3:  [??] [??]  9H   8S   4D        top[3] = 4D, run[3] = {4D}, face_down[3] = 2
    support:              base 9H   8S        base = base_of(3, 2)
"""

import random
from typing import Annotated, Any

import numpy as np

from easthaven_env.engine.jit import Array, inline, routine
from easthaven_env.engine.machine import as_int, choose, lowest_bit

CARDS = 52
COLUMNS = 7
MAX_FACE_DOWN = 2
FULL_STOCK = 31
LEVELS = 5  # Level n has n deals in its stock, so the last is the whole game.

# An action is `action_of(card, destination)`, or one of the last two.
DESTINATIONS = 8  # The columns, then the foundation.
TO_FOUNDATION = 7
DEAL = 416
RESIGN = 417
ACTIONS = 418


# The rule switches, as bits of `table.rules`.
FOUNDATION_RETURNS = 1
DEAL_WITH_EMPTY_COLUMN = 2
KINGS_ONLY = 4
SWITCHES = 3
STANDARD_RULES = FOUNDATION_RETURNS | DEAL_WITH_EMPTY_COLUMN

# Supports other than a face-up card.
FOUNDATION = 52
UNSEEN = 53
BASE = 56  # From here on, `base_of(column, face_down)`: the bottom of a column's face-up part.
ON_FACE_DOWN = BASE + 8  # The bases from here on have a face-down card beneath them.
SUPPORTS = BASE + 8 * (MAX_FACE_DOWN + 1)

ALL_CARDS = (1 << CARDS) - 1
ACES = 0xF
KINGS = 0xF << 48
CLUBS = 0x1111111111111

TABLE = np.dtype(
    [
        ("run", np.int64, COLUMNS),  # The ordered run at each column's open end.
        ("foundation", np.int64),  # The cards on the foundations.
        ("key", np.uint64),  # A hash of the visible position.
        ("support", np.uint8, CARDS),
        ("top", np.uint8, COLUMNS),  # The card at the open end, or an empty column's base.
        ("face_down", np.uint8, COLUMNS),
        ("stock", np.uint8),
        ("rules", np.uint8),
        # The only hidden information. Face-down card `i` of column `c` is `deck[7 * i + c]`, and
        # the stock is the last `stock` cards.
        ("deck", np.uint8, CARDS),
    ],
    align=True,
)
Table = Any  # One record of dtype TABLE.
TableArray = Annotated[Any, TABLE, 1]


@inline
def builders_of(cards: int) -> int:
    """The cards that fit on any of these: one rank lower, and of the other colour."""
    lower = cards >> 4
    on_black = (lower | lower >> 3) & CLUBS  # The suits are in the order CDHS.
    on_red = (lower >> 1 | lower >> 2) & CLUBS
    return on_black * 0b0110 | on_red * 0b1001


# The two cards that build on each support. CARDS, which is in no set, stands for none.
BUILDERS = np.full((SUPPORTS, 2), CARDS, np.uint8)
for _support in range(4, CARDS):
    BUILDERS[_support] = [card for card in range(CARDS) if builders_of(1 << _support) >> card & 1]
BUILDER_SET = ((1 << BUILDERS.astype(np.int64)).sum(axis=1)) & ALL_CARDS

# What each support accepts, without and with KINGS_ONLY. The two differ on empty columns.
ACCEPTED = np.stack([BUILDER_SET, BUILDER_SET])
ACCEPTED[:, BASE : BASE + COLUMNS] = [[ALL_CARDS], [KINGS]]

# The key is the sum of CARD_KEY[card] * SUPPORT_KEY[its support], modulo 2**64.
_bits = random.Random(0).getrandbits
CARD_KEY = np.array([_bits(64) | 1 for _ in range(CARDS)], np.uint64)
SUPPORT_KEY = np.array([0 if s == UNSEEN else _bits(64) for s in range(SUPPORTS)], np.uint64)
# By level: how many of the lowest cards start on the foundations, and their part of the key.
GIVEN = COLUMNS * (LEVELS - np.arange(LEVELS + 1))
GIVEN_KEY = np.array([(CARD_KEY[:n] * SUPPORT_KEY[FOUNDATION]).sum() for n in GIVEN], np.uint64)


@inline
def action_of(card: int, destination: int) -> int:
    return DESTINATIONS * card + destination


@inline
def card_of(action: int) -> int:
    """The card that an action moves. DEAL and RESIGN give CARDS."""
    return action >> 3 & 63  # Numba spends instructions on an index that might be negative.


@inline
def destination_of(action: int) -> int:
    """A column, or TO_FOUNDATION."""
    return action & 7


@inline
def base_of(column: int, face_down: int) -> int:
    """The support of a card that lies on a column's `face_down` cards, or on its bare place."""
    return BASE + 8 * face_down + column


@inline
def column_of(base: int) -> int:
    return base & 7


@inline
def face_down_under(base: int) -> int:
    return (base - BASE) >> 3


@inline
def fits(card: int, support: int) -> bool:
    """Whether `support` is a face-up card one rank higher and of the other colour."""
    return (BUILDER_SET[support] >> card) & 1 != 0


@inline
def is_won(table: Table) -> bool:
    return table.foundation == ALL_CARDS


@inline
def is_hidden(table: Table, slot: int) -> bool:
    """Whether a slot of the deck still holds a face-down or stock card."""
    return slot >= CARDS - table.stock or slot // COLUMNS < table.face_down[slot % COLUMNS]


@inline
def foundation_needs(table: Table) -> int:
    """The next card of each suit."""
    return ((table.foundation << 4) | ACES) & ~table.foundation & ALL_CARDS


@inline
def foundation_tops(table: Table) -> int:
    return table.foundation & ~(table.foundation >> 4)


@inline
def empty_columns(table: Table) -> int:
    """One bit for each empty column."""
    empty = 0
    for column in range(COLUMNS):
        empty |= (table.run[column] == 0) << column
    return empty


@inline
def may_return(table: Table) -> bool:
    """Whether cards may leave the foundations."""
    return table.rules & FOUNDATION_RETURNS != 0


@inline
def must_fill(table: Table) -> bool:
    """Whether a deal is still to come that needs a card in every column."""
    return table.stock > 0 and not table.rules & DEAL_WITH_EMPTY_COLUMN


@inline
def movable_cards(table: Table) -> int:
    """Cards in a run at an open end and, where the rules allow, the foundations' top cards."""
    cards = foundation_tops(table) if may_return(table) else 0
    for column in range(COLUMNS):
        cards |= table.run[column]
    return 0 if is_won(table) else cards


@inline
def deals_left(table: Table) -> int:
    return (as_int(table.stock) + COLUMNS - 1) // COLUMNS


@inline
def can_deal(table: Table) -> bool:
    if table.rules & DEAL_WITH_EMPTY_COLUMN:
        return table.stock > 0
    return table.stock > 0 and empty_columns(table) == 0


@inline
def can_resign(table: Table, other_actions: int) -> bool:
    return (table.stock == 0) | (other_actions == 0)


@inline
def accepted_on(table: Table, support: int) -> int:
    """The cards that may go onto a column whose top is `support`."""
    return ACCEPTED[np.uint8(table.rules & KINGS_ONLY != 0), support]


@inline
def cards_for_foundation(table: Table) -> int:
    """The cards at an open end that a foundation needs next."""
    ends = 0
    for column in range(COLUMNS):
        ends |= table.run[column] & -table.run[column]
    return ends & foundation_needs(table)


@inline
def is_legal(table: Table, action: int) -> bool:
    """Whether the rules allow one card move, or the deal. `masks.py` finds them all at once."""
    if action == DEAL:
        return can_deal(table)
    cards = cards_for_foundation(table)
    if destination_of(action) != TO_FOUNDATION:
        cards = movable_cards(table) & accepted_on(table, table.top[destination_of(action)])
    return cards >> card_of(action) & 1 != 0


@inline
def _list(cards: int, destination: int, moves: Array, count: int) -> int:
    while cards:
        moves[np.uint64(count)] = action_of(lowest_bit(cards), destination)
        count += 1
        cards &= cards - 1
    return count


@inline
def list_card_moves(table: Table, moves: Array) -> int:
    """Write every legal move of a card or run into `moves`, and return how many there are."""
    movable = movable_cards(table)
    count = _list(cards_for_foundation(table), TO_FOUNDATION, moves, 0)
    for column in range(COLUMNS):
        count = _list(movable & accepted_on(table, table.top[column]), column, moves, count)
    return count


@inline
def source_column(table: Table, card: int) -> int:
    """The column whose run holds `card`, or TO_FOUNDATION if none does."""
    found = 1 << TO_FOUNDATION
    for column in range(COLUMNS):
        found |= ((table.run[column] >> card) & 1) << column
    return lowest_bit(found)


@inline
def carried_cards(table: Table, card: int, source: int) -> int:
    """The cards that move with `card`. A run descends, so they are its cards up to this one."""
    return (1 << card) if source == TO_FOUNDATION else table.run[source] & ((2 << card) - 1)


@inline
def flips(table: Table, action: int) -> bool:
    """Whether a card move uncovers a face-down card."""
    return table.support[card_of(action)] >= ON_FACE_DOWN


@inline
def landing(table: Table, destination: int) -> int:
    """The support that a card moved to `destination` gets."""
    top = as_int(table.top[min(destination, COLUMNS - 1)])
    return FOUNDATION if destination == TO_FOUNDATION else top


@inline
def link(table: Table, card: int, support: int) -> None:
    table.key += CARD_KEY[card] * (SUPPORT_KEY[support] - SUPPORT_KEY[table.support[card]])
    table.support[card] = support


@inline
def lay(table: Table, card: int, column: int) -> None:
    """Put a card face up on a column, whether it fits or not."""
    top = table.top[column]
    link(table, card, top)
    table.run[column] = choose(fits(card, top), table.run[column], 0) | (1 << card)
    table.top[column] = card


@inline
def run_ending_in(table: Table, card: int) -> int:
    run = 1 << card
    while fits(card, table.support[card]):
        card = as_int(table.support[card])
        run |= 1 << card
    return run


@inline
def move_cards(table: Table, card: int, source: int, destination: int) -> None:
    """Make a legal move of a card or run, leaving any uncovered face-down card unturned."""
    carried = carried_cards(table, card, source)
    uncovered = as_int(table.support[card])
    link(table, card, landing(table, destination))
    if destination == TO_FOUNDATION:
        table.foundation |= carried
    else:
        table.run[destination] |= carried
        table.top[destination] = lowest_bit(carried)
    if source == TO_FOUNDATION:
        table.foundation ^= carried
    else:
        table.top[source] = uncovered
        table.run[source] ^= carried
        if table.run[source] == 0 and uncovered < CARDS:
            table.run[source] = run_ending_in(table, uncovered)


@inline
def flip(table: Table, column: int) -> None:
    """Turn up the face-down card at the end of a column."""
    table.face_down[column] -= 1
    left = as_int(table.face_down[column])
    table.top[column] = base_of(column, left)
    lay(table, as_int(table.deck[COLUMNS * left + column]), column)


@inline
def deal(table: Table) -> None:
    stock = as_int(table.stock)
    dealt = min(stock, COLUMNS)
    for column in range(dealt):
        lay(table, as_int(table.deck[CARDS - stock + column]), column)
    table.stock = stock - dealt


@inline
def move(table: Table, action: int) -> int:
    """`move_cards`, for an action. Return the column that the cards left."""
    source = source_column(table, card_of(action))
    move_cards(table, card_of(action), source, destination_of(action))
    return source


@routine
def play(table: Table, action: int) -> None:
    """Make a legal card move with any flip that follows it, or deal."""
    if action == DEAL:
        deal(table)
    else:
        turns, source = flips(table, action), move(table, action)
        if turns:
            flip(table, source)


@inline
def clear(table: Table) -> None:
    """Take every face-up card off the table. The face-down counts must be set."""
    table.key = 0
    table.foundation = 0
    for card in range(CARDS):
        table.support[card] = UNSEEN
    for column in range(COLUMNS):
        table.run[column] = 0
        table.top[column] = base_of(column, as_int(table.face_down[column]))


@inline
def put_on_foundation(table: Table, card: int) -> None:
    """Place an unseen card, while setting up a position."""
    link(table, card, FOUNDATION)
    table.foundation |= 1 << card


@routine
def open_game(table: Table, level: int) -> None:
    """Start a game whose deck is in place: 21 cards at the front, and the stock at the back."""
    for column in range(COLUMNS):
        table.face_down[column] = MAX_FACE_DOWN
    clear(table)
    given = GIVEN[level]
    table.foundation, table.key, table.stock = (
        (1 << given) - 1,
        GIVEN_KEY[level],
        FULL_STOCK - given,
    )
    for card in range(GIVEN[1]):  # A loop of fixed length is vectorised.
        table.support[card] = FOUNDATION if card < given else UNSEEN
    for column in range(COLUMNS):
        lay(table, as_int(table.deck[COLUMNS * MAX_FACE_DOWN + column]), column)


@inline
def leave_out_given(deck: Array, level: int) -> None:
    """Put a whole deck, in dealing order, in place for `open_game`."""
    given, kept = GIVEN[level], np.uint64(CARDS - 1)
    if given:
        for slot in range(CARDS - 1, -1, -1):
            card = deck[slot]
            deck[kept] = card
            kept -= np.uint64(card >= given)
        for slot in range(CARDS - FULL_STOCK):
            deck[slot] = deck[slot + given]


@inline
def lay_out(table: Table, level: int) -> None:
    """Start a game from all 52 cards of `table.deck`, in dealing order."""
    leave_out_given(table.deck, level)
    open_game(table, level)
