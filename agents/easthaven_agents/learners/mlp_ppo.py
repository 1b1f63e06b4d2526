"""`mlp-ppo`: sb3-contrib's MaskablePPO with its default network, two layers of 64 units."""

from collections.abc import Iterator
from typing import Any

import gymnasium
import torch
from sb3_contrib import MaskablePPO
from stable_baselines3.common.logger import Logger

from easthaven_env import Policy
from easthaven_env.sb3 import EasthavenVecEnv

GAMES, HORIZON, MINIBATCH = 256, 16, 256


def learn(
    task: str, seed: int, steps: int, learning_rate: float = 0.003
) -> Iterator[tuple[int, Policy]]:
    torch.set_num_threads(1)  # The network is too small to gain from more.
    envs = EasthavenVecEnv(GAMES, deals="train", **gymnasium.spec(task).kwargs)
    left = 1.0
    model = MaskablePPO(
        "MlpPolicy",
        envs,
        learning_rate=lambda _: learning_rate * left,
        n_steps=HORIZON,
        batch_size=MINIBATCH,
        n_epochs=1,
        gae_lambda=0.8,
        ent_coef=0.01,
        seed=seed,
        device="cpu",
    )
    model.set_logger(Logger(None, []))  # The stock one makes a folder at each call of `learn`.

    def policy(observations: Any, masks: Any) -> Any:
        # It samples: this network's most probable action often dithers until the step limit.
        return model.predict(observations, action_masks=masks)[0]

    updates = steps // (GAMES * HORIZON)
    if not updates:
        yield 0, policy
    for update in range(1, updates + 1):
        left = 1 - (update - 1) / updates
        model.learn(GAMES * HORIZON, reset_num_timesteps=False)
        if update == updates or (update > 1 and update.bit_count() == 1):  # Each power of two.
            yield model.num_timesteps, policy
