"""`TorchNetwork` as a MaskablePPO policy."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from easthaven_agents.players.portable import WIDTH
from easthaven_agents.torch_network import TorchNetwork, draw
from easthaven_env import ACTIONS, EasthavenError
from easthaven_env._util.checks import one_of, require

if TYPE_CHECKING:
    import torch
    from sb3_contrib.common.maskable import policies
    from sb3_contrib.common.maskable.distributions import MaskableDistribution
    from torch import Tensor
else:
    torch = require("torch", "train")
    policies = require("sb3_contrib.common.maskable.policies", "train")

__all__ = ["TorchPolicy"]

_PASSED_ON = (
    "observation_space", "action_space", "lr_schedule", "optimizer_class", "optimizer_kwargs",
)  # fmt: skip


class TorchPolicy(policies.MaskableActorCriticPolicy):
    """`MaskablePPO(TorchPolicy, env)`, on any device. It takes observations never normalised.

    Args:
        *args: As for sb3-contrib's `MaskableActorCriticPolicy`, which MaskablePPO supplies.
        width: The network's width. Give it in `policy_kwargs`.
        **kwargs: `optimizer_class` and `optimizer_kwargs`.

    Attributes:
        network: The `TorchNetwork`, which holds every weight.

    Raises:
        EasthavenError: If given an option that shapes SB3's own networks, such as `net_arch`.
    """

    def __init__(self, *args: Any, width: int = WIDTH, **kwargs: Any) -> None:
        for name in kwargs:
            one_of("TorchPolicy option", name, ("width", *_PASSED_ON))
        self.width = width
        super().__init__(*args, **kwargs)

    def _get_constructor_parameters(self) -> dict[str, Any]:
        stock = super()._get_constructor_parameters()
        return {name: stock[name] for name in _PASSED_ON} | {"width": self.width}

    def _build(self, lr_schedule: Any) -> None:
        self.network = TorchNetwork(self.width)
        self.network.task = getattr(self.observation_space, "easthaven_task", {})
        options = self.optimizer_kwargs | {"lr": lr_schedule(1)}
        self.optimizer = self.optimizer_class(self.parameters(), **options)

    def _score(self, obs: Any, masks: Any = None) -> tuple[Tensor, Tensor]:
        if masks is not None:
            masks = torch.as_tensor(masks, device=obs.device).reshape(-1, ACTIONS)
        logits, values = self.network(obs, masks)
        return logits, values[:, None]

    def forward(
        self, obs: Tensor, deterministic: bool = False, action_masks: Any = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Choose actions for observations `(batch, 438)` and masks `(batch, 418)`.

        Returns:
            Actions `(batch,)`, values `(batch, 1)` and log-probabilities `(batch,)`.
        """
        logits, values = self._score(obs, action_masks)
        chances = logits.softmax(1)
        actions = logits.argmax(1) if deterministic else draw(chances)
        return actions, values, chances.gather(1, actions[:, None]).flatten().log()

    def evaluate_actions(
        self, obs: Tensor, actions: Tensor, action_masks: Any = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Score actions `(batch,)` taken at observations `(batch, 438)` with masks `(batch, 418)`.

        Returns:
            Values `(batch, 1)`, log-probabilities `(batch,)` and entropies `(batch,)`.
        """
        logits, values = self._score(obs, action_masks)
        log_chances = logits.log_softmax(1)
        taken = log_chances.gather(1, actions.view(-1, 1)).flatten()
        # Not `log_chances.exp()`, which is ten times slower where it underflows.
        return values, taken, -(logits.softmax(1) * log_chances).sum(1)

    def predict_values(self, obs: Any) -> Tensor:
        """The values `(batch, 1)` of observations `(batch, 438)`."""
        if (obs % 1).any():  # Here once a rollout, since `forward` must stay traceable.
            raise EasthavenError("TorchPolicy needs raw observations; give norm_obs=False")
        return self._score(obs)[1]

    def get_distribution(self, obs: Any, action_masks: Any = None) -> MaskableDistribution:
        """The distribution over actions for observations `(batch, 438)` and their masks."""
        return self.action_dist.proba_distribution(self._score(obs, action_masks)[0])
