"""Run tasks here, in threads, in local worker processes, or on a Ray cluster."""

import math
import os
import pickle
import signal
import socket
import sys
import threading
import time
import traceback
import weakref
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import lru_cache, partial
from queue import SimpleQueue
from typing import Any, NoReturn, TypeVar

import cloudpickle  # Unlike pickle, it carries lambdas and closures.

from easthaven_env._util import cluster
from easthaven_env._util.checks import blame_user, is_users, whole_number
from easthaven_env._version import __version__
from easthaven_env.errors import EasthavenError

Task = TypeVar("Task")
Result = TypeVar("Result")
Pool = Callable[[], AbstractContextManager[Callable[[Any], Future[Any]]]]
"""Starts some workers, and gives a function that hands them a task."""

_TRIES = 6
_FIRST_PAUSE = 0.1  # Seconds, doubled for each later try. A shortage of memory takes time to pass.
_MAX_JOBS_ON_WINDOWS = 60  # It can wait on no more processes.
_WAKE_SECONDS = 0.5  # On Windows, a wait with no timeout is deaf to Ctrl-C.
_TASKS_A_JOB, _TASKS_ON_RAY = 4, 1024  # A long queue tells Ray's autoscaler to add nodes.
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
    if ray is None and jobs == 1:
        return ((index, work(task)) for index, task in enumerate(tasks))
    try:
        packed = cloudpickle.dumps(work)
    except (pickle.PicklingError, TypeError, RuntimeError, ValueError) as error:
        raise EasthavenError(f"cannot send the work to other processes: {error}") from error
    if ray is None:
        return _until_done(partial(_local_pool, packed, jobs), tasks, 2 * jobs)
    job = pickle.dumps(partial(_attempt, __version__, packed))
    return _until_done(partial(cluster.pool, job, ray, memory), tasks, _TASKS_ON_RAY)


def task_size(items: int, largest: int, jobs: int = 1, ray: str | None = None) -> int:
    """How many items to put in a task so that no worker is left idle."""
    jobs = check_jobs(jobs, ray)
    if ray is None and jobs == 1:
        return largest
    tasks = _TASKS_A_JOB * jobs if ray is None else _TASKS_ON_RAY // _TASKS_A_JOB
    return max(1, min(largest, math.ceil(items / tasks)))


def check_jobs(jobs: int, ray: str | None = None) -> int:
    """The number of worker processes to start."""
    jobs = whole_number("jobs", jobs, 1, 1024)
    if ray is not None:
        if jobs > 1:
            raise EasthavenError("give jobs or ray, not both: Ray uses every CPU of its cluster")
        cluster.check_address(ray)
    return min(jobs, _MAX_JOBS_ON_WINDOWS) if sys.platform == "win32" else jobs


def _until_done(pool: Pool, tasks: Sequence[Any], in_hand: int) -> Iterator[tuple[int, Any]]:
    """Run the tasks, and then again those whose workers died."""
    left, tries = set(range(len(tasks))), 0
    while left:
        waiting, tries = sorted(left, reverse=True), tries + 1
        running: dict[Future[Any], int] = {}
        with pool() as submit:
            while waiting or running:
                try:
                    while waiting and len(running) < in_hand:
                        running[submit(tasks[waiting[-1]])] = waiting[-1]
                        waiting.pop()
                except BrokenExecutor as error:
                    loss, waiting = error, []
                done = wait(running, _WAKE_SECONDS, FIRST_COMPLETED).done
                # In order, so that a later task's failure drops no earlier task's result.
                for index, future in sorted((running.pop(future), future) for future in done):
                    if future.exception():
                        loss = future.exception()  # type: ignore[assignment]
                    elif isinstance(result := future.result(), Failure):
                        result.throw()
                    else:
                        left.remove(index)
                        tries = 0
                        yield index, result
        if left and tries == _TRIES:
            cause = traceback.format_exception_only(loss)[-1].strip().splitlines()[-1]
            raise EasthavenError(
                f"workers keep dying, {tries} times in a row; check that they have the memory and "
                f"the packages that they need. The last cause: {cause}"
            ) from loss
        time.sleep(_FIRST_PAUSE * 2**tries * bool(left))


@contextmanager
def _local_pool(packed: bytes, jobs: int) -> Iterator[Callable[[Any], Future[Any]]]:
    # Not loky's reusable pool, whose workers would keep the old code of a module that was edited.
    import loky

    their_end, our_end = loky.backend.get_context().Pipe(duplex=False)
    # A caller that has redirected its own prints is keeping standard output clean.
    start = packed, their_end, sys.stdout is not sys.__stdout__
    pool = loky.ProcessPoolExecutor(jobs, initializer=_start_worker, initargs=start)
    futures: set[Future[Any]] = set()

    def submit(task: Any) -> Future[Any]:
        with _ctrl_c_held():
            futures.add(future := pool.submit(_run_task, task))
        future.add_done_callback(futures.discard)
        return future

    with their_end, our_end:
        try:
            yield submit
        finally:
            pool.shutdown(kill_workers=bool(futures))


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


def _start_worker(packed: bytes, lifeline: Any, print_to_stderr: bool) -> None:
    def exit_with_parent() -> None:
        with suppress(EOFError, OSError):
            lifeline.recv_bytes()  # Nothing is ever sent, so this waits until the parent is gone.
        os._exit(1)

    global _packed_work
    _packed_work = packed
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent answers Ctrl-C.
    threading.Thread(target=exit_with_parent, daemon=True).start()
    if print_to_stderr:
        sys.stdout = sys.stderr


def _run_task(task: Any) -> Any:
    return _attempt(__version__, _packed_work, task)


class _WorkerError(Exception):
    """An exception's traceback in the worker, as text."""


class Failure:
    """An exception in a form that always arrives. Pools take one that does not for a crash."""

    def __init__(self, error: BaseException) -> None:
        self.traceback = "\n" + "".join(traceback.format_exception(error))
        self.summary = traceback.format_exception_only(error)[0].strip()
        self.is_users, self.pickled = is_users(error), b""
        with suppress(Exception):
            self.pickled = cloudpickle.dumps(error)

    def throw(self) -> NoReturn:
        """In the caller: raise it as a serial run would."""
        try:
            error = cloudpickle.loads(self.pickled)
        except Exception:  # Its class may need arguments that it did not keep.
            error = RuntimeError(self.summary)
        raise (blame_user(error) if self.is_users else error) from _WorkerError(self.traceback)


@lru_cache(maxsize=1)  # Once a worker, not once a task.
def _unpack(version: str, packed: bytes) -> Callable[[Any], Any]:
    if version != __version__:
        raise EasthavenError(
            f"Ray node {socket.gethostname()} has easthaven-env {__version__}, "
            f"not {version}; install the same version on every node"
        )
    try:
        return cloudpickle.loads(packed)
    except ImportError as error:
        raise EasthavenError(
            f"a worker cannot load the work ({error}); every node needs the agent's code"
        ) from error


def _attempt(version: str, packed: bytes, task: Any) -> Any:
    """In the worker: a task's result, or its failure."""
    try:
        return _unpack(version, packed)(task)
    except (Exception, SystemExit) as error:
        return Failure(error)


class _Call:
    """Work that is done once, by whichever thread comes to it first."""

    def __init__(self, work: Callable[..., Any], arguments: Sequence[Any]) -> None:
        self._left, self._lock = [(work, arguments)], threading.Lock()
        self.result: Any = None
        self.error: BaseException | None = None

    def finish(self) -> None:
        with self._lock:
            if self._left:
                work, arguments = self._left.pop()
                try:
                    self.result = work(*arguments)
                except BaseException as error:
                    self.error = error


def _help(calls: SimpleQueue[_Call | None]) -> None:
    for _ in map(_Call.finish, iter(calls.get, None)):  # Holds no call while it waits.
        pass
    calls.put(None)  # For the next helper.


class Crew:
    """Helper threads, started at first need. An executor takes longer to hand work on."""

    def __init__(self, helpers: int) -> None:
        self._helpers = helpers
        # By process: a fork inherits no threads.
        self._teams: dict[int, tuple[SimpleQueue[Any], list[threading.Thread]]] = {}

    def _start(self) -> tuple[SimpleQueue[Any], list[threading.Thread]]:
        queue: SimpleQueue[Any] = SimpleQueue()
        weakref.finalize(self, queue.put, None)
        make = partial(threading.Thread, target=_help, args=[queue], daemon=True)
        threads = [make() for _ in range(self._helpers)]
        for thread in threads:
            thread.start()
        self._teams[os.getpid()] = queue, threads
        return queue, threads

    def run(self, work: Callable[..., Any], calls: Sequence[Sequence[Any]]) -> list[Any]:
        """Call `work` with each list of arguments.

        This thread takes the first, and then any that no helper has begun.
        """
        queue, _ = self._teams.get(os.getpid()) or self._start()
        pending = [_Call(work, arguments) for arguments in calls]
        try:
            for call in pending[1:]:
                queue.put(call)
            for call in pending:
                call.finish()
        except BaseException:  # After Ctrl-C, no thread may still be writing.
            for call in pending:
                call.finish()
            raise
        for call in pending:
            if call.error is not None:
                raise call.error
        return [call.result for call in pending]

    def close(self) -> None:
        if team := self._teams.pop(os.getpid(), None):
            queue, threads = team
            queue.put(None)
            for thread in threads:
                thread.join()

    def __reduce__(self) -> Any:
        return Crew, (self._helpers,)


_second = Crew(1)


def in_halves(work: Callable[[int, slice], Any], count: int, threads: int) -> list[Any]:
    """Call `work(half, rows)` for both halves of a batch. The split never depends on `threads`."""
    halves = (0, slice(0, count // 2)), (1, slice(count // 2, count))
    if threads == 1 or count < 32:
        return [work(*half) for half in halves]
    return _second.run(work, halves)
