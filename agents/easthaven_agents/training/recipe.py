"""The recipe that makes the shipped weights from nothing, in stages that are each saved.

1. A value network learns by temporal differences on its own games. A player only ever compares
   exits, so each chosen exit is learned beside a sibling that is shown the same cards: luck cancels
   in the difference between the two, and that difference gets most weight.
2. A policy network learns the search's moves on its own games (DAgger). Moves can often be made in
   any order, so a disagreement counts by the chance of a win that it loses.
3. PPO suits the policy to its own play, where teaching assumed that the search takes over.

A stage is a fixed amount of work that depends only on the checkpoint before it. So a run that was
killed and started again gives the same weights as one that was not.
"""

import math
import subprocess
import time
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn.functional import softplus

from easthaven_agents.checkpoint import MIXED, Checkpoint
from easthaven_agents.core import playouts
from easthaven_agents.core.draws import pick
from easthaven_agents.core.network import POLICY_SHAPES, VALUE_SHAPES, stored_weights
from easthaven_agents.core.passes import MASKED
from easthaven_agents.core.playouts import MAX_EXITS, NO_SIBLING, PAIR, SAME_CARDS, mark, self_play
from easthaven_agents.training import optimizer
from easthaven_agents.training.folder import held
from easthaven_agents.training.games import TrainingGames
from easthaven_agents.training.optimizer import OwnState, Soap, restore, stored_arrays
from easthaven_agents.training.policy import CardNetwork
from easthaven_agents.training.settings import Settings
from easthaven_agents.training.trainer import Trainer, training_seed
from easthaven_env import PRESETS, EasthavenError, __version__
from easthaven_env._util.checks import real_number, seed_number
from easthaven_env._util.workers import in_halves
from easthaven_env.game.deals import deal_list, lay_out
from easthaven_env.game.observation import Observation, read_tables
from easthaven_env.game.position import Tables

# Strict games teach much of what standard ones do. Those under kings are short, and unlike both.
_RULES = [PRESETS[name].bits for name in ["standard"] * 7 + ["strict"] * 2 + ["kings"] * 3]
_DIFFERENCE_WEIGHT = 8  # About the ratio of the noise in a chance to that in a difference.
# NumPy copies a record field by field, and plain bytes at once.
_PAIR_BYTES, _LESSON_BYTES = (np.dtype((np.void, k.itemsize)) for k in (PAIR, playouts.LESSON))


class Fitting:
    """New weights from `seed`, or those of the checkpoint `earlier` with its optimiser's state."""

    def __init__(
        self, shapes: Mapping[str, tuple[int, int]], seed: int, earlier: Checkpoint | None
    ) -> None:
        torch.manual_seed(seed)
        self.network = CardNetwork(shapes, threads=2)
        self.optimizer = Soap(self.network.parameters(), 0.0)
        optimizer.flush_denormals_in(self.optimizer)
        self.weights = dict(self.network.named_parameters("network"))
        self._began = time.process_time()
        if earlier is not None:
            restore(earlier, self.weights, self.optimizer)
            self._began -= earlier.header["cpu_seconds"]

    def step(self, learning_rate: float) -> None:
        """Follow the gradients, and clear them."""
        self.optimizer.param_groups[0]["lr"] = learning_rate
        self.optimizer.step()
        self.optimizer.zero_grad()

    def checkpoint(self, header: dict[str, Any]) -> Checkpoint:
        spent = {"cpu_seconds": time.process_time() - self._began}
        return Checkpoint(header | spent, stored_arrays(self.weights, self.optimizer))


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


def play_round(
    first_deal: int, games: int, budget: int, weights: NDArray[np.void] | None, decay: float
) -> NDArray[np.void]:
    """The choices in some games, with lambda-returns as chances."""
    tables = lay_out(deal_list(range(first_deal, first_deal + games)))
    tables["rules"] = np.resize(np.array(_RULES, np.uint8), games)
    choices, counts = np.zeros((games, MAX_EXITS), PAIR), np.zeros(games, np.int64)

    def play(half: int, some: slice) -> None:
        choices[some], counts[some] = self_play(tables[some], weights, budget)

    in_halves(play, games, threads=2)
    chosen, siblings = np.moveaxis(choices["chances"], 2, 0)
    for step in reversed(range(MAX_EXITS - 1)):
        change = decay * (chosen[:, step + 1] - chosen[:, step]) * (step + 1 < counts)
        chosen[:, step] += change
        siblings[:, step] += change * (choices["sibling"][:, step] == SAME_CARDS)
    played = np.arange(MAX_EXITS) < counts[:, None]
    return choices.view(_PAIR_BYTES)[played].view(PAIR)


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
    s: ValueSettings, earlier: Checkpoint | None = None, until: int | None = None
) -> Checkpoint:
    """Go on from the checkpoint `earlier`, if given, and stop once `until` games are played."""
    first, last = earlier.header["games"] if earlier else 0, until or s.games
    fitting = Fitting(VALUE_SHAPES, training_seed(s.seed, 0), earlier)
    rng = np.random.default_rng([s.seed, first])
    memory, stored = np.zeros(s.memory, _PAIR_BYTES), 0
    for played in range(first, last, s.round_games):
        learned = played >= s.planner_games
        weights = fitting.network.packed() if learned else None
        caution = s.planner_games / max(played, 1) if learned else 1.0
        choices = play_round(
            training_seed(s.seed, played), min(s.round_games, last - played),
            s.search_budget, weights, s.td_lambda + (1 - s.td_lambda) * caution,
        )  # fmt: skip
        memory[np.arange(stored, stored + len(choices)) % s.memory] = choices.view(_PAIR_BYTES)
        stored += len(choices)
        recent = min(max(stored if first else stored // 4, len(choices), 1), s.memory)
        for ages in rng.integers(recent, size=(s.batches_per_round, s.batch_size)):
            _backpropagate(fitting.network, memory[(stored - 1 - ages) % s.memory].view(PAIR))
            fitting.step(s.learning_rate * (1 - played / s.games))
    return fitting.checkpoint({"network": "value", "settings": asdict(s), "games": last})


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
    s: TeachingSettings, teacher: Path, earlier: Checkpoint | None = None, until: int | None = None
) -> Checkpoint:
    """Learn from a search with the value network `teacher`, from `earlier` up to step `until`."""
    value = Checkpoint.load(teacher)
    weights = stored_weights(value, VALUE_SHAPES)
    first, last = earlier.header["steps"] if earlier else 0, until or s.steps
    fitting, rng = Fitting(POLICY_SHAPES, s.seed, earlier), np.random.default_rng([s.seed, first])
    if earlier is None:  # The value network's layers already tell good positions from bad.
        shared = {n: w for n, w in fitting.weights.items() if n in value.arrays}
        restore(value, {n: w for n, w in shared.items() if n != "network.value_out"})
    games = TrainingGames(Settings(s.steps, rules=MIXED, num_envs=s.num_envs, batch_size=2))
    games.seed(training_seed(s.seed, first))
    obs: Any = games.reset()
    memory, stored = np.zeros(s.memory, _LESSON_BYTES), 0

    def marked(tables: Tables, masks: Observation, played: Any) -> Any:
        def work(half: int, rows: slice) -> Any:
            lessons = mark(tables[rows], masks[rows], played[rows], weights, s.search_budget)
            return lessons.view(_LESSON_BYTES)

        return np.concatenate(in_halves(work, len(tables), threads=2))

    for step in range(first, last, s.num_envs):
        tables, masks = read_tables(obs), games.masks()
        with torch.no_grad():
            _, actions, logits = map(np.asarray, fitting.network.run(tables, masks))
        played = actions[np.arange(len(obs)), (logits + rng.gumbel(size=logits.shape)).argmax(1)]
        lessons = marked(tables, masks, played)
        memory[np.arange(stored, stored + len(lessons)) % s.memory] = lessons
        stored += len(lessons)
        # At first the search plays, since the network alone would never reach a late position.
        guided = rng.random(len(obs)) < max(0.5, 1 - 10 * step / s.steps)
        obs = games.step(np.where(guided, lessons.view(playouts.LESSON)["best"], played))[0]
        for rows in rng.integers(min(stored, s.memory), size=(s.batches_per_step, s.batch_size)):
            _loss(fitting.network, memory[rows].view(playouts.LESSON), s).backward()
            fitting.step(s.learning_rate * (1 - step / s.steps))
    return fitting.checkpoint({"network": "cards", "settings": asdict(s), "steps": last})


class Phase(NamedTuple):
    """The stages that make one network."""

    name: str
    work: int
    """Games or steps, in all."""
    stage: int
    """The same, in one stage."""
    train: Callable[..., Checkpoint]
    """Takes `earlier`, the last stage's checkpoint or None, and `until`, the work to stop at."""

    @property
    def stages(self) -> int:
        return math.ceil(self.work / self.stage)


def _finish(settings: Settings, taught: Path, earlier: Checkpoint | None, until: int) -> Checkpoint:
    trainer = Trainer.restore(earlier, settings) if earlier else Trainer(settings)
    if earlier is None:
        restore(Checkpoint.load(taught), dict(trainer.model.policy.named_parameters()))
    while trainer.model.num_timesteps < until:
        trainer.update()
    trainer.record()
    return trainer.checkpoint()


def phases(folder: Path, seed: int, scale: float) -> list[Phase]:
    games, lessons, steps = (math.ceil(scale * n) for n in (1_440_000, 12_000_000, 24_000_000))
    value = ValueSettings(
        games, seed, planner_games=min(12_000, games // 4), round_games=min(480, games // 4 + 1),
        batches_per_round=18,
    )  # fmt: skip
    # With a lower lambda, the policy learns idle moves that its critic overrates.
    finishing = Settings(
        steps, seed=seed, rules=MIXED, reward="sparse", num_envs=1024, batch_size=4096,
        learning_rate=0.001, entropy=0.002, gamma=0.998, gae_lambda=0.93, step_cost=0.0007,
    )  # fmt: skip

    teaching = partial(teach, TeachingSettings(lessons, seed), folder / "value.npz")
    return [
        Phase("value", games, 96_000, partial(train_value, value)),
        Phase("taught", lessons, 2**21, teaching),
        Phase("network", steps, 2**22, partial(_finish, finishing, folder / "taught.npz")),
    ]


def _commit() -> str | None:
    """The commit of this code, if it runs from a git checkout. Changes since add `-dirty`."""
    git = partial(subprocess.run, cwd=Path(__file__).parent, capture_output=True, text=True)
    try:
        git(["git", "ls-files", "--error-unmatch", __file__], check=True)
        return git(
            ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
        ).stdout.strip()
    except (OSError, subprocess.CalledProcessError):
        return None


def _saved(path: Path, command: str) -> Checkpoint | None:
    checkpoint = Checkpoint.load(path) if path.exists() else None
    if checkpoint and checkpoint.header.get("command") != command:
        raise EasthavenError(
            f"{path} was made by {checkpoint.header.get('command', 'another command')}; "
            "go on with that, or name another folder"
        )
    return checkpoint


def follow_recipe(
    folder: Path, seed: int = 0, scale: float = 1.0, announce: Callable[[str], object] = print
) -> list[Path]:
    """Run the stages that `folder` lacks, and return the files to ship."""
    seed, scale = seed_number(seed), real_number("scale", scale, 1e-5, 100)
    command = f"easthaven train-baselines --seed {seed} --scale {scale:g}"
    origin = {"command": command, "seed": seed, "commit": _commit(), "release": __version__}
    with held([folder]):
        for phase in phases(folder, seed, scale):
            result = folder / f"{phase.name}.npz"
            stage_file = folder / "stages" / result.name
            if _saved(result, command):
                continue
            last = _saved(stage_file, command)
            commits = last.header["stage_commits"] if last else []
            while (stage := len(commits) + 1) <= phase.stages:
                announce(f"{phase.name}: stage {stage} of {phase.stages}")
                made = phase.train(earlier=last, until=min(stage * phase.stage, phase.work))
                commits = [*commits, origin["commit"]]
                last = Checkpoint(made.header | origin | {"stage_commits": commits}, made.arrays)
                last.save(stage_file)
            whole = Checkpoint.load(stage_file)
            Checkpoint(whole.header, whole.weights).save(result)
    return [folder / "value.npz", folder / "network.npz"]
