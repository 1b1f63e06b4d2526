"""Facts about what could come free, if no move ever used a place up.

Cards leave in waves: a card in an open run leaves once a card that it builds on, or its
foundation, could be reached, and that exposes the card beneath. The waves run first on the visible
cards, then as if every unseen card were at hand. Empty columns are never used, so a card that
still stays is one that needs an empty column.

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

from easthaven_agents.core.vectors import bit_of_each
from easthaven_env.engine import table as t
from easthaven_env.engine.jit import inline, routine
from easthaven_env.engine.machine import as_int, count_bits, lowest_bit
from easthaven_env.engine.pruning import parents_of
from easthaven_env.engine.table import ALL_CARDS, CARDS, COLUMNS, Table, builders_of

CARD_OUTLOOK, TABLE_OUTLOOK = 33, 61
Facts = Any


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
def describe_outlook(table: Table, facts: Facts, unseen: int, heads: int) -> None:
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
