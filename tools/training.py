"""Where the trainer's time goes, how it grows with the job, and its networks against the CPU."""

import resource
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import partial
from multiprocessing import get_context
from timeit import repeat
from typing import Any
from unittest.mock import patch

import numpy as np

from easthaven_agents.core.network import SHAPES
from easthaven_agents.core.passes import CardPass
from easthaven_agents.tables import Table
from easthaven_env import views
from easthaven_env.game.observation import read_tables
from tools.studies import Parts

SIZES = (512, 10**6), (5120, 10**6), (512, 10**7)  # Games at once, and steps.


def _trainer(**settings: Any) -> Any:
    from easthaven_agents.training.settings import Settings
    from easthaven_agents.training.trainer import Trainer

    Trainer(Settings(1)).update()  # Loads the kernels.
    return Trainer(Settings(batch_size=2048, **settings))


def _second(jobs: int) -> dict[str, float]:
    """Each function's share of 40 updates, after the first 40, without the others inside it."""
    from easthaven_agents.training import ppo

    trainer = _trainer(steps=10**7, threads=1)
    parts = {
        "Choosing moves": (ppo, "roll_out"),
        "Luck": (ppo, "_luck"),
        "The env": (trainer._env, "step"),
        "Losses and gradients": (ppo, "learn"),
        "The optimiser": (trainer.model.policy.optimizer, "step"),
    }
    spent = dict.fromkeys(parts, 0.0)

    def timed(name: str, work: Callable[..., Any], *arguments: Any) -> Any:
        began = time.perf_counter() - sum(spent.values())
        result = work(*arguments)
        spent[name] += time.perf_counter() - sum(spent.values()) - began
        return result

    with ExitStack() as stack:
        for name, place in parts.items():
            stack.enter_context(patch.object(*place, partial(timed, name, getattr(*place))))
        for update in range(80):
            if update == 40:
                spent |= dict.fromkeys(parts, 0.0)
            trainer.update()
    return {name: seconds / sum(spent.values()) for name, seconds in spent.items()}


def _passes(jobs: int) -> dict[str, Any]:
    """Operations and seconds for one position of a trained player's games, on one thread."""
    import torch
    from torch.utils.flop_counter import FlopCounterMode

    from easthaven_agents.torch_network import TorchNetwork

    trainer = _trainer(steps=10**7, threads=1, start="network", learning_rate=0)
    for _ in range(5):
        trainer.update()
    obs, masks, weights = trainer._env.obs, trainer._env.masks(), trainer.model.policy.network
    parts, run = views(obs), partial(CardPass, weights.packed(), read_tables(obs))
    moves = masks.sum(1).mean()
    rows = {"card": (parts.lengths - parts.face_down).sum(1).mean(), "column": 7}
    rows |= {"move": moves, "score": moves}
    dense = sum(2 * a * b * rows.get(name.split("_")[0], 1) for name, (a, b) in SHAPES.items())

    def cards_both_ways() -> None:
        done = run(masks, keep=True)
        done.gradients(np.ones_like(done.values), done.actions >= 0)

    def torch_both_ways() -> None:
        logits, values = network(torch.from_numpy(obs))
        (logits.sum() + values.sum()).backward()

    def seconds(work: Callable[[], Any]) -> float:
        return min(repeat(work, number=1, repeat=50))

    torch.set_num_threads(1)
    network, square = TorchNetwork(), torch.rand(1024, 1024)
    with FlopCounterMode(display=False) as counter:
        torch_both_ways()
    passes: dict[str, Any] = {
        "`cards`, forward": (dense, partial(run, masks)),
        "`cards`, forward and back": (3 * dense, cards_both_ways),
        "`torch`, forward and back": (counter.get_total_flops() / len(obs), torch_both_ways),
    }
    return {
        "peak": 2 * 1024**3 / seconds(lambda: square @ square),
        "passes": {name: [n, seconds(work) / len(obs)] for name, (n, work) in passes.items()},
    }


def _run(num_envs: int, steps: int) -> list[float]:
    trainer = _trainer(steps=steps, num_envs=num_envs)
    while trainer.share_done < 1:
        trainer.update()
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024  # Linux counts in KiB.
    return [num_envs, trainer.model.num_timesteps, trainer.seconds, memory]


def _growth(jobs: int) -> list[list[float]]:
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        return [pool.submit(_run, *size).result() for size in SIZES]


PARTS: Parts = {"growth": _growth, "second": _second, "passes": _passes}


def tables(results: dict[str, Any]) -> dict[str, Table]:
    second, peak = results["second"], results["passes"]["peak"]
    passes = [
        [name, f"{1e6 * seconds:.1f}", f"{count / seconds / peak:.0%}"]
        for name, (count, seconds) in results["passes"]["passes"].items()
    ]
    growth = [
        [f"{envs:,}", f"{steps:,}", f"{seconds:.0f}", f"{memory / 1e6:.0f}"]
        for envs, steps, seconds, memory in results["growth"]
    ]
    return {
        "training-second": Table("", [*second], [[f"{share:.0%}" for share in second.values()]]),
        "training-passes": Table(
            "", ["Network", "µs a position", f"Of {peak / 1e9:.0f} GFLOP/s"], passes
        ),
        "training-growth": Table("", ["Envs", "Steps", "Seconds", "Peak memory (MB)"], growth),
    }
