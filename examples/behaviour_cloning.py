"""Behaviour cloning from a Minari dataset that `easthaven dataset` recorded."""

import argparse
from typing import Any

import minari
import numpy as np
import torch

import common
from card_network import CardNetwork, masked, sample

MINIBATCH = 256


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", help="a Minari id, such as easthaven/greedy-v0")
    args = common.start(parser, steps=500_000)

    # An episode has one more observation and mask than it has actions.
    episodes = [
        (episode.observations[:-1], episode.infos["action_mask"][:-1], episode.actions)
        for episode in minari.load_dataset(args.dataset)
    ]
    seen, allowed, chosen = (
        torch.from_numpy(np.concatenate(part)) for part in zip(*episodes, strict=True)
    )

    network = CardNetwork()
    optimizer = torch.optim.Adam(network.parameters(), 1e-2)
    for _ in range(0, args.steps, MINIBATCH):
        rows = torch.randint(len(chosen), (MINIBATCH,))
        logits = masked(network(seen[rows])[0], allowed[rows])
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(logits, chosen[rows]).backward()
        optimizer.step()

    def policy(obs: Any, masks: Any) -> Any:
        return sample(network(torch.from_numpy(obs))[0], torch.from_numpy(masks)).numpy()

    common.finish("behaviour cloning", policy, args.deals)


if __name__ == "__main__":
    main()
