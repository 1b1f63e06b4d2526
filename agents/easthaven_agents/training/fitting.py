"""A card network that is fitted to targets from the search, and can stop and go on."""

import time
from collections.abc import Mapping
from typing import Any

import torch

from easthaven_agents.checkpoint import Checkpoint
from easthaven_agents.training.network import CardNetwork
from easthaven_agents.training.optimizer import Soap, restore_state, restore_weights, stored_arrays
from easthaven_agents.training.process_state import flush_denormals_in


class Fitting:
    """New weights from `seed`, or those of the checkpoint `earlier` with its optimiser's state."""

    def __init__(
        self, shapes: Mapping[str, tuple[int, int]], seed: int, earlier: Checkpoint | None
    ) -> None:
        torch.manual_seed(seed)
        self.network = CardNetwork(shapes, threads=2)
        self.optimizer = Soap(self.network.parameters(), 0.0)
        flush_denormals_in(self.optimizer)
        self.weights = dict(self.network.named_parameters("network"))
        self._began = time.process_time()
        if earlier is not None:
            restore_weights(earlier, self.weights)
            restore_state(earlier, self.weights, self.optimizer)
            self._began -= earlier.header["cpu_seconds"]

    def step(self, learning_rate: float) -> None:
        """Follow the gradients, and clear them."""
        self.optimizer.param_groups[0]["lr"] = learning_rate
        self.optimizer.step()
        self.optimizer.zero_grad()

    def checkpoint(self, header: dict[str, Any]) -> Checkpoint:
        spent = {"cpu_seconds": time.process_time() - self._began}
        return Checkpoint(header | spent, stored_arrays(self.weights, self.optimizer))
