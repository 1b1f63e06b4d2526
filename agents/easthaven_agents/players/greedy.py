"""`greedy`: the usual advice to human players, one move at a time."""

from typing import Any

import numpy as np

from easthaven_agents.players.base import Actions, Agent
from easthaven_agents.players.habits import choose_greedily
from easthaven_env.engine import table as t
from easthaven_env.game.observation import Observation
from easthaven_env.game.position import Tables


class GreedyAgent(Agent):
    name = "greedy"

    def choose(self, observations: Any, tables: Tables, masks: Observation, out: Actions) -> None:
        choose_greedily(tables, masks, np.empty(t.ACTIONS, np.uint16), out)
