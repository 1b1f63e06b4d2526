"""MaskablePPO from sb3-contrib with a per-card policy, on the batched env or SubprocVecEnv."""

import argparse
from typing import Any

import gymnasium
from sb3_contrib import MaskablePPO
from stable_baselines3.common.vec_env import SubprocVecEnv, VecEnv, VecMonitor

import common
from easthaven_agents.training.policy import CardPolicy
from easthaven_agents.training.torch_policy import TorchPolicy
from easthaven_env.sb3 import EasthavenVecEnv

# The first is the quicker on a CPU. The second can use a GPU, and does if there is one.
NETWORKS = {"cards": (CardPolicy, "cpu"), "torch": (TorchPolicy, "auto")}
ROLLOUT = 4096


def make_one() -> gymnasium.Env:
    # The "module:" prefix registers the env in each new process. No ActionMasker is needed.
    return gymnasium.make("easthaven_env:Easthaven-v0", deals="train", on_illegal="raise")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--network", choices=NETWORKS, default="cards")
    parser.add_argument("--processes", type=int, default=0, help="use SubprocVecEnv with this many")
    args = common.start(parser, steps=400_000)

    games: VecEnv
    if args.processes:
        games = SubprocVecEnv([make_one] * args.processes)
    else:
        games = EasthavenVecEnv(128, deals="train", on_illegal="raise")
    env = VecMonitor(games)
    network, device = NETWORKS[args.network]
    model = MaskablePPO(
        network,
        env,
        n_steps=ROLLOUT // env.num_envs,
        batch_size=512,
        n_epochs=1,
        learning_rate=lambda left: 5e-3 * max(left, 0),
        gae_lambda=0.9,
        ent_coef=0.01,
        vf_coef=2,
        seed=args.seed,
        device=device,
    )
    if args.processes:
        env.seed(args.seed * args.processes)  # Env i gets this + i, so space the runs' seeds.
    model.learn(args.steps)
    env.close()

    def policy(obs: Any, masks: Any) -> Any:
        # predict() masks only when it is given the masks.
        return model.predict(obs, action_masks=masks)[0]

    common.finish("MaskablePPO", policy, args.deals)


if __name__ == "__main__":
    main()
