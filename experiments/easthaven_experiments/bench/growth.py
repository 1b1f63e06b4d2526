"""How time and memory grow: each job at its usual size, and at ten times that."""

import json
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import easthaven_agents
from easthaven_env import EasthavenVectorEnv, Game, Games, evaluate, load_reports, save_reports

# Cards can go round its empty columns for thousands of moves with no flip and no repeat.
_ROOMY = (
    "foundations: TC TD TH TS / 1: KC QD JC / 2: KD QC JD / 3: KH QS JH / 4: KS QH JS / "
    "5: - / 6: - / 7: - / stock: 0"
)


def _milliseconds(call: Callable[[], object], repeats: int = 5) -> float:
    times = []
    for _ in range(repeats):
        began = time.process_time()
        call()
        times.append(time.process_time() - began)
    return 1000 * min(times)


def _kilobytes(call: Callable[[], object]) -> float:
    """What the result of a call holds."""
    call()  # Loads the kernels.
    tracemalloc.start()
    try:
        _kept = call()
        return tracemalloc.get_traced_memory()[0] / 1000
    finally:
        tracemalloc.stop()


def _long_game(moves: int) -> dict[str, float]:
    def wander() -> Game:
        game, rng = Game(_ROOMY, "strict", allow_repeats=False), np.random.default_rng(0)
        for _ in range(moves):
            game.play(rng.choice([move for move in game.legal_moves() if move[-1].isdigit()]))
        return game

    return {"Game after this many moves without a flip (KB)": _kilobytes(wander)}


def _reset_one(size: int) -> dict[str, float]:
    env, options = EasthavenVectorEnv(size), {"reset_mask": np.arange(size) == 0}
    obs, _ = env.reset(seed=0)
    return {
        "Reset one of this many games (ms)": _milliseconds(lambda: env.reset(options=options)),
        "A plain copy of the observations that it returns (ms)": _milliseconds(obs.copy),
    }


def _reset_all(size: int) -> dict[str, float]:
    env, options = EasthavenVectorEnv(size), {"position": str(Game())}
    label = "Reset this many games to a position with unknown cards (ms)"
    return {label: _milliseconds(lambda: env.reset(options=options))}


def _set_deals(size: int) -> dict[str, float]:
    env, weights = EasthavenVectorEnv(1024, deal_order="random"), np.ones(size)
    label = "set_deals() with this many deals and weights (ms)"
    return {label: _milliseconds(lambda: env.set_deals(range(size), deal_weights=weights))}


def _children(count: int) -> dict[str, float]:
    children = Games("0-999").children()[0]
    parents = children[np.arange(count) % len(children)]
    parents = parents[parents.masks().sum(axis=1).cumsum() <= count]
    return {
        "Make this many children (ms)": _milliseconds(parents.children, 3),
        "What they hold (KB)": _kilobytes(parents.children),
    }


def _load_report(deals: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "report.json")
        save_reports(path, [evaluate(easthaven_agents.load("greedy"), range(deals))])
        return {
            "Load a report of this many deals (ms)": _milliseconds(lambda: load_reports(path), 2),
            "Only parse its JSON (ms)": _milliseconds(lambda: json.loads(path.read_bytes()), 2),
        }


_USUAL_SIZES = {
    _long_game: 800,
    _reset_one: 13_000,
    _reset_all: 1024,
    _set_deals: 10_000,
    _children: 100_000,
    _load_report: 10_000,
}


def measure_growth() -> list[dict[str, Any]]:
    rows = []
    for job, size in _USUAL_SIZES.items():
        usual, tenfold = job(size), job(10 * size)
        rows += [
            {"job": name, "size": size, "usual": usual[name], "tenfold": tenfold[name]}
            for name in usual
        ]
    return rows
