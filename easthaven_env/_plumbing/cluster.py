"""Run tasks on a Ray cluster that is already up. Ray schedules them and retries lost ones."""

import logging
import re
import socket
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from itertools import islice
from typing import Any

import cloudpickle

from easthaven_env._plumbing.checks import brief, require
from easthaven_env._version import __version__
from easthaven_env.errors import EasthavenError

_ADDRESS = re.compile(r"(?:ray://)?(?:\[([0-9A-Fa-f:.]+)\]|([\w.-]+)):([0-9]{1,5})")
_CONNECT_SECONDS = 10
_MAX_RETRIES = 5
_MIN_TASKS_IN_HAND = 1024  # A queue this long also tells an autoscaler to add nodes.


def check_address(address: object) -> str:
    """Refuse what `ray.init` would read as a request to start a cluster of its own."""
    match = _ADDRESS.fullmatch(address) if isinstance(address, str) else None
    if address != "auto" and not (match and 0 < int(match[3]) < 2**16):
        raise EasthavenError(
            f"{brief(address)} is not a Ray address; write HOST:PORT, ray://HOST:PORT or auto"
        )
    return str(address)


def run_on_ray(
    pickled_work: bytes, tasks: Sequence[Any], address: str
) -> Iterator[tuple[int, Any]]:
    """Yield each task's index and result exactly once, as they finish."""
    ray = require("ray", "ray")

    # Nested so that it travels by value, and a node without our package raises ImportError.
    def easthaven_task(version: str, work: bytes, task: Any) -> Any:
        from easthaven_env._plumbing.cluster import load_work

        return load_work(version, work)(task)

    with _connection(ray, address):
        remote = ray.remote(num_cpus=1, max_retries=_MAX_RETRIES)(easthaven_task)
        shared = __version__, ray.put(pickled_work)
        limit = max(_MIN_TASKS_IN_HAND, 4 * int(ray.cluster_resources().get("CPU", 0)))
        waiting = enumerate(tasks)
        running: dict[Any, int] = {}
        try:
            while True:
                for index, task in islice(waiting, limit - len(running)):
                    running[remote.remote(*shared, task)] = index
                if not running:
                    return
                (done,), _ = ray.wait(list(running))
                yield running.pop(done), _result(ray, done)
        finally:
            if ray.is_initialized():
                for reference in running:
                    ray.cancel(reference)


@lru_cache(maxsize=1)
def load_work(version: str, pickled_work: bytes) -> Callable[[Any], Any]:
    """Unpickle once a worker, not once a task."""
    if version != __version__:
        raise EasthavenError(
            f"Ray node {socket.gethostname()} has easthaven-env {__version__}, "
            f"not {version}; install the same version on every node"
        )
    return cloudpickle.loads(pickled_work)


@contextmanager
def _connection(ray: Any, address: str) -> Iterator[None]:
    if ray.is_initialized():  # The caller's own connection, which is theirs to close.
        yield
        return
    try:
        if match := _ADDRESS.fullmatch(address):  # Ray itself would retry for minutes.
            endpoint = match[1] or match[2], int(match[3])
            socket.create_connection(endpoint, _CONNECT_SECONDS).close()
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (OSError, RuntimeError, ValueError, ImportError, ray.exceptions.RayError) as error:
        cause = " ".join(str(error).split())
        raise EasthavenError(f"cannot join the Ray cluster at {address}: {cause}") from error
    try:
        yield
    finally:
        ray.shutdown()


def _result(ray: Any, reference: Any) -> Any:
    try:
        return ray.get(reference)
    except ray.exceptions.RayTaskError as error:
        if isinstance(error.cause, ImportError):
            raise EasthavenError(
                f"a Ray worker cannot load the work ({error.cause}); "
                "every node needs easthaven-env and the agent's code"
            ) from error
        raise error.cause from error  # As a serial run would; Ray's error has the traceback.
    except ray.exceptions.RayError as error:
        raise EasthavenError(
            f"Ray gave up on a task ({type(error).__name__}); check the nodes' memory and logs"
        ) from error
