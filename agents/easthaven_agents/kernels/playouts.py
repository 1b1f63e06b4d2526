"""Whole games played from exit to exit, with no environment in between."""

import numpy as np

from easthaven_agents.kernels import exits as x
from easthaven_agents.kernels.lines import first_step
from easthaven_env.engine import table as t
from easthaven_env.engine.chance import lay_out_number
from easthaven_env.engine.jit import kernel
from easthaven_env.engine.machine import copy
from easthaven_env.engine.table import Array

MAX_EXITS = 19  # Fourteen flips and five deals.
ANY_MOVE = np.ones(t.ACTIONS, np.uint8)


@kernel
def self_play(
    numbers: Array,
    rules: Array,
    budget: int,
    weights: Array,
    learned: bool,
    scratch: Array,
    chosen: Array,
    chances: Array,
    counts: Array,
) -> None:
    """Play numbered deals. Record each game's exits and their chances, then 1 for a win or 0."""
    exits = scratch[0]
    for game in range(len(numbers)):
        table = exits.tables[x.MAX_NODES]
        lay_out_number(table, numbers[game])
        table.rules = rules[game]
        count = 0
        while True:
            node = x.search(
                exits, table, ANY_MOVE, x.late_budget(table, budget), weights[0], learned
            )
            chances[game, count] = x.chance_of(exits, node)
            if node < 0 or t.is_won(exits.tables[node]):
                break
            copy(chosen[game, count], exits.tables[node])
            first_step(exits, node, ANY_MOVE, table)
            count += 1
            x.take_exit(table)
        counts[game] = count
