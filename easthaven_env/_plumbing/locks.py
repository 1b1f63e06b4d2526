"""Keep two runs from writing to one file or folder."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from easthaven_env._plumbing.checks import warn
from easthaven_env._plumbing.files import PathLike
from easthaven_env.errors import EasthavenError

LOCK = ".easthaven.lock"


def _lock(descriptor: int) -> None:
    """Raises `BlockingIOError` or `PermissionError` if another holds it."""
    if sys.platform == "win32":
        import msvcrt

        msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
    else:
        import fcntl

        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)


def _take(marker: Path, path: PathLike) -> int | None:
    while True:
        try:
            descriptor = os.open(marker, os.O_RDWR | os.O_CREAT, 0o666)
        except OSError:  # Then nothing else can be written there either, and that will be said.
            return None
        try:
            _lock(descriptor)
        except (BlockingIOError, PermissionError) as error:
            os.close(descriptor)
            raise EasthavenError(f"another run is writing to {path}") from error
        except OSError as error:
            warn(f"cannot lock {path} ({error.strerror}), so start no second run on it")
            return descriptor
        with suppress(FileNotFoundError):  # Its last holder may have removed it meanwhile.
            if os.path.samestat(os.fstat(descriptor), marker.stat()):
                return descriptor
        os.close(descriptor)


@contextmanager
def exclusively(path: PathLike) -> Iterator[None]:
    """Hold a lock on a small file inside the folder, or beside the file.

    NFS locks only what is open for writing, which a folder cannot be, and on SMB a lock on the
    file itself would block our own writes.
    """
    real = Path(os.path.realpath(path))
    marker = real / LOCK if real.is_dir() else real.with_name(f".{real.name[:200]}{LOCK}")
    descriptor = _take(marker, path)
    try:
        yield
    finally:
        if descriptor is not None:
            with suppress(OSError):  # Windows keeps an open file, which does no harm.
                marker.unlink()
            os.close(descriptor)
