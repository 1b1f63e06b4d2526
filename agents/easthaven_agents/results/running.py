"""Run what a folder still lacks of some learners' runs, and read the finished ones."""

import inspect
import json
import os
import re
import traceback
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from easthaven_agents.learners import LEARNERS
from easthaven_agents.players.catalogue import users_code
from easthaven_agents.results import runs
from easthaven_agents.results.board import Scoreboard, summarise
from easthaven_agents.results.runs import GAMES, SEEDS, STEPS, Entry, Learner, Run, Terms
from easthaven_agents.training.folder import held
from easthaven_agents.training.settings import SeedsLike, parse_seeds
from easthaven_env import TASKS, EasthavenError
from easthaven_env._util.checks import brief, one_of, require, switch
from easthaven_env._util.files import PathLike, as_path, check_writable
from easthaven_env._util.workers import check_jobs, run_tasks
from easthaven_env.evaluation.identity import identity

_FAILURES_SHOWN = 5
_Job = tuple[Entry, str, int]


class _Failure(NamedTuple):
    message: str
    traceback: str


def parse_tasks(tasks: str | Iterable[str]) -> list[str]:
    """Env ids, or their short names `level1` to `level5` and `open`, in the scoreboard's order."""
    listed = [tasks] if isinstance(tasks, str) or not isinstance(tasks, Iterable) else list(tasks)
    if not all(isinstance(text, str) for text in listed):
        raise EasthavenError(f"tasks are env ids such as {TASKS[0]}, not {brief(tasks)}")
    known = {label.replace(" ", "").lower(): task for task, label in runs.LABELS.items()}
    known |= {task.lower(): task for task in TASKS}
    words = re.findall(r"[^\s,;]+", " ".join(listed).replace("easthaven_env:", ""))
    chosen = {known.get(word.lower()) or one_of("task", word, TASKS) for word in words}
    if not chosen:
        raise EasthavenError("give at least one task")
    return [task for task in TASKS if task in chosen]


def is_learner(source: Any) -> bool:
    """Whether a source is a learner, and not a folder of runs."""
    if not isinstance(source, str):
        return callable(source)
    # So that `card-ppo --out .` means the same when it is run again.
    return source in LEARNERS or (
        not os.path.exists(source) and bool(re.fullmatch(r"\w[\w.]*:[\w.]+", source))
    )


def _entrant(
    source: Any, name: str | None, uses_knowledge: bool, settings: Mapping[str, Any]
) -> tuple[Learner, Entry]:
    if not isinstance(source, str):
        learn, known_as = source, getattr(source, "__name__", "<")
    elif source in LEARNERS:
        learn, known_as = require(LEARNERS[source], "train").learn, source
    else:
        learn, known_as = users_code(source), source
    if name is None and known_as.startswith("<"):
        raise EasthavenError("a learner's runs are saved under its name; give this one name=")
    if name is not None and not (isinstance(name, str) and name.strip()):
        raise EasthavenError(f"name must be some text, not {brief(name)}")
    name = name or known_as
    try:
        inspect.signature(learn).bind("task", "seed", "steps", **settings)
    except TypeError as error:
        raise EasthavenError(
            f"{name} must be callable as learn(task, seed, steps): {error}"
        ) from None
    try:
        stored = json.loads(json.dumps(dict(settings), sort_keys=True, allow_nan=False))
    except (TypeError, ValueError) as error:
        raise EasthavenError(f"settings are saved with each run, as JSON: {error}") from None
    typed = {k: v if isinstance(v, str) else json.dumps(v) for k, v in stored.items()}
    name += "".join(f",{key}={value}" for key, value in typed.items())
    entry = Entry(name, uses_knowledge or source == "trainer", stored, identity(learn))
    return partial(learn, **settings), entry


def _attempt(learners: Mapping[str, Learner], terms: Terms, job: _Job) -> Run | _Failure:
    entry, task, seed = job
    try:
        return runs.run_once(learners[entry.learner], entry, terms, task, seed)
    except (Exception, SystemExit) as error:  # Whatever it is, the other runs go on.
        ours = isinstance(error, EasthavenError)
        cause = str(error) if ours else f"{type(error).__name__}: {error}"
        where = "" if ours else "".join(traceback.format_exception(error))
        return _Failure(f"{entry.learner} on {task} with seed {seed}: {cause}", where)


def _missing(out: Path, wanted: Sequence[_Job], terms: Terms) -> list[_Job]:
    """The runs that a folder lacks. It refuses to add to those of other code or terms."""
    saved, jobs = runs.read_folder(out), []
    for entry, task, seed in wanted:
        own, path = saved.get(entry.learner, []), runs.run_path(out, entry.learner, task, seed)
        if own and (cause := own[0].unlike(entry, terms)):
            raise EasthavenError(
                f"{out} holds runs of {entry.learner} {cause}, which cannot be pooled with these; "
                f"give another --name (name=) or folder. To see them: easthaven scoreboard {out}"
            )
        if not any((run.task, run.seed) == (task, seed) for run in own):
            if path.exists():
                raise EasthavenError(f"{path} is another learner's run; choose another name")
            jobs.append((entry, task, seed))
    return jobs


def _run(
    entrants: Sequence[tuple[Learner, Entry]],
    out: Path,
    pairs: Sequence[tuple[str, int]],
    terms: Terms,
    workers: tuple[int, str | None],
    progress: Callable[[float], object],
) -> None:
    homes = [runs.run_path(out, entry.learner, *pairs[0]).parent for _, entry in entrants]
    if len(set(homes)) < len(homes):
        raise EasthavenError(f"two learners would share the folder {max(homes, key=homes.count)}")
    wanted = [(entry, *pair) for pair in pairs for _, entry in entrants]
    attempt = partial(_attempt, {entry.learner: learn for learn, entry in entrants}, terms)
    failures: dict[int, _Failure] = {}
    for home in homes:
        check_writable(home / "run.json")
    with held(homes):
        jobs = _missing(out, wanted, terms)
        progress(1 - len(jobs) / len(wanted))
        for place, result in run_tasks(attempt, jobs, *workers):
            if isinstance(result, _Failure):
                failures[place] = result
            else:
                runs.write_run(out, result)
            progress(1 / len(wanted))
    if failures:
        raise _refusal([failures[place] for place in sorted(failures)], len(wanted), out)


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
    shipped = runs.read_folder(runs.REFERENCES)
    learners = {name: shipped[name] for name in LEARNERS if name in shipped}
    for folder in {folder.resolve(): folder for folder in folders}.values():
        found = runs.read_folder(folder)
        if not found:
            raise EasthavenError(f"{folder} holds no finished run of the scoreboard")
        for name, own in found.items():
            if not folder.resolve().is_relative_to(runs.REFERENCES.resolve()):
                learners[f"{name} in {folder}" if name in LEARNERS | learners else name] = own
    return learners


def scoreboard(
    *sources: Learner | PathLike,
    out: PathLike | None = None,
    tasks: str | Iterable[str] = TASKS,
    seeds: SeedsLike = SEEDS,
    steps: int = STEPS,
    games: int | None = None,
    settings: Mapping[str, Any] | None = None,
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
    defaults are the protocol, which is scored on `benchmark`. Other tasks, seeds, steps or games
    make a trial, which is scored on `validation`.

    Args:
        *sources: Learners to run, and folders of finished runs to show. A learner is a function,
            `module:callable`, or one of `mlp-ppo`, `card-ppo`, `card-dqn` and `trainer`. With no
            source, only the reference results are shown.
        out: The folder for the learners' runs.
        tasks: Env ids from `easthaven_env.TASKS`, or `level1` to `level5` and `open`.
        seeds: A list, or text such as `"0-4"`.
        steps: The budget of each run, in env steps.
        games: How many deals score each policy: at most the protocol's 2,000, and by default 200
            in a trial.
        settings: Keyword arguments for the learner. They join its name, as in `mine,gamma=0.9`.
        name: The learner's name in files and tables.
        uses_knowledge: Mark the learner as one that uses knowledge of the game, such as a
            simulator or hand-made features.
        jobs: Worker processes on this machine.
        ray: The address of a Ray cluster to use instead.
        progress: Called with the share of the runs already saved, then with that of each new one.

    Returns:
        The scores of the reference learners, and of every learner in `out` and the folders.

    Raises:
        EasthavenError: Before any run, if an argument or a saved file is unusable, or if `out`
            holds runs of this name from other code or terms. After all the other runs, if a
            learner raised, yielded nothing, went over its budget or trained on held-out deals.

    Example:
        ```python
        board = scoreboard(learn, out="runs/mine", jobs=4)
        print(board)
        board.plot("scoreboard.png")
        ```
    """
    tasks, seeds = parse_tasks(tasks), parse_seeds(seeds)
    if (tasks, sorted(seeds), steps) == ([*TASKS], [*SEEDS], STEPS) and games in (None, GAMES):
        terms = Terms(STEPS, GAMES, "benchmark")
    else:
        trial = Terms(steps, runs.TRIAL_GAMES if games is None else games, "validation")
        terms = runs.check_terms(trial, tasks)
    marked, workers = switch("uses_knowledge", uses_knowledge), (check_jobs(jobs, ray), ray)
    if progress is not None and not callable(progress):
        raise EasthavenError(f"progress must be callable, not {brief(progress)}")
    if settings is not None and not isinstance(settings, Mapping):
        raise EasthavenError(f"settings are a dict of keyword arguments, not {brief(settings)}")
    learners = [source for source in sources if is_learner(source)]
    if learners and out is None:
        raise EasthavenError("a learner's runs need a folder: give out=")
    if (name is not None and len(learners) != 1) or (settings and not learners):
        raise EasthavenError("a name or settings are for one learner that is to be run")
    folders = [_folder(source) for source in sources if not is_learner(source)]
    if entrants := [_entrant(source, name, marked, settings or {}) for source in learners]:
        _read(folders)  # A damaged file is refused now, not hours later.
        pairs = [(task, seed) for seed in seeds for task in tasks]
        _run(entrants, as_path(out), pairs, terms, workers, progress or (lambda _: None))
    return summarise(_read([*folders, *([] if out is None else [_folder(out)])]))
