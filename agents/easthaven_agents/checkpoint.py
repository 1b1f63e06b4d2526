"""Weights on disk: an `.npz` of arrays and a JSON header, read without unpickling."""

import io
import json
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from easthaven_env import ENV_ID, EasthavenError
from easthaven_env._util import files
from easthaven_env._util.checks import brief
from easthaven_env._util.files import PathLike, write_atomically
from easthaven_env.game.tasks import Task

FORMAT, VERSION = "easthaven-checkpoint", 2
NAME = "checkpoint.npz"
SHIPPED = Path(__file__).with_name("weights")
MIXED = "mixed"  # As the `rules` of a run: games under all three presets.
_MAX_BYTES = 2**28


@dataclass(frozen=True)
class Checkpoint:
    header: dict[str, Any]
    """`network`, the `settings` that made it, and whatever else its trainer needs to go on."""
    arrays: dict[str, NDArray[Any]]
    source: str = "the checkpoint"

    @property
    def task(self) -> dict[str, Any]:
        """What the weights were trained to play. Those trained under mixed rules play any."""
        settings = self.header["settings"]
        if "rules" not in settings and "reveal" not in settings:  # Not made by the trainer.
            return {}
        task = {key: settings.get(key, usual) for key, usual in Task().arguments().items()}
        return {key: value for key, value in task.items() if value != MIXED}

    @property
    def weights(self) -> dict[str, NDArray[Any]]:
        """The arrays without the optimiser's state."""
        return {n: a for n, a in self.arrays.items() if not n.startswith(("adam.", "soap."))}

    def save(self, path: PathLike) -> None:
        header = {"format": FORMAT, "version": VERSION, "env": ENV_ID} | self.header
        arrays: dict[str, Any] = {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)}
        content = io.BytesIO()
        arrays |= self.arrays
        np.savez(content, **arrays)
        write_atomically(path, content.getvalue())

    @classmethod
    def load(cls, path: PathLike) -> "Checkpoint":
        """Read a checkpoint file, or the one in a run folder."""
        path = Path(path) / NAME if Path(path).is_dir() else Path(path)
        files.refuse_stored(path, FORMAT)
        content = io.BytesIO(files.read_bytes(path, _MAX_BYTES))
        try:
            if sum(entry.file_size for entry in zipfile.ZipFile(content).infolist()) > _MAX_BYTES:
                raise ValueError("it unpacks to an absurd size")
            content.seek(0)
            arrays = dict(np.load(content, allow_pickle=False))
            header = json.loads(arrays.pop("header").tobytes())
        except Exception as error:  # Damage surfaces as a dozen kinds, from zlib to MemoryError.
            raise EasthavenError(f"{path} is damaged or is not a checkpoint: {error}") from error
        if isinstance(header, dict) and header.get("version") == 1:
            header, arrays = _from_version_1(header, arrays)
        files.check_format(header, FORMAT, VERSION, path)
        if header.get("env") != ENV_ID:
            raise EasthavenError(f"{path} was made for {brief(header.get('env'))}, not {ENV_ID}")
        if not isinstance(header.get("settings"), dict):
            raise EasthavenError(f"{path} is damaged: it has no settings")
        return cls(header, arrays, str(path))

    def array(self, name: str, shape: tuple[int, ...]) -> NDArray[np.float32]:
        array = self.arrays.get(name)
        if not isinstance(array, np.ndarray) or array.shape != shape or array.dtype != np.float32:
            raise EasthavenError(f"{self.source} is damaged: it needs {name}, float32 {shape}")
        if not np.isfinite(array).all():
            raise EasthavenError(f"{self.source} is damaged: {name} is not finite")
        return array


def _from_version_1(header: dict[str, Any], arrays: dict[str, Any]) -> tuple[Any, Any]:
    """Its card network reads no outlook. With zeros for those weights it plays the same."""
    if header.get("network") in ("cards", "value"):
        for name, shape in {"card_outlook": (33, 32), "whole_outlook": (61, 64)}.items():
            arrays[f"network.{name}"] = np.zeros(shape, np.float32)
            if "adam.step.network.card_facts" in arrays:
                for part, size in {"step": (), "exp_avg": shape, "exp_avg_sq": shape}.items():
                    arrays[f"adam.{part}.network.{name}"] = np.zeros(size, np.float32)
    return header | {"version": VERSION}, arrays
