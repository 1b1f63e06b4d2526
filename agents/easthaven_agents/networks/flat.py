"""Stable-Baselines3's flat network, played by NumPy."""

import numpy as np
from numpy.typing import NDArray

from easthaven_agents.checkpoint import Checkpoint
from easthaven_env import ACTIONS, OBSERVATION_SIZE
from easthaven_env.game.observation import Observation

MLP_WIDTH = 128
_MLP_LAYERS = {
    "mlp_extractor.policy_net.0": (MLP_WIDTH, OBSERVATION_SIZE),
    "mlp_extractor.policy_net.2": (MLP_WIDTH, MLP_WIDTH),
    "action_net": (ACTIONS, MLP_WIDTH),
}


class Player:
    def __init__(self, checkpoint: Checkpoint) -> None:
        self._layers = [
            (checkpoint.array(f"{n}.weight", shape), checkpoint.array(f"{n}.bias", shape[:1]))
            for n, shape in _MLP_LAYERS.items()
        ]

    def logits(self, rows: Observation) -> NDArray[np.float64]:
        hidden = rows.astype(np.float64)
        for weight, bias in self._layers:
            logits = hidden @ weight.T + bias
            hidden = np.tanh(logits)
        return logits
