"""Start-up time and memory, each measured in a fresh interpreter."""

import json
import statistics
import subprocess
import sys
from contextlib import suppress
from typing import Any

from easthaven_env.errors import MissingExtraError
from easthaven_experiments.bench import jax_env
from easthaven_experiments.bench.cold_starts import seconds

_FIRST_STEP = """
import gymnasium
env = gymnasium.make("easthaven_env:Easthaven-v0")
env.reset(seed=0)
env.step(416)
"""
_MEMORY = """
import json, os, sys, gymnasium, numpy, easthaven_env

def resident():
    return int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGE_SIZE")

def play(env, steps):
    masks = env.action_masks()
    for _ in range(steps // env.num_envs):
        masks = env.step(easthaven_env.sample_actions(masks, rng))[4]["action_mask"]
    return resident()

def start(games):
    env = gymnasium.make_vec("Easthaven-v0", games)
    env.reset(seed=0)
    return env

rng, games, steps = numpy.random.default_rng(0), 16384, int(sys.argv[1])
before = play(start(1), 100)
env = start(games)
warm = play(env, 200 * games)
growth = play(env, steps) - warm
each = (warm - before) // games
print(json.dumps({"bytes_per_game": each, "steps": steps, "growth_bytes": growth}))
"""


def measure_footprint(steps: int) -> dict[str, Any]:
    warm = [seconds("-c", _FIRST_STEP) for _ in range(5)]
    helps = [seconds("-m", "easthaven_experiments", "--help") for _ in range(5)]
    figures = {
        "first_step_warm_seconds": round(statistics.median(warm), 2),
        "help_seconds": round(statistics.median(helps), 2),
    }
    with suppress(MissingExtraError):
        figures["jax_first_step_seconds"] = jax_env.first_step_seconds()
    if sys.platform == "linux":
        figures |= json.loads(subprocess.check_output([sys.executable, "-c", _MEMORY, str(steps)]))
    return figures
