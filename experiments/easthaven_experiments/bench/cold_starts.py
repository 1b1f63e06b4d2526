"""How long first use takes from an empty kernel cache, each job in a fresh interpreter."""

import importlib.util
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from easthaven_env import EasthavenError
from easthaven_experiments.bench.timing import describe_machine
from easthaven_experiments.formatting import Table

_EXAMPLE = """
import gymnasium as gym, easthaven_agents, easthaven_env
env = gym.make("easthaven_env:Easthaven-v0", deals="train")
obs, info = env.reset(seed=7)
env.step(env.action_space.sample(info["action_mask"]))
easthaven_env.evaluate(easthaven_agents.load("greedy"), "validation")
"""
_COMMAND = "-m", "easthaven_experiments"
_TRAIN = "The first update of `easthaven train`"
JOBS = {
    "A step, then `greedy` on `validation`": ("-c", _EXAMPLE),
    "`evaluate planner`, 100 deals": (*_COMMAND, "evaluate", "planner", "--deals", "0-99"),
    "`evaluate expert`, 2 deals": (*_COMMAND, "evaluate", "expert", "--deals", "0-1"),
    _TRAIN: (*_COMMAND, "train", "--steps", "1"),
}


def seconds(*arguments: str, cwd: str | None = None, **variables: str) -> float:
    """The time that a fresh interpreter takes over these arguments."""
    began, command = time.perf_counter(), [sys.executable, *arguments]
    subprocess.run(command, cwd=cwd, env=os.environ | variables, check=True, capture_output=True)
    return time.perf_counter() - began


def measure(
    repeats: int, against: Path | None, progress: Callable[[float], object] = lambda _: None
) -> dict[str, Any]:
    """Each job's times here and, taking turns with those, in another checkout."""
    trees: dict[str, dict[str, str]] = {"ours": {}}
    if against is not None:
        folders = [against.resolve() / part for part in (".", "agents", "experiments")]
        if not (folders[0] / "easthaven_env").is_dir():
            raise EasthavenError(f"{against} is not a checkout of easthaven-env")
        trees["theirs"] = {"PYTHONPATH": os.pathsep.join(map(str, folders))}
    jobs = [job for job in JOBS if job != _TRAIN or importlib.util.find_spec("sb3_contrib")]
    times: dict[str, Any] = {job: {tree: [] for tree in trees} for job in jobs}
    for job in jobs * repeats:
        for tree, variables in trees.items():
            with tempfile.TemporaryDirectory() as folder:
                spent = seconds(*JOBS[job], cwd=folder, NUMBA_CACHE_DIR=folder, **variables)
            times[job][tree].append(round(spent, 2))
            progress(1 / (len(jobs) * len(trees) * repeats))
    return {"machine": describe_machine(), "against": against and str(against), "seconds": times}


def table(results: dict[str, Any]) -> Table:
    header, rows = ["From an empty cache", "Seconds"], []
    for job, times in results["seconds"].items():
        ours, *others = map(statistics.median, times.values())
        rows.append([job, f"{ours:.1f}"])
        for theirs in others:
            rows[-1] += [f"{theirs:.1f}", f"{ours / theirs:.2f}"]
    return header + [f"In {results['against']}", "Share"] * bool(results["against"]), rows
