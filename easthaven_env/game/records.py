"""The engine's records of games outside an environment, which `Game` and `Games` both hold."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from easthaven_env.engine import bulk
from easthaven_env.engine import lanes as k
from easthaven_env.engine.episode import LANE, NAMED, UNKNOWN
from easthaven_env.engine.machine import aligned
from easthaven_env.engine.observe import SIZE
from easthaven_env.engine.table import ACTIONS, CARDS, COLUMNS
from easthaven_env.errors import EasthavenError
from easthaven_env.game import meter
from easthaven_env.game.deals import Deal
from easthaven_env.game.observation import Observation
from easthaven_env.game.position import Tables
from easthaven_env.game.settings import Settings, refusal

MAX_GAMES = 2**22
MAX_NOTES = 2**29
_FEW = 32  # Too few games to repay any care over where they lie in memory.

Lanes = NDArray[np.void]
Rows = NDArray[np.int64]
Names = NDArray[np.object_]


@dataclass
class Records:
    """Lanes and their histories. The methods trust their arguments."""

    lanes: Lanes
    notes: NDArray[np.uint16]
    settings: Settings
    names: Names | None = None
    """The deals that NAMED lanes point to, where they are known."""
    room: int = bulk.ROOM
    """The moves that every history can still take."""

    @classmethod
    def blank(cls, count: int, notes: int, settings: Settings, names: Any = None) -> "Records":
        """Unwritten space for `count` games."""
        check_count(count)
        if notes > MAX_NOTES:
            raise EasthavenError(
                f"these {count:,} games would remember more moves than the limit of {MAX_NOTES:,}"
            )
        if count > _FEW:
            keep_pages(count * (LANE.itemsize + SIZE + ACTIONS))
        lanes = aligned(count, LANE, np.empty) if count > _FEW else np.empty(count, LANE)
        return cls(lanes, np.empty(notes, np.uint16), settings, names)

    @classmethod
    def _zeroed(cls, count: int, settings: Settings) -> "Records":
        records = cls.blank(count, count * bulk.ROOM, settings)
        records.lanes.view(np.uint8).fill(0)
        return records

    @classmethod
    def start(cls, tables: Tables, settings: Settings, names: Any = None) -> "Records":
        records = cls._zeroed(len(tables), settings)
        lanes, records.names = records.lanes, names
        tables["rules"] = settings["rules"]
        lanes["table"], lanes["reveal"] = tables, settings["reveal"]
        if names is not None:
            lanes["source"], lanes["deal"] = NAMED, np.arange(len(lanes))
        bulk.start_games(lanes)
        return records

    @classmethod
    def read(cls, obs: Observation, seeds: NDArray[np.uint64], settings: Settings) -> "Records":
        records, grid = cls._zeroed(len(obs), settings), np.empty((COLUMNS, CARDS), np.uint8)
        row, cause = divmod(bulk.read_games(obs, seeds, records.lanes, grid), 4)
        if cause == bulk.IMPOSSIBLE:
            raise EasthavenError(f"observation {row} does not describe a possible position")
        if cause == bulk.CONTRADICTORY:
            raise EasthavenError(f"observation {row} contradicts itself; was it changed?")
        return records

    @classmethod
    def join(cls, parts: Sequence["Records"]) -> "Records":
        first = parts[0]
        count, notes = sum(len(p.lanes) for p in parts), sum(len(p.notes) for p in parts)
        whole = cls.blank(count, notes, first.settings, first.names)
        whole.room = min(part.room for part in parts)
        row = at = 0
        for part in parts:
            lanes = whole.lanes[row : row + len(part.lanes)]
            lanes.view(np.uint8)[:] = part.lanes.view(np.uint8)
            lanes["notes_at"] += at
            if part.names is not first.names:
                lanes["source"][lanes["source"] == NAMED] = UNKNOWN
            whole.notes[at : at + len(part.notes)] = part.notes
            row, at = row + len(lanes), at + len(part.notes)
        return whole

    def take(self, rows: Rows) -> "Records":
        notes = bulk.count_notes(self.lanes, rows)
        taken = self.blank(len(rows), notes, self.settings, self.names)
        bulk.take(self.lanes, self.notes, rows, taken.lanes, taken.notes)
        return taken

    def copy(self) -> "Records":
        return self.take(np.arange(len(self.lanes)))

    def observations(self) -> Observation:
        return observations_of(self.lanes)

    def masks(self) -> NDArray[np.bool_]:
        return masks_of(self.lanes)

    def over(self) -> NDArray[np.bool_]:
        over = np.empty(len(self.lanes), np.bool_)
        bulk.mark_over(self.lanes, over)
        return over

    def keep_to(self, masks: NDArray[np.uint8]) -> None:
        row = bulk.keep_to_masks(self.lanes, masks, _scratch())
        if row >= 0:
            cause = "an action that its position does not" if masks[row].any() else "no action"
            raise EasthavenError(f"mask {row} allows {cause}")

    def step(self, actions: Rows) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
        if meter.active:
            meter.active.count(int(np.count_nonzero(self.lanes["ended"] == 0)))
        if self.room <= 0:
            self.__dict__ = self.copy().__dict__
        self.room -= 1  # First, so that Ctrl-C at any line leaves the next step in bounds.
        results = np.empty(len(actions)), np.empty(len(actions), np.bool_)
        state = self.lanes, self.notes, self.settings, _scratch()
        if fault := bulk.step_games(*state, actions, *results):
            raise refusal(fault, actions, self.lanes, "game")
        return results

    def children(self) -> tuple["Records", Rows, Rows]:
        count, notes = bulk.count_children(self.lanes)
        if meter.active:
            meter.active.count(count)
        children = self.blank(count, notes, self.settings, self.names)
        children.room -= 1
        parents, actions = np.empty(count, np.int64), np.empty(count, np.int64)
        state = self.lanes, self.notes, self.settings, _scratch()
        bulk.expand(*state, children.lanes, children.notes, parents, actions)
        return children, parents, actions

    def redraw(self, seeds: NDArray[np.uint64]) -> "Records":
        twin = replace(self.copy(), names=None)
        bulk.redraw(twin.lanes, seeds)
        return twin

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Ray hands arrays over read-only.
        self.__dict__ = {
            name: np.require(value, requirements="W") if isinstance(value, np.ndarray) else value
            for name, value in state.items()
        }


def check_count(count: int) -> None:
    if count > MAX_GAMES:
        raise EasthavenError(
            f"{count:,} games are more than the limit of {MAX_GAMES:,}; work on a part at a time"
        )


def observations_of(lanes: Lanes) -> Observation:
    obs = np.empty((len(lanes), SIZE), np.uint8)
    k.write_observations(lanes, obs)
    return obs


def masks_of(lanes: Lanes, out: Any = None) -> NDArray[np.bool_]:
    masks = np.empty((len(lanes), ACTIONS), np.int8) if out is None else out.view(np.int8)
    k.write_masks(lanes, masks)
    return masks.view(np.bool_)


def name_deals(lanes: Lanes, chosen: Any, names: Names | None, last: bool = False) -> Names:
    """The deal of each chosen lane. Others get None, as does one whose deal is not known."""
    size = len(lanes)
    named, rows, deals = np.empty(size, object), np.empty(size, np.int64), np.empty(size, np.uint64)
    front, back, lower = k.list_deals(lanes, chosen, last, rows, deals)
    if front:
        named[rows[:front]] = deals[:front]
    if lower:
        numbered = rows[:front]
        levels = lanes["last_level" if last else "level"][numbered].tolist()
        pairs = zip(named[numbered], levels, strict=True)
        named[numbered] = np.array([Deal(n, "", level).name for n, level in pairs], object)
    if back < size and names is not None:
        named[rows[back:]] = names[deals.view(np.int64)[back:]]
    return named


def keep_pages(size: int) -> None:
    """Stop glibc from handing this many freed bytes back to the system, to fault them in again.

    It keeps twice the largest block freed so far, counting only blocks under 32 MB.
    """
    np.empty(min(2 * size, 31 * 2**20), np.uint8)


def _scratch() -> NDArray[np.uint16]:
    return np.empty(ACTIONS, np.uint16)
