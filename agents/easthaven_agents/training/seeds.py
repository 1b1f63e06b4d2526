"""Several seeds of one method, each a run in one folder."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from easthaven_agents.checkpoint import NAME, Checkpoint
from easthaven_agents.training import run
from easthaven_agents.training.folder import Standing, check_one_method, held, runs_in
from easthaven_agents.training.run import LENGTHS, Progress, Trainer
from easthaven_agents.training.settings import SeedsLike, Settings, parse_seeds
from easthaven_env import EasthavenError
from easthaven_env._util.checks import warn
from easthaven_env._util.files import PathLike, as_path

__all__ = ["resume_seeds", "train_seeds"]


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
    folder = as_path(folder)
    runs = _each_seed(folder, run.check_settings(settings), parse_seeds(seeds))
    run.start_runs(folder, runs, overwrite, progress, jobs, ray)
    return list(runs)


def resume_seeds(
    folder: PathLike,
    seeds: SeedsLike | None = None,
    *,
    jobs: int = 1,
    ray: str | None = None,
    progress: Progress = lambda _: None,
    **settings: Any,
) -> list[Path]:
    """Finish the runs in a folder of seeds. Complete ones are not trained further.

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
    if not (paths := runs_in(folder)):
        raise EasthavenError(f"{folder} has no {NAME} and no seeds to resume from")
    have = {path: Standing.of(Checkpoint.load(path)).settings for path in paths}
    check_one_method(have, but=LENGTHS)
    chosen = [path for path in paths if wanted is None or have[path].seed in wanted]
    if not settings.keys() & LENGTHS:
        settings |= _longest({path: have[path] for path in chosen})
    with held([folder, *chosen]):
        plans = {p: run.replanned(Checkpoint.load(p), settings) for p in chosen or paths[:1]}
        method = Standing.of(next(iter(plans.values()))).settings
        lacking = [n for n in wanted or () if all(theirs.seed != n for theirs in have.values())]
        new = {p: Trainer(s).checkpoint() for p, s in _each_seed(folder, method, lacking).items()}
        for path in new.keys() & runs_in(folder):
            raise EasthavenError(f"{path} holds another seed; rename it")
        run.check_workers(method, jobs, ray)
        with held(new):
            run.finish({path: plans[path] for path in chosen} | new, progress, jobs, ray)
    return [*chosen, *new]


def _each_seed(folder: Path, settings: Settings, seeds: list[int]) -> dict[Path, Settings]:
    return {folder / f"seed-{seed}": replace(settings, seed=seed) for seed in seeds}


def _longest(runs: dict[Path, Settings]) -> dict[str, Any]:
    """The length that brings every seed level with one that was trained further alone."""
    lengths = {(each.steps, each.minutes) for each in runs.values()}
    if len(lengths) < 2:
        return {}
    for limit, other in ("steps", "minutes"), ("minutes", "steps"):
        if all(getattr(each, other) is None for each in runs.values()):
            furthest = max(runs, key=lambda path: getattr(runs[path], limit))
            length = getattr(runs[furthest], limit)
            warn(f"{furthest} has a length of {length:,} {limit}, so the other seeds get it too")
            return {limit: length}
    raise EasthavenError(
        f"the seeds in {next(iter(runs)).parent} differ in length; give --steps or --minutes"
    )
