"""JSON Lines that grow as work is finished: a header that says what the work is, then its parts."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from easthaven_env._util import files
from easthaven_env._util.checks import brief
from easthaven_env._util.files import PathLike
from easthaven_env.errors import EasthavenError

Data = dict[str, Any]


def _json(line: bytes) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(line)
    return None


class Log:
    """A file's whole lines. One that a kill left unfinished is ignored.

    Attributes:
        header: The first line, whose `format` and `version` are checked.
        entries: The other lines, by their numbers.
    """

    def __init__(self, path: PathLike, kind: str, version: int) -> None:
        files.refuse_stored(path, kind)
        if (start := files.read_start(path, 2**20)) is not None:  # Before what may be huge.
            files.check_format(_json(start.partition(b"\n")[0]), kind, version, path)
        lines = files.read_bytes(path, files.MAX_RESULT_BYTES).split(b"\n")
        if len(lines) > 1 and _json(lines[-1]) is None:
            lines.pop()
        self.path, self.header = path, files.check_format(_json(lines[0]), kind, version, path)
        self.entries = {n: _json(line) for n, line in enumerate(lines, 1) if n > 1 and line.strip()}
        self._end: int | None = sum(len(line) + 1 for line in lines) - 1

    def add(self, entry: Data) -> None:
        """Append a line. Only a log from `appending` may be added to."""
        with files.writing(self.path), open(self.path, "ab") as file:
            if self._end is not None:  # Only now, so that a refusal has changed nothing.
                file.truncate(self._end)
                file.write(b"\n")
                self._end = None
            file.write(json.dumps(entry).encode() + b"\n")


@contextmanager
def appending(path: PathLike, header: Data) -> Iterator[Log]:
    """Open or start a log, as its only writer. A new one that gains no line is removed.

    `header` holds at least `format` and `version`. The caller compares it with the log's own.
    """
    files.check_writable(path)
    with files.exclusively(path):
        is_new = not (os.path.exists(path) and os.path.getsize(path))
        if is_new:
            files.write_atomically(path, json.dumps(header) + "\n")
        size = os.path.getsize(path)
        try:
            yield Log(path, header["format"], header["version"])
        finally:
            if is_new and os.path.isfile(path) and os.path.getsize(path) == size:
                os.remove(path)


def check_same(
    source: object, found: Mapping[str, Any], wanted: Mapping[str, Any], way_on: str
) -> None:
    """Refuse to add to work that was made in another way, naming each difference."""
    differences = [
        f"{key} {brief(found.get(key))}, not {brief(value)}"
        for key, value in wanted.items()
        if found.get(key) != value
    ]
    if differences:
        raise EasthavenError(f"{source} was made with {', and '.join(differences)}; {way_on}")
