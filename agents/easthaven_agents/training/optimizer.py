"""Adam in the eigenbasis of each matrix's gradients: SOAP (Vyas and others, 2024).

The card network's facts are strongly correlated, which plain Adam is slow to untangle, and its
matrices are so small that the eigenvectors cost little.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from easthaven_agents.checkpoint import Checkpoint

_MOMENTUM, _MEMORY, _FLOOR = 0.9, 0.99, 1e-8
_STEPS_A_BASIS = 25


def state_shapes(shape: tuple[int, ...], kind: str = "soap") -> dict[str, tuple[int, ...]]:
    """What an optimiser of this kind, `soap` or `adam`, keeps for a weight of this shape."""
    moments = {"step": (), "exp_avg": shape, "exp_avg_sq": shape}
    if kind == "adam":
        return moments
    rows, columns = (shape[0],) * 2, (shape[1],) * 2
    return moments | {"rows": rows, "row_basis": rows, "columns": columns, "column_basis": columns}


def stored_arrays(
    weights: dict[str, Any], optimizer: torch.optim.Optimizer, kind: str = "soap"
) -> dict[str, Any]:
    """A copy of some named weights and of their optimiser's state, for a checkpoint."""
    tensors = dict(weights)
    for name, weight in weights.items():
        for part, values in optimizer.state.get(weight, {}).items():
            tensors[f"{kind}.{part}.{name}"] = values
    return {name: tensor.numpy(force=True).copy() for name, tensor in tensors.items()}


def restore_weights(checkpoint: Checkpoint, weights: dict[str, Any]) -> None:
    for name, weight in weights.items():
        weight.data.copy_(torch.tensor(checkpoint.array(name, tuple(weight.shape))))


def restore_state(
    checkpoint: Checkpoint,
    weights: dict[str, Any],
    optimizer: torch.optim.Optimizer,
    kind: str = "soap",
) -> None:
    for name, weight in weights.items():
        optimizer.state[weight] = {
            part: weight.new_tensor(checkpoint.array(f"{kind}.{part}.{name}", size))
            for part, size in state_shapes(tuple(weight.shape), kind).items()
        }


class Soap(torch.optim.Optimizer):
    """For parameters that are all matrices."""

    def __init__(self, params: Iterable[Tensor], lr: float) -> None:
        super().__init__(params, {"lr": lr})

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.grad is not None:
                    self._update(weight, weight.grad, group["lr"])

    def _update(self, weight: Tensor, gradient: Tensor, rate: float) -> None:
        state = self.state[weight]
        if not state:
            state |= {part: torch.zeros(size) for part, size in state_shapes(weight.shape).items()}
        step = int(state["step"].add_(1))
        state["rows"].addmm_(gradient, gradient.T, beta=_MEMORY)
        state["columns"].addmm_(gradient.T, gradient, beta=_MEMORY)
        if (step <= 3 or step % _STEPS_A_BASIS == 0) and state["rows"].isfinite().all():
            _turn(state)
        left, right = state["row_basis"], state["column_basis"]
        mean = left.T @ state["exp_avg"].lerp_(gradient, 1 - _MOMENTUM) @ right
        squares = state["exp_avg_sq"].lerp_((left.T @ gradient @ right).square_(), 1 - _MEMORY)
        rate *= (1 - _MEMORY**step) ** 0.5 / (1 - _MOMENTUM**step)
        weight.addmm_(left, mean.div_(squares.sqrt().add_(_FLOOR)) @ right.T, alpha=-rate)


def _turn(state: dict[str, Tensor]) -> None:
    """Find the eigenvectors again, and carry the mean squares over to them."""
    left, right = (
        torch.linalg.eigh(state[side].double())[1].float() for side in ("rows", "columns")
    )
    from_left, from_right = left.T @ state["row_basis"], state["column_basis"].T @ right
    state["exp_avg_sq"] = from_left.square() @ state["exp_avg_sq"] @ from_right.square()
    state["row_basis"], state["column_basis"] = left.contiguous(), right.contiguous()
