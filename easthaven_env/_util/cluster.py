"""Workers on a Ray cluster that is already up."""

import logging
import pickle
import re
import socket
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from typing import Any

from easthaven_env._util.checks import brief, require
from easthaven_env.errors import EasthavenError

_ADDRESS = re.compile(r"(?:ray://)?(?:\[([0-9A-Fa-f:.]+)\]|([\w.-]+)):([0-9]{1,5})")
_CONNECT_SECONDS = 10


def check_address(address: object) -> None:
    """Refuse what `ray.init` would read as a request to start a cluster of its own."""
    match = _ADDRESS.fullmatch(address) if isinstance(address, str) else None
    if str(address) != "auto" and not (match and 0 < int(match[3]) < 2**16):
        raise EasthavenError(
            f"{brief(address)} is not a Ray address; write HOST:PORT, ray://HOST:PORT or auto"
        )


@contextmanager
def pool(job: bytes, address: str, memory: int) -> Iterator[Callable[[Any], Future[Any]]]:
    """Gives a function that starts the pickled `job` on a task, with a CPU and `memory` bytes."""
    ray = require("ray", "ray")
    running: dict[Future[Any], Any] = {}

    # Nested so that it travels by value, and a node without our package raises ImportError.
    def easthaven_task(job: bytes, task: Any) -> Any:
        return pickle.loads(job)(task)

    def submit(task: Any) -> Future[Any]:
        reference = remote.remote(shared, task)
        running[future := reference.future()] = reference
        future.add_done_callback(running.pop)
        return future

    with ExitStack() as stack:
        if not ray.is_initialized():  # Otherwise the connection is the caller's to close.
            _connect(ray, address)
            stack.callback(ray.shutdown)
        _check_room(ray, memory)
        # The caller tries again: allowed to, Ray retries a task killed for memory for ever.
        remote = ray.remote(num_cpus=1, memory=memory or None, max_retries=0)(easthaven_task)
        shared = ray.put(job)
        try:
            yield submit
        finally:
            for reference in [*running.values()] if ray.is_initialized() else ():
                ray.cancel(reference)


def _connect(ray: Any, address: str) -> None:
    try:
        if match := _ADDRESS.fullmatch(address):  # Ray itself would retry for minutes.
            endpoint = match[1] or match[2], int(match[3])
            socket.create_connection(endpoint, _CONNECT_SECONDS).close()
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (OSError, RuntimeError, ValueError, ImportError, ray.exceptions.RayError) as error:
        cause = " ".join(str(error).split())
        raise EasthavenError(f"cannot join the Ray cluster at {address}: {cause}") from error


def _check_room(ray: Any, memory: int) -> None:
    """Ray would wait for ever for a node that is large enough."""
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    sizes = [node.get("memory", 0) for node in nodes if node.get("CPU")]
    if sizes and max(sizes) < memory:
        raise EasthavenError(
            f"a task asks for {memory // 10**6:,} MB of memory, but the largest Ray node offers "
            f"{int(max(sizes)) // 10**6:,}; ask for less"
        )
