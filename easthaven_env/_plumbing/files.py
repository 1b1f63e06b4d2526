"""Write files so that a crash or a full disk never leaves half of one; read versioned JSON."""

import json
import os
import secrets
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from easthaven_env._plumbing.checks import brief
from easthaven_env.errors import EasthavenError

PathLike = str | os.PathLike[str]


def write_atomically(path: PathLike, content: str | bytes) -> None:
    path = Path(path)
    partial = path.parent / f".{path.name}.{secrets.token_hex(4)}.partial"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("xb") as file:
                file.write(content.encode() if isinstance(content, str) else content)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise EasthavenError(f"cannot write {path}: {error.strerror or error}") from error


@contextmanager
def exclusively(path: PathLike) -> Iterator[None]:
    """Keep a second run from writing to a file or folder. Windows has no such lock."""
    if sys.platform == "win32":
        yield
        return
    import fcntl

    descriptor = os.open(path, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            raise EasthavenError(f"another run is writing to {path}") from error
        except OSError:  # Some network file systems cannot lock.
            pass
        yield
    finally:
        os.close(descriptor)


def read_bytes(path: PathLike, limit: int) -> bytes:
    """Read a file, refusing one of more than `limit` bytes."""
    try:
        with Path(path).open("rb") as file:
            size = os.fstat(file.fileno()).st_size
            # Pipes report no size, so the read is bounded too.
            content = b"" if size > limit else file.read((size or limit) + 1)
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise EasthavenError(f"cannot read {path}: {cause}") from error
    if max(size, len(content)) > limit:
        raise EasthavenError(f"{path} is larger than the limit of {limit:,} bytes")
    return content


def check_format(data: Any, kind: str, version: int, source: object) -> dict[str, Any]:
    """Check the `format` and `version` keys that every stored JSON object carries."""
    if not isinstance(data, dict) or data.get("format") != kind:
        raise EasthavenError(f"{source} is not in the {kind} format")
    if data.get("version") != version:
        raise EasthavenError(
            f"{source} has {kind} version {brief(data.get('version'))}, but this release reads "
            f"version {version}; upgrade easthaven-env"
        )
    return data


def read_json(path: PathLike, limit: int = 2**30) -> Any:
    content = read_bytes(path, limit)
    try:
        return json.loads(content)
    except (ValueError, RecursionError) as error:
        raise EasthavenError(f"{path} is damaged or is not JSON: {error}") from error
