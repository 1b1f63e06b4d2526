"""Our environments as benchmark cases, through the public API."""

from collections.abc import Iterator
from functools import cache, partial
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

import easthaven_agents
from easthaven_env import ACTIONS, ENV_ID, OBSERVATION_SIZE, sample_actions
from easthaven_env._util.checks import require
from easthaven_experiments.bench.timing import Case

WORKLOADS = ("random", "greedy")
BYTES = OBSERVATION_SIZE + ACTIONS
NO_COPY = "copy=False"
OPTIONS: dict[str, dict[str, Any]] = {
    NO_COPY: {"copy": False},
    "reward weights": {"reward": {"flip": 0.01, "foundation": 0.02, "step": -0.001, "win": 1}},
    'deals="train"': {"deals": "train"},
    "10,000 deals with weights": {
        "deals": "validation",
        "deal_order": "random",
        "deal_weights": np.arange(10_000),
    },
    "report_deal=True": {"report_deal": True},
}


@cache
def record(
    workload: str, batch: int, steps: int, autoreset: str, option: str = ""
) -> NDArray[np.int64]:
    """A workload's actions from seed 0, so that replaying them times the env and not the player."""
    env = gym.make_vec(ENV_ID, batch, autoreset_mode=autoreset, **OPTIONS.get(option, {}))
    greedy, rng = easthaven_agents.load("greedy"), np.random.default_rng(0)
    obs, info = env.reset(seed=0)
    actions = np.empty((steps, batch), np.int64)
    for step in range(steps):
        masks = info["action_mask"]
        actions[step] = sample_actions(masks, rng) if workload == "random" else greedy(obs, masks)
        obs, *_, info = env.step(actions[step])
    return actions


def step_vector(env: Any, actions: Any, sample: Any = None) -> None:
    """`sample` is given each `info`. Its cost is paid, but the recorded action is played."""
    for action in actions:
        result = env.step(action)
        if sample:
            sample(result[4])


def step_single(env: Any, actions: Any, sample: Any = None) -> None:
    for action in actions:
        _, _, terminated, truncated, info = env.step(action)
        if terminated or truncated:
            _, info = env.reset()
        if sample:
            sample(info)


def _samplers() -> Iterator[tuple[bool, Any]]:
    rng = np.random.default_rng(0)
    yield False, None
    yield True, lambda info: sample_actions(info["action_mask"], rng)


def vector_cases(batch: int, steps: int, threads: int = 1) -> Iterator[Case]:
    env = gym.make_vec(ENV_ID, batch, num_threads=threads)
    name = "Easthaven vector" + f", {threads} threads" * (threads > 1)
    for workload in WORKLOADS:
        actions = record(workload, batch, steps, "NextStep", "")
        for sampling, sample in _samplers():
            run = partial(step_vector, env, actions, sample)
            yield Case(
                name,
                batch,
                workload,
                sampling,
                BYTES,
                actions.size,
                partial(env.reset, seed=0),
                run,
            )


def option_cases(option: str, batch: int, steps: int, threads: int = 1) -> Iterator[Case]:
    env = gym.make_vec(ENV_ID, batch, num_threads=threads, **OPTIONS[option])
    name, reset = option + f", {threads} threads" * (threads > 1), partial(env.reset, seed=0)
    for workload in WORKLOADS:
        actions = record(workload, batch, steps, "NextStep", option * ("deals" in OPTIONS[option]))
        run = partial(step_vector, env, actions)
        yield Case(name, batch, workload, False, BYTES, actions.size, reset, run)


def single_cases(steps: int) -> Iterator[Case]:
    env = gym.make(ENV_ID)
    for workload in WORKLOADS:
        actions = record(workload, 1, steps, "SameStep")[:, 0].tolist()
        for sampling, sample in _samplers():
            run = partial(step_single, env, actions, sample)
            yield Case(
                "Easthaven single",
                1,
                workload,
                sampling,
                BYTES,
                steps,
                partial(env.reset, seed=0),
                run,
            )


def sb3_cases(batch: int, steps: int) -> Iterator[Case]:
    """Each step fetches the masks as MaskablePPO does."""
    get_masks = require("sb3_contrib.common.maskable.utils", "train").get_action_masks
    from stable_baselines3.common.vec_env import DummyVecEnv

    from easthaven_env.sb3 import EasthavenVecEnv

    def run(env: Any, actions: Any) -> None:
        for action in actions:
            get_masks(env)
            env.step(action)

    def reset(env: Any) -> None:
        env.seed(0)
        env.reset()

    envs = {
        "Easthaven SB3 adapter": EasthavenVecEnv(batch),
        "Easthaven in DummyVecEnv": DummyVecEnv([partial(gym.make, ENV_ID)] * batch),
    }
    for workload in WORKLOADS:
        actions = record(workload, batch, steps, "SameStep")
        for name, env in envs.items():
            yield Case(
                name,
                batch,
                workload,
                False,
                BYTES,
                actions.size,
                partial(reset, env),
                partial(run, env, actions),
            )
