"""The saved game. The format is in docs/files.md."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from easthaven_env import EasthavenError, Game, Rules
from easthaven_env._util import files
from easthaven_env._util.files import PathLike
from easthaven_env.game.deals import Deal, Name
from easthaven_env.game.replay import replay_lines
from easthaven_env.game.typed_text import located

__all__ = ["SaveFile", "Saved"]

FORMAT, VERSION = "easthaven-save", 1
MAX_BYTES = 2**20


class Saved(NamedTuple):
    """A saved game: its `deal` and `rules`, the `moves` played, and those `undone` since."""

    deal: Name
    rules: Rules
    moves: tuple[str, ...] = ()
    undone: tuple[str, ...] = ()
    """The moves that redo would play, in order."""

    def game(self) -> Game:
        """The game after its moves, with repeats allowed."""
        game = Game(self.deal, self.rules)
        for move in self.moves:
            game.play(move)
        return game


def default_path() -> Path:
    folder = os.environ.get("XDG_STATE_HOME") or os.environ.get("LOCALAPPDATA")
    return Path(folder or Path.home() / ".local" / "state") / "easthaven" / "save.json"


@dataclass
class _Stored:
    deal: int | str
    rules: str
    moves: str
    undone: str


def from_data(data: Any, source: object) -> Saved:
    """Check a save's JSON, down to whether its moves can be played."""
    stored = files.checked(files.check_format(data, FORMAT, VERSION, source), _Stored, source)
    with located(f"{source} is damaged"):
        deal, rules = Deal.of(stored.deal), Rules.of(stored.rules)
        (line,) = replay_lines([deal], rules, [f"{stored.moves} {stored.undone}".strip()])
    made = len(stored.moves.split())
    return Saved(deal.name, rules, line.moves[:made], line.moves[made:])


def _text(saved: Saved) -> str:
    data = {"format": FORMAT, "version": VERSION, "deal": saved.deal, "rules": saved.rules.name}
    data |= {"moves": " ".join(saved.moves), "undone": " ".join(saved.undone)}
    return json.dumps(data, indent=2) + "\n"


class SaveFile:
    """Writes only over a file that it can read, and keeps a copy of any other game it replaces.

    Args:
        path: The save file. The copy goes beside it, with `.previous` before the ending.
    """

    def __init__(self, path: PathLike) -> None:
        self.path = path = files.as_path(path)
        self.previous = path.parent / f"{path.stem}.previous{path.suffix}"
        self._known: Any = None  # The JSON last read or written, which needs no second check.

    def read(self) -> Saved | None:
        """The saved game, with every move checked, or None if there is no file.

        Raises:
            EasthavenError: The file is unreadable, damaged or from a later release.
        """
        if not os.path.exists(self.path):
            return None
        try:
            data = files.read_json(self.path, MAX_BYTES)
            saved = from_data(data, self.path)
        except EasthavenError as error:
            raise EasthavenError(
                f"{error}. It is untouched: move it away, or give --save another file"
            ) from error
        self._known = data
        return saved

    def write(self, saved: Saved, new_game: bool = False) -> bool:
        """Replace the file, whole or not at all.

        Args:
            saved: The game.
            new_game: It is not the game last read or written, so that one must be kept.

        Returns:
            Whether another game was first copied to `previous`.

        Raises:
            EasthavenError: The file cannot be written, or holds something other than a save.
        """
        other = self.read() if new_game or not self._unchanged() else None
        keep = other is not None and bool(other.moves or other.undone)
        if other is not None and keep:
            files.write_atomically(self.previous, _text(other))
        text = _text(saved)
        files.write_atomically(self.path, text, MAX_BYTES)
        self._known = json.loads(text)
        return keep

    def _unchanged(self) -> bool:
        try:
            return bool(self._known) and files.read_json(self.path, MAX_BYTES) == self._known
        except EasthavenError:
            return False
