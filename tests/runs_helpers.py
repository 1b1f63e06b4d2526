"""Small runs, for the tests of training."""

import numpy as np

from easthaven_agents.checkpoint import Checkpoint
from easthaven_env.game.observation import read_tables

SMALL = {"num_envs": 16, "rollout_steps": 8, "batch_size": 64}
SMALL_WORDS = [word for item in SMALL.items() for word in ("--set", "{}={}".format(*item))]


def logits_of(agent, obs, masks):
    """A `network` agent's logit for every action, with minus infinity for masked ones."""
    actions, logits = agent.scores(obs, read_tables(obs), masks.view(np.uint8))
    dense = np.full((len(masks), 419), -np.inf)  # Padding lands in the last column.
    np.put_along_axis(dense, actions, logits, axis=1)
    return dense[:, :-1]


def files_in(folder):
    """Everything under a folder, with each file's bytes."""
    return {
        path.relative_to(folder).as_posix(): path.is_file() and path.read_bytes()
        for path in folder.rglob("*")
    }


def same_weights(*paths):
    first, *others = (Checkpoint.load(path).arrays for path in paths)
    return all(np.array_equal(first[name], other[name]) for other in others for name in first)
