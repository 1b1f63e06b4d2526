"""Finished games on disk while an evaluation goes on. The format is in docs/files.md."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from easthaven_env._util import files
from easthaven_env._util.checks import brief, real_number
from easthaven_env._util.files import exclusively
from easthaven_env.errors import EasthavenError
from easthaven_env.evaluation.report import Row, row_data
from easthaven_env.evaluation.report_files import read_rows
from easthaven_env.game.deals import Deal

FORMAT, VERSION = "easthaven-journal", 1


@dataclass
class Journal:
    """One agent's finished games, and the file that more are added to, if any."""

    rows: list[Row]
    seconds: float = 0.0
    file: BinaryIO | None = None
    agent: int = 0

    def add(self, rows: Sequence[Row], seconds: float) -> None:
        if self.file:
            line = {"agent": self.agent, "seconds": seconds, "rows": [*map(row_data, rows)]}
            with files.writing(self.file.name):
                self.file.write(json.dumps(line).encode() + b"\n")
                self.file.flush()
        self.rows += rows
        self.seconds += seconds


def describe_games(deals: Sequence[Deal], settings: dict[str, Any]) -> dict[str, Any]:
    """What must be the same for two sets of games to be parts of one report."""
    digest = hashlib.sha256("\n".join(sorted(map(str, deals))).encode()).hexdigest()[:16]
    return settings | {"rules": settings["rules"].name, "deals": f"{len(deals)}, hash {digest}"}


def check_same(source: object, found: dict[str, Any], wanted: dict[str, Any]) -> None:
    for key, value in wanted.items():
        if found.get(key) != value:
            which = (
                f"other {key}"
                if key in ("deals", "weights")
                else f"{key} {brief(found.get(key))}, not {brief(value)}"
            )
            raise EasthavenError(f"cannot resume {source}: it was made with {which}")


def _read(path: Path, plan: dict[str, Any], settings: dict[str, Any]) -> tuple[list[Journal], int]:
    """Each agent's games, and the length of the file's whole lines."""
    files.refuse_stored(path, FORMAT)
    *lines, _unfinished = files.read_bytes(path, files.MAX_RESULT_BYTES).split(b"\n")
    header = files.parse_json(lines[0] if lines else b"", path)
    check_same(path, files.check_format(header, FORMAT, VERSION, path), plan)
    rows: dict[int, list[Any]] = {agent: [] for agent in range(len(plan["agents"]))}
    seconds = dict.fromkeys(rows, 0.0)
    try:
        for line in map(json.loads, filter(bytes.strip, lines[1:])):
            rows[line["agent"]] += line["rows"]
            seconds[line["agent"]] += real_number("seconds", line["seconds"], 0, 1e300)
        game = settings["rules"], settings["max_episode_steps"]
        journals = [Journal([*read_rows(rows[n], *game)], seconds[n], agent=n) for n in rows]
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise EasthavenError(f"{path} is damaged: {error}") from error
    return journals, sum(len(line) + 1 for line in lines)


@contextmanager
def journals(
    path: Path, players: dict[str, Any], deals: Sequence[Deal], settings: dict[str, Any]
) -> Iterator[list[Journal]]:
    """Open or start a file, with a journal for each of `players["agents"]`.

    The file goes again if no game is finished.
    """
    plan = players | describe_games(deals, settings)
    files.check_writable(path)
    with files.writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
    with exclusively(path):
        if not (path.exists() and path.stat().st_size):
            header = {"format": FORMAT, "version": VERSION} | plan
            files.write_atomically(path, json.dumps(header) + "\n")
        opened, length = _read(path, plan, settings)
        with files.writing(path):
            file = path.open("ab")
            file.truncate(length)
        try:
            for journal in opened:
                journal.file = file
            yield opened
        finally:
            with suppress(OSError):  # Only a write that has failed already is left to flush.
                file.close()
            if not any(journal.rows for journal in opened):
                path.unlink(missing_ok=True)
