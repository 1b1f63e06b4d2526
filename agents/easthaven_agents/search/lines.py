"""The line of moves to an exit, less those that can wait until its flip has been seen.

A move that can still be made after the flip loses nothing by waiting, and may prove unwanted.
"""

from easthaven_agents.search.exits import MAX_NODES, Exits
from easthaven_agents.search.surveys import pending_flip
from easthaven_env.engine import table as t
from easthaven_env.engine.jit import Array, routine
from easthaven_env.engine.machine import as_int, copy, lowest_bit
from easthaven_env.engine.table import Table

_LONGEST = 40  # A longer line is played as it was found.


@routine
def _replay(table: Table, line: Array, length: int, chosen: int) -> bool:
    """Make the moves whose bits are set in `chosen`, and return whether all were legal.

    A column that waits for its flip takes no card.
    """
    for index in range(length):
        if chosen >> index & 1:
            if not t.is_legal(table, line[index]):
                return False
            t.move(table, line[index])
    return True


@routine
def first_step(exits: Exits, node: int, mask: Array, reached: Table) -> int:
    """The first move towards an exit. `reached` gets the position where chance will then act."""
    goal, table, line = exits.tables[node], exits.tables[MAX_NODES + 1], exits.fillers
    first, length = t.DEAL, 0
    while node:  # Last move first.
        first = line[min(length, _LONGEST)] = as_int(exits.action[node])
        node, length = as_int(exits.parent[node]), length + 1
    copy(reached, goal)
    if pending_flip(goal) < 0 or length > _LONGEST:
        return first
    for index in range(length // 2):
        line[index], line[length - 1 - index] = line[length - 1 - index], line[index]
    needed = (1 << length) - 1
    for index in range(length - 2, -1, -1):
        fewer = needed ^ 1 << index
        opening = as_int(line[lowest_bit(fewer)])
        copy(table, exits.tables[0])
        legal = mask[opening] and _replay(table, line, length, fewer) and pending_flip(table) >= 0
        if legal and _replay(table, line, length, ~fewer) and table.key == goal.key:
            needed, first = fewer, opening
    copy(reached, exits.tables[0])
    _replay(reached, line, length, needed)
    return first
