"""A training run in a folder: start one, or go on with one."""

import math
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from easthaven_agents.checkpoint import NAME, Checkpoint
from easthaven_agents.training.callback import HeldOutCallback
from easthaven_agents.training.folder import FORMAT as FORMAT
from easthaven_agents.training.folder import VERSION as VERSION
from easthaven_agents.training.folder import (
    Board,
    Standing,
    begin,
    differences,
    runs_in,
    write_plan,
    write_progress,
)
from easthaven_agents.training.settings import Settings, resolved
from easthaven_agents.training.trainer import Trainer
from easthaven_env import EasthavenError
from easthaven_env._util.checks import brief
from easthaven_env._util.files import LOCK, PathLike, as_path, exclusively

__all__ = ["Trainer", "resume", "train"]

CHECKPOINT_SECONDS = 20
_ROWS = 50  # Rows of metrics in a whole run.

Progress = Callable[[float], object]
"""Called with the share of the run just done."""


def _compile(settings: Settings) -> None:
    """A first run compiles its kernels, which must not use up the minutes it was given."""
    small = replace(settings, num_envs=16, rollout_steps=4, batch_size=64, start=None)
    Trainer(small).update()


def advance(
    trainer: Trainer,
    held_out: list[dict[str, float]],
    folder: Path,
    progress: Progress,
    until: float = math.inf,
) -> None:
    """Train to the run's end or to step `until`, saving as it goes. The caller holds the lock."""

    def save() -> float:
        checkpoint = trainer.checkpoint()
        header = checkpoint.header | {"held_out": held_out}
        write_progress(folder, replace(checkpoint, header=header), scorer.unsaved_best)
        scorer.unsaved_best = None
        return time.monotonic()

    board = Board(folder, trainer.model.num_timesteps)
    with closing(board):
        scorer = Scorer(trainer, held_out)
        saved, before = save(), trainer.share_done
        if trainer.settings.minutes is not None:
            _compile(trainer.settings)
        while before < 1 and trainer.model.num_timesteps < until:
            trainer.update()
            # Read before scoring adds its time, so that a run always ends on a scored update.
            share = trainer.share_done
            if int(share * _ROWS) > int(before * _ROWS):
                board.add(trainer.record())
            if scorer.score_if_due(before):
                board.add(held_out[-1], "held_out/")
            last = share == 1 or trainer.model.num_timesteps >= until
            if last or time.monotonic() - saved > CHECKPOINT_SECONDS:
                saved = save()
            progress(share - before)
            before = share


def restored(checkpoint: Checkpoint) -> tuple[Trainer, list[dict[str, float]]]:
    """The trainer that a checkpoint holds, and its held-out scores."""
    trainer = Trainer.restore(checkpoint, Standing.of(checkpoint).settings)
    return trainer, list(checkpoint.header.get("held_out", ()))


def replanned(checkpoint: Checkpoint, changes: Mapping[str, Any]) -> Checkpoint:
    """A checkpoint with a new length or machine. Any other setting given must be the run's own."""
    run, folder = Standing.of(checkpoint), Path(checkpoint.source).parent
    no_length = {"steps": None, "minutes": None} if changes.keys() & {"steps", "minutes"} else {}
    settings = Settings.from_dict(asdict(run.settings) | no_length | dict(changes))
    for name, value in differences(run.settings, settings, but=("steps", "minutes")).items():
        raise EasthavenError(
            f"{folder} has {name}={brief(value)}, which resuming cannot change; "
            "to go on with other settings, give a new run --start and these weights"
        )
    new_length = differences(run.settings, settings, but=())
    if new_length and settings.share_done(run.steps, run.seconds) >= 1:
        raise EasthavenError(
            f"{folder} has already trained for {run.steps:,} steps in {run.seconds / 60:.3g} "
            "minutes; a new length is for the whole run, so it must be more than that"
        )
    if (settings := resolved(settings)) == run.settings:
        return checkpoint
    return replace(checkpoint, header=checkpoint.header | {"settings": asdict(settings)})


def check_settings(settings: object) -> None:
    if not isinstance(settings, Settings):
        raise EasthavenError(f"settings must be a Settings, not {brief(settings)}")


@contextmanager
def claimed(folder: Path, overwrite: bool) -> Iterator[None]:
    """Hold a folder for new runs, making it if need be."""
    if folder.is_file():
        raise EasthavenError(f"{folder} is a file, not a folder")
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise EasthavenError(f"cannot make the folder {folder}: {error.strerror}") from error
    with exclusively(folder):
        if any(path.name != LOCK for path in folder.iterdir()) and not overwrite:
            raise EasthavenError(f"{folder} is not empty; pass --resume or --overwrite")
        yield


def train(
    folder: PathLike,
    settings: Settings,
    overwrite: bool = False,
    progress: Progress = lambda _: None,
) -> Trainer:
    """Train one seed, as `easthaven train` does.

    Args:
        folder: A new or empty folder for the run's files.
        settings: Everything that decides the run.
        overwrite: Use a folder that is not empty. Only an earlier run's own files are replaced.
        progress: Called first with 0, and then with the share of the run just done.

    Returns:
        The finished trainer. Its `model` is the MaskablePPO model, and `metrics` its rows.

    Raises:
        EasthavenError: If the folder is in use, or `start` or `device` cannot be had. No file or
            folder has then been made or changed.

    Example:
        ```python
        train("runs/first", Settings(steps=1_000_000, seed=3))
        agent = easthaven_agents.load("runs/first")
        ```
    """
    folder = as_path(folder)
    check_settings(settings)
    trainer = Trainer(settings)
    with claimed(folder, overwrite):
        if not (folder / NAME).exists() and (runs := runs_in(folder)):
            raise EasthavenError(f"{folder} holds runs such as {runs[0].name}; name another folder")
        begin(folder, trainer.checkpoint())
        progress(0.0)
        advance(trainer, [], folder, progress)
    return trainer


def resume(
    folder: PathLike,
    steps: int | None = None,
    minutes: float | None = None,
    progress: Progress = lambda _: None,
    **settings: Any,
) -> Trainer:
    """Go on from a run's last checkpoint, with fresh deals. A complete run is left as it is.

    Args:
        folder: The run's folder.
        steps: A new length for the whole run, in place of its own. The schedules follow it.
        minutes: The same, as a time.
        progress: Called first with the share done before, and then with the share just done.
        **settings: `device` and `threads` may change. Any other must be what the run has.

    Returns:
        The finished trainer.

    Raises:
        EasthavenError: If there is no whole checkpoint, the folder is in use, or the run has
            already passed the new length. No file has then been changed.
    """
    folder = as_path(folder)
    if not (folder / NAME).is_file():
        raise EasthavenError(f"{folder} has no {NAME} to resume from")
    length = {n: v for n, v in (("steps", steps), ("minutes", minutes)) if v is not None}
    with exclusively(folder):
        checkpoint = replanned(Checkpoint.load(folder), settings | length)
        trainer, held_out = restored(checkpoint)
        progress(trainer.share_done)
        if trainer.share_done < 1:
            write_plan(folder, checkpoint)
            advance(trainer, held_out, folder, progress)
    return trainer


_MOST_POINTS, _FEWEST_GAMES, _MOST_GAMES = 10, 100, 5000
_STEPS_A_GAME, _GAMES_A_MINUTE = 1000, 2400  # What the card network's run can afford.


class Scorer(HeldOutCallback):
    """The callback, called between a trainer's updates at evenly spaced points."""

    def __init__(self, trainer: Trainer, history: list[dict[str, float]]) -> None:
        s = trainer.settings
        total = min(
            (s.steps or math.inf) / _STEPS_A_GAME, (s.minutes or math.inf) * _GAMES_A_MINUTE
        )
        total /= 1 if s.network == "cards" else 2  # The others play more slowly.
        self._points = min(max(int(total // _FEWEST_GAMES), 1), _MOST_POINTS)
        games = min(max(int(round(total / self._points, -2)), _FEWEST_GAMES), _MOST_GAMES)
        super().__init__(
            deals=f"{s.scored_deals}[:{games}]",
            rules=s.scored_rules,
            allow_repeats=s.allow_repeats,
            reveal=s.reveal,
            policy=lambda _: trainer.agent(),
        )
        self.history = history
        self.unsaved_best: Checkpoint | None = None
        self._trainer = trainer
        self.init_callback(trainer.model)

    def _keep(self) -> None:
        whole = self._trainer.checkpoint()
        state = f"{self._trainer.settings.optimizer}."
        weights = {n: a.copy() for n, a in whole.arrays.items() if not n.startswith(state)}
        self.unsaved_best = Checkpoint(whole.header | {"metrics": []}, weights)

    def score_if_due(self, share_before: float) -> bool:
        """Score if a point has been passed. The last is the run's end."""
        if int(self._trainer.share_done * self._points) == int(share_before * self._points):
            return False
        start, cpu_start = time.perf_counter(), time.process_time()
        self.score()
        self._trainer.seconds += time.perf_counter() - start
        self._trainer.cpu_seconds += time.process_time() - cpu_start
        return True
