"""Find a method's seeds in what the user names: run folders, weights or reports."""

import os
import re
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from easthaven_agents.checkpoint import NAME, Checkpoint
from easthaven_agents.core.players import needs_reveal
from easthaven_agents.players.catalogue import is_fixed, load, weights_file
from easthaven_agents.players.network import NetworkAgent
from easthaven_agents.training.curves import Curves
from easthaven_agents.training.folder import Standing, check_one_method, in_order, runs_in
from easthaven_env import EasthavenError, Policy, Report, load_reports
from easthaven_env._util.checks import brief
from easthaven_env._util.files import PathLike

Source = PathLike | Report
MethodLike = Source | Sequence[Source]
MethodsLike = Sequence[MethodLike] | Mapping[str, MethodLike]
SWITCHES = "allow_repeats", "reveal"
_REPORTS = ".json", ".csv"
_SEED_NUMBER = re.compile(
    r"seed[-_= ]?[0-9]+|(?:^|[-_/\\ ]|run|(?<![a-z])s)[0-9]+(?=(?:\.[a-z]+|/[a-z.]*)?$)", re.I
)


@dataclass(frozen=True)
class Seed:
    """Games already played, or a policy to play them and the run that made it."""

    name: str
    report: Report | None = None
    policy: Policy | None = None
    run: Standing | None = None
    fixed: bool = False
    """Whether it is an agent that no seed of training made, and so needs no others beside it."""

    @property
    def curves(self) -> Curves:
        return Curves(self.run.training, self.run.held_out) if self.run else Curves()

    def played_with(self, switch: str) -> bool:
        """Whether it plays with `allow_repeats` or `reveal`. A run plays as it was trained."""
        if switch == "reveal" and needs_reveal(self.policy):
            return True
        return bool(getattr(self.report or (self.run and self.run.settings), switch, False))


def _in_folder(folder: Path, notes: list[str], trust_pickle: bool) -> Iterator[Seed]:
    runs = runs_in(folder)
    files = [p for p in folder.iterdir() if p.suffix.lower() in _REPORTS and p.name[0] != "."]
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
        raise EasthavenError(
            f"{folder} holds {twice} in two formats, which would count as two seeds"
        )
    for path in runs or in_order(files):
        yield from _seeds(path, notes, trust_pickle)


def _played(name: str, report: Report) -> Seed:
    return Seed(name, report=report, fixed=is_fixed(report.name))


def _seeds(source: Source, notes: list[str], trust_pickle: bool) -> Iterator[Seed]:
    if isinstance(source, Report):
        yield _played(source.name, source)
        return
    if not isinstance(source, str | os.PathLike):
        raise EasthavenError(f"a method is made of paths or reports, not {brief(source)}")
    path, name = Path(source), os.fspath(source)
    if source == name and is_fixed(name) and path.exists():
        raise EasthavenError(f"{source} is both an agent and a path; write ./{source}")
    if not name or not (
        path.exists() or (source == name and (is_fixed(name) or re.search("[,:]", name)))
    ):
        raise EasthavenError(f"there is no folder or report {name!r}, and no agent of that name")
    if not path.exists():
        fixed = is_fixed(name) or weights_file(name) is None
        yield Seed(name, policy=load(name, trust_pickle=trust_pickle), fixed=fixed)
    elif path.is_dir() and not (path / NAME).exists():
        yield from _in_folder(path, notes, trust_pickle)
    elif path.is_dir() or path.suffix.lower() == ".npz" or zipfile.is_zipfile(path):
        policy = load(path, trust_pickle=trust_pickle)
        run = Standing.of(Checkpoint.load(path)) if isinstance(policy, NetworkAgent) else None
        yield Seed(str(path), policy=policy, run=run)
    else:
        reports = load_reports(path)
        for report in reports:
            yield _played(f"{path}: {report.name}" if len(reports) > 1 else str(path), report)


def _by_agent(seeds: list[Seed]) -> dict[str, list[Seed]]:
    """Reports whose names differ in more than a seed's number are of different agents."""
    groups: dict[str, list[Seed]] = {}
    for seed in seeds:
        name = seed.report.name if seed.report else ""
        is_whole = seed.fixed or name.startswith("chat:")  # Model names end in versions.
        groups.setdefault(name if is_whole else _SEED_NUMBER.sub("*", name), []).append(seed)
    return groups


def _check_one_method(name: str, seeds: list[Seed]) -> None:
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
    for switch in SWITCHES:
        if len({seed.played_with(switch) for seed in seeds}) > 1:
            raise EasthavenError(f"only some seeds of {name} play with {switch}")
    agents = {s.report.name if s.report else s.name for s in seeds if s.fixed}
    if len(agents) > 1:
        _refuse_mixture(name, agents)


def _refuse_mixture(name: str, agents: Iterable[str]) -> NoReturn:
    raise EasthavenError(
        f"{name} holds {' and '.join(sorted(agents)[:4])}, which are not seeds of one method; "
        "if they are, give their reports one name, or names such as seed-0 and seed-1"
    )


def _agents_in(method: MethodLike, notes: list[str], trust_pickle: bool) -> dict[str, list[Seed]]:
    """A list is one method on its maker's word. A file or folder may hold several agents."""
    if not isinstance(method, list | tuple):
        return _by_agent(list(_seeds(method, notes, trust_pickle)))  # type: ignore[arg-type]
    seeds = []
    for source in method:
        agents = _by_agent(list(_seeds(source, notes, trust_pickle)))
        if len(agents) > 1:
            _refuse_mixture(str(source), agents)
        seeds += [seed for group in agents.values() for seed in group]
    return {"": seeds}


def _method(name: str, found: list[Seed], notes: list[str]) -> list[Seed]:
    seeds = []
    for seed in found:
        if seed.run and not seed.run.steps:
            notes.append(f"{seed.name} is unfinished: it has not begun, and is left out.")
            continue
        if seed.run and seed.run.share_done < 1:
            notes.append(
                f"{seed.name} is unfinished, at {int(100 * seed.run.share_done)}% of its length, "
                "and is scored as it stands."
            )
        seeds.append(seed)
    if not seeds:
        raise EasthavenError(f"{name} has no seed that has been trained")
    _check_one_method(name, seeds)
    if len(seeds) == 1 and not seeds[0].fixed:
        notes.append(
            f"{name} has only one seed. Its intervals cover the deals alone, so they describe "
            "these weights and not the method that made them."
        )
    return seeds


def _name(method: MethodLike, index: int) -> str:
    if isinstance(method, str | os.PathLike):
        return os.fspath(method)
    return method.name if isinstance(method, Report) else f"method {index + 1}"


def find_seeds(methods: MethodsLike, trust_pickle: bool) -> tuple[dict[str, list[Seed]], list[str]]:
    """Each method's seeds by its name, and notes on them."""
    if isinstance(methods, Mapping):
        named = [(str(name), method) for name, method in methods.items()]
    elif isinstance(methods, list | tuple):
        named = [(_name(method, index), method) for index, method in enumerate(methods)]
    else:
        raise EasthavenError(f"give a list of methods, or a dict of them, not {brief(methods)}")
    if not named:
        raise EasthavenError("give at least one method")
    found: dict[str, list[Seed]] = {}
    notes: list[str] = []
    for given, method in named:
        agents = _agents_in(method, notes, trust_pickle)
        if len(agents) > 1:
            if isinstance(methods, Mapping):
                _refuse_mixture(given, agents)
            notes.append(
                f"{given} holds differently named agents, so each is a method of its own. "
                "Seeds of one method share a name, or differ only as seed-0 and seed-1 do."
            )
        for agent, seeds in agents.items():
            names = sorted({seed.report.name for seed in seeds if seed.report})
            if agent and len(names) > 1 and "seed" not in names[0].lower():
                notes.append(
                    f"{names[0]} and {names[1]} differ only in a number, so they count as seeds "
                    "of one method. If they are different methods, save them in separate places."
                )
            if len(agents) > 1 and len(seeds) == 1 and seeds[0].report:
                agent = seeds[0].report.name
            name = f"{given}: {agent}" if len(agents) > 1 else given
            if name in found:
                raise EasthavenError(f"two methods are named {name}")
            found[name] = _method(name, seeds, notes)
    return found, notes
