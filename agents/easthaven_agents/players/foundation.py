"""`foundation`: a card to a foundation if it can, else a random move other than `resign`."""

from typing import Any

import numpy as np

from easthaven_agents.players.base import Actions
from easthaven_agents.players.random import RandomAgent
from easthaven_env.engine.table import ACTIONS, DESTINATIONS, RESIGN, TO_FOUNDATION
from easthaven_env.game.observation import Observation
from easthaven_env.game.position import Tables

_TO_FOUNDATION = np.arange(ACTIONS) % DESTINATIONS == TO_FOUNDATION
_PLAYS_ON = np.arange(ACTIONS) != RESIGN


class FoundationAgent(RandomAgent):
    name = "foundation"

    def choose(self, observations: Any, tables: Tables, masks: Observation, out: Actions) -> None:
        allowed = masks != 0
        for preferred in _PLAYS_ON, _TO_FOUNDATION:
            fewer = allowed & preferred
            allowed = np.where(fewer.any(axis=1, keepdims=True), fewer, allowed)
        super().choose(observations, tables, allowed.view(np.uint8), out)
