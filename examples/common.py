"""The command line and the closing evaluation that the examples share."""

import argparse

import torch

import easthaven_agents
import easthaven_env


def start(parser: argparse.ArgumentParser, steps: int) -> argparse.Namespace:
    """Add the usual options, read the command line and seed torch."""
    parser.add_argument("--steps", type=int, default=steps, help="steps to learn from")
    parser.add_argument("--deals", default="validation", help="deals to evaluate on")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    try:
        easthaven_env.parse_deals(args.deals)  # Fail now, not after training.
    except easthaven_env.EasthavenError as error:
        parser.error(str(error))
    torch.manual_seed(args.seed)
    torch.set_num_threads(1)  # These networks are too small to gain from more.
    return args


@torch.no_grad()
def finish(name: str, policy: easthaven_env.Policy, deals: str) -> None:
    """Play the deals with the policy, and with `random` to compare."""
    for label, player in (name, policy), ("random", easthaven_agents.load("random")):
        report = easthaven_env.evaluate(player, deals, name=label)
        print(report)
        print(f"  {report.foundation_cards:.1f} foundation cards, {report.illegal_moves} illegal")
