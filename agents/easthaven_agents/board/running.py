"""Run what a folder still lacks of some learners' runs, and read the finished ones."""

import inspect
import os
import re
import traceback
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from easthaven_agents.board import files
from easthaven_agents.board.protocol import (
    GAMES,
    SEEDS,
    STEPS,
    Learner,
    Run,
    check_games,
    parse_tasks,
    run_once,
)
from easthaven_agents.board.summary import Scoreboard, summarise
from easthaven_agents.learners import LEARNERS
from easthaven_agents.players.catalogue import users_code
from easthaven_agents.training.seed_lists import SeedsLike, parse_seeds
from easthaven_env import TASKS, EasthavenError
from easthaven_env._util.checks import brief, require, switch, whole_number
from easthaven_env._util.files import PathLike, as_path, check_writable, exclusively, writing
from easthaven_env._util.workers import check_jobs, run_tasks
from easthaven_env.evaluation.policies import takes

_FAILURES_SHOWN = 5


class _Entrant(NamedTuple):
    learn: Learner
    name: str
    uses_knowledge: bool


class _Failure(NamedTuple):
    message: str
    traceback: str


def is_learner(source: Any) -> bool:
    """Whether a source is a learner, and not a folder of runs."""
    if not isinstance(source, str):
        return callable(source)
    # So that `card-ppo --out .` means the same when it is run again.
    return source in LEARNERS or (
        not os.path.exists(source) and bool(re.fullmatch(r"\w[\w.]*:[\w.]+", source))
    )


def _entrant(source: Any, name: str | None, uses_knowledge: bool) -> _Entrant:
    if not isinstance(source, str):
        learn, known_as = source, getattr(source, "__name__", "<")
    elif source in LEARNERS:
        learn, known_as = require(LEARNERS[source], "train").learn, source
        uses_knowledge |= source == "trainer"
    else:
        learn, known_as = users_code(source), source
    if name is None and known_as.startswith("<"):
        raise EasthavenError("saved runs are known by their learner's name; give this one name=")
    if name is not None and not (isinstance(name, str) and name.strip()):
        raise EasthavenError(f"name must be some text, not {brief(name)}")
    if inspect.isclass(learn) or not takes(learn, "task", "seed", "steps"):
        raise EasthavenError(f"{name or known_as} must be callable as learn(task, seed, steps)")
    return _Entrant(learn, name or known_as, uses_knowledge)


def _attempt(
    entrants: Sequence[_Entrant], steps: int, games: int, job: tuple[int, str, int]
) -> Run | _Failure:
    entrant, task, seed = entrants[job[0]], job[1], job[2]
    try:
        return run_once(*entrant, task, seed, steps, games)
    except (Exception, SystemExit) as error:  # Whatever it is, the other runs go on.
        ours = isinstance(error, EasthavenError)
        cause = str(error) if ours else f"{type(error).__name__}: {error}"
        where = "" if ours else "".join(traceback.format_exception(error))
        return _Failure(f"{entrant.name} on {task} with seed {seed}: {cause}", where)


def _run(
    entrants: Sequence[_Entrant],
    out: Path,
    pairs: Sequence[tuple[str, int]],
    size: tuple[int, int],
    workers: tuple[int, str | None],
    progress: Callable[[float], object],
) -> None:
    homes = [files.run_path(out, entrant.name, *pairs[0]).parent for entrant in entrants]
    if len(set(homes)) < len(homes):
        raise EasthavenError(f"two learners would share the folder {max(homes, key=homes.count)}")
    with ExitStack() as stack:
        for home in homes:
            with writing(home):
                home.mkdir(parents=True, exist_ok=True)
            check_writable(home / "run.json")
            stack.enter_context(exclusively(home))
        saved = files.read_folder(out)
        for run in (saved[entrant.name][0] for entrant in entrants if entrant.name in saved):
            if (run.steps, run.games) != size:
                raise EasthavenError(
                    f"{out} holds runs of {run.learner} with {run.steps:,} steps and "
                    f"{run.games:,} games; ask for the same, or name another folder"
                )
        every = [(index, *pair) for pair in pairs for index in range(len(entrants))]
        done = {(run.learner, run.task, run.seed) for runs in saved.values() for run in runs}
        jobs = [job for job in every if (entrants[job[0]].name, *job[1:]) not in done]
        for index, task, seed in jobs:
            if (path := files.run_path(out, entrants[index].name, task, seed)).exists():
                raise EasthavenError(f"{path} is another learner's run; choose another name")
        progress(1 - len(jobs) / len(every))
        failures: dict[int, _Failure] = {}
        for place, result in run_tasks(partial(_attempt, entrants, *size), jobs, *workers):
            if isinstance(result, _Failure):
                failures[place] = result
            else:
                files.write_run(out, result)
            progress(1 / len(every))
    if failures:
        raise _refusal([failures[place] for place in sorted(failures)], len(every), out)


def _refusal(failures: Sequence[_Failure], total: int, out: Path) -> EasthavenError:
    named = "; ".join(failure.message for failure in failures[:_FAILURES_SHOWN])
    more = f"; and {len(failures) - _FAILURES_SHOWN} more" * (len(failures) > _FAILURES_SHOWN)
    kept = f", and the others are saved in {out}" * (len(failures) < total)
    error = EasthavenError(f"{len(failures)} of {total} runs failed{kept}: {named}{more}")
    for text in [failure.traceback for failure in failures if failure.traceback][:1]:
        error.add_note(text)
    return error


def _folder(source: Any) -> Path:
    if not isinstance(source, str | os.PathLike):
        raise EasthavenError(f"give a learner or a folder of runs, not {brief(source)}")
    if not as_path(source).is_dir() or not source:
        raise EasthavenError(
            f"{os.fspath(source)!r} is neither a folder of runs nor a learner; give "
            f"{', '.join(LEARNERS)}, or module:callable with neither folders nor .py"
        )
    return Path(source)


def _read(folders: Sequence[Path]) -> dict[str, list[Run]]:
    """The shipped learners and those in the folders. A name that comes twice gains its folder's."""
    shipped = files.read_folder(files.SHIPPED)
    learners = {name: shipped[name] for name in LEARNERS if name in shipped}
    for folder in {folder.resolve(): folder for folder in folders}.values():
        found = files.read_folder(folder)
        if not found:
            raise EasthavenError(f"{folder} holds no finished run of the scoreboard")
        for name, runs in found.items():
            if not folder.resolve().is_relative_to(files.SHIPPED.resolve()):
                learners[f"{name} in {folder}" if name in learners else name] = runs
    return learners


def scoreboard(
    *sources: Learner | PathLike,
    out: PathLike | None = None,
    tasks: str | Iterable[str] = TASKS,
    seeds: SeedsLike = SEEDS,
    steps: int = STEPS,
    games: int = GAMES,
    name: str | None = None,
    uses_knowledge: bool = False,
    jobs: int = 1,
    ray: str | None = None,
    progress: Callable[[float], object] | None = None,
) -> Scoreboard:
    """Run learners by the scoreboard's protocol, and put their results beside the reference ones.

    A learner is a generator function `learn(task, seed, steps)`. It trains on the env id `task`,
    with `deals="train"`, for at most `steps` steps, and yields `(steps so far, policy)` now and
    then. Each run is saved as it ends, so the same call again does only what is missing. The
    defaults are the protocol, and any other choice is marked as off it. This needs the `plot` or
    `train` extra.

    Args:
        *sources: Learners to run, and folders of finished runs to show. A learner is a function,
            `module:callable`, or one of `mlp-ppo`, `card-ppo`, `card-dqn` and `trainer`. With no
            source, only the reference results are shown.
        out: The folder for the learners' runs.
        tasks: Env ids from `easthaven_env.TASKS`, or `level1` to `level5` and `open`.
        seeds: A list, or text such as `"0-4"`.
        steps: The budget of each run, in env steps.
        games: How many `benchmark` deals score a run, up to 2,000. The curve uses as many
            `validation` deals, up to 1,000.
        name: The learner's name in files and tables. Saved runs are known by it alone, so give a
            changed learner another name or folder.
        uses_knowledge: Mark the learner as one that uses knowledge of the game, such as a
            simulator or hand-made features.
        jobs: Worker processes on this machine.
        ray: The address of a Ray cluster to use instead.
        progress: Called with the share of the runs already saved, then with that of each new one.

    Returns:
        The scores of the reference learners, and of every learner in `out` and the folders.

    Raises:
        EasthavenError: Before any run, if an argument or a saved file is unusable. After all the
            other runs, if a learner raised, yielded nothing, went over its budget or went back in
            steps; the message names the task and the seed.

    Example:
        ```python
        board = scoreboard(learn, out="runs/mine", jobs=4)
        print(board)
        board.plot("scoreboard.png")
        ```
    """
    pairs = [(task, seed) for seed in parse_seeds(seeds) for task in parse_tasks(tasks)]
    size = whole_number("steps", steps, 1, 10**13), check_games(games)
    marked, workers = switch("uses_knowledge", uses_knowledge), (check_jobs(jobs, ray), ray)
    if progress is not None and not callable(progress):
        raise EasthavenError(f"progress must be callable, not {brief(progress)}")
    learners = [source for source in sources if is_learner(source)]
    if learners and out is None:
        raise EasthavenError("a learner's runs need a folder: give --out (out=)")
    if name is not None and len(learners) != 1:
        raise EasthavenError("a name is for one learner that is to be run")
    folders = [_folder(source) for source in sources if not is_learner(source)]
    require("scipy", "plot")
    entrants = [_entrant(source, name, marked) for source in learners]
    if entrants:
        _read(folders)  # A damaged file is refused now, not hours later.
        _run(entrants, as_path(out), pairs, size, workers, progress or (lambda _: None))
    return summarise(_read([*folders, *([] if out is None else [_folder(out)])]))
