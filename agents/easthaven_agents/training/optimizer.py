"""The optimiser, its state in a checkpoint, and what a run borrows of torch's global state."""

import random
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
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


def stored_arrays(weights: dict[str, Any], optimizer: torch.optim.Optimizer) -> dict[str, Any]:
    """A copy of some named weights and of their optimiser's state, for a checkpoint."""
    tensors, kind = dict(weights), "soap" if isinstance(optimizer, Soap) else "adam"
    for name, weight in weights.items():
        for part, values in optimizer.state.get(weight, {}).items():
            tensors[f"{kind}.{part}.{name}"] = values
    return {name: tensor.numpy(force=True).copy() for name, tensor in tensors.items()}


def restore(
    checkpoint: Checkpoint, weights: dict[str, Any], optimizer: torch.optim.Optimizer | None = None
) -> None:
    """Set some named weights from a checkpoint, and their state in an optimiser if one is given."""
    kind = "soap" if isinstance(optimizer, Soap) else "adam"
    for name, weight in weights.items():
        weight.data.copy_(torch.tensor(checkpoint.array(name, tuple(weight.shape))))
        if optimizer:
            optimizer.state[weight] = {
                part: weight.new_tensor(checkpoint.array(f"{kind}.{part}.{name}", size))
                for part, size in state_shapes(tuple(weight.shape), kind).items()
            }


class Soap(torch.optim.Optimizer):
    """Adam in the eigenbasis of each matrix's gradients: SOAP (Vyas and others, 2024).

    The card network's facts are strongly correlated, which plain Adam is slow to untangle, and its
    parameters are all matrices, so small that the eigenvectors cost little.
    """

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


_one_at_a_time = threading.RLock()


def _generators(device: torch.device) -> list[tuple[Any, Any]]:
    """The functions that get and set each generator's state."""
    pairs: list[tuple[Any, Any]] = [
        (random.getstate, random.setstate),
        (np.random.get_state, np.random.set_state),
        (torch.get_rng_state, torch.set_rng_state),
    ]
    if device.type != "cpu":
        backend = getattr(torch, device.type)
        pairs.append(
            (lambda: backend.get_rng_state(device), lambda s: backend.set_rng_state(s, device))
        )
    return pairs


class OwnState:
    """A run's own random generators. Runs in several threads take turns, each as if alone."""

    def __init__(self, device: torch.device | None = None) -> None:
        self._device = device or torch.device("cpu")
        self._states = [get() for get, _ in _generators(self._device)]

    def _swap(self) -> None:
        generators, ours = _generators(self._device), self._states
        self._states = [get() for get, _ in generators]
        for (_, put), state in zip(generators, ours, strict=True):
            put(state)

    @contextmanager
    def in_force(self, threads: int = 1) -> Iterator[None]:
        with _one_at_a_time:
            before = torch.get_num_threads()
            self._swap()
            try:
                torch.set_num_threads(threads)
                yield
            finally:
                torch.set_num_threads(before)
                self._swap()


_flushed_before = threading.local()


def _start_flushing(*_: Any) -> None:
    _flushed_before.on = sys.float_info.min / 2 == 0
    torch.set_flush_denormal(True)


def _stop_flushing(*_: Any) -> None:
    torch.set_flush_denormal(_flushed_before.on)


def flush_denormals_in(optimizer: torch.optim.Optimizer) -> None:
    """The moments of idle units decay into denormals, which are slow.

    Only during its steps, since a thread that is started meanwhile would flush them for ever.
    """
    optimizer.register_step_pre_hook(_start_flushing)
    optimizer.register_step_post_hook(_stop_flushing)
