"""The JAX env on a CPU and on a GPU: its speed, and the PPO example."""

import runpy
from collections.abc import Callable
from functools import partial
from itertools import groupby
from operator import itemgetter
from typing import Any

import numpy as np

import easthaven_agents
from easthaven_agents.tables import Table, rate
from easthaven_env import EasthavenError, evaluate
from easthaven_env._util.checks import require
from easthaven_experiments import bench
from tools.studies import Parts

BATCHES = {"cpu": (1024,), "gpu": (1024, 8192, 65536)}
GPU_STEPS, GOAL = [5_000_000 * 2**power for power in range(5)], 0.4


def scan_of(
    init: Any, step: Any, batch: int, steps: int, player: Any, sample: Any = None
) -> Callable[[], Any]:
    """Record a player's actions, and return a function that replays them in one `scan`.

    Given `sample`, the loop draws its own keys and actions, as docs/jax.md's first example does.
    """
    jax = require("jax", "jax")
    step = jax.jit(jax.vmap(step))
    first = state = jax.jit(jax.vmap(init))(jax.random.split(jax.random.PRNGKey(0), batch))
    keys, actions = jax.random.split(jax.random.PRNGKey(1), (steps, batch)), []
    for row in keys:
        chosen = player(np.asarray(state.observation), np.asarray(state.legal_action_mask))
        actions.append(chosen.astype(np.int32))
        state, outcome = step(state, actions[-1], row)

    def play(last: Any, row: Any) -> Any:
        if sample:
            drawn = jax.random.split(row[1][0], batch + 1)
            row = sample(drawn[0], last[0].legal_action_mask), drawn[1:]
        return step(last[0], *row), None  # Carrying all of it keeps XLA from skipping any.

    scan, rows = jax.jit(partial(jax.lax.scan, play)), (jax.numpy.stack(actions), keys)
    return lambda: jax.block_until_ready(scan((first, outcome), rows))


def _speed(device: str, jobs: int) -> dict[str, Any]:
    """Ours and Pgx's 2048, both with autoreset."""
    ours, pgx = require("easthaven_env.jax", "jax"), require("pgx.experimental", "peers")
    env, peer = ours.make(), require("pgx", "peers").make("2048")
    step, peer_step = ours.auto_reset(env), pgx.auto_reset(peer.step, peer.init)
    rng, greedy, cases = np.random.default_rng(0), easthaven_agents.load("greedy"), []

    def random(observations: Any, masks: Any) -> Any:
        return (rng.random(masks.shape, np.float32) / 2 + masks).argmax(axis=1)

    for batch in BATCHES[device]:
        scans = {  # In the order that `tables` reads.
            "Random play": scan_of(env.init, step, batch, 200, random),
            "Greedy play": scan_of(env.init, step, batch, 200, greedy),
            "Pgx 2048": scan_of(peer.init, lambda *a: (peer_step(*a), None), batch, 200, random),
            "With sampling": scan_of(env.init, step, batch, 200, random, ours.sample_actions),
        }
        timed = [bench.Case(name, batch, 200 * batch, run) for name, run in scans.items()]
        cases += bench.measure(timed)["cases"]
    return {"cases": cases}


def _ppo(device: str, jobs: int) -> dict[str, Any]:
    """On a GPU, runs of twice the steps each, up to the first that wins GOAL of `validation`."""
    require("optax", "jax")
    example = runpy.run_path("examples/jax_ppo.py")
    settings = example["ON_A_GPU"] if device == "gpu" else example["Settings"]()
    runs = []
    for steps in GPU_STEPS if device == "gpu" else [settings.steps]:
        require("jax", "jax").clear_caches()  # So that every run pays to compile.
        params, costs = example["train"](settings._replace(steps=steps))
        report = evaluate(example["likeliest"](params), "validation", batch_size=1024)
        runs.append(report.summary() | {"training": costs})
        if report.win_rate >= GOAL:
            break
    return {"settings": settings._asdict(), "runs": runs}


def _on(device: str, measurement: Any, jobs: int) -> dict[str, Any]:
    jax = require("jax", "jax")
    if jax.default_backend() != device:
        hint = "set JAX_PLATFORMS=cpu" if device == "cpu" else "it finds no GPU"
        raise EasthavenError(f"this part needs JAX to run on a {device.upper()}; {hint}")
    machine = bench.describe_machine() | {"jax": jax.__version__}
    name = jax.devices()[0].device_kind if device == "gpu" else f"{machine['cores']} CPU cores"
    return measurement(device, jobs) | {"device": name, "machine": machine}


PARTS: Parts = {
    f"{device}/{name}": partial(_on, device, measurement)
    for device in ("cpu", "gpu")
    for name, measurement in (("speed", _speed), ("ppo", _ppo))
}


def tables(results: dict[str, Any]) -> dict[str, Table]:
    speed, ppo = [], []
    for part in results.values():
        for batch, cases in groupby(part.get("cases", ()), itemgetter("batch")):
            rates = (f"{case['steps_per_second'] / 1e6:.3g}M" for case in cases)
            random, greedy, pgx, sampled = rates
            speed.append([part["device"], f"{batch:,}", random, greedy, sampled, pgx])
        for run in part.get("runs", ()):
            costs = run["training"]
            row = [part["device"], f"{costs['steps']:,}"]
            row += [f"{costs[name]:.0f}" for name in ("compile_seconds", "train_seconds")]
            ppo.append([*row, f"{costs['steps'] / costs['train_seconds']:,.0f}", rate(run)])
    loads = "Random play", "Greedy play", "With sampling", "Pgx 2048"
    times = "Compiling (s)", "Training (s)", "Steps/s"
    return {
        "jax-speed": Table("", ["Device", "Games", *loads], speed),
        "jax-ppo": Table("", ["Device", "Steps", *times, "Wins (95% interval)"], ppo),
    }
