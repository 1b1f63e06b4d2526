"""`network`: a trained policy network, with no search. Playing needs no torch."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from easthaven_agents.checkpoint import SHIPPED, Checkpoint
from easthaven_agents.core.network import POLICY_SHAPES, stored_weights
from easthaven_agents.core.passes import CardPass
from easthaven_agents.core.players import Actions, Agent, draw_shares, shows_every_card
from easthaven_agents.players import portable
from easthaven_env import ACTIONS, OBSERVATION_SIZE, EasthavenError
from easthaven_env._util.checks import brief, switch
from easthaven_env._util.files import PathLike
from easthaven_env.evaluation.identity import digest
from easthaven_env.game.observation import Observation, byte_rows
from easthaven_env.game.position import Tables

MLP_WIDTH = 128
_MLP_LAYERS = {
    "mlp_extractor.policy_net.0": (MLP_WIDTH, OBSERVATION_SIZE),
    "mlp_extractor.policy_net.2": (MLP_WIDTH, MLP_WIDTH),
    "action_net": (ACTIONS, MLP_WIDTH),
}


class _FlatPlayer:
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


class NetworkAgent(Agent):
    """Takes the most probable action or, with `sample=True`, draws one from the policy."""

    name = "network"

    def __init__(
        self,
        seed: int = 0,
        sample: bool = False,
        path: PathLike | Checkpoint = SHIPPED / "network.npz",
    ) -> None:
        super().__init__(seed)
        self.sample = switch("sample", sample)
        checkpoint = path if isinstance(path, Checkpoint) else Checkpoint.load(path)
        self._reveal = checkpoint.header["settings"].get("reveal") is True
        self.task = {} if path == SHIPPED / "network.npz" else checkpoint.task
        self._digest = digest(checkpoint.weights)
        self._network = checkpoint.header.get("network")
        if self._network == "cards":
            self._weights = stored_weights(checkpoint, POLICY_SHAPES)
        elif self._network == "torch":
            self._dense = portable.Player(checkpoint).logits
        elif self._network == "mlp":
            self._dense = _FlatPlayer(checkpoint).logits
        else:
            raise EasthavenError(
                f"{checkpoint.source} holds a {brief(self._network)} network, not a policy"
            )

    def scores(self, observations: Any, tables: Tables, masks: Observation) -> tuple[Any, Any]:
        """Actions and their logits, a row a game. A masked one has a logit of minus infinity."""
        rows = byte_rows("observations", observations, OBSERVATION_SIZE)
        if self._reveal and not shows_every_card(rows):
            raise EasthavenError("these weights were trained with reveal=True and need it to play")
        logits: Any
        if self._network == "cards":
            done = CardPass(self._weights, tables, masks, rows if self._reveal else None)
            actions, logits, allowed = done.actions, done.logits, done.actions >= 0
        else:
            actions = np.broadcast_to(np.arange(ACTIONS), masks.shape)
            logits, allowed = self._dense(rows), masks != 0
        return actions, np.where(allowed, np.nan_to_num(logits).astype(np.float64), -np.inf)

    def identity(self) -> dict[str, Any]:
        own = {"weights": self._digest, "reveal": self._reveal, "sample": self.sample}
        return own | ({"seed": int(self.seed)} if self.sample else {})

    def choose(self, observations: Any, tables: Tables, masks: Observation, out: Actions) -> None:
        actions, scores = self.scores(observations, tables, masks)
        if self.sample:
            running = np.exp(scores - scores.max(axis=1, keepdims=True)).cumsum(axis=1)
            draws = np.empty(len(out))
            draw_shares(tables, masks, self.seed, draws)
            scores = running >= draws[:, None] * running[:, -1:]
        out[:] = actions[np.arange(len(out)), scores.argmax(axis=1)]
