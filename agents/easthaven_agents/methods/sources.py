"""Find a method's seeds in what the user names: run folders, weights or reports."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from easthaven_agents.catalogue import BUILT_IN, load
from easthaven_agents.checkpoint import NAME, Checkpoint
from easthaven_agents.training.curves import Curves
from easthaven_agents.training.progress import Standing, check_one_method, in_order, runs_in
from easthaven_env import EasthavenError, Policy, Report, load_reports
from easthaven_env._plumbing.checks import brief
from easthaven_env._plumbing.files import PathLike

Source = PathLike | Report
MethodLike = Source | Sequence[Source]
MethodsLike = Sequence[MethodLike] | Mapping[str, MethodLike]
SWITCHES = "allow_repeats", "reveal"
_REPORTS = ".json", ".csv"


@dataclass(frozen=True)
class Seed:
    """Games already played, or a policy to play them and the run that made it."""

    name: str
    report: Report | None = None
    policy: Policy | None = None
    run: Standing | None = None

    @property
    def curves(self) -> Curves:
        return Curves(self.run.training, self.run.held_out) if self.run else Curves()

    def played_with(self, switch: str) -> bool:
        """Whether it plays with `allow_repeats` or `reveal`. A run plays as it was trained."""
        return bool(getattr(self.report or (self.run and self.run.settings), switch, False))


def _in_folder(folder: Path, notes: list[str]) -> Iterator[Seed]:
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
        yield from _seeds(path, notes)


def _seeds(source: Source, notes: list[str]) -> Iterator[Seed]:
    if isinstance(source, Report):
        yield Seed(source.name, report=source)
        return
    if not isinstance(source, str | os.PathLike):
        raise EasthavenError(f"a method is made of paths or reports, not {brief(source)}")
    path = Path(source)
    if source in BUILT_IN:
        if path.exists():
            raise EasthavenError(f"{source} is both an agent and a path; write ./{source}")
        yield Seed(str(source), policy=load(source))
    elif not source or not path.exists():
        raise EasthavenError(f"there is no folder or report {os.fspath(source)!r}")
    elif path.is_dir() and not (path / NAME).exists():
        yield from _in_folder(path, notes)
    elif path.is_dir() or path.suffix.lower() == ".npz":
        yield Seed(str(path), run=Standing.of(Checkpoint.load(path)), policy=load(path))
    else:
        reports = load_reports(path)
        for report in reports:
            yield Seed(f"{path}: {report.name}" if len(reports) > 1 else str(path), report=report)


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
    agents = {s.report.name if s.report else s.name for s in seeds} & {*BUILT_IN}
    if len(agents) > 1:
        raise EasthavenError(
            f"{name} holds {' and '.join(sorted(agents))}, which are not seeds of one method"
        )


def _method(name: str, method: MethodLike, notes: list[str]) -> list[Seed]:
    sources = method if isinstance(method, list | tuple) else [method]
    seeds = []
    for seed in [seed for source in sources for seed in _seeds(source, notes)]:  # type: ignore[arg-type]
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
    if len(seeds) == 1:
        notes.append(
            f"{name} has only one seed. Its intervals cover the deals alone, so they describe "
            "these weights and not the method that made them."
        )
    return seeds


def _name(method: MethodLike, index: int) -> str:
    if isinstance(method, str | os.PathLike):
        return os.fspath(method)
    return method.name if isinstance(method, Report) else f"method {index + 1}"


def find_seeds(methods: MethodsLike) -> tuple[dict[str, list[Seed]], list[str]]:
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
    for name, method in named:
        if name in found:
            raise EasthavenError(f"two methods are named {name}")
        found[name] = _method(name, method, notes)
    return found, notes
