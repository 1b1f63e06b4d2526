"""TorchRL's PPO on the native vector env, with MaskedCategorical."""

import argparse
from typing import Any

import gymnasium
import torch
from gymnasium.vector import AutoresetMode
from tensordict import TensorDict
from tensordict.nn import TensorDictModule
from torch import Tensor
from torchrl.collectors import Collector
from torchrl.envs import ExplorationType, GymWrapper, set_exploration_type
from torchrl.modules import MaskedCategorical, ProbabilisticActor
from torchrl.objectives import ClipPPOLoss
from torchrl.objectives.value import GAE

import common
from easthaven_agents.torch_network import TorchNetwork
from easthaven_env.wrappers import VectorDictMask

GAMES, ROLLOUT, EPOCHS, MINIBATCH = 64, 2048, 2, 256


class Critic(TorchNetwork):
    def forward(self, obs: Tensor) -> Any:
        return super().forward(obs)[1].unsqueeze(-1)


def main() -> None:
    args = common.start(argparse.ArgumentParser(description=__doc__), steps=100_000)
    # TorchRL resets finished games itself, and refuses Gymnasium's default mode.
    games = gymnasium.make_vec(
        "Easthaven-v0",
        GAMES,
        autoreset_mode=AutoresetMode.DISABLED,
        deals="train",
        on_illegal="raise",
    )
    env = GymWrapper(VectorDictMask(games, "torchrl"), categorical_action_encoding=True)
    env.set_seed(args.seed)

    actor = ProbabilisticActor(
        TensorDictModule(TorchNetwork(width=16), ["observation"], ["logits", "_"]),
        in_keys={"logits": "logits", "mask": "action_mask"},
        distribution_class=MaskedCategorical,
        distribution_kwargs={"neg_inf": -1e8},  # Finite, so that entropies stay finite too.
        return_log_prob=True,
    )
    critic = TensorDictModule(Critic(width=16), ["observation"], ["state_value"])
    advantages = GAE(gamma=0.99, lmbda=0.8, value_network=critic, deactivate_vmap=True)
    ppo = ClipPPOLoss(actor, critic, entropy_coeff=0.01, normalize_advantage=True)
    optimizer = torch.optim.Adam(ppo.parameters(), 5e-3)

    total = -(-args.steps // ROLLOUT) * ROLLOUT
    collector = Collector(env, actor, frames_per_batch=ROLLOUT, total_frames=total)
    for rollout in collector:
        with torch.no_grad():
            data = advantages(rollout).reshape(-1)
        for _ in range(EPOCHS):
            for rows in torch.randperm(ROLLOUT).split(MINIBATCH):
                loss = ppo(data[rows])
                optimizer.zero_grad()
                (loss["loss_objective"] + loss["loss_critic"] + loss["loss_entropy"]).backward()
                optimizer.step()
    collector.shutdown()

    def policy(obs: Any, masks: Any) -> Any:
        with set_exploration_type(ExplorationType.RANDOM):
            shown = TensorDict({"observation": obs, "action_mask": masks}, [len(obs)])
            return actor(shown)["action"].numpy()

    common.finish("TorchRL PPO", policy, args.deals)


if __name__ == "__main__":
    main()
