"""Write files whole or not at all, one writer at a time, and read them with checks."""

import json
import os
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

from easthaven_env._util.checks import brief, warn
from easthaven_env.errors import EasthavenError

T = TypeVar("T")
PathLike = str | os.PathLike[str]
MAX_RESULT_BYTES = 2**34  # Reports and solutions.
LOCK = ".easthaven.lock"
_MAX_PIPE_BYTES = 2**30
_KINDS = {
    "easthaven-checkpoint": "a checkpoint",
    "easthaven-report": "a report",
    "easthaven-exam": "an exam's results",
    "easthaven-solutions": "a solver's results",
    "easthaven-save": "a saved game",
    "easthaven-run": "a run's settings",
    "easthaven-scoreboard": "a run of the scoreboard",
    "easthaven-study": "a study's results",
    "easthaven-bench": "a benchmark's results",
    "easthaven-chat": "a file of chat messages",
    "easthaven-journal": "the journal of an unfinished evaluation",
}


def as_path(path: Any) -> Path:
    text = os.fspath(path) if isinstance(path, os.PathLike) else path
    if not isinstance(text, str) or "\0" in text:
        raise EasthavenError(f"{brief(path)} is not a file's name")
    return Path(text)


@contextmanager
def writing(path: PathLike) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise EasthavenError(f"cannot write {path}: {error.strerror or error}") from error


def check_writable(path: PathLike) -> None:
    """Refuse a place where `write_atomically` would fail, leaving nothing behind."""
    with writing(path):
        probe(next(folder for folder in _target(path).parents if folder.exists()))


def probe(folder: Path) -> None:
    """Make and remove a file. On Windows, `tempfile` meets a refusal by trying for hours."""
    trial = _partial(folder / "probe")
    trial.touch(exist_ok=False)
    trial.unlink()


def _partial(target: Path) -> Path:
    return target.with_name(f".{target.name[:50]}.{secrets.token_hex(4)}.partial")


def _target(path: PathLike) -> Path:
    """The file to replace: never a link to it, nor a device such as /dev/null."""
    if as_path(path).exists() and not Path(path).is_file():
        kind = "a folder" if Path(path).is_dir() else "not an ordinary file"
        raise EasthavenError(f"cannot write {path}: it is {kind}")
    return Path(os.path.realpath(path))


def write_atomically(
    path: PathLike, content: str | bytes | Iterator[bytes], limit: int | None = None
) -> None:
    """Replace a file. `limit` is its reader's, so that we write nothing that we cannot read."""
    content = content.encode(errors="backslashreplace") if isinstance(content, str) else content
    if limit is not None and isinstance(content, bytes) and len(content) > limit:
        raise EasthavenError(f"cannot write {path}: it would pass the limit of {limit:,} bytes")
    with writing(path):
        target = _target(path)
        partial = _partial(target)
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("xb") as file:
                with suppress(FileNotFoundError):
                    shutil.copymode(target, partial)
                file.writelines([content] if isinstance(content, bytes) else content)
                file.flush()
                os.fsync(file.fileno())
            os.replace(partial, target)  # Unlike boltons, this says why Windows refused.
        finally:
            partial.unlink(missing_ok=True)


def write_view(path: PathLike, content: str | bytes) -> None:
    """Write a file that only shows what is kept elsewhere, and is not worth ending a run for.

    Windows refuses to replace a file that a spreadsheet or a picture viewer holds open.
    """
    try:
        write_atomically(path, content)
    except EasthavenError as error:
        if not isinstance(error.__cause__, PermissionError):
            raise
        warn(f"{error}; it stays out of date while another program has it open")


@contextmanager
def _reading(path: PathLike) -> Iterator[BinaryIO]:
    try:
        with as_path(path).open("rb") as file:
            yield file
    except OSError as error:
        raise EasthavenError(f"cannot read {path}: {error.strerror or error}") from error


def read_bytes(path: PathLike, limit: int) -> bytes:
    """Read a file, refusing one of more than `limit` bytes."""
    with _reading(path) as file:
        size = os.fstat(file.fileno()).st_size
        # Pipes report no size, so the read is bounded too.
        limit = limit if size else min(limit, _MAX_PIPE_BYTES)
        content = b"" if size > limit else file.read((size or limit) + 1)
    if max(size, len(content)) > limit:
        raise EasthavenError(f"{path} is larger than the limit of {limit:,} bytes")
    return content


def read_start(path: PathLike, count: int) -> bytes | None:
    """A file's first bytes. None for a pipe or a device, which can be read only once."""
    if os.path.exists(as_path(path)) and not (os.path.isfile(path) or os.path.isdir(path)):
        return None
    with _reading(path) as file:
        return file.read(count)


def stored_format(path: PathLike) -> str | None:
    """The format of one of our own files, whatever it is called. None for any other."""
    start = read_start(path, 4096) if os.path.isfile(as_path(path)) else None
    if start and start.startswith(b"PK"):
        return "easthaven-checkpoint" if start[30:40] == b"header.npy" else None
    text = (start or b"").replace(b"\0", b"")  # Zeros are UTF-16's.
    found = re.search(rb'"format"\s*:\s*"(easthaven-\w+)"', text)
    return found[1].decode() if found else None


def refuse_stored(path: PathLike, wanted: str) -> None:
    """Name a file of ours for what it is, rather than let its reader call it damaged.

    `wanted` is a format, or some words for what is none of them.
    """
    if (found := stored_format(path)) in _KINDS and found != wanted:
        raise EasthavenError(f"{path} is {_KINDS[found]}, not {_KINDS.get(wanted, wanted)}")


def check_format(data: Any, kind: str, version: int, source: object) -> dict[str, Any]:
    """Check that stored JSON is of this format, in a version from 1 to the one that we write."""
    found = data.get("format") if isinstance(data, dict) else None
    if found != kind:
        ours = isinstance(found, str) and re.fullmatch(r"easthaven-\w{1,20}", found)
        raise EasthavenError(f"{source} is not in the {kind} format" + f" but {found}" * bool(ours))
    if (stored := data.get("version")) not in range(1, version + 1):
        later = type(stored) is int and stored > version
        raise EasthavenError(
            f"{source} has {kind} version {brief(stored)}, but this release reads version "
            f"{version}; {'upgrade easthaven-env' if later else 'no release writes that'}"
        )
    return data


def checked(data: Any, kind: type[T], source: object) -> T:
    """Plain data as a dataclass or other type, whose annotations say what each field may hold."""
    import msgspec

    try:
        return msgspec.convert(data, kind)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise EasthavenError(f"{source} is damaged: {error}") from error


def parse_json(content: bytes, source: object) -> Any:
    try:
        return json.loads(content)
    except (ValueError, RecursionError) as error:
        cause = str(error).partition("; use sys.")[0] if content.strip() else "it is empty"
        raise EasthavenError(f"{source} is damaged or is not JSON: {cause}") from error


def read_json(path: PathLike, limit: int = 2**30) -> Any:
    return parse_json(read_bytes(path, limit), path)


@contextmanager
def exclusively(path: PathLike) -> Iterator[None]:
    """Be the only writer, by a lock on a small file inside the folder or beside the file.

    NFS locks only what is open for writing, which a folder cannot be, and on SMB a lock on the
    file itself would block our own writes.
    """
    import filelock

    real = Path(os.path.realpath(path))
    marker = real / LOCK if real.is_dir() else real.with_name(f".{real.name[:200]}{LOCK}")
    lock = filelock.FileLock(marker, blocking=False)
    try:
        lock.acquire()
    except filelock.Timeout as error:
        raise EasthavenError(f"another run is writing to {path}") from error
    except OSError as error:
        raise EasthavenError(f"cannot lock {path} with {marker}: {error.strerror}") from error
    try:
        yield
    finally:
        with suppress(OSError):  # Windows keeps an open file, and filelock removes it there.
            marker.unlink()
        lock.release()
