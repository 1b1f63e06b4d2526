"""`planner`: search the moves that reveal nothing for the best flip, else the best deal."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from easthaven_agents.players.base import Actions, Agent, check_budget
from easthaven_agents.search import exits as x
from easthaven_agents.search.appraise import CHOICE, ChoiceArray, Counts
from easthaven_agents.search.exits import ExitsArray
from easthaven_agents.search.lines import first_step
from easthaven_env.engine.jit import ByteRows, Bytes, Ints, kernel
from easthaven_env.engine.machine import copy
from easthaven_env.engine.table import ACTIONS, TableArray
from easthaven_env.game.observation import Observation
from easthaven_env.game.position import Tables

POSITIONS = 1000


@kernel
def _plan(tables: TableArray, masks: ByteRows, budget: int, scratch: ExitsArray, out: Ints) -> None:
    exits = scratch[0]
    for row in range(len(tables)):
        table, mask = tables[row], masks[row]
        out[row] = x.forced_action(table, mask, exits.moves)
        if out[row] < 0:
            node = x.search(exits, table, mask, budget, None)
            if node >= 0:
                out[row] = first_step(exits, node, mask, exits.tables[x.MAX_NODES])
            else:
                out[row] = x.last_resort(mask, exits.moves)


@kernel
def _plan_exits(
    tables: TableArray, budgets: Ints, mask: Bytes, scratch: ExitsArray, choices: ChoiceArray
) -> int:
    exits, count = scratch[0], 0
    for row in range(len(tables)):
        node = x.search(exits, tables[row], mask, budgets[row], None)
        if node >= 0:
            choices[count].row = row
            copy(choices[count].exit, exits.tables[node])
            first_step(exits, node, mask, choices[count].reached)
            count += 1
    return count


def plan_exits(tables: Tables, budgets: Counts) -> NDArray[np.void]:
    """The planner's `CHOICE` for each table that has an exit."""
    choices, any_move = np.zeros(len(tables), CHOICE), np.ones(ACTIONS, np.uint8)
    return choices[: _plan_exits(tables, budgets, any_move, x.workspace(), choices)]


class PlannerAgent(Agent):
    name = "planner"

    def __init__(self, seed: int = 0, budget: float = 1.0) -> None:
        super().__init__(seed)
        self._positions = round(POSITIONS * check_budget(budget))

    def choose(self, observations: Any, tables: Tables, masks: Observation, out: Actions) -> None:
        _plan(tables, masks, self._positions, x.workspace(), out)
