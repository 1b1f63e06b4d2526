"""Search the moves that reveal nothing for the best *exit*: a flip, a deal or the win.

An exit is the position just before chance acts. No hidden card is read here.
"""

from typing import Annotated, Any

import numpy as np

from easthaven_agents.core.draws import pending_flip, visible_key
from easthaven_agents.core.network import LAYERS, Weights, value
from easthaven_env.engine import machine
from easthaven_env.engine import pruning as p
from easthaven_env.engine import table as t
from easthaven_env.engine.chance import GAMMA, list_allowed, mix
from easthaven_env.engine.jit import Array, inline, routine
from easthaven_env.engine.machine import as_int, copy, count_bits, highest_bit, lowest_bit
from easthaven_env.engine.table import ACTIONS, BASE, CARDS, COLUMNS, TABLE, Table

MAX_NODES = 8192
NETWORK_WORK = 40  # A position costs 1 to reach, and this much more to show the network.
NO_EXIT = -1e9
# Log-odds of 99.97%. Above it the nearest exit is taken: chasing the last digits never ends.
_SURE = 8.0
# What a move costs in log-odds where columns must be filled. There each search finds other ways to
# fill them, all about as good, and without a price the player goes from one to the next for ever.
FILLING_MOVE = 0.008
_LONGEST = 40  # A longer line is played as it was found.
_SLOTS = 4 * MAX_NODES
_PRUNING = p.SYMMETRY | p.SETTLED

# To a player who cannot see the stock, bare columns differ only in whether the last deal reaches
# them, which counts for little until it is near. Indexed by the deals left, then by support.
_ALIKE_KEY = np.tile(t.SUPPORT_KEY, (6, 1))
_ALIKE_KEY[:, BASE : BASE + COLUMNS] = t.SUPPORT_KEY[BASE]
_ALIKE_KEY[1:3, BASE + t.FULL_STOCK % COLUMNS : BASE + COLUMNS] = t.SUPPORT_KEY[BASE + 1]

MEMO = np.dtype([("key", np.uint64), ("value", np.float64)])
EXITS = machine.whole_lines(
    [
        ("layers", LAYERS),
        ("tables", TABLE, MAX_NODES + 2),  # The last two are for `first_step`.
        ("worth", np.float64, MAX_NODES),  # As an exit; NO_EXIT if it is none or was not judged.
        ("promise", np.float64, MAX_NODES),  # As a place to search on from.
        ("tidiness", np.float64, MAX_NODES),
        ("parent", np.int32, MAX_NODES),
        ("action", np.int32, MAX_NODES),
        ("depth", np.int32, MAX_NODES),
        ("slot", np.int32, MAX_NODES),
        ("shape", np.uint64, MAX_NODES),  # A key that is blind to the order of alike columns.
        ("heap", np.int32, MAX_NODES),
        ("keys", np.uint64, _SLOTS),
        ("holder", np.int32, _SLOTS),
        ("moves", np.uint16, ACTIONS),
        ("count", np.int64),
        ("waiting", np.int64),
        ("fillers", np.uint16, ACTIONS),
        ("opinions", MEMO, 2**19),  # Searches beyond rival exits meet many of the same positions.
    ]
)
Exits = Any
ExitsArray = Annotated[Any, EXITS, 1]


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


@routine
def tidiness(table: Table) -> float:
    """+1 for a foundation card, +2 for an empty column, -5 for a card on one it does not fit."""
    score = count_bits(table.foundation)
    for column in range(COLUMNS):
        card = as_int(table.top[column])
        score += 2 * (BASE <= card < t.ON_FACE_DOWN)
        if card < CARDS:
            card = highest_bit(table.run[column])
            while table.support[card] < CARDS:
                score -= 5 * (not t.fits(card, table.support[card]))
                card = as_int(table.support[card])
    return np.float64(score)


@inline
def _push(exits: Exits, node: int) -> None:
    place = exits.waiting
    exits.waiting += 1
    while place and exits.promise[exits.heap[(place - 1) >> 1]] < exits.promise[node]:
        exits.heap[place] = exits.heap[(place - 1) >> 1]
        place = (place - 1) >> 1
    exits.heap[place] = node


@inline
def _pop(exits: Exits) -> int:
    best = as_int(exits.heap[0])
    exits.waiting -= 1
    last, place = exits.heap[exits.waiting], 0
    while 2 * place + 1 < exits.waiting:
        child = 2 * place + 1
        if child + 1 < exits.waiting:
            child += exits.promise[exits.heap[child + 1]] > exits.promise[exits.heap[child]]
        if exits.promise[exits.heap[child]] <= exits.promise[last]:
            break
        exits.heap[place], place = exits.heap[child], child
    exits.heap[place] = last
    return best


@routine
def _add(exits: Exits, parent: int, action: int, key: np.uint64, learned: bool) -> int:
    """Keep the table at `exits.count` unless it is known. Return its node."""
    node = exits.count
    table = exits.tables[node]
    depth = exits.depth[parent] + 1 if node else 0
    slot = as_int(key >> np.uint64(40)) % _SLOTS
    while exits.keys[slot]:
        if exits.keys[slot] == key:
            known = exits.holder[slot]
            if depth < exits.depth[known] and exits.tables[known].key == table.key:
                exits.parent[known], exits.action[known], exits.depth[known] = parent, action, depth
            return as_int(known)
        slot = (slot + 1) % _SLOTS
    exits.keys[slot], exits.holder[slot], exits.slot[node] = key, node, slot
    exits.parent[node], exits.action[node], exits.depth[node] = parent, action, depth
    exits.shape[node] = key
    exits.count += 1

    flips = pending_flip(table) >= 0
    exits.tidiness[node] = tidy = tidiness(table)
    # A guess at the change in log-odds. The last term prefers short lines.
    gain = 0.15 * (tidy - exits.tidiness[parent]) + 0.8 * flips - 0.03
    exits.promise[node] = exits.promise[parent] + gain if node else 0.0
    exits.worth[node] = NO_EXIT
    if t.is_won(table):
        exits.worth[node] = -NO_EXIT
    elif not learned and (flips or t.can_deal(table)):
        exits.worth[node] = tidy + 1000 * flips  # Any flip before any deal.
    if learned or not flips:
        _push(exits, node)
    return node


@routine
def _add_child(exits: Exits, parent: int, action: int, learned: bool) -> int:
    child, card = exits.tables[exits.count], t.card_of(action)
    copy(child, exits.tables[parent])
    t.move(child, action)
    alike = _ALIKE_KEY[t.deals_left(child)]
    change = alike[child.support[card]] - alike[exits.tables[parent].support[card]]
    return _add(exits, parent, action, exits.shape[parent] + t.CARD_KEY[card] * change, learned)


@routine
def _fill_columns(exits: Exits, node: int, mask: Array, learned: bool) -> int:
    """Go straight on to a deal or a flip. Return the last node reached.

    Filling a column looks like a loss, so a best-first search would put it off for ever.
    """
    for _ in range(COLUMNS):
        table, best, most = exits.tables[node], -1, 0
        if pending_flip(table) >= 0:
            break
        for action in exits.fillers[: t.list_card_moves(table, exits.fillers)]:
            worth = filler_worth(table, as_int(action))
            if worth > most and (node or mask[action]):
                best, most = as_int(action), worth
        if best < 0:
            break
        node = _add_child(exits, node, best, learned)
    return node


@routine
def _consult(exits: Exits, node: int, weights: Weights) -> float:
    """The network's opinion of a position. If that is an exit, this becomes its worth."""
    if weights is None:
        return 0.0
    table = exits.tables[node]
    key = mix(visible_key(table) ^ weights.stamp)
    opinion = exits.opinions[key % np.uint64(len(exits.opinions))]
    if opinion.key != key:
        opinion.key, opinion.value = key, value(table, weights, exits.layers)
    if pending_flip(table) >= 0 or t.can_deal(table):
        exits.worth[node] = opinion.value
    return opinion.value


@inline
def first_moves(table: Table, mask: Array, moves: Array) -> int:
    """The pruned moves that the mask allows or, if it allows none of them, all that it does."""
    for pruning in (_PRUNING, 0):
        count = 0
        for action in moves[: p.list_moves(table, pruning, moves)]:
            moves[count] = action
            count += mask[action] != 0
        if count:
            break
    return count


@routine
def forced_action(table: Table, mask: Array, moves: Array) -> int:
    """The one move worth making, or -1 if there is a choice."""
    count = first_moves(table, mask, moves)
    if count == 0:
        return last_resort(mask, moves)
    # With the stock gone, even an only move is pointless unless it leads to an exit.
    only = as_int(moves[0]) if count == 1 else -1
    return only if table.stock or t.destination_of(only) == t.TO_FOUNDATION else -1


@inline
def last_resort(mask: Array, moves: Array) -> int:
    """The move of a player who has found no exit: `resign`, if that is allowed."""
    return as_int(moves[list_allowed(mask, moves) - 1])


@routine
def search(exits: Exits, table: Table, mask: Array, budget: int, weights: Weights) -> int:
    """Search best first until `budget` work is done. Return the best exit's node, or -1.

    `mask` limits the first move. An exit's worth is the network's log-odds of a win. If `weights`
    is None it is the exit's tidiness, and Numba compiles no network.
    """
    learned = weights is not None
    for node in range(exits.count):
        exits.keys[exits.slot[node]] = 0
    exits.count = exits.waiting = 0
    copy(exits.tables[0], table)
    _add(exits, 0, 0, GAMMA, learned)  # Keys need only differ, so the first is arbitrary.
    work = 0
    if t.is_won(table):
        return 0
    while exits.waiting and work + exits.count < budget and exits.count + ACTIONS < MAX_NODES:
        parent = _pop(exits)
        here = exits.tables[parent]
        flips = pending_flip(here) >= 0
        if learned and (flips or here.stock):
            exits.promise[parent] = _consult(exits, parent, weights)  # Its children inherit it.
            work += NETWORK_WORK
        if flips:
            continue
        if parent:
            count = p.list_moves(here, _PRUNING, exits.moves)
        else:
            count = first_moves(here, mask, exits.moves)
        for index in range(count):
            action = as_int(exits.moves[index])
            if action != t.DEAL and not strands_the_stock(here, action):
                child = _add_child(exits, parent, action, learned)
                if t.is_won(exits.tables[child]):
                    return child
        if t.must_fill(here) and not t.can_deal(here):
            filled = _fill_columns(exits, parent, mask, learned)
            if learned and exits.worth[filled] == NO_EXIT:
                _consult(exits, filled, weights)
                work += NETWORK_WORK
    if not mask[t.DEAL]:
        exits.worth[0] = NO_EXIT
    best, most = -1, NO_EXIT / 2
    for node in range(exits.count):
        worth = min(exits.worth[node], _SURE) if learned else exits.worth[node]
        worth -= (FILLING_MOVE if learned and t.must_fill(table) else 1e-4) * exits.depth[node]
        if worth > most:
            best, most = node, worth
    return best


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
    """The first move towards an exit. `reached` gets the position where chance will then act.

    A move that can still be made after the flip is left out: it may prove unwanted.
    """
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
