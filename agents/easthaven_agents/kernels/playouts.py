"""Whole games played from exit to exit, with no environment in between."""

import numpy as np

from easthaven_agents.kernels import exits as x
from easthaven_agents.kernels.exits import Exits
from easthaven_agents.kernels.lines import first_step
from easthaven_agents.kernels.network import Weights
from easthaven_env.engine import table as t
from easthaven_env.engine.chance import lay_out_number, mix
from easthaven_env.engine.jit import Array, inline, kernel, routine
from easthaven_env.engine.machine import as_int, copy
from easthaven_env.engine.table import COLUMNS, Table

MAX_EXITS = 19  # Fourteen flips and five deals.
ANY_MOVE = np.ones(t.ACTIONS, np.uint8)
_CLOSE, _JITTER = 0.5, 0.3  # In log-odds: how far a sibling may trail, and how much is chance.

# The exit that was chosen and, to learn what sets it apart, one that nearly was.
NO_SIBLING, OTHER_CARDS, SAME_CARDS = range(3)
CHOICE = np.dtype(
    [
        ("exits", t.TABLE, 2),
        ("chances", np.float32, 2),  # Of a win, by a search after chance has acted on each.
        ("sibling", np.int64),  # What chance showed it.
    ],
    align=True,
)


@routine
def _pick_sibling(exits: Exits, best: int, seed: np.uint64) -> int:
    sibling, most = -1, exits.worth[best] - _CLOSE
    for node in range(exits.count):
        worth = exits.worth[node]
        # Equal worth marks the same exit with its columns in another order.
        if worth + _JITTER > most and abs(worth - exits.worth[best]) > 1e-5:
            worth += _JITTER * (mix(exits.tables[node].key + seed) >> np.uint64(11)) / 2.0**53
            if worth > most:
                sibling, most = node, worth
    return sibling


@inline
def _share_cards(table: Table, other: Table) -> bool:
    """Make chance show `other` the cards that it will show `table`, unless only one flips."""
    ours, theirs = x.pending_flip(table), x.pending_flip(other)
    if ours >= 0 and theirs >= 0:
        ours += COLUMNS * (as_int(table.face_down[ours]) - 1)
        theirs += COLUMNS * (as_int(other.face_down[theirs]) - 1)
        other.deck[ours], other.deck[theirs] = other.deck[theirs], other.deck[ours]
    return (ours >= 0) == (theirs >= 0)


@inline
def _search(exits: Exits, table: Table, budget: int, weights: Weights, learned: bool) -> int:
    return x.search(exits, table, ANY_MOVE, x.late_budget(table, budget), weights, learned)


@kernel
def self_play(
    numbers: Array, rules: Array, budget: int, weights: Array, learned: bool, scratch: Array,
    choices: Array, counts: Array,
) -> None:  # fmt: skip
    """Play numbered deals, and write each game's choices. The last one's chance is the result."""
    exits, table, other = scratch[0], scratch[0].tables[x.MAX_NODES], scratch[1].tables[x.MAX_NODES]
    for game in range(len(numbers)):
        lay_out_number(table, numbers[game])
        table.rules = rules[game]
        node, count = _search(exits, table, budget, weights[0], learned), 0
        while node >= 0 and not t.is_won(exits.tables[node]):
            choice, count = choices[game, count], count + 1
            sibling = _pick_sibling(exits, node, numbers[game]) if learned else -1
            copy(choice.exits[0], exits.tables[node])
            first_step(exits, node, ANY_MOVE, table)
            choice.sibling = NO_SIBLING
            if sibling >= 0:
                copy(choice.exits[1], exits.tables[sibling])
                first_step(exits, sibling, ANY_MOVE, other)
                choice.sibling = SAME_CARDS if _share_cards(table, other) else OTHER_CARDS
            differs = sibling >= 0 and other.key != table.key  # Else only in moves that wait.
            if differs:
                x.take_exit(other)
                choice.chances[1] = x.chance_of(
                    exits, _search(exits, other, budget, weights[0], learned)
                )
            x.take_exit(table)
            node = _search(exits, table, budget, weights[0], learned)
            choice.chances[0] = x.chance_of(exits, node)
            if not differs:
                choice.chances[1] = choice.chances[0]
        counts[game] = count
