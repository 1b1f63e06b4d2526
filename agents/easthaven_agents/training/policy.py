"""The card network as torch parameters and as a MaskablePPO policy. Kernels do its arithmetic."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from sb3_contrib.common.maskable.buffers import MaskableRolloutBuffer
from sb3_contrib.common.maskable.distributions import MaskableDistribution
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from stable_baselines3.common.buffers import RolloutBuffer
from torch import Tensor, nn

from easthaven_agents.core import features as f
from easthaven_agents.core.network import OUTLOOK_SHAPES, POLICY_SHAPES, pack_weights
from easthaven_agents.core.passes import MASKED, CardPass
from easthaven_env import ACTIONS, OBSERVATION_SIZE, EasthavenError
from easthaven_env._util.checks import switch, whole_number
from easthaven_env.game.observation import Observation, byte_rows, read_tables
from easthaven_env.game.position import Tables

__all__ = ["CardPolicy", "SmallMaskBuffer"]


class _Differentiable(torch.autograd.Function):
    """Ties a finished pass to the parameters that it used."""

    @staticmethod
    def forward(ctx: Any, done: CardPass, names: list[str], *weights: Tensor) -> Any:
        ctx.done, ctx.names = done, names
        return torch.from_numpy(done.values), torch.from_numpy(done.logits)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, d_values: Tensor, d_logits: Tensor) -> Any:
        gradients = ctx.done.gradients(d_values.numpy(), d_logits.numpy())
        return None, None, *(torch.from_numpy(gradients[name]) for name in ctx.names)


class CardNetwork(nn.ParameterDict):
    """Weights named and shaped by `VALUE_SHAPES`, or by `POLICY_SHAPES` to score moves too."""

    threads: int

    def __init__(self, shapes: Mapping[str, tuple[int, int]], threads: int = 1) -> None:
        super().__init__()
        for name, shape in shapes.items():
            scale = {"facts": 0.15, "bias": 0.0}.get(name.split("_")[1], shape[0] ** -0.5)
            if name in ("column_cards", "whole_columns", "value_out"):
                scale *= 0.5  # Their inputs are sums.
            self[name] = nn.Parameter(
                torch.randn(shape) * scale * (0.1 if name == "score_out" else 1)
            )
        for name, shape in OUTLOOK_SHAPES.items():  # Last, where an older optimiser has none.
            self[name] = nn.Parameter(torch.zeros(shape))
        with torch.no_grad():
            self["column_facts"][f.COLUMN_RULES] = self["whole_facts"][f.TABLE_RULES] = 0
        object.__setattr__(self, "threads", threads)

    def packed(self, stamped: bool = True) -> NDArray[np.void]:
        """A copy of the weights, as kernels take them."""
        weights: dict[str, Any] = self._parameters
        return pack_weights({name: weights[name].numpy(force=True) for name in weights}, stamped)

    def run(
        self, tables: Tables, masks: Observation | None = None, revealed: Observation | None = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The values, the allowed actions and their logits, as `CardPass` gives them."""
        weights: dict[str, Any] = self._parameters
        keep = torch.is_grad_enabled()
        done = CardPass(self.packed(stamped=False), tables, masks, revealed, keep, self.threads)
        on_cpu = [weight.cpu() for weight in weights.values()] if keep else []
        values, logits = _Differentiable.apply(done, list(weights), *on_cpu)
        device = weights["value_out"].device
        return values.to(device), torch.from_numpy(done.actions).to(device), logits.to(device)

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *rest: Any) -> None:
        for name, shape in OUTLOOK_SHAPES.items():  # A model from 0.1.0 has none.
            state.setdefault(prefix + name, torch.zeros(shape))
        super()._load_from_state_dict(state, prefix, *rest)


def _numpy(values: Any) -> Any:
    if not isinstance(values, Tensor):
        return np.asarray(values)
    # A tracer would record the kernels' results as constants. Exporters pass stand-ins.
    if torch.jit.is_tracing() or type(values) is not Tensor:
        raise EasthavenError(
            "CardPolicy runs in compiled kernels, so it cannot be traced or exported; "
            "train the network of plain torch operations instead (docs/network.md)"
        )
    return values.numpy(force=True)


def _chances(log_probs: Tensor) -> Tensor:
    return log_probs.clamp(min=-60).exp()  # `exp` is slow to underflow.


def _add_missing_parameters(optimizer: Any, state: dict[str, Any]) -> None:
    """A model from 0.1.0 lacks the last parameters, whose moments then start from zero."""
    (group,) = state["param_groups"]
    state["param_groups"] = [group | {"params": [*range(len(optimizer.param_groups[0]["params"]))]}]


class CardPolicy(MaskableActorCriticPolicy):
    """The card network for sb3-contrib: `MaskablePPO(CardPolicy, env, device="cpu")`.

    It takes observations as the environment gives them, never normalised. Its arithmetic runs in
    compiled kernels on the CPU, so a GPU only slows it, and tracing or exporting it is refused.

    Args:
        reveal: Also read the face-down cards and the next deal, for an env with `reveal=True`.
        threads: Threads for the kernels. At most two are used, and results do not depend on it.

    Give both through `policy_kwargs`. The other arguments are `MaskableActorCriticPolicy`'s.
    """

    def __init__(self, *args: Any, reveal: bool = False, threads: int = 1, **kwargs: Any) -> None:
        self.reveal = switch("reveal", reveal)
        self._threads = whole_number("threads", threads, 1, 256)
        super().__init__(*args, **kwargs)

    def _get_constructor_parameters(self) -> dict[str, Any]:
        own = {"reveal": self.reveal, "threads": self._threads}
        return super()._get_constructor_parameters() | own

    def _build(self, lr_schedule: Any) -> None:
        self.network = CardNetwork(POLICY_SHAPES, self._threads)
        options = self.optimizer_kwargs | {"lr": lr_schedule(1)}
        self.optimizer = self.optimizer_class(self.parameters(), **options)
        self.optimizer.register_load_state_dict_pre_hook(_add_missing_parameters)

    def _run(self, obs: Any, masks: Any) -> tuple[Tensor, Tensor, Tensor]:
        """Values, allowed actions and log-probabilities. Without masks, the values alone."""
        rows = byte_rows("observations", _numpy(obs), OBSERVATION_SIZE)
        if masks is not None:
            masks = byte_rows("masks", _numpy(masks).reshape(-1, ACTIONS), ACTIONS)
        shown = rows if self.reveal else None
        values, actions, logits = self.network.run(read_tables(rows), masks, shown)
        return values[:, None], actions, logits.log_softmax(1)

    def _choices(self, obs: Any, masks: Any) -> tuple[Tensor, Tensor, Tensor]:
        return self._run(obs, np.ones((len(obs), ACTIONS), np.bool_) if masks is None else masks)

    def forward(
        self, obs: Tensor, deterministic: bool = False, action_masks: Any = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """An action for each observation, its value and the action's log-probability."""
        values, actions, log_probs = self._choices(obs, action_masks)
        scores = log_probs
        if not deterministic:  # The first step at which the chances add up to a random share.
            running = _chances(log_probs.detach()).cumsum(1)
            share = (1 - torch.rand_like(values.detach())) * running[:, -1:]
            scores = (running >= share).byte()
        picks = scores.argmax(1, True)
        return actions.gather(1, picks).flatten(), values, log_probs.gather(1, picks).flatten()

    def evaluate_actions(
        self, obs: Tensor, actions: Tensor, action_masks: Any = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The values, the log-probabilities of these actions, and the policy's entropies."""
        values, allowed, log_probs = self._choices(obs, action_masks)
        taken = log_probs.masked_fill(allowed != actions.view(-1, 1), MASKED).max(1).values
        return values, taken, -(_chances(log_probs) * log_probs).sum(1)

    def predict_values(self, obs: Any) -> Tensor:
        """The value of each observation, shape (batch, 1)."""
        return self._run(obs, None)[0]

    def get_distribution(self, obs: Any, action_masks: Any = None) -> MaskableDistribution:
        """The policy over all 418 actions."""
        _, actions, log_probs = self._choices(obs, action_masks)
        # Padding, which is -1, lands in a first column that is then dropped.
        logits = log_probs.new_full((len(actions), 1 + ACTIONS), MASKED)
        return self.action_dist.proba_distribution(logits.scatter(1, actions + 1, log_probs)[:, 1:])


class SmallMaskBuffer(MaskableRolloutBuffer):
    """A `rollout_buffer_class` that keeps masks as bools, a quarter the size of the stock one's."""

    def reset(self) -> None:
        """Empty the buffer."""
        self.mask_dims = ACTIONS
        self.action_masks = np.ones((self.buffer_size, self.n_envs, ACTIONS), np.bool_)
        RolloutBuffer.reset(self)
