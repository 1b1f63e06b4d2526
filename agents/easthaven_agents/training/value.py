"""Train the expert's value network by temporal differences on its own games."""

import math
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from easthaven_agents.card_pass import in_halves
from easthaven_agents.checkpoint import Checkpoint
from easthaven_agents.kernels.exits import workspace
from easthaven_agents.kernels.network import VALUE_SHAPES
from easthaven_agents.kernels.playouts import MAX_EXITS, self_play
from easthaven_agents.training.network import CardNetwork
from easthaven_agents.training.optimizer import Soap
from easthaven_agents.training.trainer import torch_tuned, training_seed
from easthaven_env import PRESETS
from easthaven_env._plumbing.checks import real_number, whole_number
from easthaven_env.engine.table import TABLE
from easthaven_env.game.position import Tables

# Mostly standard games, with enough of the others for the network to learn how they differ.
_RULES = [PRESETS[name].bits for name in ["standard"] * 10 + ["strict", "kings"]]
_BYTES = np.dtype((np.void, TABLE.itemsize))
_WHOLE_NUMBERS = {
    "games": (1, 10**10),
    "seed": (0, math.inf),
    "planner_games": (0, 10**10),
    "round_games": (1, 10**5),
    "search_budget": (1, 10**9),
    "memory": (1, 10**8),
    "batch_size": (1, 2**16),
    "batches_per_round": (1, 10**4),
}


@dataclass(frozen=True)
class ValueSettings:
    games: int
    seed: int = 0
    planner_games: int = 12_000
    """The first games are the planner's, and are labelled by their results alone."""
    round_games: int = 480
    search_budget: int = 1600
    td_lambda: float = 0.6
    memory: int = 600_000
    """Exits kept for training."""
    batch_size: int = 1024
    batches_per_round: int = 15
    learning_rate: float = 0.004

    def __post_init__(self) -> None:
        for name, (low, high) in _WHOLE_NUMBERS.items():
            vars(self)[name] = whole_number(name, getattr(self, name), low, high)
        for name in "td_lambda", "learning_rate":
            vars(self)[name] = real_number(name, getattr(self, name), 0, 1)


def play_round(
    first_deal: int, games: int, budget: int, weights: NDArray[np.void], learned: bool, decay: float
) -> tuple[Tables, NDArray[np.float32], NDArray[np.bool_]]:
    """The exits chosen in some games, their lambda-returns, and which standard games were won."""
    rules = np.resize(np.array(_RULES, np.uint8), games)
    chosen, chances = np.zeros((games, MAX_EXITS), TABLE), np.zeros((games, MAX_EXITS + 1))
    counts = np.zeros(games, np.int64)
    numbers = np.arange(first_deal, first_deal + games, dtype=np.uint64)

    def play(half: int, some: slice) -> None:
        outputs = chosen[some], chances[some], counts[some]
        self_play(numbers[some], rules[some], budget, weights, learned, workspace(), *outputs)

    in_halves(play, games, threads=2)
    results = chances[np.arange(games), counts]
    targets = np.zeros((games, MAX_EXITS), np.float32)
    later = results
    for step in reversed(range(MAX_EXITS)):
        blend = (1 - decay) * chances[:, step + 1] + decay * later
        targets[:, step] = later = np.where(step + 1 < counts, blend, results)
    played = np.arange(MAX_EXITS) < counts[:, None]
    return (
        chosen.view(_BYTES)[played].view(TABLE),
        targets[played],
        results[rules == _RULES[0]] > 0.5,
    )


@torch_tuned(threads=1)
def train_value(
    settings: ValueSettings, report: Callable[[Checkpoint], object] = lambda _: None
) -> Checkpoint:
    """Train on two threads. `report` gets a checkpoint every 50 rounds."""
    s = settings
    torch.manual_seed(training_seed(s.seed, 0))
    rng = np.random.default_rng(s.seed)
    network = CardNetwork(VALUE_SHAPES, threads=2)
    optimizer = Soap(network.parameters(), s.learning_rate)
    tables, targets = np.zeros(s.memory, TABLE), np.zeros(s.memory, np.float32)
    stored, began = 0, time.process_time()
    wins: list[bool] = []

    def snapshot(games: int) -> Checkpoint:
        header = {"network": "value", "settings": asdict(s), "games": games}
        header |= {"cpu_seconds": time.process_time() - began, "recent_wins": np.mean(wins or 0)}
        return Checkpoint(
            header, {f"network.{n}": w.detach().numpy().copy() for n, w in network.items()}
        )

    for round_number, played in enumerate(range(0, s.games, s.round_games), 1):
        learned = played >= s.planner_games
        weights = network.packed()
        exits, returns, won = play_round(
            training_seed(s.seed, played), min(s.round_games, s.games - played),
            s.search_budget, weights, learned, s.td_lambda if learned else 1.0,
        )  # fmt: skip
        wins = wins[-19_600:] + won.tolist()
        slots = np.arange(stored, stored + len(exits)) % s.memory
        # As bytes, since NumPy copies a record field by field.
        tables.view(_BYTES)[slots], targets[slots] = exits.view(_BYTES), returns
        stored += len(exits)
        optimizer.param_groups[0]["lr"] = s.learning_rate * (1 - played / s.games)
        for batch in rng.integers(min(stored, s.memory), size=(s.batches_per_round, s.batch_size)):
            logits = network.run(tables.take(batch))[0]
            wanted = torch.from_numpy(targets[batch])
            optimizer.zero_grad()
            torch.nn.functional.binary_cross_entropy_with_logits(logits, wanted).backward()
            optimizer.step()
        if round_number % 50 == 0:
            report(snapshot(min(played + s.round_games, s.games)))
    return snapshot(s.games)
