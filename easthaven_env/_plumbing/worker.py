"""A task's way to another process, and its result's or its exception's way back."""

import pickle
import socket
import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import Any

import cloudpickle  # Unlike pickle, it carries lambdas and closures.

from easthaven_env._plumbing.blame import blame_user, is_users
from easthaven_env._version import __version__
from easthaven_env.errors import EasthavenError


class _WorkerError(Exception):
    """An exception's traceback in the worker, as text."""


class _Failure:
    """An exception in a form that always arrives. Pools take one that does not for a crash."""

    def __init__(self, error: BaseException) -> None:
        self.traceback = "".join(traceback.format_exception(error))
        self.summary = traceback.format_exception_only(error)[0].strip()
        self.is_users = is_users(error)
        self.pickled = b""
        with suppress(Exception):
            self.pickled = cloudpickle.dumps(error)

    def error(self) -> BaseException:
        try:
            error = cloudpickle.loads(self.pickled)
        except Exception:  # Its class may need arguments that it did not keep.
            error = RuntimeError(self.summary)
        return blame_user(error) if self.is_users else error


def pack(work: Callable[[Any], Any]) -> bytes:
    try:
        return cloudpickle.dumps(work)
    except (pickle.PicklingError, TypeError, RuntimeError, ValueError) as error:
        raise EasthavenError(f"cannot send the work to other processes: {error}") from error


def cannot_load(error: BaseException) -> EasthavenError:
    return EasthavenError(
        f"a worker cannot load the work ({error}); "
        f"every node needs easthaven-env {__version__} and the agent's code"
    )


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
        raise cannot_load(error) from error


def attempt(version: str, packed: bytes, task: Any) -> Any:
    """In the worker: run a task, and return something for `outcome`."""
    try:
        return _unpack(version, packed)(task)
    except (Exception, SystemExit) as error:
        return _Failure(error)


def outcome(answer: Any) -> Any:
    """In the caller: return the task's result, or raise its exception as a serial run would."""
    if isinstance(answer, _Failure):
        raise answer.error() from _WorkerError("\n" + answer.traceback)
    return answer
