"""The JAX env as benchmark cases, stepped as Pgx's 2048 is: with autoreset, on the same device."""

import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import easthaven_agents
from easthaven_env import sample_actions
from easthaven_env._util.checks import require
from easthaven_experiments.bench.ours import BYTES, WORKLOADS
from easthaven_experiments.bench.timing import Case

JAX_ENV, PGX = "Easthaven JAX", "Pgx 2048"
_FIRST_STEP = """
import time
began = time.perf_counter()
import jax, easthaven_env.jax as ours
env, keys = ours.make(), jax.random.split(jax.random.key(0), 1024)
states = jax.jit(jax.vmap(env.init))(keys)
actions = states.legal_action_mask.argmax(axis=1)
jax.block_until_ready(jax.jit(jax.vmap(ours.auto_reset(env)))(states, actions, keys))
print(time.perf_counter() - began)
"""


def first_step_seconds() -> float:
    """From the first import to the first step of 1,024 games, compiling included."""
    require("jax", "jax")
    # This process may already hold most of a GPU's memory.
    variables = os.environ | {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    printed = subprocess.check_output([sys.executable, "-c", _FIRST_STEP], env=variables)
    return round(float(printed), 2)


class _Recording:
    """A workload's actions and keys on the device, so that replaying them times only the env."""

    def __init__(self, init: Any, step: Any, batch: int, steps: int, sample: Any = None) -> None:
        self.jax = jax = require("jax", "jax")
        self.step = jax.jit(jax.vmap(step))
        self.first = jax.jit(jax.vmap(init))(jax.random.split(jax.random.PRNGKey(0), batch))
        self.keys = list(jax.random.split(jax.random.PRNGKey(1), (steps, batch)))
        self.sample = jax.jit(lambda keys, masks: sample(keys[0], masks))

    def record(self, workload: str) -> list[Any]:
        rng, state, actions = np.random.default_rng(0), self.first, []
        greedy = easthaven_agents.load("greedy") if workload == "greedy" else None
        for keys in self.keys:
            masks = np.asarray(state.legal_action_mask)
            if greedy:
                chosen = greedy(np.asarray(state.observation), masks)
            elif masks.shape[1] == 4:  # 2048's.
                chosen = (rng.random(masks.shape) + masks).argmax(axis=1)
            else:
                chosen = sample_actions(masks, rng)
            actions.append(self.jax.device_put(chosen.astype(np.int32)))
            state, _ = self.step(state, actions[-1], keys)
        return actions

    def call_by_call(self, actions: list[Any], sampling: bool) -> None:
        state = self.first
        for action, keys in zip(actions, self.keys, strict=True):
            if sampling:  # Its cost is paid, but the recorded action is played.
                self.sample(keys, state.legal_action_mask).block_until_ready()
            state, _ = self.step(state, action, keys)
        self.jax.block_until_ready(state)

    def in_one_scan(self, actions: list[Any]) -> Callable[[], object]:
        jax = self.jax
        # Carrying all that a step returns keeps XLA from skipping any of it.
        scan = jax.jit(partial(jax.lax.scan, lambda last, row: (self.step(last[0], *row), None)))
        start = self.first, self.step(self.first, actions[0], self.keys[0])[1]
        rows = jax.numpy.stack(actions), jax.numpy.stack(self.keys)
        return lambda: jax.block_until_ready(scan(start, rows))

    def sampled_in_one_scan(self) -> Callable[[], object]:
        """As the first example of docs/jax.md: keys and actions are drawn inside the loop."""
        jax, batch = self.jax, len(self.keys[0])

        def play(last: Any, key: Any) -> Any:
            keys = jax.random.split(key, batch + 1)
            return self.step(last[0], self.sample(keys, last[0].legal_action_mask), keys[1:]), None

        scan = jax.jit(partial(jax.lax.scan, play))
        start = self.first, self.step(self.first, np.zeros(batch, np.int32), self.keys[0])[1]
        keys = jax.random.split(jax.random.key(1), len(self.keys))
        return lambda: jax.block_until_ready(scan(start, keys))


def _ours(batch: int, steps: int) -> _Recording:
    ours = require("easthaven_env.jax", "jax")
    env = ours.make()
    return _Recording(env.init, ours.auto_reset(env), batch, steps, ours.sample_actions)


def jax_cases(batch: int, steps: int) -> Iterator[Case]:
    """One jitted call a step."""
    recording = _ours(batch, steps)
    for workload in WORKLOADS:
        actions = recording.record(workload)
        for sampling in (False, True):
            run = partial(recording.call_by_call, actions, sampling)
            yield Case(JAX_ENV, batch, workload, sampling, BYTES, batch * steps, tuple, run)


def scanned_cases(batch: int, steps: int) -> Iterator[Case]:
    """Ours and Pgx's 2048 with all steps in one `scan`, which is how a GPU is used."""
    env = require("pgx", "peers").make("2048")
    step = require("pgx.experimental", "peers").auto_reset(env.step, env.init)
    pgx = _Recording(env.init, lambda *given: (step(*given), None), batch, steps)
    ours = _ours(batch, steps)
    for name, recording, workload in (
        *((JAX_ENV, ours, workload) for workload in WORKLOADS),
        (PGX, pgx, "random"),
    ):
        size = (
            recording.first.observation.nbytes + recording.first.legal_action_mask.nbytes
        ) // batch
        run = recording.in_one_scan(recording.record(workload))
        yield Case(name, batch, workload, False, size, batch * steps, tuple, run)
    yield Case(
        JAX_ENV, batch, "random", True, BYTES, batch * steps, tuple, ours.sampled_in_one_scan()
    )
