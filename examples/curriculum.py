"""Does a curriculum help? Replay lost deals in the second half of training, and compare by seeds.

python examples/curriculum.py --seeds 3 --steps 400000
"""

import argparse
from typing import Any

import torch
from sb3_contrib import MaskablePPO
from stable_baselines3.common.callbacks import BaseCallback

import common
from easthaven_agents import compare_methods
from easthaven_agents.training.policy import CardPolicy
from easthaven_env import Report, evaluate, views
from easthaven_env.sb3 import EasthavenVecEnv


class ReplayLosses(BaseCallback):
    """Notes the deals that are lost until `switch_at` steps, then trains on those alone."""

    def __init__(self, switch_at: int) -> None:
        super().__init__()
        self.switch_at = switch_at
        self.weights: dict[int, int] = {}

    def _on_step(self) -> bool:
        if self.training_env.get_attr("deal_order", 0) == ["random"]:
            return True
        for info in self.locals["infos"]:
            if "deal" in info and not info["is_success"]:
                # A deal that was nearly won is more likely to be winnable, so it comes up more.
                cards = views(info["terminal_observation"]).foundations.sum()
                self.weights[info["deal"]] = 1 + int(cards)
        if self.num_timesteps >= self.switch_at and self.weights:
            deals, weights = list(self.weights), list(self.weights.values())
            self.training_env.env_method("set_deals", deals, "random", weights)
        return True


def train(curriculum: bool, seed: int, steps: int, deals: str) -> Report:
    env = EasthavenVecEnv(128, deals="train", report_deal=True, full_infos=False)
    model = MaskablePPO(
        CardPolicy,
        env,
        n_steps=32,
        batch_size=512,
        n_epochs=1,
        learning_rate=lambda left: 5e-3 * max(left, 0),
        gae_lambda=0.9,
        ent_coef=0.01,
        vf_coef=2,
        seed=seed,
        device="cpu",
    )
    model.learn(steps, ReplayLosses(steps // 2) if curriculum else None)

    @torch.no_grad()
    def policy(obs: Any, masks: Any) -> Any:
        return model.predict(obs, action_masks=masks, deterministic=True)[0]

    return evaluate(policy, deals, name=f"seed {seed}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3, choices=range(2, 101), metavar="2-100")
    args = common.start(parser, steps=400_000)
    seeds = range(args.seed, args.seed + args.seeds)
    reports = {
        name: [train(curriculum, seed, args.steps, args.deals) for seed in seeds]
        for name, curriculum in (("fresh deals", False), ("replayed losses", True))
    }
    comparison = compare_methods(reports)
    print(comparison)
    (gap,) = comparison.differences
    verdict = "helped" if gap.difference > 0 else "hurt"
    print(f"The curriculum {verdict if gap.different else 'made no clear difference'}.")


if __name__ == "__main__":
    main()
