"""`random`: any allowed action, with equal chances."""

from typing import Any

import numpy as np

from easthaven_agents.players.base import Actions, Agent
from easthaven_env.engine.chance import below, hash_bytes, list_allowed
from easthaven_env.engine.jit import (
    ByteRows,
    Ints,
    Shorts,
    kernel,
)
from easthaven_env.engine.table import ACTIONS, TableArray
from easthaven_env.game.observation import Observation
from easthaven_env.game.position import Tables


@kernel
def _choose(
    tables: TableArray, masks: ByteRows, seed: np.uint64, allowed: Shorts, out: Ints
) -> None:
    for row in range(len(out)):
        count = list_allowed(masks[row], allowed)
        out[row] = allowed[below(hash_bytes(masks[row], seed ^ tables[row].key), count)]


class RandomAgent(Agent):
    name = "random"

    def choose(self, observations: Any, tables: Tables, masks: Observation, out: Actions) -> None:
        _choose(tables, masks, self.seed, np.empty(ACTIONS, np.uint16), out)
