"""Facts as the float rows that torch trains on. Only real cards and allowed moves get a row."""

from easthaven_agents.kernels.features import describe, describe_move, describe_revealed
from easthaven_env.engine.chance import list_allowed
from easthaven_env.engine.jit import inline, kernel
from easthaven_env.engine.machine import as_int, lowest_bit
from easthaven_env.engine.table import CARDS, COLUMNS, Array


@inline
def _spell(bits: int, out: Array) -> None:
    while bits:
        out[lowest_bit(bits)] = 1
        bits &= bits - 1


@kernel
def describe_tables(tables: Array, revealed: Array, facts: Array) -> None:
    """Without `revealed` observations, only the visible cards are described."""
    for row in range(len(tables)):
        describe(tables[row], facts[row])
        if len(revealed):
            describe_revealed(tables[row], revealed[row], facts[row])


@kernel
def pack_tables(facts: Array, cards: Array, owners: Array, columns: Array, wholes: Array) -> None:
    """Fill zeroed rows. `owners` gets each card's row in `columns`."""
    count = 0
    for row in range(len(facts)):
        own = facts[row]
        for slot in range(own.count):
            _spell(own.card[slot], cards[count])
            owners[count] = COLUMNS * row + own.column_of[slot]
            count += 1
        for column in range(COLUMNS):
            _spell(own.column[column], columns[COLUMNS * row + column])
        _spell(own.table, wholes[row])


@kernel
def pack_moves(
    tables: Array,
    facts: Array,
    masks: Array,
    scratch: Array,
    moves: Array,
    links: Array,
    actions: Array,
) -> None:
    """Fill zeroed rows, one for each allowed action.

    `links` gets the rows of its three cards and two columns, counted from 1 with 0 for none,
    then its game and its place among that game's actions.
    """
    parts, allowed = scratch[:5], scratch[5:]
    count = first_card = 0
    for row in range(len(tables)):
        for place in range(list_allowed(masks[row], allowed)):
            action = as_int(allowed[place])
            _spell(describe_move(tables[row], facts[row], action, parts), moves[count])
            for part in range(3):
                links[part, count] = (1 + first_card + parts[part]) * (parts[part] < CARDS)
            for part in range(3, 5):
                links[part, count] = (1 + COLUMNS * row + parts[part]) * (parts[part] < COLUMNS)
            links[5, count], links[6, count] = row, place
            actions[row, place] = action
            count += 1
        first_card += facts[row].count
