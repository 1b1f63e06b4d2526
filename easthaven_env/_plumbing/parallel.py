"""Run tasks here, in local worker processes, or on a Ray cluster."""

import math
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

from easthaven_env._plumbing.checks import whole_number
from easthaven_env._plumbing.cluster import check_address, run_on_ray
from easthaven_env._plumbing.worker import attempt, outcome, pack
from easthaven_env._version import __version__
from easthaven_env.errors import EasthavenError

Task = TypeVar("Task")
Result = TypeVar("Result")
_MAX_FRUITLESS_RESTARTS = 3
_MAX_JOBS_ON_WINDOWS = 61  # It can wait on no more processes.
_WAKE_SECONDS = 0.5  # On Windows, a wait with no timeout is deaf to Ctrl-C.
_TASKS_A_JOB = 4
_TASKS_ON_RAY = 256
_packed_work: bytes


def run_tasks(
    work: Callable[[Task], Result],
    tasks: Sequence[Task],
    jobs: int = 1,
    ray: str | None = None,
    memory: int = 0,
) -> Iterator[tuple[int, Result]]:
    """Yield each task's index and result exactly once, as they finish.

    `ray` is a cluster's address, where each task reserves `memory` bytes. A task whose worker dies
    is run again, so `work` must be free of side effects.
    """
    jobs = check_jobs(jobs, ray)
    if ray is not None:
        return run_on_ray(pack(work), tasks, ray, memory)
    if jobs == 1:
        return ((index, work(task)) for index, task in enumerate(tasks))
    return _run_in_processes(pack(work), tasks, jobs)


def task_size(items: int, largest: int, jobs: int = 1, ray: str | None = None) -> int:
    """How many items to put in a task so that no worker is left idle."""
    jobs = check_jobs(jobs, ray)
    if ray is None and jobs == 1:
        return largest
    tasks = _TASKS_A_JOB * jobs if ray is None else _TASKS_ON_RAY
    return max(1, min(largest, math.ceil(items / tasks)))


def check_jobs(jobs: int, ray: str | None = None) -> int:
    """The number of worker processes to start."""
    jobs = whole_number("jobs", jobs, 1, 1024)
    if ray is not None:
        if jobs > 1:
            raise EasthavenError("give jobs or ray, not both: Ray uses every CPU of its cluster")
        check_address(ray)
    return min(jobs, _MAX_JOBS_ON_WINDOWS) if sys.platform == "win32" else jobs


def _start_worker(packed_work: bytes, lifeline: Any, print_to_stderr: bool) -> None:
    global _packed_work
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent answers Ctrl-C.
    threading.Thread(target=_exit_when_cut, args=(lifeline,), daemon=True).start()
    if print_to_stderr:
        sys.stdout = sys.stderr
    _packed_work = packed_work


def _exit_when_cut(lifeline: Any) -> None:
    """Nothing is ever sent, so this waits until the parent closes its end, or dies."""
    with suppress(EOFError, OSError):
        lifeline.recv_bytes()
    os._exit(1)


def _run_task(task: Any) -> Any:
    return attempt(__version__, _packed_work, task)


@contextmanager
def _ctrl_c_held() -> Iterator[None]:
    """A worker started meanwhile inherits the hold, and so prints no traceback while it loads."""
    if sys.platform == "win32":
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _run_in_processes(
    packed_work: bytes, tasks: Sequence[Any], jobs: int
) -> Iterator[tuple[int, Any]]:
    waiting = list(reversed(range(len(tasks))))
    restarts = 0
    while waiting:
        # Spawn, because a fork would inherit the locks of torch's and our threads.
        context = multiprocessing.get_context("spawn")
        their_end, our_end = context.Pipe(duplex=False)
        # A caller that has redirected its own prints is keeping standard output clean.
        start = packed_work, their_end, sys.stdout is not sys.__stdout__
        pool = ProcessPoolExecutor(jobs, context, _start_worker, start)
        running: dict[Future[Any], int] = {}
        try:
            while waiting or running:
                while waiting and len(running) < 2 * jobs:
                    with _ctrl_c_held():
                        future = pool.submit(_run_task, tasks[waiting[-1]])
                        running[future] = waiting.pop()
                done = wait(running, _WAKE_SECONDS, FIRST_COMPLETED).done
                # In order, so that a later task's failure drops no earlier task's result.
                for future in sorted(done, key=running.__getitem__):
                    result = outcome(future.result())
                    restarts = 0
                    yield running.pop(future), result
        except BrokenProcessPool as error:
            waiting += running.values()
            restarts += 1
            if restarts > _MAX_FRUITLESS_RESTARTS:
                raise EasthavenError(
                    "worker processes keep dying; check the memory they need, and that a script "
                    "using jobs guards its work with `if __name__ == '__main__':`"
                ) from error
        finally:
            if running:  # Stopped early: do not wait for the tasks in hand.
                our_end.close()
            pool.shutdown(cancel_futures=True)
            our_end.close()
            their_end.close()
