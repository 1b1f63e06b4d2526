"""What the networks are told about a position: yes-or-no facts, packed as bits.

No fact names a suit or needs a move to be tried. Each says how a card stands to the cards that
matter to it, so one set of weights serves all 52.

    Bits of a card                                 Bits of a column
     0-12  rank                                     0-2   face-down cards
    13-18  its standing, from OPEN to IN_DEEP       3     empty
    19-22  it lies on: a card it fits, one it       4-8   runs, as a count
           does not, a face-down card, nothing      9-11  its open run has over 1, 3, 6 cards
    23     it lies on a lower card                 12-13  unseen cards that fit its end
    24-28  ranks to go until its foundation        14-15  it is among the first three; those
    29-37  standings of the cards it builds on            alone get the last deal
    38-40  those lie beneath it; all are beneath   16     it waits for its flip
           it or home; all are unseen              17-28  the table's bits 0-11
    41-46  standings of the cards that build on it
    47-51  standing of the card before it in suit  Bits of the table
    52-53  a lower card of its suit is beneath      0-5   deals left
           it, is unseen                            6-7   empty columns, as a count
    54-55  standing of the next card in suit        8     a flip is waiting
    56-58  standing of its twin in rank and colour  9-11  rules that differ from `standard`
    59     no card is left to build on it          12-13  empty columns, in pairs
    60     the open run above it can move          14-19  face-down cards, in pairs
    61-62  revealed: face down, in the next deal   20-28  cards on one they do not fit, in pairs
                                                   29-32  the lowest foundation's height
    Bits of a move                                 33-36  foundation cards, in fours
     0-1   deal, resign                            37-62  for each rank, one or more than one
     2-4   onto a card, a foundation, a space             unseen card
     5     it carries several cards
     6     it leaves a foundation; then 7-12 are that card's bits 41-46

The *outlook* is what could come free, if no move ever used a place up. Cards leave in waves: a card
in an open run leaves once a card that it builds on, or its foundation, could be reached, and that
exposes the card beneath. The waves run first on the visible cards, then as if every unseen card
were at hand. Empty columns are never used, so a card that still stays is one that needs one.

    Bits of a card's outlook                      Bits of the table's outlook, as counts
     0-5   a head leaves: in wave 1, in wave 2,    0-3   heads that leave
           later, once unseen cards help, later    4-5   face-down cards exposed
           still, or never                         6-7   columns emptied
     6     another card of a run leaves            8-11  cards that go home
     7-9   it is exposed: by visible cards, with  12-15  heads that never leave
           unseen ones, or never                  16     every card goes home in the end
    10-11  it goes home: by visible cards, never  17-21  unseen cards with a place to go
    12     a buried head has a place waiting      22-25  unseen cards that a stuck head needs
    13-15  it is needed: by a free head, by any   26-29  unseen cards that a foundation needs
           head, by its foundation                30-32  fewer than 7, 9 and 12 cards in columns
    16-17  its twin is a stuck head, is home      33-42  unseen cards with no place to go, and
    18     the card before it in suit is exposed         their share
    19     both cards it builds on are unseen     43-49  those that never get one; those that
    20-21  three runs lie above it, or more              no unseen card would give one
    22-23  a head lies on a card soon needed,     50-52  unseen cards that fit an open end
           on a much lower card                   53-56  unseen kings
    24-29  deals left                             57-60  face-down cards
    30-32  the last deal covers it; a column is
           empty; its column has face-down cards
"""

from typing import Any

import numpy as np

from easthaven_agents.core.vectors import bit_of_each
from easthaven_env.engine import observe as o
from easthaven_env.engine import table as t
from easthaven_env.engine.jit import Array, inline, routine
from easthaven_env.engine.machine import as_int, count_bits, highest_bit, lowest_bit
from easthaven_env.engine.pruning import parents_of
from easthaven_env.engine.table import ALL_CARDS, BASE, CARDS, CLUBS, COLUMNS, Table, builders_of

CARD_OUTLOOK, TABLE_OUTLOOK = 33, 61
Facts = Any
CARD_FACTS, COLUMN_FACTS, TABLE_FACTS, MOVE_FACTS = 64, 32, 64, 16
COLUMN_RULES, TABLE_RULES = slice(26, 29), slice(9, 12)  # The facts that name unusual rules.
assert t.SWITCHES == 3, "a new rule switch needs facts of its own; these bits are all taken"

FACTS = np.dtype(
    [
        ("card", np.int64, CARDS),  # For each listed card.
        ("card_outlook", np.int64, CARDS),
        ("column", np.int64, COLUMNS),
        ("table", np.int64),
        ("table_outlook", np.int64),
        ("run_under", np.int64, CARDS),  # For each face-up card, the run that ends beneath it.
        ("count", np.int64),  # How many cards are listed.
        ("pile", np.int64, COLUMNS),  # Each column's face-up cards.
        ("listed", np.uint8, CARDS),
        ("column_of", np.uint8, CARDS),  # For each listed card.
        ("runs_above", np.uint8, CARDS),  # For each listed card.
        ("slot", np.uint8, t.SUPPORTS),  # Where a face-up card is listed; CARDS for the rest.
        ("standing", np.uint8, CARDS + 4),
    ],
    align=True,
)

# A card's standing. A column is a stack of runs; the *second* is the one under the open run.
UNSEEN, HOME, HOME_TOP, OPEN, IN_OPEN_RUN = range(5)
SECOND_END, IN_SECOND, DEEP_END, IN_DEEP, NOBODY = range(5, 10)
HEAD = 16  # Added for the first card of a run, which lies on nothing that it fits.

# The first bit of each group of card facts.
_RANK, _STANDING, _SUPPORT, _GAP, _PARENTS = 0, 13, 19, 24, 29
_BUILDERS, _LOWER, _HIGHER, _TWIN, _OTHER = 41, 47, 54, 56, 59


def _facts_by_standing(first: int, *groups: tuple[int, ...], heads: bool | None = None) -> Array:
    """A lookup from a standing to the bit of the group that it is in."""
    bits = np.zeros(2 * HEAD, np.int64)
    for offset, group in enumerate(groups):
        for standing in group:
            bits[standing] = 0 if heads is True else 1 << (first + offset)
            bits[standing + HEAD] = 0 if heads is False else 1 << (first + offset)
    return bits


_RUNS = (OPEN, IN_OPEN_RUN), (SECOND_END, IN_SECOND), (DEEP_END, IN_DEEP)
PARENT_FACTS = _facts_by_standing(_PARENTS, *((standing,) for standing in range(NOBODY)))
BUILDER_FACTS = (
    _facts_by_standing(_BUILDERS, (UNSEEN,), (HOME, HOME_TOP))
    | _facts_by_standing(_BUILDERS + 2, *_RUNS, heads=True)
    | _facts_by_standing(_BUILDERS + 5, _RUNS[0], heads=False)
)
LOWER_FACTS = _facts_by_standing(_LOWER, (UNSEEN,), (OPEN,), (IN_OPEN_RUN,), *_RUNS[1:])
HIGHER_FACTS = _facts_by_standing(_HIGHER, (OPEN,), (SECOND_END,))
TWIN_FACTS = _facts_by_standing(_TWIN, (OPEN,), (UNSEEN,), (IN_OPEN_RUN,))
GAP_FACTS = np.array([1 << (_GAP + min(gap, 3) + (gap > 4)) for gap in range(13)])

# The two cards that a card builds on; for kings, CARDS.
PARENTS = np.full((CARDS, 2), CARDS, np.uint8)
for _card in range(CARDS - 4):
    PARENTS[_card] = np.flatnonzero(t.BUILDER_SET >> _card & 1)
PARENT_SET = (1 << PARENTS.astype(np.int64)).sum(axis=1) & ALL_CARDS


@inline
def at_least(value: int, most: int) -> int:
    """A count as that many bits, so that near counts share most of their weights."""
    return (1 << min(value, most)) - 1


@routine
def _wave(facts: Facts, returns: int, state: tuple[int, ...]) -> tuple[int, int, int, int]:
    """The cards exposed, in open runs, gone from their places and at home, one wave later."""
    exposed, movable, left, home = state
    places = builders_of(exposed)
    home |= (home << 4 | t.ACES) & exposed
    leaving = movable & (places | home) & ~left
    left |= leaving
    exposed |= returns & places
    while leaving:
        under = facts.run_under[lowest_bit(leaving)]
        exposed |= under & -under
        movable |= under
        leaving &= leaving - 1
    return exposed, movable, left, home


@inline
def _settle(facts: Facts, returns: int, state: tuple[int, ...]) -> tuple[int, int, int, int]:
    while True:
        after = _wave(facts, returns, state)
        if after[0] == state[0] and after[3] == state[3]:
            return after
        state = after


@inline
def _twins(cards: int) -> int:
    """The cards of the same rank and colour."""
    outer = (cards & t.CLUBS) << 3 | cards >> 3 & t.CLUBS
    return outer | (cards & t.CLUBS << 1) << 1 | cards >> 1 & t.CLUBS << 1


@routine
def _describe_outlook(table: Table, facts: Facts, unseen: int, heads: int) -> None:
    """Needs the listed cards and `run_under`. `heads` lie on nothing that they fit."""
    ends = runs = empty = 0
    for column in range(COLUMNS):
        ends |= table.run[column] & -table.run[column]
        runs |= table.run[column]
        empty |= (table.run[column] == 0) & (table.face_down[column] == 0)
    returns = t.foundation_tops(table) if t.may_return(table) else 0
    first = _wave(facts, returns, (ends, runs, 0, table.foundation))
    second = _wave(facts, returns, first)
    exposed, movable, left, home = _settle(facts, returns, second)
    helped = _wave(facts, returns, (exposed | unseen, movable, left, home))
    ever_exposed, _, ever_left, ever_home = _settle(facts, returns, helped)

    shown = ALL_CARDS & ~(unseen | table.foundation)
    stuck = heads & ~left & ~t.KINGS
    awaited, wanted = builders_of(exposed), parents_of(stuck & movable)
    needed, needed_home = parents_of(stuck), (home << 4 | t.ACES) & ~home
    groups = (
        heads & first[2], heads & second[2] & ~first[2], heads & left & ~second[2],
        heads & helped[2] & ~left, heads & ever_left & ~helped[2], heads & ~ever_left,
        left & ~heads, exposed & ~ends, ever_exposed & ~exposed, ~ever_exposed, home, ~ever_home,
        stuck & awaited, wanted, needed, needed_home, _twins(stuck), _twins(table.foundation),
        exposed << 4, builders_of(unseen & _twins(unseen)),
    )  # fmt: skip
    deals = t.deals_left(table)
    soon = t.foundation_needs(table) * 0x111
    flips = emptied = 0
    for slot in range(facts.count):
        card, column = as_int(facts.listed[slot]), as_int(facts.column_of[slot])
        bits = bit_of_each(groups, card) | 1 << 24 + deals | empty << 31
        support, down = as_int(table.support[card]), table.face_down[column] > 0
        blocks = (heads >> card) & (support < CARDS)
        bits |= (facts.runs_above[slot] == 3) << 20 | (facts.runs_above[slot] > 3) << 21
        bits |= (blocks & soon >> (support & 63)) << 22 | (blocks & (support + 20 <= card)) << 23
        facts.card_outlook[slot] = bits | ((deals == 1) & (column < 3)) << 30 | down << 32
        clears = (left >> card) & (support >= CARDS)
        flips += clears & down
        emptied += clears & (not down)

    gained = count_bits(home ^ table.foundation)
    in_columns = CARDS - count_bits(table.foundation) - as_int(table.stock)
    bits = at_least(count_bits(heads & left), 4) | at_least(flips, 2) << 4
    bits |= at_least(emptied, 2) << 6 | at_least((gained + 1) >> 1, 4) << 8
    bits |= at_least(count_bits(heads & ~ever_left), 4) << 12 | (shown & ~ever_home == 0) << 16
    bits |= at_least((count_bits(unseen & awaited) + 1) >> 1, 5) << 17
    bits |= at_least((count_bits(unseen & wanted) + 1) >> 1, 4) << 22
    bits |= at_least(count_bits(unseen & needed_home), 4) << 26
    bits |= (in_columns < 7) << 30 | (in_columns < 9) << 31 | (in_columns < 12) << 32
    homeless = unseen & ~(awaited | needed_home)
    bits |= at_least(count_bits(homeless), 5) << 33
    bits |= at_least(6 * count_bits(homeless) // max(count_bits(unseen), 1), 5) << 38
    bits |= at_least(count_bits(homeless & ~builders_of(ever_exposed)), 3) << 43
    bits |= at_least(count_bits(homeless & ~builders_of(unseen)), 4) << 46
    bits |= at_least(count_bits(unseen & builders_of(ends)), 3) << 50
    bits |= at_least(count_bits(unseen & t.KINGS), 4) << 53
    bits |= at_least(count_bits(unseen) - as_int(table.stock), 4) << 57
    facts.table_outlook = bits


@inline
def _list_card(facts: Facts, card: int, column: int) -> int:
    slot = facts.count
    facts.listed[slot], facts.column_of[slot] = card, column
    facts.count += 1
    return slot


@inline
def _survey_column(table: Table, facts: Facts, column: int) -> int:
    """List a column's face-up cards from the open end, and return the heads of its runs."""
    card = as_int(table.top[column])
    pile = runs = heads = 0
    first = facts.count
    at_end = True
    while card < CARDS:
        support = as_int(table.support[card])
        head = not t.fits(card, support)
        facts.standing[card] = OPEN + 2 * min(runs, 2) + (not at_end) + HEAD * head
        facts.slot[card] = _list_card(facts, card, column)
        facts.runs_above[facts.slot[card]] = runs
        pile |= 1 << card
        heads |= head << card
        runs += head
        at_end = head
        card = support
    facts.pile[column] = pile
    run = 0
    for slot in range(facts.count - 1, first - 1, -1):
        card = as_int(facts.listed[slot])
        facts.run_under[card] = run
        run = run & ((heads >> card & 1) - 1) | 1 << card
    return heads


@inline
def _own_facts(table: Table, card: int) -> int:
    height = count_bits(table.foundation & (CLUBS << (card & 3)))
    return 1 << (_RANK + (card >> 2)) | GAP_FACTS[max((card >> 2) - height, 0)]


@inline
def _card_facts(table: Table, facts: Facts, card: int, beneath: int, unseen: int, ends: int) -> int:
    standing, support = facts.standing, as_int(table.support[card])
    own = as_int(standing[card])
    head = own >= HEAD
    on_card = support < CARDS
    bits = _own_facts(table, card) | 1 << (_STANDING + (own & 15) - OPEN)
    bits |= 1 << (_SUPPORT + head * (1 + (not on_card) + (BASE <= support < t.ON_FACE_DOWN)))
    bits |= (support >> 2 < card >> 2) << (_SUPPORT + 4)
    for which in range(2):
        parent = PARENTS[card, which]
        bits |= PARENT_FACTS[standing[parent]] * (parent != support)
        bits |= BUILDER_FACTS[standing[t.BUILDERS[card, which]]]
    parents = PARENT_SET[card]
    bits |= (head & (parents & beneath != 0)) << (_PARENTS + 9)
    bits |= (head & (parents & ~(beneath | table.foundation) == 0)) << (_PARENTS + 10)
    bits |= (parents & ~unseen == 0) << (_PARENTS + 11)
    lower = (CLUBS << (card & 3)) & ((1 << card) - 1)
    bits |= LOWER_FACTS[standing[card - 4 if card >= 4 else CARDS]]
    bits |= (lower & beneath != 0) << (_LOWER + 5) | (lower & unseen != 0) << (_LOWER + 6)
    bits |= HIGHER_FACTS[standing[card + 4]] | TWIN_FACTS[standing[card ^ 3]]
    bits |= (t.BUILDER_SET[card] & ~table.foundation == 0) << _OTHER
    if own & 15 == SECOND_END:  # Has the run above it somewhere to go?
        above = highest_bit(table.run[facts.column_of[facts.slot[card]]])
        homes = PARENT_SET[above] & ends | t.foundation_needs(table) & 1 << above
        bits |= (homes != 0) << (_OTHER + 1)
    return bits


@routine
def describe(table: Table, facts: Facts, with_outlook: bool) -> None:
    """Fill `facts` from the visible cards. A column may be waiting for its flip."""
    tops = t.foundation_tops(table)
    for card in range(CARDS):
        facts.standing[card] = ((table.foundation >> card) & 1) + ((tops >> card) & 1)
    for card in range(CARDS, CARDS + 4):
        facts.standing[card] = NOBODY
    for support in range(t.SUPPORTS):
        facts.slot[support] = CARDS
    facts.count = 0
    unseen = ALL_CARDS & ~table.foundation
    ends = empty = face_down = misfits = waiting = heads = 0
    for column in range(COLUMNS):
        its_heads = _survey_column(table, facts, column)
        runs = count_bits(its_heads)
        heads |= its_heads
        down = as_int(table.face_down[column])
        unseen &= ~facts.pile[column]
        ends |= table.run[column] & -table.run[column]
        empty += runs + down == 0
        waiting |= (runs == 0) & (down > 0)
        face_down += down
        misfits += max(runs - 1, 0)
        facts.column[column] = 1 << down | (runs + down == 0) << 3 | at_least(runs, 5) << 4

    beneath = unseen ^ ALL_CARDS
    for slot in range(facts.count):
        card = as_int(facts.listed[slot])
        beneath ^= 1 << card
        below = beneath & facts.pile[facts.column_of[slot]]
        facts.card[slot] = _card_facts(table, facts, card, below, unseen, ends)

    deals_left = t.deals_left(table)
    # Zero under standard rules, so that weights trained there play other rules unsurprised.
    unusual = table.rules ^ t.STANDARD_RULES
    shared = 1 << deals_left | at_least(empty, 2) << 6 | waiting << 8 | unusual << 9
    for column in range(COLUMNS):
        length = count_bits(table.run[column])
        builders = count_bits(t.BUILDER_SET[table.top[column]] & unseen)
        bits = (length > 1) | (length > 3) << 1 | (length > 6) << 2 | at_least(builders, 2) << 3
        bits |= (column < 3) << 5 | ((column < 3) & (deals_left == 1)) << 6
        bits |= ((length == 0) & (table.face_down[column] > 0)) << 7
        facts.column[column] |= bits << 9 | shared << 17

    bits = shared | at_least(empty >> 1, 2) << 12 | at_least((face_down + 1) >> 1, 6) << 14
    bits |= at_least((misfits + 1) >> 1, 9) << 20
    bits |= at_least(lowest_bit(~table.foundation) >> 2, 4) << 29
    bits |= at_least(count_bits(table.foundation) >> 2, 4) << 33
    for rank in range(13):
        hidden = count_bits(unseen & t.ACES << 4 * rank)
        bits |= ((hidden > 0) | (hidden > 1) << 1) << (37 + 2 * rank)
    facts.table = bits
    if with_outlook:
        _describe_outlook(table, facts, unseen, heads)
    else:
        facts.table_outlook = 0
        for slot in range(facts.count):
            facts.card_outlook[slot] = 0


@routine
def describe_revealed(table: Table, obs: Array, facts: Facts) -> None:
    """Also list the face-down cards and the next deal's, where the observation shows them."""
    for card in range(CARDS):
        place = as_int(obs[o.FEATURES * card + o.PLACE])
        height = as_int(obs[o.FEATURES * card + o.HEIGHT])
        in_stock = place == o.IN_STOCK
        column = table.stock - 1 - height if in_stock else place - 1
        if table.support[card] == t.UNSEEN and 0 <= column < COLUMNS:
            bits = _own_facts(table, card) | 1 << (_OTHER + 2 + in_stock)
            for parent in PARENTS[card]:
                bits |= PARENT_FACTS[facts.standing[parent]]
            lands_well = t.fits(card, table.top[column])
            is_next = height == table.face_down[column] - 1
            bits |= (lands_well if in_stock else is_next) << _SUPPORT
            slot = _list_card(facts, card, column)
            facts.card[slot], facts.card_outlook[slot] = bits, 0


@routine
def describe_move(table: Table, facts: Facts, action: int, parts: Array) -> int:
    """Return an action's facts, and write what it involves into `parts`.

    Those are the slots of the card moved, the card uncovered and the card landed on (CARDS for
    none), then the source and destination columns (COLUMNS for none).
    """
    if action >= t.DEAL:
        parts[0] = parts[1] = parts[2] = CARDS
        parts[3] = parts[4] = COLUMNS
        return 1 << (action - t.DEAL)
    card, destination = t.card_of(action), t.destination_of(action)
    source = t.source_column(table, card)
    landing = t.landing(table, destination)
    parts[0], parts[1] = facts.slot[card], facts.slot[table.support[card]]
    parts[2], parts[3], parts[4] = facts.slot[landing], source, destination
    carried = count_bits(t.carried_cards(table, card, source))
    bits = 1 << (2 + (landing >= CARDS) + (landing >= BASE)) | (carried > 1) << 5
    if source == t.TO_FOUNDATION:  # Such a card is not listed, so say here why it might be wanted.
        bits |= 1 << 6
        for builder in t.BUILDERS[card]:
            bits |= (BUILDER_FACTS[facts.standing[builder]] >> _BUILDERS) << 7
    return bits
