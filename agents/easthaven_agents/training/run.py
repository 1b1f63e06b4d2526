"""A training run and its folder: settings, metrics, a learning curve and the last checkpoint."""

import csv
import io
import json
import platform
import shutil
import time
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import asdict
from importlib import metadata
from pathlib import Path

from matplotlib.figure import Figure

from easthaven_agents.checkpoint import NAME, Checkpoint
from easthaven_agents.training.settings import Settings
from easthaven_agents.training.trainer import METRICS, Trainer, torch_tuned
from easthaven_env import ENV_ID, EasthavenError
from easthaven_env._plumbing.files import PathLike, exclusively, write_atomically

FORMAT, VERSION = "easthaven-run", 1
CHECKPOINT_SECONDS = 20
_ROWS = 50  # Rows of metrics in a whole run.
_LIBRARIES = "easthaven-env gymnasium numba numpy torch stable-baselines3 sb3-contrib"

Progress = Callable[[float], object]
"""Called with the share of the run just done."""


class _Board:
    """TensorBoard's log, if TensorBoard is installed."""

    def __init__(self, folder: Path, steps: int) -> None:
        self._writer = None
        with suppress(ImportError):
            from torch.utils.tensorboard import SummaryWriter

            self._writer = SummaryWriter(str(folder / "tensorboard"), purge_step=steps + 1)

    def add(self, row: dict[str, float]) -> None:
        if self._writer:
            for name, value in (row | {"win_rate": row["wins"] / max(row["games"], 1)}).items():
                self._writer.add_scalar(name, value, row["steps"])

    def close(self) -> None:
        if self._writer:
            self._writer.close()


def _curve(trainer: Trainer) -> bytes:
    rows = [row for row in trainer.metrics if row["games"]]
    figure = Figure(figsize=(6.4, 3.6), layout="constrained")
    axes = figure.subplots()
    axes.plot([r["steps"] / 1e6 for r in rows], [100 * r["wins"] / r["games"] for r in rows])
    axes.set(xlabel="Steps (millions)", ylabel="Training games won (%)", ylim=(0, None))
    axes.set_title(f"MaskablePPO, {trainer.settings.rules} rules, seed {trainer.settings.seed}")
    axes.grid(alpha=0.3)
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=120)
    return picture.getvalue()


def _save(trainer: Trainer, folder: Path) -> None:
    # The checkpoint holds the metrics too, so the other files can always be made again from it.
    trainer.checkpoint().save(folder / NAME)
    table = io.StringIO()
    writer = csv.DictWriter(table, METRICS)
    writer.writeheader()
    writer.writerows(trainer.metrics)
    write_atomically(folder / "metrics.csv", table.getvalue())
    write_atomically(folder / "curve.png", _curve(trainer))


def _run(trainer: Trainer, folder: Path, progress: Progress) -> Trainer:
    versions = {name: metadata.version(name) for name in _LIBRARIES.split()}
    record = {"format": FORMAT, "version": VERSION, "env": ENV_ID}
    record |= {"settings": asdict(trainer.settings)}
    record |= {"versions": versions | {"python": platform.python_version()}}
    write_atomically(folder / "settings.json", json.dumps(record, indent=2) + "\n")
    _save(trainer, folder)
    progress(trainer.share_done)
    saved = time.monotonic()
    board = _Board(folder, trainer.model.num_timesteps)
    with closing(board), torch_tuned(trainer.settings.threads):
        while (before := trainer.share_done) < 1:
            trainer.update()
            if int(trainer.share_done * _ROWS) > int(before * _ROWS):
                board.add(trainer.record())
            if trainer.share_done == 1 or time.monotonic() - saved > CHECKPOINT_SECONDS:
                _save(trainer, folder)
                saved = time.monotonic()
            progress(trainer.share_done - before)
    return trainer


def train(
    folder: PathLike,
    settings: Settings,
    overwrite: bool = False,
    progress: Progress = lambda _: None,
) -> Trainer:
    """Start a run in a new or empty folder. `overwrite` replaces only a run's own files."""
    folder = Path(folder)
    if folder.is_file():
        raise EasthavenError(f"{folder} is a file, not a folder")
    folder.mkdir(parents=True, exist_ok=True)
    with exclusively(folder):
        if any(folder.iterdir()) and not overwrite:
            raise EasthavenError(f"{folder} is not empty; pass --resume or --overwrite")
        trainer = Trainer(settings)
        shutil.rmtree(folder / "tensorboard", ignore_errors=True)
        return _run(trainer, folder, progress)


def resume(
    folder: PathLike,
    steps: int | None = None,
    minutes: float | None = None,
    progress: Progress = lambda _: None,
) -> Trainer:
    """Go on from a run's last checkpoint. `steps` or `minutes` give the whole run a new length."""
    folder = Path(folder)
    if not (folder / NAME).is_file():
        raise EasthavenError(f"{folder} has no {NAME} to resume from")
    with exclusively(folder):
        checkpoint = Checkpoint.load(folder)
        values = checkpoint.header["settings"]
        if steps is not None or minutes is not None:
            values = values | {"steps": steps, "minutes": minutes}
        return _run(Trainer.restore(checkpoint, Settings.from_dict(values)), folder, progress)
