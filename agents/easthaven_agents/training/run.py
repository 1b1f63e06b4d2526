"""Training runs in folders: start them or go on with them, here, in workers or on a Ray cluster.

One run is a list of one seed. `advance` is the training loop, and `trainer.py` has its update.
"""

import math
import os
import tempfile
import time
from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

from easthaven_agents.checkpoint import NAME, Checkpoint
from easthaven_agents.training import folder as run_files
from easthaven_agents.training.callback import best_of, held_out_row
from easthaven_agents.training.folder import BEST, Standing, differences, held, runs_in
from easthaven_agents.training.settings import Settings, resolved
from easthaven_agents.training.trainer import Trainer
from easthaven_env import EasthavenError, evaluate
from easthaven_env._util.checks import brief
from easthaven_env._util.files import LOCK, PathLike, as_path, write_atomically, write_view
from easthaven_env._util.workers import check_jobs, run_tasks

__all__ = ["Trainer", "resume", "train"]

CHECKPOINT_SECONDS = 20
STEPS_A_TASK = 20_000_000
"""On Ray. A task sends its files back only when it ends, so this is the most that a stop costs."""
LENGTHS = "steps", "minutes"
_ROWS = 50  # Rows of metrics in a whole run.
_MOST_SCORINGS, _FEWEST_GAMES, _MOST_GAMES = 10, 100, 5000
_STEPS_A_GAME, _GAMES_A_MINUTE = 1000, 2400  # So that scoring takes about 4% of a run.

Progress = Callable[[float], object]
"""Called with the share of the run just done."""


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
    start_runs(folder, {folder: check_settings(settings)}, overwrite, progress)
    return restored(Checkpoint.load(folder))


def resume(
    folder: PathLike,
    steps: int | None = None,
    minutes: float | None = None,
    progress: Progress = lambda _: None,
    **settings: Any,
) -> Trainer:
    """Go on from a run's last checkpoint, with fresh deals. A complete run is not trained further.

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
    with held([folder]):
        finish({folder: replanned(Checkpoint.load(folder), settings | length)}, progress)
        return restored(Checkpoint.load(folder))


def advance(folder: Path, trainer: Trainer, progress: Progress, steps: float = math.inf) -> None:
    """Train to the run's end or for so many steps, scoring and saving on the way."""
    scorings, games = _affordable_scoring(trainer.settings)
    before, until = trainer.share_done, trainer.model.num_timesteps + steps
    if trainer.settings.minutes is not None:  # Compiling must not use up the minutes given.
        small = replace(trainer.settings, num_envs=16, rollout_steps=4, batch_size=64)
        Trainer(small, from_start=False).update()
    best, saved, last = None, time.monotonic(), False
    with run_files.tensorboard(folder, trainer.model.num_timesteps) as log:
        while not last:
            trainer.update()
            # Read before scoring adds its time, so that a run always ends on a scored update.
            share = trainer.share_done
            last = share == 1 or trainer.model.num_timesteps >= until
            if int(share * _ROWS) > int(before * _ROWS):
                log("", trainer.record())
            if int(share * scorings) > int(before * scorings):
                best = _score(trainer, games) or best
                log("held_out/", trainer.held_out[-1])
            if last or time.monotonic() - saved > CHECKPOINT_SECONDS:
                if best:
                    best.save(folder / BEST)
                (checkpoint := trainer.checkpoint()).save(folder / NAME)
                run_files.write_views(folder, checkpoint)
                best, saved = None, time.monotonic()
            progress(share - before)
            before = share


def _affordable_scoring(s: Settings) -> tuple[int, int]:
    """How often a run scores itself on held-out deals, and on how many."""
    total = min((s.steps or math.inf) / _STEPS_A_GAME, (s.minutes or math.inf) * _GAMES_A_MINUTE)
    total /= 1 if s.network == "cards" else 2  # The others play more slowly.
    scorings = min(max(int(total // _FEWEST_GAMES), 1), _MOST_SCORINGS)
    return scorings, min(max(int(round(total / scorings, -2)), _FEWEST_GAMES), _MOST_GAMES)


def _score(trainer: Trainer, games: int) -> Checkpoint | None:
    """Add a held-out score to the trainer's. If it is the best, return the weights."""
    start, cpu_start = time.perf_counter(), time.process_time()
    report = evaluate(trainer.agent(), f"validation[:{games}]", batch_size=1024)
    trainer.held_out.append(row := held_out_row(trainer.model, report, start))
    trainer.seconds += row["seconds"]
    trainer.cpu_seconds += time.process_time() - cpu_start
    if best_of(trainer.held_out) is not row:
        return None
    whole = trainer.checkpoint()
    return Checkpoint(whole.header | {"metrics": [], "held_out": []}, whole.weights)


def restored(checkpoint: Checkpoint, most_threads: int = 256) -> Trainer:
    settings = Standing.of(checkpoint).settings
    threads = min(settings.threads, most_threads)
    return Trainer.restore(checkpoint, replace(settings, threads=threads))


def replanned(checkpoint: Checkpoint, changes: Mapping[str, Any]) -> Checkpoint:
    """A checkpoint with a new length or machine. Any other setting given must be the run's own."""
    run, folder = Standing.of(checkpoint), Path(checkpoint.source).parent
    no_length = dict.fromkeys(LENGTHS) if changes.keys() & LENGTHS else {}
    settings = resolved(Settings.from_dict(asdict(run.settings) | no_length | dict(changes)))
    for name, value in differences(run.settings, settings, but=LENGTHS).items():
        raise EasthavenError(
            f"{folder} has {name}={brief(value)}, which resuming cannot change; "
            "to go on with other settings, give a new run --start and these weights"
        )
    plan = replace(checkpoint, header=checkpoint.header | {"settings": asdict(settings)})
    if settings.share_done(run.steps, run.seconds) < 1:
        restored(plan)  # Refuses damaged weights or an absent device before any file changes.
    elif differences(run.settings, settings, but=()):
        raise EasthavenError(
            f"{folder} has already trained for {run.steps:,} steps in {run.seconds / 60:.3g} "
            "minutes; a new length is for the whole run, so it must be more than that"
        )
    return plan


def check_settings(settings: object) -> Settings:
    if not isinstance(settings, Settings):
        raise EasthavenError(f"settings must be a Settings, not {brief(settings)}")
    return settings


def check_workers(settings: Settings, jobs: int, ray: str | None) -> None:
    """Refuse workers that cannot train, before any folder is made."""
    check_jobs(jobs, ray)
    if ray is not None:
        if settings.device != "cpu":
            raise EasthavenError("tasks on Ray get one CPU and no GPU, so device must be cpu")
        list(run_tasks(check_settings, [settings], ray=ray))  # A trial task.


def start_runs(
    folder: Path,
    runs: Mapping[Path, Settings],
    overwrite: bool,
    progress: Progress,
    jobs: int = 1,
    ray: str | None = None,
) -> None:
    """Train new runs, which are `folder` itself or lie inside it."""
    plans = {path: Trainer(settings).checkpoint() for path, settings in runs.items()}
    check_workers(next(iter(runs.values())), jobs, ray)
    with held([folder]):
        if any(path.name != LOCK for path in folder.iterdir()) and not overwrite:
            raise EasthavenError(f"{folder} is not empty; pass --resume or --overwrite")
        for other in [folder] if (folder / NAME).exists() else runs_in(folder):
            if other not in plans:
                raise EasthavenError(
                    f"{other} is a run that this would not replace; move it, or name another folder"
                )
        with held(plans.keys() - {folder}):
            finish(plans, progress, jobs, ray)


def finish(
    plans: Mapping[Path, Checkpoint], progress: Progress, jobs: int = 1, ray: str | None = None
) -> None:
    """Put each checkpoint in its folder, which the caller holds, and train it to its end."""
    done = {folder: Standing.of(plan).share_done for folder, plan in plans.items()}
    for folder, plan in plans.items():
        if done[folder] < 1:
            run_files.write_plan(folder, plan)
        # Even a complete run's, which a viewer may have held open.
        run_files.write_views(folder, plan)
    progress(sum(done.values()) / len(done))
    while waiting := [folder for folder in done if done[folder] < 1]:
        workers = min(check_jobs(jobs), len(waiting))
        if ray is None and workers == 1:
            _train_in_place(waiting[0], 256, lambda share: progress(share / len(done)))
            done[waiting[0]] = 1
            continue
        if ray is None:
            work = partial(_train_in_place, threads=max(1, (os.cpu_count() or 1) // workers))
            results = run_tasks(work, waiting, workers)
        else:
            leg = partial(_train_elsewhere, steps=STEPS_A_TASK)
            results = run_tasks(leg, [*map(Checkpoint.load, waiting)], ray=ray)
        for index, files in results:
            folder = waiting[index]
            for name in sorted(files, key=NAME.__eq__):  # The checkpoint goes last.
                write = write_atomically if name.endswith(".npz") else write_view
                write(folder / name, files[name])
            before, done[folder] = done[folder], Standing.of(Checkpoint.load(folder)).share_done
            progress((done[folder] - before) / len(done))


def _train_in_place(
    folder: Path, threads: int, progress: Progress = lambda _: None
) -> dict[str, bytes]:
    """Safe to repeat: a second try goes on from the first's last checkpoint. It sends no files."""
    if (trainer := restored(Checkpoint.load(folder), threads)).share_done < 1:
        advance(folder, trainer, progress)
    return {}


def _train_elsewhere(checkpoint: Checkpoint, steps: int) -> dict[str, bytes]:
    """Train on a node that shares no disk, and give back the files. Safe to repeat."""
    with tempfile.TemporaryDirectory() as folder:
        advance(Path(folder), restored(checkpoint, 1), lambda _: None, steps)
        files = filter(Path.is_file, Path(folder).rglob("*"))
        return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}
