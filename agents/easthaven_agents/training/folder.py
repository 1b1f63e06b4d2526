"""The files in a run's folder."""

import csv
import io
import json
import platform
import re
import shutil
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from importlib import metadata
from itertools import pairwise
from pathlib import Path
from typing import Any

from easthaven_agents import plots
from easthaven_agents.checkpoint import NAME, Checkpoint
from easthaven_agents.training.settings import Settings, resolved
from easthaven_env import ENV_ID, EasthavenError
from easthaven_env._util.checks import real_number, whole_number
from easthaven_env._util.files import write_atomically, write_view

MACHINE_SETTINGS = ("threads", "device")
"""Where a run is computed, not what it is. Only these and its length change on resuming."""

METRICS = (
    "steps", "seconds", "games", "wins", "foundation_cards", "game_length", "truncations",
    "entropy", "value_loss", "approx_kl",
)  # fmt: skip
HELD_OUT = (
    "steps", "games", "wins", "win_rate", "low", "high", "foundation_cards", "truncations",
    "illegal_moves", "seconds",
)  # fmt: skip

Point = tuple[int, int, int]
"""Steps trained, games played and games won."""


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
        header = checkpoint.header
        try:
            for row in header.get("held_out", ()):
                for name in HELD_OUT:
                    real_number(name, row[name], 0, 2**62)
            return cls(
                Settings.stored(header["settings"]),
                whole_number("steps", header["steps"], 0, 2**62),
                real_number("seconds", header["seconds"], 0, 1e12),
                tuple(map(point, header["metrics"])),
                tuple(map(point, header.get("held_out", ()))),
            )
        except (KeyError, TypeError, ValueError, OverflowError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise EasthavenError(
                f"{checkpoint.source} is not a whole checkpoint of `easthaven train`: {cause}"
            ) from error

    @property
    def share_done(self) -> float:
        return self.settings.share_done(self.steps, self.seconds)


def point(row: dict[str, Any]) -> Point:
    games = whole_number("games", row["games"], 0, 2**62)
    steps = whole_number("steps", row["steps"], 0, 2**62)
    return steps, games, whole_number("wins", row["wins"], 0, games)


def differences(first: Settings, second: Settings, but: tuple[str, ...]) -> dict[str, Any]:
    """The first's value of each setting that differs, apart from those named and the machine's."""
    ours, theirs, free = (
        asdict(resolved(first)),
        asdict(resolved(second)),
        (*but, *MACHINE_SETTINGS),
    )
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


FORMAT, VERSION = "easthaven-run", 1
BEST = "best.npz"
_BOARD = "tensorboard"
_LIBRARIES = "easthaven-env gymnasium numba numpy torch stable-baselines3 sb3-contrib"


class Board:
    """TensorBoard's log, if TensorBoard is installed."""

    def __init__(self, folder: Path, steps: int) -> None:
        self._writer = None
        with suppress(ImportError):
            from torch.utils.tensorboard import SummaryWriter

            self._writer = SummaryWriter(str(folder / _BOARD), purge_step=steps + 1)

    def add(self, row: dict[str, float], prefix: str = "") -> None:
        if self._writer:
            for name, value in (row | {"win_rate": row["wins"] / max(row["games"], 1)}).items():
                self._writer.add_scalar(prefix + name, value, row["steps"])

    def close(self) -> None:
        if self._writer:
            self._writer.close()


def _curve(run: Standing) -> bytes:
    lines = {"Training games, sampled actions": plots.training_curve([run.training])}
    if run.held_out:
        label = f"{run.held_out[-1][1]:,} held-out deals, most probable actions (95% interval)"
        lines[label] = plots.held_out_curve([run.held_out])
    s = run.settings
    title = f"MaskablePPO, level {s.level}, {s.rules} rules, seed {s.seed}"
    return plots.picture(plots.curves_figure([[plots.Panel(title, lines)]], ""))


def _table(columns: Sequence[str], rows: Iterable[dict[str, Any]]) -> str:
    table = io.StringIO()
    writer = csv.DictWriter(table, columns, extrasaction="ignore")
    writer.writeheader()
    writer.writerows(rows)
    return table.getvalue()


def write_plan(folder: Path, checkpoint: Checkpoint) -> None:
    """Write a checkpoint whose settings are new."""
    versions = {name: metadata.version(name) for name in _LIBRARIES.split()}
    record = {"format": FORMAT, "version": VERSION, "env": ENV_ID}
    record |= {"settings": checkpoint.header["settings"]}
    record |= {"versions": versions | {"python": platform.python_version()}}
    checkpoint.save(folder / NAME)
    write_atomically(folder / "settings.json", json.dumps(record, indent=2) + "\n")


def write_progress(folder: Path, checkpoint: Checkpoint, best: Checkpoint | None) -> None:
    """The checkpoint goes last: the rest follows from it, so a stopped run makes it again."""
    if best:
        best.save(folder / BEST)
    header = checkpoint.header
    write_view(folder / "metrics.csv", _table(METRICS, header["metrics"]))
    write_view(folder / "held_out.csv", _table(HELD_OUT, header["held_out"]))
    write_view(folder / "curve.png", _curve(Standing.of(checkpoint)))
    checkpoint.save(folder / NAME)


def begin(folder: Path, checkpoint: Checkpoint) -> None:
    """Make a folder hold this run at step 0, and nothing of an earlier one."""
    write_plan(folder, checkpoint)
    for name in (BEST, "metrics.csv", "held_out.csv", "curve.png"):
        (folder / name).unlink(missing_ok=True)
    shutil.rmtree(folder / _BOARD, ignore_errors=True)
