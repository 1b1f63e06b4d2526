"""One move from the planner or the expert: search, pick an exit, take its first step."""

import numpy as np

from easthaven_agents.kernels import exits as x
from easthaven_agents.kernels.exits import Exits
from easthaven_agents.kernels.network import Weights
from easthaven_agents.kernels.playouts import ANY_MOVE
from easthaven_env.engine import table as t
from easthaven_env.engine.chance import GAMMA, list_allowed, mix, redraw
from easthaven_env.engine.jit import inline, kernel, routine
from easthaven_env.engine.machine import as_int, copy, count_bits
from easthaven_env.engine.table import CARDS, COLUMNS, Array, Table

MAX_RIVALS = 16
MEMO = np.dtype([("key", np.uint64), ("chance", np.float64)])
EFFORT = np.dtype(
    [
        ("seed", np.uint64),
        ("search", np.int64),  # Work for the search from the real position.
        ("rivals", np.int64),  # Exits that may be looked beyond.
        ("margin", np.float64),  # How far below the best chance a rival may be.
        ("redraws", np.int64),
        ("redraw_search", np.int64),  # Work for each search after a redraw.
        ("nodes", np.int64, MAX_RIVALS),
    ],
    align=True,
)


@routine
def _forced_action(table: Table, mask: Array, moves: Array) -> int:
    """The one move worth making, or -1 if there is a choice."""
    count = x.first_moves(table, mask, moves)
    if count == 0:
        return t.RESIGN if mask[t.RESIGN] else _any_action(mask, moves)
    # With the stock gone, even an only move is pointless unless it leads to an exit.
    return (
        as_int(moves[0]) if count == 1 and (table.stock or moves[0] & 7 == t.TO_FOUNDATION) else -1
    )


@inline
def _any_action(mask: Array, moves: Array) -> int:
    return as_int(moves[list_allowed(mask, moves) - 1])


@kernel
def plan(
    tables: Array, masks: Array, budget: int, weights: Array, scratch: Array, out: Array
) -> None:
    exits = scratch[0]
    for row in range(len(tables)):
        out[row] = _forced_action(tables[row], masks[row], exits.moves)
        if out[row] < 0:
            node = x.search(exits, tables[row], masks[row], budget, weights[0], False)
            out[row] = (
                x.first_action(exits, node) if node >= 0 else _any_action(masks[row], exits.moves)
            )


@inline
def _unseen_cards(table: Table) -> int:
    cards = 0
    for card in range(CARDS):
        cards |= (table.support[card] == t.UNSEEN) << card
    return cards


@inline
def _rotate_unseen(table: Table) -> None:
    """Pass every unseen card on to the next hidden place."""
    first = previous = -1
    for slot in range(CARDS):
        if t.is_hidden(table, slot):
            if first < 0:
                first = as_int(table.deck[slot])
            else:
                table.deck[previous] = table.deck[slot]
            previous = slot
    table.deck[previous] = first


@routine
def _look_beyond(
    start: Table, prior: float, effort: Array, weights: Weights, exits: Exits
) -> float:
    """A better estimate of an exit's chance: let chance act, search again, and average.

    Each shuffle is used in all its rotations, so that every card meets every place equally often.
    One shuffle therefore covers a flip exactly.
    """
    drawn, table = exits.tables[x.MAX_NODES], exits.tables[x.MAX_NODES + 1]
    unseen = _unseen_cards(start)
    turns = count_bits(unseen)
    flips = x.pending_flip(start) >= 0
    shuffles = 1 if flips else (effort.redraws + turns - 1) // turns
    # Rivals have the same unseen cards, hence the same redraws: much of their luck cancels.
    counter = mix(effort.seed ^ mix(np.uint64(unseen)))
    total = 0.0
    copy(drawn, start)
    for _ in range(shuffles):
        counter += GAMMA
        redraw(drawn, counter)
        for _ in range(turns):
            _rotate_unseen(drawn)
            copy(table, drawn)
            x.take_exit(table)
            node = x.search(exits, table, ANY_MOVE, effort.redraw_search, weights, True)
            total += x.chance_of(exits, node)
    # The network's own estimate is worth about as much as 24 noisy redraws.
    samples = shuffles * turns
    weight = 0.1 * samples if flips else 24.0
    return (total + weight * prior) / (samples + weight)


@inline
def _memo_key(table: Table) -> np.uint64:
    rest = as_int(table.rules)
    for column in range(COLUMNS):
        rest = 4 * rest + as_int(table.face_down[column])
    return table.key ^ mix(np.uint64(rest) + GAMMA)


@routine
def _list_rivals(exits: Exits, best: int, effort: Array) -> int:
    """List the best few exits. Return how many, or 1 if they all begin with the same move."""
    effort.nodes[0] = best
    floor = x.chance_of(exits, best) - effort.margin
    count, differ = 1, False
    while count < effort.rivals:
        rival = -1
        for node in range(exits.count):
            if exits.worth[node] > (exits.worth[rival] if rival >= 0 else x.NO_EXIT):
                listed = False
                for index in range(count):
                    # Equal worth marks the same exit with its columns in another order.
                    listed |= abs(exits.worth[node] - exits.worth[effort.nodes[index]]) < 1e-4
                rival = rival if listed else node
        if rival < 0 or x.chance_of(exits, rival) < floor:
            break
        differ |= x.first_action(exits, rival) != x.first_action(exits, best)
        effort.nodes[count] = rival
        count += 1
    return count if differ else 1


@routine
def _best_exit(
    table: Table, mask: Array, effort: Array, weights: Weights, scratch: Array, memo: Array
) -> int:
    exits = scratch[0]
    best = x.search(exits, table, mask, effort.search, weights, True)
    if best < 0 or not 0.003 < x.chance_of(exits, best) < 0.997:
        return best
    count = _list_rivals(exits, best, effort)
    most = -1.0
    for index in range(count if count > 1 else 0):
        node = effort.nodes[index]
        # The look depends only on the exit and the seed, so the memo changes no result.
        key = _memo_key(exits.tables[node])
        entry = memo[(key >> np.uint64(20)) % np.uint64(len(memo))]
        if entry.key != key:
            entry.chance = _look_beyond(
                exits.tables[node], x.chance_of(exits, node), effort, weights, scratch[1]
            )
            entry.key = key
        chance = entry.chance - 1e-5 * exits.depth[node]
        if chance > most:
            best, most = node, chance
    return best


@kernel
def deliberate(
    tables: Array, masks: Array, efforts: Array, weights: Array, scratch: Array, memo: Array,
    out: Array,
) -> None:  # fmt: skip
    exits = scratch[0]
    for row in range(len(tables)):
        out[row] = _forced_action(tables[row], masks[row], exits.moves)
        if out[row] < 0:
            node = _best_exit(tables[row], masks[row], efforts[0], weights[0], scratch, memo)
            out[row] = (
                x.first_action(exits, node) if node >= 0 else _any_action(masks[row], exits.moves)
            )
