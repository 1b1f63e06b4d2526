"""Several seeds of one method, in one folder: here, in worker processes, or on a Ray cluster."""

import os
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from easthaven_agents.checkpoint import NAME, Checkpoint
from easthaven_agents.training import run
from easthaven_agents.training.folder import Standing, begin, check_one_method, runs_in, write_plan
from easthaven_agents.training.run import Progress
from easthaven_agents.training.seed_lists import SeedsLike, parse_seeds
from easthaven_agents.training.settings import Settings
from easthaven_agents.training.trainer import Trainer
from easthaven_env import EasthavenError
from easthaven_env._util.checks import warn
from easthaven_env._util.files import PathLike, as_path, exclusively, write_atomically, write_view
from easthaven_env._util.workers import check_jobs, run_tasks

__all__ = ["resume_seeds", "train_seeds"]

STEPS_A_TASK = 20_000_000
"""On Ray. A task sends its files back only when it ends, so this is the most that a stop costs."""


def _finish_here(progress: Progress, threads: int, folder: Path) -> None:
    """Safe to repeat: a second try goes on from the first's last checkpoint."""
    with exclusively(folder):
        run.advance(*_restored(Checkpoint.load(folder), threads), folder, progress)


def _leg(checkpoint: Checkpoint, steps: int) -> dict[str, bytes]:
    """Train on a node that shares no disk, and give back the files. Safe to repeat."""
    with tempfile.TemporaryDirectory() as name:
        folder, (trainer, held_out) = Path(name), _restored(checkpoint, 1)
        run.advance(trainer, held_out, folder, lambda _: None, trainer.model.num_timesteps + steps)
        files = (path for path in folder.rglob("*") if path.is_file())
        return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def _restored(checkpoint: Checkpoint, most_threads: int) -> tuple[Trainer, list[dict[str, float]]]:
    threads = min(Standing.of(checkpoint).settings.threads, most_threads)
    return run.restored(run.replanned(checkpoint, {"threads": threads}))


def _share(folder: Path) -> float:
    return Standing.of(Checkpoint.load(folder)).share_done


def _finish(folders: Sequence[Path], jobs: int, ray: str | None, progress: Progress) -> None:
    def report(share: float) -> None:
        progress(share / len(folders))

    done = {folder: _share(folder) for folder in folders}
    report(sum(done.values()))
    while waiting := [folder for folder in folders if done[folder] < 1]:
        if ray is not None:
            work = partial(_leg, steps=STEPS_A_TASK)
            with ExitStack() as locks:
                for folder in waiting:
                    locks.enter_context(exclusively(folder))
                for index, files in run_tasks(work, [*map(Checkpoint.load, waiting)], ray=ray):
                    folder = waiting[index]
                    for name in sorted(files, key=NAME.__eq__):  # The checkpoint goes last.
                        write = write_atomically if name.endswith(".npz") else write_view
                        write(folder / name, files[name])
                    before, done[folder] = done[folder], _share(folder)
                    report(done[folder] - before)
            continue
        workers = min(check_jobs(jobs), len(waiting))
        threads = max(1, (os.cpu_count() or 1) // workers) if workers > 1 else 2**30
        here = partial(_finish_here, report if workers == 1 else lambda _: None, threads)
        for index, _ in run_tasks(here, waiting, workers):
            if workers > 1:
                report(1 - done[waiting[index]])
            done[waiting[index]] = 1


def _check_workers(settings: Settings, jobs: int, ray: str | None) -> None:
    check_jobs(jobs, ray)
    if ray is None:
        return
    if settings.device != "cpu":
        raise EasthavenError("tasks on Ray get one CPU and no GPU, so device must be cpu")
    # A trial task: a cluster that is not there, or cannot train, must leave no folder behind.
    list(run_tasks(run.check_settings, [settings], ray=ray))


def _longest(runs: dict[Path, Settings]) -> dict[str, Any]:
    """The length that brings every seed level with one that was trained further alone."""
    lengths = {(run.steps, run.minutes) for run in runs.values()}
    if len(lengths) < 2:
        return {}
    for limit, other in ("steps", "minutes"), ("minutes", "steps"):
        if all(getattr(run, other) is None for run in runs.values()):
            furthest = max(runs, key=lambda path: getattr(runs[path], limit))
            length = getattr(runs[furthest], limit)
            warn(f"{furthest} has a length of {length:,} {limit}, so the other seeds get it too")
            return {limit: length}
    raise EasthavenError(
        f"the seeds in {next(iter(runs)).parent} differ in length; give --steps or --minutes"
    )


def _first_checkpoints(
    folder: Path, settings: Settings, seeds: list[int]
) -> dict[Path, Checkpoint]:
    return {folder / f"seed-{n}": Trainer(replace(settings, seed=n)).checkpoint() for n in seeds}


def _write(new: dict[Path, Checkpoint], changed: dict[Path, Checkpoint]) -> None:
    with ExitStack() as locks:
        for folder in (*new, *changed):
            if folder.is_file():
                raise EasthavenError(f"{folder} is a file, not a folder")
            if folder.exists():
                locks.enter_context(exclusively(folder))
        for folder, checkpoint in new.items():
            begin(folder, checkpoint)
        for folder, checkpoint in changed.items():
            write_plan(folder, checkpoint)


def train_seeds(
    folder: PathLike,
    settings: Settings,
    seeds: SeedsLike,
    *,
    jobs: int = 1,
    ray: str | None = None,
    overwrite: bool = False,
    progress: Progress = lambda _: None,
) -> list[Path]:
    """Train several seeds of one method, as `easthaven train --seeds` does.

    Args:
        folder: A new or empty folder. It gets a run folder `seed-N` for each seed, all of them
            before any trains, so `resume_seeds` knows what is left.
        settings: The method. Its length is each seed's, and its own `seed` is not used.
        seeds: At most 200: whole numbers, or text such as `"0-4"`.
        jobs: How many seeds train at once, in worker processes that share the cores.
        ray: The address of a Ray cluster to use instead. Its nodes need no shared disk.
        overwrite: Replace earlier runs of these seeds. A folder with any other run is refused.
        progress: Called with the share of the whole work just done.

    Returns:
        The run folders.

    Raises:
        EasthavenError: For bad arguments or a folder in use, before any file is made or changed.

    Example:
        ```python
        train_seeds("runs/slow", Settings(steps=1_000_000, learning_rate=0.001), "0-4", jobs=2)
        ```
    """
    folder, numbers = as_path(folder), parse_seeds(seeds)
    run.check_settings(settings)
    new = _first_checkpoints(folder, settings, numbers)
    _check_workers(settings, jobs, ray)
    with run.claimed(folder, overwrite):
        for other in [folder] if (folder / NAME).exists() else runs_in(folder):
            if other not in new:
                raise EasthavenError(
                    f"{other} is a run that these seeds would not replace; "
                    "move it, or name another folder"
                )
        _write(new, {})
        _finish(list(new), jobs, ray, progress)
    return list(new)


def resume_seeds(
    folder: PathLike,
    seeds: SeedsLike | None = None,
    *,
    jobs: int = 1,
    ray: str | None = None,
    progress: Progress = lambda _: None,
    **settings: Any,
) -> list[Path]:
    """Finish the runs in a folder of seeds. Complete ones are left as they are.

    If one has been given a greater length than the others, they get it too.

    Args:
        folder: A folder of run folders.
        seeds: By default all that it holds. Any that it lacks are added, with the same settings.
        jobs: How many seeds train at once.
        ray: The address of a Ray cluster to use instead.
        progress: Called first with the share done before, and then with the share just done.
        **settings: `steps` or `minutes` give each whole run a new length, and `device` and
            `threads` may change. Any other must be what the runs have.

    Returns:
        The run folders.

    Raises:
        EasthavenError: If it holds no run, a damaged one, or runs of different methods, or if one
            has already passed the new length. No file has then been changed.
    """
    folder, wanted = as_path(folder), None if seeds is None else parse_seeds(seeds)
    if (folder / NAME).exists():
        raise EasthavenError(f"{folder} is one run, not a folder of seeds")
    if not runs_in(folder):
        raise EasthavenError(f"{folder} has no {NAME} and no seeds to resume from")
    with exclusively(folder):
        stored = {path: Checkpoint.load(path) for path in runs_in(folder)}
        have = {path: Standing.of(checkpoint).settings for path, checkpoint in stored.items()}
        check_one_method(have, but=("steps", "minutes"))
        chosen = [path for path in stored if wanted is None or have[path].seed in wanted]
        if not settings.keys() & {"steps", "minutes"}:
            settings |= _longest({path: have[path] for path in chosen})
        plans = {path: run.replanned(stored[path], settings) for path in chosen}
        for plan in plans.values():
            if Standing.of(plan).share_done < 1:
                run.restored(plan)  # Refuses damaged weights or an absent device now.
        method = Standing.of(run.replanned(stored[[*chosen, *stored][0]], settings)).settings
        lacking = [n for n in wanted or () if all(theirs.seed != n for theirs in have.values())]
        new = _first_checkpoints(folder, method, lacking)
        for path in new.keys() & stored.keys():
            raise EasthavenError(f"{path} holds seed {have[path].seed}; rename it")
        _check_workers(method, jobs, ray)
        _write(new, {path: plan for path, plan in plans.items() if plan is not stored[path]})
        _finish([*plans, *new], jobs, ray, progress)
    return [*plans, *new]
