"""Does a curriculum help? Stock MaskablePPO climbs the levels, or trains on level 5 alone.

Both get the same steps, and are scored on the whole game over several seeds.

python examples/curriculum.py --seeds 5 --steps 400000
"""

import argparse
import json
import sys

import torch
from sb3_contrib import MaskablePPO

import common
from easthaven_agents import compare_methods
from easthaven_env import Report, evaluate
from easthaven_env.sb3 import EasthavenVecEnv

METHODS = {"level 5 alone": [5, 5, 5, 5, 5], "levels 1 to 5": [1, 2, 3, 4, 5]}


def train(levels: list[int], steps: int, seed: int, deals: str) -> Report:
    """Spend an equal share of the steps at each of the levels, in turn."""
    envs = EasthavenVecEnv(64, deals=f"level{levels[0]}:train", on_illegal="raise")
    model = MaskablePPO(
        "MlpPolicy", envs, n_steps=64, batch_size=256, n_epochs=4, seed=seed, device="cpu"
    )
    for level in levels:
        envs.set_deals(f"level{level}:train")  # Each game changes over at its next reset.
        model.learn(steps // len(levels), reset_num_timesteps=False)
    torch.manual_seed(seed)
    report = evaluate(
        lambda obs, masks: model.predict(obs, action_masks=masks)[0],
        deals,
        level=5,
        name=f"seed {seed}",
    )
    print(f"Levels {levels}, {report}", file=sys.stderr)
    return report


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5, help="runs of each method")
    parser.add_argument("--json", action="store_true", help="print the comparison as JSON")
    args = common.start(parser, steps=400_000)
    seeds = range(args.seed, args.seed + args.seeds)
    reports = {
        name: [train(levels, args.steps, seed, args.deals) for seed in seeds]
        for name, levels in METHODS.items()
    }
    result = compare_methods(reports)
    print(json.dumps(result.summary()) if args.json else result)


if __name__ == "__main__":
    main()
