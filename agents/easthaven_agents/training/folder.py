"""The files in a run's folder."""

import csv
import io
import json
import platform
import shutil
from collections.abc import Iterable, Sequence
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

from easthaven_agents.checkpoint import NAME, Checkpoint
from easthaven_agents.plots import picture
from easthaven_agents.training.curves import Curves, band, new_figure
from easthaven_agents.training.progress import HELD_OUT, Standing
from easthaven_agents.training.trainer import METRICS
from easthaven_env import ENV_ID
from easthaven_env._util.files import write_atomically, write_view
from easthaven_env.evaluation.intervals import wilson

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
    figure, (axes,) = new_figure(6.8)
    steps, rates = band([Curves(run.training)], "training")
    axes.plot(steps / 1e6, 100 * rates[0], color="0.55", label="Training games, sampled actions")
    if run.held_out:
        steps, games, wins = np.array(run.held_out).T
        low, high = 100 * np.array(list(map(wilson, wins, np.maximum(games, 1)))).T
        rates = 100 * wins / np.maximum(games, 1)
        label = f"{games[-1]:,} held-out deals, most probable actions (95% intervals)"
        reach = np.abs([rates - low, high - rates])
        axes.errorbar(steps / 1e6, rates, reach, fmt="o-", capsize=3, markersize=4, label=label)
    axes.set(xlim=(0, None), ylim=(0, None))
    s = run.settings
    axes.set_title(f"MaskablePPO, level {s.level}, {s.rules} rules, seed {s.seed}")
    figure.legend(loc="outside lower center", frameon=False)
    return picture(figure)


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
