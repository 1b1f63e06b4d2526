"""The card network as a MaskablePPO policy, and a rollout buffer with small masks."""

from typing import Any

import numpy as np
from sb3_contrib.common.maskable.buffers import MaskableRolloutBuffer
from sb3_contrib.common.maskable.distributions import MaskableDistribution
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from stable_baselines3.common.buffers import RolloutBuffer
from torch import Tensor

from easthaven_agents.kernels.network import POLICY_SHAPES
from easthaven_agents.training.network import MASKED, CardNetwork, Encoded
from easthaven_env import ACTIONS, OBSERVATION_SIZE
from easthaven_env.game.observation import byte_rows, read_tables


def _numpy(values: Any) -> Any:
    return values.cpu().numpy() if isinstance(values, Tensor) else np.asarray(values)


class CardPolicy(MaskableActorCriticPolicy):
    """`MaskablePPO(CardPolicy, env)`. It takes observations as they are, never normalised."""

    def __init__(self, *args: Any, reveal: bool = False, **kwargs: Any) -> None:
        self.reveal = reveal
        super().__init__(*args, **kwargs)

    def _get_constructor_parameters(self) -> dict[str, Any]:
        return super()._get_constructor_parameters() | {"reveal": self.reveal}

    def _build(self, lr_schedule: Any) -> None:
        self.network = CardNetwork(POLICY_SHAPES)
        options = self.optimizer_kwargs | {"lr": lr_schedule(1)}
        self.optimizer = self.optimizer_class(self.parameters(), **options)

    def _encode(self, obs: Any) -> Encoded:
        rows = byte_rows("observations", _numpy(obs), OBSERVATION_SIZE)
        return self.network.encode(read_tables(rows), rows if self.reveal else rows[:0])

    def _score(self, encoded: Encoded, masks: Any) -> tuple[Tensor, Tensor]:
        masks = np.ones((len(encoded.tables), ACTIONS), np.bool_) if masks is None else masks
        rows = byte_rows("masks", _numpy(masks).reshape(-1, ACTIONS), ACTIONS)
        actions, logits = self.network.score(encoded, rows)
        return actions, logits.log_softmax(1)

    def forward(
        self, obs: Tensor, deterministic: bool = False, action_masks: Any = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        encoded = self._encode(obs)
        actions, log_probs = self._score(encoded, action_masks)
        picks = log_probs.argmax(1, True) if deterministic else log_probs.exp().multinomial(1)
        value = self.network.value(encoded)
        return actions.gather(1, picks).flatten(), value, log_probs.gather(1, picks).flatten()

    def evaluate_actions(
        self, obs: Tensor, actions: Tensor, action_masks: Any = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        encoded = self._encode(obs)
        allowed, log_probs = self._score(encoded, action_masks)
        taken = log_probs.masked_fill(allowed != actions.view(-1, 1), MASKED).max(1).values
        return self.network.value(encoded), taken, -(log_probs.exp() * log_probs).sum(1)

    def predict_values(self, obs: Any) -> Tensor:
        return self.network.value(self._encode(obs))

    def get_distribution(self, obs: Any, action_masks: Any = None) -> MaskableDistribution:
        actions, log_probs = self._score(self._encode(obs), action_masks)
        # Padding, which is -1, lands in a first column that is then dropped.
        logits = log_probs.new_full((len(actions), 1 + ACTIONS), MASKED)
        return self.action_dist.proba_distribution(logits.scatter(1, actions + 1, log_probs)[:, 1:])


class SmallMaskBuffer(MaskableRolloutBuffer):
    """Keeps masks as bools, a quarter the size of the stock buffer's floats."""

    def reset(self) -> None:
        self.mask_dims = ACTIONS
        self.action_masks = np.ones((self.buffer_size, self.n_envs, ACTIONS), np.bool_)
        RolloutBuffer.reset(self)
