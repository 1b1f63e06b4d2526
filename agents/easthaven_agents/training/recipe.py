"""The recipe that makes the shipped weights from nothing, in stages that are each saved.

A stage is a fixed amount of work that depends only on the checkpoint before it. So a run that was
killed and started again gives the same weights as one that was not.
"""

import math
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from easthaven_agents.checkpoint import Checkpoint
from easthaven_agents.training.optimizer import restore_weights
from easthaven_agents.training.settings import MIXED, Settings
from easthaven_agents.training.teaching import TeachingSettings, teach
from easthaven_agents.training.trainer import Trainer
from easthaven_agents.training.value import ValueSettings, train_value
from easthaven_env import EasthavenError, __version__
from easthaven_env._util.checks import real_number, seed_number
from easthaven_env._util.files import exclusively, writing


@dataclass(frozen=True)
class Phase:
    """The stages that make one network."""

    name: str
    work: int
    """Games or steps, in all."""
    stage: int
    """The same, in one stage."""
    train: Callable[..., Checkpoint]
    """Takes `earlier`, the last stage's checkpoint or None, and `until`, the work to stop at."""
    shipped: bool = True

    @property
    def stages(self) -> int:
        return math.ceil(self.work / self.stage)


def _finish(settings: Settings, taught: Path, earlier: Checkpoint | None, until: int) -> Checkpoint:
    """PPO suits the policy to its own play, where teaching assumed that the search takes over."""
    trainer = Trainer.restore(earlier, settings) if earlier else Trainer(settings)
    if earlier is None:
        restore_weights(Checkpoint.load(taught), dict(trainer.model.policy.named_parameters()))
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

    def imitate(**stage: Any) -> Checkpoint:
        return teach(
            TeachingSettings(lessons, seed), Checkpoint.load(folder / "value.npz"), **stage
        )

    return [
        Phase("value", games, 96_000, partial(train_value, value)),
        Phase("taught", lessons, 2**21, imitate, shipped=False),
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


def _weights_alone(checkpoint: Checkpoint) -> Checkpoint:
    arrays = {n: array for n, array in checkpoint.arrays.items() if n.startswith("network.")}
    return Checkpoint(checkpoint.header, arrays)


def follow_recipe(
    folder: Path, seed: int = 0, scale: float = 1.0, announce: Callable[[str], object] = print
) -> list[Path]:
    """Run the stages that `folder` lacks, and return the files to ship."""
    seed, scale = seed_number(seed), real_number("scale", scale, 1e-5, 100)
    command = f"easthaven train-baselines --seed {seed} --scale {scale:g}"
    origin = {"command": command, "seed": seed, "commit": _commit(), "release": __version__}
    with writing(folder):
        (folder / "stages").mkdir(parents=True, exist_ok=True)
    plan = phases(folder, seed, scale)
    with exclusively(folder):
        for phase in plan:
            result, stage_file = (
                folder / f"{phase.name}.npz",
                folder / "stages" / f"{phase.name}.npz",
            )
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
            _weights_alone(Checkpoint.load(stage_file)).save(result)
    return [folder / f"{phase.name}.npz" for phase in plan if phase.shipped]
