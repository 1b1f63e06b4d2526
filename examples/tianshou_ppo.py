"""Tianshou's PPO. Only its DQN family reads the mask itself, so here the actor applies it."""

import argparse
from typing import Any

import gymnasium
import numpy as np
import torch
from tianshou.algorithm import PPO
from tianshou.algorithm.modelfree.reinforce import ProbabilisticActorPolicy
from tianshou.algorithm.optim import AdamOptimizerFactory
from tianshou.data import Batch, Collector, VectorReplayBuffer
from tianshou.env import DummyVectorEnv
from tianshou.trainer import OnPolicyTrainerParams
from torch import Tensor, nn

import common
from easthaven_agents.torch_network import TorchNetwork
from easthaven_env.wrappers import DictMask

GAMES, ROLLOUT = 32, 2048


class Actor(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.network = TorchNetwork(width=16)

    def forward(self, obs: Batch, state: Any = None, info: Any = None) -> tuple[Tensor, None]:
        return self.network(torch.as_tensor(obs.obs), torch.as_tensor(obs.mask))[0], None


class Critic(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.network = TorchNetwork(width=16)

    def forward(self, obs: Batch) -> Tensor:
        return self.network(torch.as_tensor(obs.obs))[1]


def make_one() -> gymnasium.Env:
    return DictMask(gymnasium.make("Easthaven-v0", deals="train", on_illegal="raise"), "tianshou")


def main() -> None:
    args = common.start(argparse.ArgumentParser(description=__doc__), steps=100_000)
    np.random.seed(args.seed)  # noqa: NPY002  Tianshou shuffles with the global generator.
    envs = DummyVectorEnv([make_one] * GAMES)
    player = ProbabilisticActorPolicy(
        actor=Actor(),
        dist_fn=lambda logits: torch.distributions.Categorical(logits=logits, validate_args=False),
        action_space=envs.action_space[0],
        action_scaling=False,
    )
    ppo = PPO(policy=player, critic=Critic(), optim=AdamOptimizerFactory(lr=5e-3), gae_lambda=0.8)
    collector = Collector(ppo, envs, VectorReplayBuffer(ROLLOUT, GAMES))
    envs.seed(args.seed * GAMES)  # Env i gets this + i, so space the runs' seeds.
    ppo.run_training(
        OnPolicyTrainerParams(
            training_collector=collector,
            max_epochs=1,
            epoch_num_steps=args.steps,
            collection_step_num_env_steps=ROLLOUT,
            batch_size=256,
            update_step_num_repetitions=2,
            show_progress=False,
            verbose=False,
        )
    )

    def policy(obs: Any, masks: Any) -> Any:
        return player(Batch(obs=Batch(obs=obs, mask=masks), info=Batch())).act.numpy()

    common.finish("Tianshou PPO", policy, args.deals)


if __name__ == "__main__":
    main()
