"""`planner`: search the moves that reveal nothing for the best flip, else the best deal."""

from typing import Any

import numpy as np

from easthaven_agents.agent import Actions, Agent, check_budget
from easthaven_agents.kernels.choices import plan
from easthaven_agents.kernels.exits import workspace
from easthaven_agents.kernels.network import WEIGHTS
from easthaven_env.game.observation import Observation
from easthaven_env.game.position import Tables

POSITIONS = 1000


class PlannerAgent(Agent):
    name = "planner"

    def __init__(self, seed: int = 0, budget: float = 1.0) -> None:
        super().__init__(seed)
        self._positions = round(POSITIONS * check_budget(budget))

    def choose(self, observations: Any, tables: Tables, masks: Observation, out: Actions) -> None:
        plan(tables, masks, self._positions, np.zeros(1, WEIGHTS), workspace(), out)
