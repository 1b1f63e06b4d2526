"""Threads that help with compiled work, and that a fork or a pickle leaves behind safely."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any


class Crew:
    """Up to `helpers` threads, started at first need."""

    def __init__(self, helpers: int) -> None:
        self._helpers = helpers
        self._pools: dict[int, ThreadPoolExecutor] = {}  # By process: a fork inherits no threads.

    def run(self, work: Callable[..., Any], calls: Sequence[Sequence[Any]]) -> list[Any]:
        """Call `work` with each list of arguments, the first in this thread."""
        if (process := os.getpid()) not in self._pools:
            self._pools[process] = ThreadPoolExecutor(self._helpers)
        futures = [self._pools[process].submit(work, *arguments) for arguments in calls[1:]]
        try:
            return [work(*calls[0]), *(future.result() for future in futures)]
        except BaseException:  # After Ctrl-C, no thread may still be writing.
            wait(futures)
            raise

    def close(self) -> None:
        if pool := self._pools.pop(os.getpid(), None):
            pool.shutdown()

    def __reduce__(self) -> Any:
        return Crew, (self._helpers,)


_second = Crew(1)


def in_halves(work: Callable[[int, slice], Any], count: int, threads: int) -> list[Any]:
    """Call `work(half, rows)` for both halves of a batch. The split never depends on `threads`."""
    halves = (0, slice(0, count // 2)), (1, slice(count // 2, count))
    if threads == 1 or count < 32:
        return [work(*half) for half in halves]
    return _second.run(work, halves)
