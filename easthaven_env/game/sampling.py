"""A compiled sampler of legal actions."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from easthaven_env._plumbing.checks import as_array, brief
from easthaven_env.engine.chance import sample_allowed
from easthaven_env.engine.table import ACTIONS
from easthaven_env.errors import EasthavenError
from easthaven_env.game.observation import byte_rows


def sample_actions(masks: Any, rng: np.random.Generator) -> NDArray[np.int64]:
    """A uniformly random allowed action for each mask in a batch, or for a single mask.

    Args:
        masks: Shape (batch, 418) or (418,). Anything but 0 allows an action.
        rng: From `numpy.random.default_rng`. One number is drawn from it, whatever the batch.

    Returns:
        `int64` actions of shape (batch,), or one action.

    Raises:
        EasthavenError: A mask allows nothing, or has another shape.
    """
    if not isinstance(rng, np.random.Generator):
        raise EasthavenError(f"rng must come from numpy.random.default_rng(), not {brief(rng)}")
    masks = as_array("masks", masks)
    alone = masks.ndim == 1
    rows = byte_rows("masks", masks[None] if alone else masks, ACTIONS)
    actions = np.empty(len(rows), np.int64)
    seed = np.uint64(rng.bit_generator.random_raw())
    empty = sample_allowed(rows, seed, np.empty(ACTIONS, np.uint16), actions)
    if empty >= 0:
        raise EasthavenError(f"mask {empty} allows no action")
    return actions[0] if alone else actions
