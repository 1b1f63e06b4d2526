"""Say once that kernels are being compiled, when the wait has grown long."""

import hashlib
import multiprocessing
import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from easthaven_env.engine.compiler.cache import folders

PATIENCE = 2.0  # Seconds, over all the kernels of a process.
_MESSAGE = (
    "easthaven: compiling kernels, which takes some seconds. They will be cached for next time. "
    "Set EASTHAVEN_QUIET=1 to hide this line.\n"
)
_waited = _worked = 0.0
_said = False


def is_quiet() -> bool:
    return os.environ.get("EASTHAVEN_QUIET", "").lower() not in ("", "0", "false", "no")


def skip() -> None:
    """Say nothing in this process, whose user has asked for the wait."""
    global _said
    _said = True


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
    if not _said and not is_quiet() and _is_first_worker():
        with suppress(OSError, ValueError, AttributeError):  # There may be no standard error.
            sys.stderr.write(_MESSAGE)
            sys.stderr.flush()
    skip()


@contextmanager
def announced() -> Iterator[None]:
    """Count the time inside as a wait for the compiler."""
    global _waited, _worked
    cpu_began = time.process_time()
    began, timer = time.monotonic(), threading.Timer(PATIENCE - _waited, _say)
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        timer.join()
        _waited += time.monotonic() - began
        _worked += time.process_time() - cpu_began


def cpu_seconds() -> float:
    """A clock of the process's CPU time that stands still while a kernel compiles."""
    return time.process_time() - _worked
