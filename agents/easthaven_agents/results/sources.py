"""Find a method's seeds in what the user names: run folders, weights or reports."""

import os
import re
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NoReturn

from easthaven_agents.checkpoint import NAME, Checkpoint
from easthaven_agents.players.catalogue import AGENTS, is_fixed, load
from easthaven_agents.players.network import NetworkAgent
from easthaven_agents.results.runs import Run, read_folder
from easthaven_agents.training.folder import Standing, check_one_method, in_order, runs_in
from easthaven_env import EasthavenError, Policy, Report, load_reports
from easthaven_env._util.checks import brief
from easthaven_env._util.files import PathLike
from easthaven_env.evaluation.identity import identity
from easthaven_env.game.tasks import task_of

Source = PathLike | Report
MethodLike = Source | Sequence[Source]
MethodsLike = Sequence[MethodLike] | Mapping[str, MethodLike]
_SEED_NUMBER = re.compile(r"(seed[-_= ]?)([0-9]+)", re.I)


@dataclass(frozen=True)
class Seed:
    """Games already played, or a policy to play them and the run that made it."""

    name: str
    report: Report | None = None
    policy: Policy | None = None
    run: Standing | None = None
    file: str = ""
    """The name of a report's file."""

    @property
    def task(self) -> dict[str, Any]:
        if not self.report:
            return task_of(self.policy)
        keys = "rules", "level", "reveal", "allow_repeats"
        return {key: value for key in keys if (value := getattr(self.report, key)) is not None}

    @cached_property
    def made_by(self) -> dict[str, Any]:
        return (self.report.made_by or {}) if self.report else identity(self.policy)

    @property
    def fixed(self) -> bool:
        """Whether it is an agent that no seed of training made, and so needs no others."""
        has_no_weights = not (self.report or self.made_by.get("weights"))
        return has_no_weights or _kind(self.made_by) in _built_in()

    @property
    def agent(self) -> str:
        """What it shares with the other seeds of its method: its names, less one seed number."""
        if not self.report:
            return self.name if self.fixed else ""
        name, file = _without_seed(self.report.name), _without_seed(self.file)
        return f"{name} in {file}" if name == self.report.name and file != self.file else name


def _kind(made_by: Mapping[str, Any]) -> str:
    return str([made_by.get(key) for key in ("source", "code", "weights")])


@cache
def _built_in() -> set[str]:
    """What the shipped agents record of themselves, whatever their options and names."""
    return {_kind(identity(load(name))) for name in AGENTS}


def _without_seed(name: str) -> str:
    numbers = [number for _, number in _SEED_NUMBER.findall(name)]
    return _SEED_NUMBER.sub(lambda m: f"{m[1]}*" if m[2] == numbers[-1] else m[0], name)


def _in_folder(folder: Path, notes: list[str]) -> list[Path]:
    runs = runs_in(folder)
    files = [p for p in folder.glob("[!.]*") if p.suffix.lower() in (".json", ".csv")]
    for stray in in_order([*folder.glob("*/settings.json")]):
        if stray.parent not in runs:
            notes.append(f"{stray.parent} has no {NAME}, and is left out.")
    if (folder / "settings.json").exists() and not runs:
        raise EasthavenError(f"{folder} is a run's folder with no {NAME}")
    if not runs and not files:
        raise EasthavenError(f"{folder} holds no run folder and no report")
    if runs and files:
        notes.append(f"{folder} holds runs, so the files beside them are not read as reports.")
    stems = [path.stem for path in files]
    if not runs and stems.count(twice := max(stems, key=stems.count)) > 1:
        raise EasthavenError(f"{folder} holds {twice} in two formats, which would count twice")
    return runs or in_order(files)


def _seeds(source: Any, notes: list[str], trust_pickle: bool) -> Iterator[Seed]:
    if isinstance(source, Report):
        yield Seed(source.name, source)
        return
    if not isinstance(source, str | os.PathLike):
        raise EasthavenError(f"a method is made of paths or reports, not {brief(source)}")
    path, name = Path(source), os.fspath(source)
    is_agent = source == name and is_fixed(name)
    if is_agent and path.is_dir():
        raise EasthavenError(f"{source} is both an agent and a folder; write ./{source}")
    if is_agent or (not path.exists() and source == name and re.search("[,:]", name)):
        yield Seed(name, policy=load(name, trust_pickle=trust_pickle))
    elif not name or not path.exists():
        raise EasthavenError(f"there is no folder or report {name!r}, and no agent of that name")
    elif path.is_dir() and not (path / NAME).exists():
        for inside in _in_folder(path, notes):
            yield from _seeds(inside, notes, trust_pickle)
    elif path.is_dir() or path.suffix.lower() == ".npz" or zipfile.is_zipfile(path):
        policy = load(path, trust_pickle=trust_pickle)
        run = Standing.of(Checkpoint.load(path)) if isinstance(policy, NetworkAgent) else None
        yield Seed(str(path), policy=policy, run=run)
    else:
        for report in (reports := load_reports(path)):
            yield Seed(str(path) + f": {report.name}" * (len(reports) > 1), report, file=path.stem)


def _refuse_mixture(name: object, agents: Iterable[str]) -> NoReturn:
    raise EasthavenError(
        f"{name} holds {' and '.join(sorted(agents)[:4])}, which are not seeds of one method; "
        "if they are, give their reports one name, or names such as seed-0 and seed-1"
    )


def _agents_in(method: MethodLike, notes: list[str], trust_pickle: bool) -> dict[str, list[Seed]]:
    """A list is one method on its maker's word. A file or folder may hold several agents."""
    agents: dict[str, list[Seed]] = {}
    if not isinstance(method, list | tuple):
        for seed in _seeds(method, notes, trust_pickle):
            agents.setdefault(seed.agent, []).append(seed)
        return agents
    seeds = []
    for source in method:
        found = list(_seeds(source, notes, trust_pickle))
        if len(names := {seed.agent for seed in found}) > 1:
            _refuse_mixture(source, names)
        seeds += found
    return {"": seeds}


def _one_method(name: str, found: list[Seed], notes: list[str]) -> list[Seed]:
    """The seeds that have been trained, if they differ in nothing else."""
    for seed in found:
        if seed.run and not seed.run.steps:
            notes.append(f"{seed.name} is unfinished: it has not begun, and is left out.")
        elif seed.run and (done := int(100 * seed.run.share_done)) < 100:
            notes.append(f"{seed.name} is unfinished, at {done}%, and is scored as it stands.")
    seeds = [seed for seed in found if not seed.run or seed.run.steps]
    if not seeds:
        raise EasthavenError(f"{name} has no seed that has been trained")
    runs = [(seed.name, seed.run.settings) for seed in seeds if seed.run]
    check_one_method(dict(runs))
    numbers: dict[int, str] = {}
    for run, settings in runs:
        if settings.seed in numbers:
            raise EasthavenError(
                f"{numbers[settings.seed]} and {run} both have seed {settings.seed}, "
                "which would count as two and narrow the interval"
            )
        numbers[settings.seed] = run
    if len(agents := {seed.agent for seed in seeds if seed.fixed}) > 1:
        _refuse_mixture(name, agents)
    return seeds


def _named(methods: MethodsLike) -> list[tuple[str, MethodLike]]:
    def name(method: MethodLike, number: int) -> str:
        if isinstance(method, str | os.PathLike):
            return os.fspath(method)
        return method.name if isinstance(method, Report) else f"method {number}"

    if not isinstance(methods, Mapping | list | tuple):
        raise EasthavenError(f"give a list of methods, or a dict of them, not {brief(methods)}")
    if not methods:
        raise EasthavenError("give at least one method")
    if isinstance(methods, Mapping):
        return [(str(given), method) for given, method in methods.items()]
    return [(name(method, number), method) for number, method in enumerate(methods, 1)]


def _add(found: dict[str, Any], given: str, inside: Mapping[str, Any]) -> None:
    for agent, seeds in inside.items():
        if (name := f"{given}: {agent}" if len(inside) > 1 else given) in found:
            raise EasthavenError(f"two methods are named {name}")
        found[name] = seeds


def find_learners(methods: MethodsLike) -> dict[str, list[Run]]:
    """Each learner's runs by its name, if the methods are folders of the scoreboard."""
    found: dict[str, list[Run]] = {}
    others = []
    for given, method in _named(methods):
        learners = isinstance(method, str | os.PathLike) and method and read_folder(Path(method))
        if learners and len(learners) > 1 and len(methods) == 1:
            return learners
        _add(found, given, learners or {})
        others += [given] * (not learners)
    if found and others:
        raise EasthavenError(f"runs of the scoreboard compare only with others, not {others[0]}")
    return found


def find_seeds(methods: MethodsLike, notes: list[str], trust_pickle: bool) -> dict[str, list[Seed]]:
    """Each method's seeds by its name. It adds to the notes what it leaves out."""
    found: dict[str, list[Seed]] = {}
    for given, method in _named(methods):
        agents = _agents_in(method, notes, trust_pickle)
        if len(agents) > 1:
            if isinstance(methods, Mapping):
                _refuse_mixture(given, agents)
            notes.append(
                f"{given} holds differently named agents, so each is a method of its own. "
                "Seeds of one method share a name, or differ only as seed-0 and seed-1 do."
            )
        _add(found, given, agents)
    return {name: _one_method(name, seeds, notes) for name, seeds in found.items()}
