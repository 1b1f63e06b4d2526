"""Best-first search with all cards known. Order affects only speed: no position is ever dropped."""

from typing import Annotated, Any

import numpy as np

from easthaven_env.engine import pruning as p
from easthaven_env.engine import table as t
from easthaven_env.engine.jit import Array, Ints, Words, inline, kernel, routine
from easthaven_env.engine.machine import as_int, copy, count_bits, prefetch
from easthaven_env.engine.table import ACTIONS, CARDS, CLUBS, COLUMNS, TABLE, Table, TableArray

STAGES = 6  # One queue for each number of deals left.
MAX_COST = 255
COSTS = 2 * (MAX_COST + 1)

NODE = np.dtype(
    [
        ("foundation", np.int64),
        ("key", np.uint64),
        ("parent", np.int32),
        ("next", np.int32),  # In its queue.
        ("action", np.uint16),
        ("support", np.uint8, CARDS),
        ("top", np.uint8, COLUMNS),
        ("face_down", np.uint8, COLUMNS),
        ("stock", np.uint8),
    ],
    align=True,
)
SEARCH = np.dtype(
    [
        ("table", TABLE),
        ("children", TABLE, ACTIONS),
        ("keys", np.uint64, ACTIONS),
        ("moves", np.uint16, ACTIONS),
        ("heads", np.int32, (STAGES, COSTS)),
        ("cheapest", np.int64, STAGES),
        ("waiting", np.int64, STAGES),
        ("nodes", np.int64),
        ("seen", np.int64),
        ("turn", np.int64),
        ("pruning", np.int64),
        ("links", np.int64, (STAGES, MAX_COST // 4 + 1, t.SUPPORTS)),
    ],
    align=True,
)
Search = Any
SearchArray = Annotated[Any, SEARCH, 1]
NodeArray = Annotated[Any, NODE, 1]
RUNNING, WON, EXHAUSTED, NO_NODES, NO_SLOTS = range(5)


@inline
def _slot(keys: Array, key: np.uint64) -> np.uint64:
    """Where a key is, or would go, in an open-addressed set. 0 marks a free slot."""
    last = np.uint64(len(keys) - 1)
    slot = (key >> np.uint64(24)) & last
    while keys[slot] and keys[slot] != key:
        slot = (slot + np.uint64(1)) & last
    return slot


@inline
def _is_new(seen: Array, key: np.uint64) -> bool:
    """Add a key to a set."""
    slot = _slot(seen, key)
    if seen[slot]:
        return False
    seen[slot] = key
    return True


@kernel
def rehash(old: Words, new: Words) -> None:
    for key in old:
        if key:
            _is_new(new, key)


@inline
def _buried(card: int, above: int, heads: int) -> int:
    """Count the higher cards of its suit above a card, and the runs above it that start higher."""
    return count_bits(above & (CLUBS << (card & 3)) & -(1 << card)) + count_bits(
        heads & -(16 << (card & ~3))
    )


@routine
def _cost(table: Table) -> int:
    """A guess at the work left."""
    cost = CARDS - count_bits(table.foundation)
    stock = as_int(table.stock)
    for column in range(COLUMNS):
        card, down = as_int(table.top[column]), as_int(table.face_down[column])
        if card < CARDS:
            cost += 2 + 4 * down
            cost += 2 * (column < stock and not t.fits(table.deck[CARDS - stock + column], card))
        above = heads = 0
        while card < CARDS:
            under = as_int(table.support[card])
            misfit = not t.fits(card, under)
            cost += _buried(card, above, heads) + 4 * (misfit & (under < CARDS))
            above |= 1 << card
            heads |= misfit << card
            card = under
        for height in range(down):
            cost += _buried(as_int(table.deck[COLUMNS * height + column]), above, heads)
    return min(cost, MAX_COST)


@inline
def _is_novel(table: Table, links: Array) -> bool:
    """Whether some card lies where it has in no earlier position of about this cost."""
    fresh = 0
    for card in range(CARDS):
        fresh |= ~links[table.support[card]] & 1 << card
        links[table.support[card]] |= 1 << card
    return fresh != 0


@routine
def _push(search: Search, nodes: Array, table: Table, parent: int, action: int) -> None:
    index = search.nodes
    search.nodes += 1
    node = nodes[index]
    node.foundation, node.key, node.stock = table.foundation, table.key, table.stock
    copy(node.support, table.support)
    copy(node.top, table.top)
    copy(node.face_down, table.face_down)
    node.parent, node.action = parent, action
    stage, cost = t.deals_left(table), _cost(table)
    # Without this the search drowns in rearrangements of its best position.
    if not _is_novel(table, search.links[stage, cost // 4]):
        cost += MAX_COST + 1
    node.next = search.heads[stage, cost]
    search.heads[stage, cost] = index
    search.cheapest[stage] = min(search.cheapest[stage], cost)
    search.waiting[stage] += 1


@inline
def _pop(search: Search, nodes: Array, stage: int) -> int:
    """Load a stage's cheapest node into `search.table`, and return its index."""
    while search.heads[stage, search.cheapest[stage]] < 0:
        search.cheapest[stage] += 1
    cost = search.cheapest[stage]
    index = as_int(search.heads[stage, cost])
    node, table = nodes[index], search.table
    search.heads[stage, cost] = node.next
    search.waiting[stage] -= 1
    table.foundation, table.key, table.stock = node.foundation, node.key, node.stock
    copy(table.support, node.support)
    copy(table.top, node.top)
    copy(table.face_down, node.face_down)
    for column in range(COLUMNS):
        top = as_int(table.top[column])
        table.run[column] = t.run_ending_in(table, top) if top < CARDS else 0
    return index


@kernel
def start(searches: SearchArray, tables: TableArray, nodes: NodeArray, seen: Words) -> None:
    search = searches[0]
    copy(search.table, tables[0])
    for stage in range(STAGES):
        search.cheapest[stage] = COSTS - 1
        for cost in range(COSTS):
            search.heads[stage, cost] = -1
    search.seen += _is_new(seen, p.search_key(search.table, search.pruning))
    _push(search, nodes, search.table, -1, 0)


@kernel
def advance(searches: SearchArray, nodes: NodeArray, seen: Words, goals: Words, until: int) -> int:
    """Search until `until` positions have been seen.

    After WON, the last node is a win, or is in `goals`, a set of tables' keys.
    """
    search = searches[0]
    table, pruning = search.table, search.pruning
    idle = 0
    while search.seen < until:
        if search.nodes + ACTIONS > len(nodes):
            return NO_NODES
        if 2 * (search.seen + ACTIONS) > len(seen):
            return NO_SLOTS
        search.turn += 1
        stage = search.turn % STAGES
        if search.waiting[stage] == 0:
            idle += 1
            if idle == STAGES:
                return EXHAUSTED
            continue
        idle = 0
        parent = _pop(search, nodes, stage)
        count = p.list_moves(table, pruning, search.moves)
        # All the keys first, so that their cache misses overlap.
        for index in range(count):
            child = search.children[index]
            copy(child, table)
            t.play(child, as_int(search.moves[index]))
            key = search.keys[index] = p.search_key(child, pruning)
            prefetch(seen, 8 * (as_int(key >> np.uint64(24)) & (len(seen) - 1)))
        for index in range(count):
            child = search.children[index]
            if not _is_new(seen, search.keys[index]):
                continue
            search.seen += 1
            if pruning & p.DEADLOCK and p.is_deadlocked(child):
                continue
            _push(search, nodes, child, parent, search.moves[index])
            if t.is_won(child) or goals[_slot(goals, child.key)]:
                return WON
    return RUNNING


@kernel
def trace(searches: SearchArray, nodes: NodeArray, line: Ints) -> int:
    """Write as many as fit of the moves to the last node, last first. Return their number."""
    index, length = searches[0].nodes - 1, 0
    while index > 0:
        if length < len(line):
            line[length] = nodes[index].action
        index, length = nodes[index].parent, length + 1
    return length


@kernel
def add_line(searches: SearchArray, nodes: NodeArray, goals: Words, room: int) -> int:
    """Add the positions on the way to the last node to a set. Return the room that is left."""
    index = searches[0].nodes - 1
    while index >= 0 and room:
        room -= _is_new(goals, nodes[index].key)
        index = nodes[index].parent
    return room


@kernel
def shorten(searches: SearchArray, tables: TableArray, line: Ints, keys: Words) -> int:
    """Skip every stretch of a line that one move can replace. Return the new length."""
    search = searches[0]
    table, child = search.table, search.children[0]
    copy(table, tables[0])
    for index in range(len(line)):
        t.play(table, line[index])
        keys[index] = table.key
    copy(table, tables[0])
    length = index = 0
    while index < len(line):
        best = line[index]
        for action in search.moves[: t.list_card_moves(table, search.moves)]:
            copy(child, table)
            t.play(child, as_int(action))
            for later in range(len(line) - 1, index, -1):
                if keys[later] == child.key:
                    best, index = as_int(action), later
                    break
        t.play(table, best)
        line[length] = best
        length, index = length + 1, index + 1
    return length
