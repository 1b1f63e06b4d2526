"""The card network's weights as torch parameters. Compiled kernels do the arithmetic."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from easthaven_agents.networks.compiled import features as f
from easthaven_agents.networks.compiled.card_pass import CardPass
from easthaven_agents.networks.compiled.weights import OUTLOOK_SHAPES, pack_weights
from easthaven_env.game.observation import Observation
from easthaven_env.game.position import Tables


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
