"""Train a language model on the text env with TRL's GRPO.

Each prompt is a position from a `train` deal, and each reply is scored by playing it in the env.

pip install . trl
python examples/trl_grpo.py --model HuggingFaceTB/SmolLM2-135M-Instruct --steps 3
"""

import argparse
import random
from typing import Any

import gymnasium
import torch
from datasets import Dataset
from trl import GRPOConfig, GRPOTrainer

import easthaven_agents
from easthaven_env import Game, evaluate

ENV = gymnasium.make(
    "easthaven_env:Easthaven-Text-v0", reward={"flip": 0.5, "foundation": 0.5, "win": 1}
)
REFUSED = -1.0


def positions(level: int, games: int) -> Dataset:
    """One position from each of `greedy`'s games."""
    rng, rows = random.Random(0), []
    for played in evaluate(easthaven_agents.load("greedy"), f"level{level}:train[:{games}]").rows:
        game = Game(played.deal)
        for move in played.moves[: rng.randrange(played.steps)]:
            game.play(move)
        prompt, _ = ENV.reset(options={"position": game.to_text()})
        # The position names the hidden cards. Only the reward function gets it.
        rows.append({"prompt": [{"role": "user", "content": prompt}], "position": game.to_text()})
    return Dataset.from_list(rows)


def env_reward(completions: list[Any], position: list[str], **_: Any) -> list[float]:
    rewards = []
    for (message,), start in zip(completions, position, strict=True):
        ENV.reset(options={"position": start})
        _, reward, _, _, info = ENV.step(message["content"])
        rewards.append(REFUSED if info["illegal_action"] else float(reward))
    return rewards


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True, help="a chat model's name or folder")
    parser.add_argument("--level", type=int, default=1)
    parser.add_argument("--steps", type=int, default=100, help="updates")
    parser.add_argument("--replies", type=int, default=8, help="replies to each prompt")
    parser.add_argument("--max-tokens", type=int, default=256, help="the longest reply")
    parser.add_argument("--out", default="runs/grpo")
    args = parser.parse_args()
    config = GRPOConfig(
        args.out,
        max_steps=args.steps,
        num_generations=args.replies,
        per_device_train_batch_size=args.replies,
        max_completion_length=args.max_tokens,
        learning_rate=1e-5,
        logging_steps=1,
        use_cpu=not torch.cuda.is_available(),
        bf16=torch.cuda.is_available(),
        report_to="none",
    )
    dataset = positions(args.level, args.steps)
    trainer = GRPOTrainer(args.model, env_reward, config, train_dataset=dataset)
    trainer.train()
    trainer.save_model()


if __name__ == "__main__":
    main()
