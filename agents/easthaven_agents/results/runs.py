"""One run of the scoreboard: its protocol, how it is made, and its file. See docs/files.md."""

import json
import platform
import random
import re
import sys
import time
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass, field
from functools import cache
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
from msgspec import Meta
from numpy.typing import NDArray

from easthaven_env import TASKS, EasthavenError, Policy, Report, __version__, evaluate
from easthaven_env._util import files
from easthaven_env._util.checks import brief, whole_number
from easthaven_env.game.deals import deal_list
from easthaven_env.game.meter import Meter, using
from easthaven_env.game.tasks import TASK_ARGUMENTS, Task

FORMAT, VERSION = "easthaven-scoreboard", 2
REFERENCES = Path(__file__).with_name("references")
STEPS, GAMES, SEEDS = 1_000_000, 2000, range(5)
CURVE_GAMES, TRIAL_GAMES, MAX_POINTS = 1000, 200, 1000
TASK_OF = {name: Task(**arguments) for name, arguments in TASK_ARGUMENTS.items()}
LABELS = {name: "Open" if task.reveal else f"Level {task.level}" for name, task in TASK_OF.items()}
_LIBRARIES = "numpy", "numba", "gymnasium", "torch", "jax", "stable_baselines3", "sb3_contrib"

Learner = Callable[..., Iterable[tuple[int, Policy]]]
Count = Annotated[int, Meta(ge=0)]


class Terms(NamedTuple):
    """A run's budget, and the deals that score it: the first `games` of a named set."""

    steps: int
    games: int
    deals: str

    @property
    def curve_games(self) -> int:
        return self.games if self.deals == "validation" else min(self.games, CURVE_GAMES)

    def stored(self, task: str) -> dict[str, Any]:
        return {
            "steps": self.steps,
            "games": self.games,
            "rules": "standard",
            "curve_deals": deals_of(task, "validation", self.curve_games),
            "score_deals": deals_of(task, self.deals, self.games),
        }


@dataclass(frozen=True)
class Point:
    """A yielded policy's games on the curve's deals."""

    steps: Count
    wins: Count
    foundation_cards: Annotated[float, Meta(ge=0, le=52)]


@dataclass(frozen=True)
class Entry:
    """A learner as its runs record it."""

    learner: str
    uses_knowledge: bool
    settings: dict[str, Any] = field(default_factory=dict)
    made_by: dict[str, Any] | None = None


@dataclass(frozen=True, kw_only=True)
class Run(Entry):
    """One learner on one task with one seed."""

    task: str
    seed: Count
    protocol: dict[str, Any]
    versions: dict[str, str]
    cpu_seconds: Annotated[float, Meta(ge=0)]
    counted_steps: Count = 0
    curve: Annotated[list[Point], Meta(min_length=1)]
    truncations: Count
    illegal_moves: Count
    foundation_cards: list[Annotated[int, Meta(ge=0, le=52)]]

    def __post_init__(self) -> None:
        if self.task not in TASKS or self.terms.stored(self.task) != self.protocol:
            raise ValueError("its rules or deals are not those of its task")
        steps, games, _ = check_terms(self.terms, [self.task])
        if len(self.foundation_cards) != games:
            raise ValueError(f"it has {len(self.foundation_cards):,} outcomes for {games:,} games")
        if any(p.steps > steps or p.wins > self.terms.curve_games for p in self.curve):
            raise ValueError("its curve goes beyond its steps or its games")

    @property
    def terms(self) -> Terms:
        deals = (
            "validation" if "validation" in str(self.protocol.get("score_deals")) else "benchmark"
        )
        return Terms(self.protocol.get("steps", 0), self.protocol.get("games", 0), deals)

    @property
    def self_counted(self) -> bool:
        """Whether most of its steps were taken where they could not be counted."""
        return 2 * self.counted_steps <= self.curve[-1].steps

    def unlike(self, entry: Entry, terms: Terms) -> str | None:
        """Why runs of this entry on these terms are not more seeds of this one's method."""
        if self.made_by != entry.made_by:
            ours, theirs = self.made_by or {}, entry.made_by or {}
            parts = ", ".join(key for key in ours | theirs if ours.get(key) != theirs.get(key))
            return f"from other code (they differ in {parts})" if ours else "from release 0.3.0"
        if self.settings != entry.settings:
            return f"with the settings {brief(self.settings)}"
        if self.terms != terms:
            return "with {:,} steps and {:,} games of {}".format(*self.terms)
        return None


def deals_of(task: str, name: str, games: int) -> str:
    return f"level{TASK_OF[task].level}:{name}[:{games}]"


@cache
def winnable(task: str, name: str) -> NDArray[np.bool_]:
    """Which of the first `GAMES` deals of a set can be won."""
    return np.array([deal.verdict == "winnable" for deal in deal_list(deals_of(task, name, GAMES))])


def check_terms(terms: Terms, tasks: Iterable[str]) -> Terms:
    """Verdicts ship for `GAMES` deals of each level, and an interval needs two winnable ones."""
    fewest = max(int(np.flatnonzero(winnable(task, terms.deals))[1]) + 1 for task in tasks)
    games = whole_number("games", terms.games, fewest, GAMES)
    return Terms(whole_number("steps", terms.steps, 1, 10**13), games, terms.deals)


@contextmanager
def _random_state_kept() -> Iterator[None]:
    with ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state(legacy=False))  # noqa: NPY002
        if torch := sys.modules.get("torch"):
            devices = range(torch.cuda.device_count() * torch.cuda.is_initialized())
            stack.enter_context(torch.random.fork_rng(devices))
        yield


def play(policy: Policy, task: str, name: str, games: int) -> Report:
    with _random_state_kept():
        arguments = TASK_OF[task].arguments()
        return evaluate(policy, deals_of(task, name, games), batch_size=games, **arguments)


def run_once(learn: Learner, entry: Entry, terms: Terms, task: str, seed: int) -> Run:
    """Train and score. A policy may change once the learner goes on, so it plays when yielded."""
    curve: dict[int, Point] = {}
    claimed, count, scoring, began = 0, 0, 0.0, time.process_time()

    def score(policy: Policy, steps: int, may_be_last: bool) -> Report | None:
        nonlocal scoring
        scoring -= time.process_time()
        with using(None):
            report = play(policy, task, "validation", terms.curve_games)
            curve[steps] = Point(steps, report.wins, round(report.foundation_cards, 3))
            scored = report if terms.deals == "validation" else None
            if may_be_last and scored is None:
                scored = play(policy, task, terms.deals, terms.games)
        scoring += time.process_time()
        return scored

    with using(meter := Meter(terms.steps)):
        items = learn(task, seed, terms.steps)
        if not isinstance(items, Iterable):
            raise EasthavenError(f"it must yield (steps, policy), but returned {brief(items)}")
        for count, item in enumerate(items, 1):
            if not isinstance(item, tuple | list) or len(item) != 2:
                raise EasthavenError(f"it must yield (steps, policy), not {brief(item)}")
            before, claimed = claimed, whole_number("the steps yielded", item[0], 0, float("inf"))
            if claimed < before:
                raise EasthavenError(f"it went back from {before:,} steps to {claimed:,}")
            if count > MAX_POINTS:
                raise EasthavenError(f"it yielded over the limit of {MAX_POINTS:,} policies")
            meter.check(steps := max(claimed, meter.steps))
            # Young policies dither, so their games can cost more than the learning does.
            scored = score(item[1], steps, may_be_last=steps >= 0.75 * terms.steps)
    meter.check(meter.steps)
    if not count:
        raise EasthavenError("it yielded nothing")
    if scored is None:  # It stopped early, so its last policy counts as yielded now.
        scored = score(item[1], max(claimed, meter.steps), may_be_last=True)
    assert scored is not None
    loaded = {name: getattr(sys.modules.get(name), "__version__", None) for name in _LIBRARIES}
    versions = {"easthaven-env": __version__, "python": platform.python_version()}
    return Run(
        **vars(entry),
        task=task,
        seed=seed,
        protocol=terms.stored(task),
        versions=versions | {name: str(version) for name, version in loaded.items() if version},
        cpu_seconds=round(max(0, time.process_time() - began - scoring), 1),
        counted_steps=meter.steps,
        curve=list(curve.values()),
        truncations=scored.truncations,
        illegal_moves=scored.illegal_moves,
        foundation_cards=[row.foundation_cards for row in scored.rows],
    )


def run_path(folder: Path, learner: str, task: str, seed: int) -> Path:
    """A learner's name is cut down to what every file system takes."""
    home = re.sub(r"[^\w-]", "_", learner)
    if len(home) > 60:
        home = f"{home[:50]}-{zlib.crc32(home.encode()):08x}"
    return folder / home / f"{task}-seed-{seed}.json"


def write_run(folder: Path, run: Run) -> None:
    data = {"format": FORMAT, "version": VERSION} | asdict(run)
    lines = (f'"{key}": {json.dumps(value, separators=(",", ":"))}' for key, value in data.items())
    path = run_path(folder, run.learner, run.task, run.seed)
    files.write_atomically(path, "{\n" + ",\n".join(lines) + "\n}\n")


def read_folder(folder: Path) -> dict[str, list[Run]]:
    """Each learner's runs, from the folder and the folders in it. Other files are left alone."""
    found: dict[tuple[str, str, int], Path] = {}
    learners: dict[str, list[Run]] = {}
    for path in sorted([*folder.glob("[!.]*.json"), *folder.glob("*/[!.]*.json")]):
        stored = files.stored_format(path)  # A run that is cut short may have lost its format.
        if stored != FORMAT and (stored or not re.fullmatch(r"Easthaven-.*-seed-\d+", path.stem)):
            continue
        data = files.check_format(files.read_json(path, 2**22), FORMAT, VERSION, path)
        run = files.checked(data, Run, path)
        if (twin := found.setdefault((run.learner, run.task, run.seed), path)) != path:
            raise EasthavenError(f"{twin} and {path} are the same run, which would count twice")
        learners.setdefault(run.learner, []).append(run)
        if cause := learners[run.learner][0].unlike(run, run.terms):
            raise EasthavenError(
                f"{path} cannot be pooled with the runs of {run.learner} {cause}; "
                "keep them in two folders"
            )
    return {name: sorted(runs, key=lambda run: run.seed) for name, runs in learners.items()}
