"""Teach the policy network the search's moves, on the network's own games (DAgger).

Most disagreements cost nothing, as moves can often be made in any order. So the search also values
the move that the network made, and a disagreement counts by the chance of a win that it loses.
"""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn.functional import softplus

from easthaven_agents.checkpoint import Checkpoint
from easthaven_agents.networks.compiled.card_pass import MASKED
from easthaven_agents.networks.compiled.weights import POLICY_SHAPES, VALUE_SHAPES, stored_weights
from easthaven_agents.players.expert import forced_moves
from easthaven_agents.search.appraise import appraise, late_work
from easthaven_agents.search.surveys import pick
from easthaven_agents.training.fitting import Fitting
from easthaven_agents.training.games import TrainingGames
from easthaven_agents.training.network import CardNetwork
from easthaven_agents.training.optimizer import restore_weights
from easthaven_agents.training.process_state import OwnState
from easthaven_agents.training.settings import MIXED, Settings
from easthaven_agents.training.trainer import training_seed
from easthaven_env import ACTIONS
from easthaven_env._util.threads import in_halves
from easthaven_env.engine.table import TABLE
from easthaven_env.game.observation import Observation, read_tables
from easthaven_env.game.position import Tables

LESSON = np.dtype(
    [
        ("table", TABLE),
        ("mask", np.uint8, ACTIONS),
        ("best", np.int64),  # The search's move,
        ("played", np.int64),  # the network's,
        ("chance", np.float32),  # the chance of a win after the first,
        ("regret", np.float32),  # and how much less it is after the second.
    ],
    align=True,
)
_LESSON_BYTES = np.dtype((np.void, LESSON.itemsize))  # NumPy copies records field by field.


@dataclass(frozen=True)
class TeachingSettings:
    steps: int
    seed: int = 0
    num_envs: int = 1024
    search_budget: int = 1000
    memory: int = 300_000
    batch_size: int = 1024
    batches_per_step: int = 2
    learning_rate: float = 0.004
    regret_weight: float = 50.0
    value_weight: float = 4.0


def mark(tables: Tables, masks: Observation, played: Any, weights: Any, work: int) -> Any:
    """A `LESSON` for each table, given the move that was played there."""
    lessons, best = np.zeros(len(tables), LESSON), np.empty(len(tables), np.int64)
    free, works = forced_moves(tables, masks, best), late_work(tables, work)
    found = appraise(tables, weights, works, masks=masks, choices=1)
    chosen = found.choices[np.isin(found.choices["row"], free)]
    best[chosen["row"]] = chosen["step"]
    rows = np.flatnonzero(best != played)
    only = (np.arange(ACTIONS) == played[rows, None]).view(np.uint8)
    after = appraise(pick(tables, rows), weights, works[rows], masks=only).chances
    lessons["regret"][rows] = np.maximum(found.chances[rows] - after, 0)
    lessons["table"], lessons["mask"], lessons["chance"] = tables, masks, found.chances
    lessons["best"], lessons["played"] = best, played
    return lessons.view(_LESSON_BYTES)


def _loss(network: CardNetwork, lessons: NDArray[np.void], s: TeachingSettings) -> Any:
    values, actions, logits = network.run(pick(lessons["table"], ...), lessons["mask"])
    log_probs = logits.log_softmax(1)
    own = {n: torch.from_numpy(lessons[n].copy()) for n in ("best", "played", "chance", "regret")}
    best, played = (
        log_probs.masked_fill(actions != own[move][:, None], MASKED).amax(1)
        for move in ("best", "played")
    )
    regret = own["regret"] * softplus(played - best)
    return (s.regret_weight * regret - best + s.value_weight * (values - own["chance"]) ** 2).mean()


@OwnState().in_force()
def teach(
    settings: TeachingSettings,
    teacher: Checkpoint,
    earlier: Checkpoint | None = None,
    until: int | None = None,
) -> Checkpoint:
    """Learn from a search with the value network `teacher`, on two threads.

    It goes on from the checkpoint `earlier`, if given, and stops at step `until`.
    """
    s, weights = settings, stored_weights(teacher, VALUE_SHAPES)
    first, last = earlier.header["steps"] if earlier else 0, until or s.steps
    fitting, rng = Fitting(POLICY_SHAPES, s.seed, earlier), np.random.default_rng([s.seed, first])
    if earlier is None:  # The value network's layers already tell good positions from bad.
        shared = {n: w for n, w in fitting.weights.items() if n in teacher.arrays}
        restore_weights(teacher, {n: w for n, w in shared.items() if n != "network.value_out"})
    games = TrainingGames(Settings(s.steps, rules=MIXED, num_envs=s.num_envs, batch_size=2))
    games.seed(training_seed(s.seed, first))
    obs: Any = games.reset()
    memory, stored = np.zeros(s.memory, _LESSON_BYTES), 0

    def marked(tables: Tables, masks: Observation, played: Any) -> Any:
        def work(half: int, rows: slice) -> Any:
            return mark(tables[rows], masks[rows], played[rows], weights, s.search_budget)

        return np.concatenate(in_halves(work, len(tables), threads=2))

    for step in range(first, last, s.num_envs):
        tables, masks = read_tables(obs), np.array(games.env_method("action_masks"), np.uint8)
        with torch.no_grad():
            _, actions, logits = map(np.asarray, fitting.network.run(tables, masks))
        played = actions[np.arange(len(obs)), (logits + rng.gumbel(size=logits.shape)).argmax(1)]
        lessons = marked(tables, masks, played)
        memory[np.arange(stored, stored + len(lessons)) % s.memory] = lessons
        stored += len(lessons)
        # At first the search plays, since the network alone would never reach a late position.
        guided = rng.random(len(obs)) < max(0.5, 1 - 10 * step / s.steps)
        obs = games.step(np.where(guided, lessons.view(LESSON)["best"], played))[0]
        for rows in rng.integers(min(stored, s.memory), size=(s.batches_per_step, s.batch_size)):
            _loss(fitting.network, memory[rows].view(LESSON), s).backward()
            fitting.step(s.learning_rate * (1 - step / s.steps))
    return fitting.checkpoint({"network": "cards", "settings": asdict(s), "steps": last})
