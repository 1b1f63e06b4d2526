"""Run tasks on a Ray cluster that is already up."""

import heapq
import logging
import re
import socket
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import Any

from easthaven_env._plumbing.checks import brief, require
from easthaven_env._plumbing.worker import cannot_load, outcome
from easthaven_env._version import __version__
from easthaven_env.errors import EasthavenError

_ADDRESS = re.compile(r"(?:ray://)?(?:\[([0-9A-Fa-f:.]+)\]|([\w.-]+)):([0-9]{1,5})")
_CONNECT_SECONDS = 10
_MAX_RETRIES = 5
# Seconds before a first retry, doubled for each later one. A shortage of memory takes time to pass.
_PAUSE, _PAUSE_FOR_MEMORY = 0.1, 4.0
_MIN_TASKS_IN_HAND = 1024  # A queue this long also tells an autoscaler to add nodes.


def check_address(address: object) -> str:
    """Refuse what `ray.init` would read as a request to start a cluster of its own."""
    match = _ADDRESS.fullmatch(address) if isinstance(address, str) else None
    is_auto = isinstance(address, str) and address == "auto"
    if not is_auto and not (match and 0 < int(match[3]) < 2**16):
        raise EasthavenError(
            f"{brief(address)} is not a Ray address; write HOST:PORT, ray://HOST:PORT or auto"
        )
    return str(address)


def run_on_ray(
    packed_work: bytes, tasks: Sequence[Any], address: str, memory: int = 0
) -> Iterator[tuple[int, Any]]:
    """Yield each task's index and result exactly once, as they finish."""
    ray = require("ray", "ray")

    # Nested so that it travels by value, and a node without our package raises ImportError.
    def easthaven_task(version: str, work: bytes, task: Any) -> Any:
        from easthaven_env._plumbing.worker import attempt

        return attempt(version, work, task)

    with _connection(ray, address):
        _check_room(ray, memory)
        # We count retries ourselves: allowed any, Ray retries a task killed for memory for ever.
        remote = ray.remote(num_cpus=1, memory=memory or None, max_retries=0)(easthaven_task)
        shared = __version__, ray.put(packed_work)
        limit = max(_MIN_TASKS_IN_HAND, 4 * int(ray.cluster_resources().get("CPU", 0)))
        waiting = iter(range(len(tasks)))
        running: dict[Any, int] = {}
        losses: Counter[int] = Counter()

        resting: list[tuple[float, int]] = []  # A heap of when lost tasks may start again.

        def start(index: int) -> None:
            running[remote.remote(*shared, tasks[index])] = index

        try:
            while True:
                while resting and resting[0][0] <= time.monotonic():
                    start(heapq.heappop(resting)[1])
                for index in islice(waiting, max(limit - len(running), 0)):
                    start(index)
                pause = max(resting[0][0] - time.monotonic(), 0) if resting else None
                if not running:
                    if pause is None:
                        return
                    time.sleep(pause)
                    continue
                if not (ready := ray.wait(list(running), timeout=pause)[0]):
                    continue
                index = running.pop(done := ready[0])
                try:
                    answer = ray.get(done)
                except ray.exceptions.RayError as error:
                    losses[index] += 1
                    pause = _pause_after(ray, error, losses[index])
                    heapq.heappush(resting, (time.monotonic() + pause, index))
                else:
                    yield index, outcome(answer)
        finally:
            if ray.is_initialized():
                for reference in running:
                    ray.cancel(reference)


def _check_room(ray: Any, memory: int) -> None:
    """Ray would wait for ever for a node that is large enough."""
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    sizes = [node.get("memory", 0) for node in nodes if node.get("CPU")]
    if sizes and max(sizes) < memory:
        raise EasthavenError(
            f"a task asks for {memory // 10**6:,} MB of memory, but the largest Ray node offers "
            f"{int(max(sizes)) // 10**6:,}; ask for less"
        )


def _pause_after(ray: Any, error: Any, losses: int) -> float:
    """How long a lost task rests. Raises unless it is worth running again."""
    for_memory = isinstance(error, ray.exceptions.OutOfMemoryError)
    if isinstance(getattr(error, "cause", None), ImportError):
        raise cannot_load(error.cause) from error
    if losses > _MAX_RETRIES:
        cause = (
            "its node ran out of memory; give it less work at a time, or the node fewer CPUs"
            if for_memory
            else f"{type(error).__name__}; check the nodes' memory and logs"
        )
        raise EasthavenError(f"Ray gave up on a task after {losses} tries: {cause}") from error
    return (_PAUSE_FOR_MEMORY if for_memory else _PAUSE) * 2 ** (losses - 1)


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
