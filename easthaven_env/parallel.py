"""Run tasks here, or in local worker processes."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from typing import Any, TypeVar

from easthaven_env.errors import EasthavenError, whole_number

Task = TypeVar("Task")
Result = TypeVar("Result")
_MAX_FRUITLESS_RESTARTS = 3
_work: Callable[[Any], Any]


def run_tasks(
    work: Callable[[Task], Result], tasks: Sequence[Task], jobs: int = 1
) -> Iterator[tuple[int, Result]]:
    """Yield each task's index and result exactly once, as they finish.

    A task whose worker dies is run again, so `work` must be free of side effects.
    """
    if whole_number("jobs", jobs, 1, 1024) == 1:
        return ((index, work(task)) for index, task in enumerate(tasks))
    return _run_in_processes(work, tasks, jobs)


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
    work: Callable[[Task], Result], tasks: Sequence[Task], jobs: int
) -> Iterator[tuple[int, Result]]:
    import cloudpickle  # Comes with Gymnasium; unlike pickle it carries lambdas and closures.

    pickled_work = cloudpickle.dumps(work)
    waiting = list(reversed(range(len(tasks))))
    restarts = 0
    while waiting:
        # Spawn, because a fork would inherit the locks of torch's and our threads.
        context = multiprocessing.get_context("spawn")
        pool = ProcessPoolExecutor(jobs, context, _start_worker, (pickled_work,))
        running: dict[Future[Result], int] = {}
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
