"""Time cases side by side."""

import os
import platform
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Case:
    env: str
    batch: int
    workload: str
    sampling: bool
    bytes_per_step: int
    steps: int
    """Steps that one `run` takes, over all its games."""
    reset: Callable[[], object]
    """Not timed."""
    run: Callable[[], object]


def measure(
    cases: Sequence[Case], repeats: int, progress: Callable[[float], object]
) -> list[dict[str, Any]]:
    """Run the cases in turn, over and over, so that the machine's moods touch all of them alike."""
    times = np.zeros((len(cases), repeats + 1, 2))
    for repeat in range(repeats + 1):
        for index, case in enumerate(cases):
            case.reset()
            wall, cpu = time.perf_counter(), time.process_time()
            case.run()
            times[index, repeat] = time.perf_counter() - wall, time.process_time() - cpu
            progress(1 / times[..., 0].size)
    results = []
    for case, seconds in zip(cases, times[:, 1:], strict=True):  # The first round warms up.
        low, median, high = np.percentile(case.steps / seconds[:, 0], [25, 50, 75]).round().tolist()
        wall_ns, cpu_ns = (np.median(seconds, axis=0) / case.steps * 1e9).round(1).tolist()
        labels = {name: value for name, value in vars(case).items() if not callable(value)}
        rates = {"steps_per_second": median, "quartiles": [low, high]}
        results.append(labels | rates | {"wall_ns": wall_ns, "cpu_ns": cpu_ns})
    return results


def describe_machine() -> dict[str, Any]:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return {
        "processor": names[0] if names else platform.processor() or platform.machine(),
        "cores": os.cpu_count(),
        "system": platform.system(),
        "python": platform.python_version(),
    } | {name: metadata.version(name) for name in ("gymnasium", "numba", "numpy")}
