"""Run tasks here, in local worker processes, or on a Ray cluster."""

import math
import multiprocessing
import os
import pickle
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from typing import Any, TypeVar

from easthaven_env._plumbing.checks import whole_number
from easthaven_env.errors import EasthavenError

Task = TypeVar("Task")
Result = TypeVar("Result")
_MAX_FRUITLESS_RESTARTS = 3
_TASKS_A_JOB = 4
_TASKS_ON_RAY = 256
_work: Callable[[Any], Any]


def run_tasks(
    work: Callable[[Task], Result], tasks: Sequence[Task], jobs: int = 1, ray: str | None = None
) -> Iterator[tuple[int, Result]]:
    """Yield each task's index and result exactly once, as they finish.

    `ray` is a cluster's address. A task whose worker dies is run again, so `work` must be free of
    side effects.
    """
    jobs = _check_jobs(jobs, ray)
    if ray is not None:
        from easthaven_env._plumbing.cluster import check_address, run_on_ray

        return run_on_ray(_pickle(work), tasks, check_address(ray))
    if jobs == 1:
        return ((index, work(task)) for index, task in enumerate(tasks))
    return _run_in_processes(_pickle(work), tasks, jobs)


def task_size(items: int, largest: int, jobs: int = 1, ray: str | None = None) -> int:
    """How many items to put in a task so that no worker is left idle."""
    jobs = _check_jobs(jobs, ray)
    if ray is None and jobs == 1:
        return largest
    tasks = _TASKS_A_JOB * jobs if ray is None else _TASKS_ON_RAY
    return max(1, min(largest, math.ceil(items / tasks)))


def _check_jobs(jobs: int, ray: str | None) -> int:
    jobs = whole_number("jobs", jobs, 1, 1024)
    if jobs > 1 and ray is not None:
        raise EasthavenError("give jobs or ray, not both: Ray uses every CPU of its cluster")
    return jobs


def _pickle(work: Callable[[Any], Any]) -> bytes:
    import cloudpickle  # Comes with Gymnasium; unlike pickle it carries lambdas and closures.

    try:
        return cloudpickle.dumps(work)
    except (pickle.PicklingError, TypeError, RuntimeError) as error:
        raise EasthavenError(f"cannot send the work to other processes: {error}") from error


def _start_worker(pickled_work: bytes) -> None:
    import cloudpickle

    global _work
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent answers Ctrl-C.
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    _work = cloudpickle.loads(pickled_work)


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)


def _run_task(task: Any) -> Any:
    return _work(task)


def _run_in_processes(
    pickled_work: bytes, tasks: Sequence[Any], jobs: int
) -> Iterator[tuple[int, Any]]:
    waiting = list(reversed(range(len(tasks))))
    restarts = 0
    while waiting:
        # Spawn, because a fork would inherit the locks of torch's and our threads.
        context = multiprocessing.get_context("spawn")
        pool = ProcessPoolExecutor(jobs, context, _start_worker, (pickled_work,))
        running: dict[Future[Any], int] = {}
        try:
            while waiting or running:
                while waiting and len(running) < 2 * jobs:
                    future = pool.submit(_run_task, tasks[waiting[-1]])
                    running[future] = waiting.pop()
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    result = future.result()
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
                for process in list((pool._processes or {}).values()):
                    process.kill()
            pool.shutdown(cancel_futures=True)
