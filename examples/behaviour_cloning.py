"""Behaviour cloning from a Minari dataset that `easthaven dataset` recorded."""

import argparse
from functools import partial

import minari
import numpy as np
import torch

import common
from easthaven_agents.torch_network import TorchNetwork

MINIBATCH = 256


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", help="a Minari id, such as easthaven/greedy-v0")
    args = common.start(parser, steps=300_000)

    # An episode has one more observation and mask than it has actions.
    episodes = [
        (episode.observations[:-1], episode.infos["action_mask"][:-1], episode.actions)
        for episode in minari.load_dataset(args.dataset)
    ]
    seen, allowed, chosen = (
        torch.from_numpy(np.concatenate(part)) for part in zip(*episodes, strict=True)
    )

    network = TorchNetwork()
    optimizer = torch.optim.Adam(network.parameters(), 1e-2)
    for _ in range(0, args.steps, MINIBATCH):
        rows = torch.randint(len(chosen), (MINIBATCH,))
        logits, _ = network(seen[rows], allowed[rows])
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(logits, chosen[rows]).backward()
        optimizer.step()

    common.finish("behaviour cloning", partial(network.act, sample=True), args.deals)


if __name__ == "__main__":
    main()
