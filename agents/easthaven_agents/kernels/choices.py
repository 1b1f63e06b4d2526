"""One move from the planner or the expert: search, pick an exit, take its first step."""

from easthaven_agents.kernels import exits as x
from easthaven_agents.kernels.lines import first_step
from easthaven_agents.kernels.rivals import best_move
from easthaven_env.engine import table as t
from easthaven_env.engine.chance import list_allowed
from easthaven_env.engine.jit import Array, inline, kernel, routine
from easthaven_env.engine.machine import as_int
from easthaven_env.engine.table import Table


@routine
def _forced_action(table: Table, mask: Array, moves: Array) -> int:
    """The one move worth making, or -1 if there is a choice."""
    count = x.first_moves(table, mask, moves)
    if count == 0:
        return t.RESIGN if mask[t.RESIGN] else _any_action(mask, moves)
    # With the stock gone, even an only move is pointless unless it leads to an exit.
    only = as_int(moves[0]) if count == 1 else -1
    return only if table.stock or t.destination_of(only) == t.TO_FOUNDATION else -1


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
            if node >= 0:
                out[row] = first_step(exits, node, masks[row], exits.tables[x.MAX_NODES])
        if out[row] < 0:
            out[row] = _any_action(masks[row], exits.moves)


@kernel
def deliberate(
    tables: Array, masks: Array, races: Array, rivals: Array, weights: Array, scratch: Array,
    out: Array,
) -> None:  # fmt: skip
    exits = scratch[0]
    for row in range(len(tables)):
        out[row] = _forced_action(tables[row], masks[row], exits.moves)
        if out[row] < 0:
            out[row] = best_move(tables[row], masks[row], races[0], rivals, weights[0], scratch)
        if out[row] < 0:
            out[row] = _any_action(masks[row], exits.moves)
