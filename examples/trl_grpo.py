"""Train a language model on whole games with TRL's GRPO.

The model plays by calling a tool, so its chat template must support tools. Each update plays one
`train` deal several times, and moves towards the games with the higher returns.

pip install . trl
python examples/trl_grpo.py --model Qwen/Qwen2.5-1.5B-Instruct --end-when-lost
"""

import argparse
from functools import partial

import torch
from datasets import Dataset
from trl import GRPOConfig, GRPOTrainer

from easthaven_env import parse_deals
from easthaven_env.text import GameTools


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True, help="a chat model's name or folder")
    parser.add_argument("--level", type=int, default=1)
    parser.add_argument("--steps", type=int, default=100, help="updates")
    parser.add_argument("--games", type=int, default=8, help="games of each deal")
    parser.add_argument("--max-tokens", type=int, default=8192, help="for a game, with its tables")
    parser.add_argument("--end-when-lost", action="store_true", help="stop once no win is left")
    parser.add_argument("--out", default="runs/grpo")
    args = parser.parse_args()
    deals = Dataset.from_dict({"deal": parse_deals(f"level{args.level}:train[:{args.steps}]")})
    config = GRPOConfig(
        args.out,
        max_steps=args.steps,
        num_generations=args.games,
        per_device_train_batch_size=1,  # Games are long, so their gradients are taken one by one.
        gradient_accumulation_steps=args.games,
        max_completion_length=args.max_tokens,
        learning_rate=1e-5,
        logging_steps=1,
        use_cpu=not torch.cuda.is_available(),
        bf16=torch.cuda.is_available(),
        report_to="none",
    )
    tools = partial(GameTools, end_when_lost=args.end_when_lost)
    trainer = GRPOTrainer(args.model, args=config, train_dataset=deals, environment_factory=tools)
    trainer.train()
    trainer.save_model()


if __name__ == "__main__":
    main()
