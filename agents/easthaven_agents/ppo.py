"""`ppo`: a trained MaskablePPO network, with no search. Playing needs no torch."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from easthaven_agents.agent import Actions, Agent
from easthaven_agents.checkpoint import SHIPPED, Checkpoint
from easthaven_agents.kernels.network import LAYERS, POLICY_SHAPES, score_actions
from easthaven_env import ACTIONS, OBSERVATION_SIZE, EasthavenError, views
from easthaven_env._plumbing.checks import brief, switch
from easthaven_env._plumbing.files import PathLike
from easthaven_env.engine.chance import hash_bytes
from easthaven_env.engine.jit import kernel
from easthaven_env.engine.observe import PLACE
from easthaven_env.engine.table import Array
from easthaven_env.game.observation import Observation, byte_rows
from easthaven_env.game.position import Tables

MLP_WIDTH = 128
_MLP_LAYERS = {
    "mlp_extractor.policy_net.0": (MLP_WIDTH, OBSERVATION_SIZE),
    "mlp_extractor.policy_net.2": (MLP_WIDTH, MLP_WIDTH),
    "action_net": (ACTIONS, MLP_WIDTH),
}


@kernel
def _draw(tables: Array, masks: Array, seed: np.uint64, out: Array) -> None:
    """A number between 0 and 1 for each row, fixed by the row and the seed."""
    for row in range(len(out)):
        bits = hash_bytes(masks[row], seed ^ tables[row].key)
        out[row] = (np.float64(bits >> np.uint64(12)) + 0.5) / 2.0**52


class PpoAgent(Agent):
    """Takes the likeliest action or, with `sample=True`, draws one from the policy."""

    name = "ppo"

    def __init__(
        self, seed: int = 0, sample: bool = False, path: PathLike = SHIPPED / "ppo.npz"
    ) -> None:
        super().__init__(seed)
        self.sample = switch("sample", sample)
        checkpoint = Checkpoint.load(path)
        self._reveal = checkpoint.header["settings"].get("reveal") is True
        self._network = checkpoint.header.get("network")
        if self._network == "cards":
            self._weights = checkpoint.card_weights(POLICY_SHAPES)
        elif self._network == "mlp":
            self._layers = [
                (checkpoint.array(f"{n}.weight", shape), checkpoint.array(f"{n}.bias", shape[:1]))
                for n, shape in _MLP_LAYERS.items()
            ]
        else:
            raise EasthavenError(f"{path} holds a {brief(self._network)} network, not a policy")

    def logits(self, observations: Any, tables: Tables, masks: Observation) -> NDArray[np.float64]:
        rows = byte_rows("observations", observations, OBSERVATION_SIZE)
        if self._reveal and not views(rows).cards[:, :, PLACE].all():
            raise EasthavenError("these weights were trained with reveal=True and need it to play")
        logits = np.zeros(masks.shape)
        if self._network == "cards":
            revealed = rows if self._reveal else rows[:0]
            score_actions(tables, revealed, masks, self._weights, np.zeros(1, LAYERS), logits)
        else:
            hidden = rows.astype(np.float64)
            for weight, bias in self._layers:
                logits = hidden @ weight.T + bias
                hidden = np.tanh(logits)
        return np.where(masks, np.nan_to_num(logits), -np.inf)

    def choose(self, observations: Any, tables: Tables, masks: Observation, out: Actions) -> None:
        logits = self.logits(observations, tables, masks)
        if not self.sample:
            out[:] = logits.argmax(axis=1)
            return
        running = np.exp(logits - logits.max(axis=1, keepdims=True)).cumsum(axis=1)
        draws = np.empty(len(out))
        _draw(tables, masks, self.seed, draws)
        out[:] = (running >= draws[:, None] * running[:, -1:]).argmax(axis=1)
