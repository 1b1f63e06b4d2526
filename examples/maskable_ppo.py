"""Stock MaskablePPO from sb3-contrib, on the batched env or under SubprocVecEnv."""

import argparse
from typing import Any

import gymnasium
import torch
from sb3_contrib import MaskablePPO
from stable_baselines3.common.torch_layers import FlattenExtractor
from stable_baselines3.common.vec_env import SubprocVecEnv, VecEnv, VecMonitor

import common
from easthaven_env.sb3 import EasthavenVecEnv


class Scaled(FlattenExtractor):
    """Bring every input into 0 to 1."""

    def __init__(self, space: gymnasium.spaces.Box) -> None:
        super().__init__(space)
        self.register_buffer("highest", torch.tensor(space.high, dtype=torch.float32))

    def forward(self, obs: torch.Tensor) -> torch.Tensor:
        return obs / self.highest


def make_one() -> gymnasium.Env:
    # The "module:" prefix registers the env in each new process. No ActionMasker is needed.
    return gymnasium.make("easthaven_env:Easthaven-v0", on_illegal="raise")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--processes", type=int, default=0, help="use SubprocVecEnv with this many")
    args = common.start(parser, steps=400_000)

    games: VecEnv
    if args.processes:
        games = SubprocVecEnv([make_one] * args.processes)
    else:
        games = EasthavenVecEnv(64, on_illegal="raise")
    env = VecMonitor(games)
    model = MaskablePPO(
        "MlpPolicy",
        env,
        n_steps=2048 // env.num_envs,
        batch_size=256,
        n_epochs=3,
        learning_rate=2e-3,
        ent_coef=0.003,
        policy_kwargs={"features_extractor_class": Scaled, "net_arch": [64]},
        gae_lambda=0.8,
        seed=args.seed,
        device="cpu",
    )
    model.learn(args.steps)
    env.close()

    def policy(obs: Any, masks: Any) -> Any:
        # predict() masks only when it is given the masks.
        return model.predict(obs, action_masks=masks)[0]

    common.finish("MaskablePPO", policy, args.deals)


if __name__ == "__main__":
    main()
