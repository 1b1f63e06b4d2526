"""Train the expert's value network by temporal differences on its own games.

A player only ever compares exits. So each chosen exit is learned beside a sibling that is shown the
same cards: luck cancels in the difference between the two, and that difference gets most weight.
"""

import math
from collections.abc import Callable
from dataclasses import asdict, dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from easthaven_agents.checkpoint import Checkpoint
from easthaven_agents.networks.compiled.weights import VALUE_SHAPES
from easthaven_agents.search.playouts import MAX_EXITS
from easthaven_agents.search.surveys import pick
from easthaven_agents.training.fitting import Fitting
from easthaven_agents.training.network import CardNetwork
from easthaven_agents.training.process_state import OwnState
from easthaven_agents.training.self_play import NO_SIBLING, PAIR, SAME_CARDS, self_play
from easthaven_agents.training.trainer import training_seed
from easthaven_env import PRESETS
from easthaven_env._util.checks import real_number, whole_number
from easthaven_env._util.threads import in_halves
from easthaven_env.game.deals import lay_out
from easthaven_env.game.position import Tables

# Strict games teach much of what standard ones do. Those under kings are short, and unlike both.
_RULES = [PRESETS[name].bits for name in ["standard"] * 7 + ["strict"] * 2 + ["kings"] * 3]
# NumPy copies a record field by field, and plain bytes at once.
_PAIR_BYTES = np.dtype((np.void, PAIR.itemsize))
_DIFFERENCE_WEIGHT = 8  # About the ratio of the noise in a chance to that in a difference.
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
    search_budget: int = 1400
    td_lambda: float = 0.5
    """Lambda falls to this from 1, as the network's own games outnumber the planner's."""
    memory: int = 400_000
    """Choices kept for training. Early in a run, only the latest quarter so far are drawn."""
    batch_size: int = 1024
    batches_per_round: int = 12
    learning_rate: float = 0.004

    def __post_init__(self) -> None:
        for name, (low, high) in _WHOLE_NUMBERS.items():
            vars(self)[name] = whole_number(name, getattr(self, name), low, high)
        for name in "td_lambda", "learning_rate":
            vars(self)[name] = real_number(name, getattr(self, name), 0, 1)


def mixed_games(first_deal: int, games: int) -> Tables:
    """The openings of consecutive deals, under all three presets."""
    tables = lay_out(range(first_deal, first_deal + games))
    tables["rules"] = np.resize(np.array(_RULES, np.uint8), games)
    return tables


def play_round(
    first_deal: int, games: int, budget: int, weights: NDArray[np.void] | None, decay: float
) -> tuple[NDArray[np.void], NDArray[np.bool_]]:
    """The choices in some games, with lambda-returns as chances, and which standard games won.

    With no weights, the planner plays.
    """
    tables = mixed_games(first_deal, games)
    choices, counts = np.zeros((games, MAX_EXITS), PAIR), np.zeros(games, np.int64)

    def play(half: int, some: slice) -> None:
        choices[some], counts[some] = self_play(tables[some], weights, budget)

    in_halves(play, games, threads=2)
    chosen, siblings = np.moveaxis(choices["chances"], 2, 0)
    won = chosen[np.arange(games), counts - 1] > 0.5
    for step in reversed(range(MAX_EXITS - 1)):
        change = decay * (chosen[:, step + 1] - chosen[:, step]) * (step + 1 < counts)
        chosen[:, step] += change
        siblings[:, step] += change * (choices["sibling"][:, step] == SAME_CARDS)
    played = np.arange(MAX_EXITS) < counts[:, None]
    return choices.view(_PAIR_BYTES)[played].view(PAIR), won[tables["rules"] == _RULES[0]]


def _backpropagate(network: CardNetwork, choices: NDArray[np.void]) -> None:
    """Cross-entropy on every exit, and a pull on the difference within each pair."""
    present = np.stack([np.ones(len(choices), np.bool_), choices["sibling"] != NO_SIBLING], axis=1)
    logits = network.run(pick(choices["exits"], present))[0]
    errors = np.zeros(present.shape, np.float32)
    errors[present] = logits.detach().sigmoid().numpy() - choices["chances"][present]
    paired = choices["sibling"][:, None] == SAME_CARDS
    errors += np.float32(_DIFFERENCE_WEIGHT) * paired * (errors - errors[:, ::-1])
    logits.backward(torch.from_numpy(errors[present] / len(choices)))  # type: ignore[no-untyped-call]


@OwnState().in_force()
def train_value(
    settings: ValueSettings,
    report: Callable[[Checkpoint], object] = lambda _: None,
    earlier: Checkpoint | None = None,
    until: int | None = None,
) -> Checkpoint:
    """Train on two threads. `report` gets a checkpoint every 50 rounds.

    It goes on from the checkpoint `earlier`, if given, and stops once `until` games are played.
    """
    s = settings
    first, last = earlier.header["games"] if earlier else 0, until or s.games
    fitting = Fitting(VALUE_SHAPES, training_seed(s.seed, 0), earlier)
    rng = np.random.default_rng([s.seed, first])
    memory, stored = np.zeros(s.memory, _PAIR_BYTES), 0
    wins: list[bool] = []

    def snapshot(games: int) -> Checkpoint:
        header = {"network": "value", "settings": asdict(s), "games": games}
        return fitting.checkpoint(header | {"recent_wins": np.mean(wins or 0)})

    for round_number, played in enumerate(range(first, last, s.round_games), 1):
        learned = played >= s.planner_games
        weights = fitting.network.packed() if learned else None
        caution = s.planner_games / max(played, 1) if learned else 1.0
        choices, won = play_round(
            training_seed(s.seed, played), min(s.round_games, last - played),
            s.search_budget, weights, s.td_lambda + (1 - s.td_lambda) * caution,
        )  # fmt: skip
        wins = wins[-19_600:] + won.tolist()
        memory[np.arange(stored, stored + len(choices)) % s.memory] = choices.view(_PAIR_BYTES)
        stored += len(choices)
        recent = min(max(stored if first else stored // 4, len(choices), 1), s.memory)
        for ages in rng.integers(recent, size=(s.batches_per_round, s.batch_size)):
            _backpropagate(fitting.network, memory[(stored - 1 - ages) % s.memory].view(PAIR))
            fitting.step(s.learning_rate * (1 - played / s.games))
        if round_number % 50 == 0:
            report(snapshot(min(played + s.round_games, last)))
    return snapshot(last)
