"""Say once that kernels are being compiled, when the wait has grown long."""

import hashlib
import multiprocessing
import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from easthaven_env._compiling.cache import folders

PATIENCE = 2.0  # Seconds, over all the kernels of a process.
_MESSAGE = (
    "easthaven: compiling kernels, which takes some seconds. They will be cached for next time. "
    "Set EASTHAVEN_QUIET=1 to hide this line.\n"
)
_waited = 0.0
_said = False


def is_quiet() -> bool:
    return os.environ.get("EASTHAVEN_QUIET", "").lower() not in ("", "0", "false", "no")


def _is_first_worker() -> bool:
    """A program's workers all share one key, and the first to leave its mark speaks for all."""
    key = hashlib.sha256(multiprocessing.current_process().authkey).hexdigest()[:12]
    for folder in folders():
        mark = folder / f"announced-{key}"
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            try:
                mark.touch(exist_ok=False)
            except FileExistsError:
                return False
            for other in set(folder.glob("announced-*")) - {mark}:
                other.unlink(missing_ok=True)
            break
    return True


def _say() -> None:
    global _said
    if not _said and not is_quiet() and _is_first_worker():
        with suppress(OSError, ValueError, AttributeError):  # There may be no standard error.
            sys.stderr.write(_MESSAGE)
            sys.stderr.flush()
    _said = True


@contextmanager
def announced() -> Iterator[None]:
    """Count the time inside as a wait for the compiler."""
    global _waited
    began, timer = time.monotonic(), threading.Timer(PATIENCE - _waited, _say)
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        timer.join()
        _waited += time.monotonic() - began
