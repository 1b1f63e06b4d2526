"""Stock MaskablePPO from sb3-contrib, on the batched env or under SubprocVecEnv."""

import argparse
from typing import Any

import gymnasium
from sb3_contrib import MaskablePPO
from stable_baselines3.common.vec_env import SubprocVecEnv, VecEnv, VecMonitor, VecNormalize

import common
from easthaven_env.sb3 import EasthavenVecEnv


def make_one() -> gymnasium.Env:
    # The "module:" prefix registers the env in each new process. No ActionMasker is needed.
    return gymnasium.make("easthaven_env:Easthaven-v0", on_illegal="raise")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--processes", type=int, default=0, help="use SubprocVecEnv with this many")
    args = common.start(parser, steps=200_000)

    games: VecEnv
    if args.processes:
        games = SubprocVecEnv([make_one] * args.processes)
    else:
        games = EasthavenVecEnv(64, on_illegal="raise")
    env = VecNormalize(VecMonitor(games))
    model = MaskablePPO(
        "MlpPolicy",
        env,
        n_steps=2048 // env.num_envs,
        batch_size=256,
        n_epochs=3,
        learning_rate=1e-3,
        gae_lambda=0.8,
        seed=args.seed,
        device="cpu",
    )
    model.learn(args.steps)
    env.close()

    def policy(obs: Any, masks: Any) -> Any:
        # predict() masks only when it is given the masks.
        return model.predict(env.normalize_obs(obs), action_masks=masks)[0]

    common.finish("MaskablePPO", policy, args.deals)


if __name__ == "__main__":
    main()
