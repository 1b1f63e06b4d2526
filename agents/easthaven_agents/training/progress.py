"""What a run's folder says of how far it has come. Reading it needs no torch."""

import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

from easthaven_agents.checkpoint import NAME, Checkpoint
from easthaven_agents.training.settings import Settings, resolved
from easthaven_env import EasthavenError
from easthaven_env._util.checks import real_number, whole_number

MACHINE_SETTINGS = ("threads", "device")
"""Where a run is computed, not what it is. Only these and its length change on resuming."""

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
