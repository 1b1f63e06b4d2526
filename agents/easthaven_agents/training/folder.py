"""A run's folder: what its checkpoint says of its progress, and its other files. No torch."""

import csv
import io
import json
import platform
import re
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, astuple, dataclass, fields
from importlib import metadata
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta

from easthaven_agents.checkpoint import NAME, Checkpoint
from easthaven_agents.plots import Panel, curves_figure, held_out_curve, picture, training_curve
from easthaven_agents.training.settings import Settings, resolved
from easthaven_env import ENV_ID, EasthavenError
from easthaven_env._util.files import checked, exclusively, write_atomically, write_view, writing

FORMAT, VERSION = "easthaven-run", 1
BEST = "best.npz"
MACHINE_SETTINGS = ("threads", "device")
"""Where a run is computed, not what it is. Only these and its length change on resuming."""
METRICS = (
    "steps", "seconds", "games", "wins", "foundation_cards", "game_length", "truncations",
    "entropy", "value_loss", "approx_kl",
)  # fmt: skip
_BOARD = "tensorboard"
_LIBRARIES = "easthaven-env gymnasium numba numpy torch stable-baselines3 sb3-contrib"

Count = Annotated[int, Meta(ge=0, le=2**62)]
Amount = Annotated[float, Meta(ge=0, le=1e12)]
Point = tuple[int, int, int]
"""Steps trained, games played and games won."""


@dataclass
class _Row:
    steps: Count
    games: Count
    wins: Count

    def __post_init__(self) -> None:
        if self.wins > self.games:
            raise ValueError("more wins than games")


@dataclass
class _Score(_Row):
    win_rate: Amount
    low: Amount
    high: Amount
    foundation_cards: Amount
    truncations: Amount
    illegal_moves: Amount
    seconds: Amount


@dataclass
class _Header:
    steps: Count
    seconds: Amount
    metrics: tuple[_Row, ...]
    held_out: tuple[_Score, ...] = ()
    cpu_seconds: Amount = 0.0


HELD_OUT = tuple(field.name for field in fields(_Score))


@dataclass(frozen=True)
class Standing:
    """A checkpoint's settings, progress and curves."""

    settings: Settings
    steps: int
    seconds: float
    training: tuple[Point, ...]
    held_out: tuple[Point, ...]

    @classmethod
    def of(cls, checkpoint: Checkpoint) -> "Standing":
        try:
            settings = Settings.stored(checkpoint.header["settings"])
        except EasthavenError as error:
            cause = f"{checkpoint.source} is not a whole checkpoint of `easthaven train`: {error}"
            raise EasthavenError(cause) from error
        run = checked(checkpoint.header, _Header, checkpoint.source)
        checked(checkpoint.header["metrics"], list[dict[str, float]], checkpoint.source)
        curves = (tuple(astuple(row)[:3] for row in rows) for rows in (run.metrics, run.held_out))
        return cls(settings, run.steps, run.seconds, *curves)

    @property
    def share_done(self) -> float:
        return self.settings.share_done(self.steps, self.seconds)


def differences(first: Settings, second: Settings, but: tuple[str, ...]) -> dict[str, Any]:
    """The first's value of each setting that differs, apart from those named and the machine's."""
    ours, theirs = asdict(resolved(first)), asdict(resolved(second))
    free = *but, *MACHINE_SETTINGS
    return {n: value for n, value in ours.items() if n not in free and value != theirs[n]}


def check_one_method(runs: Mapping[Any, Settings], but: tuple[str, ...] = ()) -> None:
    """Refuse runs that differ in more than their seeds. Each may start from weights of its own."""
    but += ("seed", "start") if all(settings.start for settings in runs.values()) else ("seed",)
    for (first, theirs), (second, ours) in pairwise(runs.items()):
        if changed := differences(ours, theirs, but):
            raise EasthavenError(
                f"{first} and {second} are not seeds of one method: they differ in "
                f"{', '.join(changed)}"
            )


def in_order(paths: list[Path]) -> list[Path]:
    """Sorted as people count: seed-2 before seed-10."""
    return sorted(paths, key=lambda path: re.sub(r"\d+", lambda n: n[0].zfill(20), path.name))


def runs_in(folder: Path) -> list[Path]:
    """The run folders directly inside a folder."""
    return in_order([path.parent for path in folder.glob(f"*/{NAME}")])


@contextmanager
def held(folders: Iterable[Path]) -> Iterator[None]:
    """Be the only writer of these folders, making those that are missing."""
    with ExitStack() as locks:
        for folder in sorted(folders, key=Path.exists, reverse=True):  # Refusals come first.
            if folder.is_file():
                raise EasthavenError(f"{folder} is a file, not a folder")
            with writing(folder):
                folder.mkdir(parents=True, exist_ok=True)
            locks.enter_context(exclusively(folder))
        yield


@contextmanager
def tensorboard(folder: Path, steps: int) -> Iterator[Callable[[str, dict[str, float]], None]]:
    """A function that logs a row under a prefix, if TensorBoard is installed."""
    try:
        from torch.utils.tensorboard import SummaryWriter
    except ImportError:
        yield lambda prefix, row: None
        return

    def log(prefix: str, row: dict[str, float]) -> None:
        for name, value in (row | {"win_rate": row["wins"] / max(row["games"], 1)}).items():
            writer.add_scalar(prefix + name, value, row["steps"])

    with SummaryWriter(str(folder / _BOARD), purge_step=steps + 1) as writer:
        yield log


def write_plan(folder: Path, checkpoint: Checkpoint) -> None:
    """Write a checkpoint and its settings. At step 0, nothing of an earlier run stays."""
    versions = {name: metadata.version(name) for name in _LIBRARIES.split()}
    record = {"format": FORMAT, "version": VERSION, "env": ENV_ID}
    record |= {"settings": checkpoint.header["settings"]}
    record |= {"versions": versions | {"python": platform.python_version()}}
    checkpoint.save(folder / NAME)
    write_atomically(folder / "settings.json", json.dumps(record, indent=2) + "\n")
    if not checkpoint.header["steps"]:
        with writing(folder / BEST):
            (folder / BEST).unlink(missing_ok=True)
        shutil.rmtree(folder / _BOARD, ignore_errors=True)


def write_views(folder: Path, checkpoint: Checkpoint) -> None:
    """Write the files that only show what the checkpoint holds."""
    for name, columns in ("metrics", METRICS), ("held_out", HELD_OUT):
        table = csv.DictWriter(text := io.StringIO(), columns, extrasaction="ignore")
        table.writeheader()
        table.writerows(checkpoint.header.get(name, ()))
        write_view(folder / f"{name}.csv", text.getvalue())
    run, lines = Standing.of(checkpoint), {}
    if not run.training:  # There is nothing to draw yet.
        with suppress(PermissionError):
            (folder / "curve.png").unlink(missing_ok=True)
        return
    lines["Training games, sampled actions"] = training_curve([run.training])
    if run.held_out:
        lines["Held-out deals, argmax actions (95% interval)"] = held_out_curve([run.held_out])
    s = run.settings
    panel = Panel(f"Masked PPO, level {s.level}, {s.rules} rules, seed {s.seed}", lines)
    write_view(folder / "curve.png", picture(curves_figure([[panel]], "")))
