"""RLlib's PPO, with remote env runners that each step the native vector env."""

import argparse
from functools import partial
from typing import Any

import gymnasium
import ray
import torch
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module.apis import ValueFunctionAPI
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.core.rl_module.torch import TorchRLModule
from ray.tune import register_env

import common
from easthaven_agents.torch_network import TorchNetwork
from easthaven_env.wrappers import VectorDictMask

GAMES, ROLLOUT = 32, 2048


class MaskedModule(TorchRLModule, ValueFunctionAPI):
    def setup(self) -> None:
        self.actor = TorchNetwork(width=16)
        self.critic = TorchNetwork(width=16)

    def _forward(self, batch: dict[str, Any], **kwargs: Any) -> dict[str, Any]:
        obs = batch[Columns.OBS]
        logits, _ = self.actor(obs["observations"], obs["action_mask"])
        return {Columns.ACTION_DIST_INPUTS: logits}

    def compute_values(self, batch: dict[str, Any], embeddings: Any = None) -> torch.Tensor:
        return self.critic(batch[Columns.OBS]["observations"])[1]


def make_games(config: dict[str, Any]) -> VectorDictMask:
    games = gymnasium.make_vec(
        "easthaven_env:Easthaven-v0", config["num_envs"], deals="train", on_illegal="raise"
    )
    return VectorDictMask(games, "rllib")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ray", metavar="ADDRESS", required=True, help="or local, to start one")
    parser.add_argument("--runners", type=int, default=2, help="remote env runners")
    args = common.start(parser, steps=60_000)

    ray.init(args.ray)
    register_env("easthaven", make_games)
    config = (
        PPOConfig()
        .environment("easthaven")
        .env_runners(
            num_env_runners=args.runners,
            num_envs_per_env_runner=GAMES,
            gym_env_vectorize_mode="vector_entry_point",
        )
        .rl_module(rl_module_spec=RLModuleSpec(MaskedModule))
        .training(
            train_batch_size_per_learner=ROLLOUT,
            minibatch_size=256,
            num_epochs=2,
            lr=5e-3,
            lambda_=0.8,
            clip_param=0.2,
            entropy_coeff=0.01,
            use_kl_loss=False,
        )
        # By default RLlib restarts a runner that raises, which would hide an illegal move.
        .fault_tolerance(restart_failed_env_runners=False)
        .debugging(seed=args.seed)
    )
    ppo = config.build_algo()
    for _ in range(0, args.steps, ROLLOUT):
        ppo.train()
    print(ppo.env_runner_group.num_healthy_remote_workers(), "remote env runners")
    actor = ppo.get_module().actor
    ppo.stop()
    ray.shutdown()

    common.finish("RLlib PPO", partial(actor.act, sample=True), args.deals)


if __name__ == "__main__":
    main()
