"""What torch and SB3 keep for a whole process, borrowed by one run at a time and then put back."""

import random
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

_turn = threading.RLock()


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
        with _turn:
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
