"""The card network's weights, and the record in which kernels take them.

Cards are summed into their columns and columns into the table. `value` runs the network on one
position for a search. `passes` runs it on many, scores their moves, and finds gradients.
"""

import hashlib
from collections.abc import Mapping
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from easthaven_agents.checkpoint import SHIPPED, Checkpoint
from easthaven_agents.networks.compiled import features as f
from easthaven_agents.networks.compiled.outlook import CARD_OUTLOOK, TABLE_OUTLOOK
from easthaven_env import EasthavenError
from easthaven_env._util.files import PathLike
from easthaven_env.engine.machine import aligned

CARD, COLUMN, WHOLE, MOVE, LAST = 32, 48, 64, 64, 32  # Widths of the layers.

# Weights from 0.1.0 lack these two, which is the same as their being zero.
OUTLOOK_SHAPES = {"card_outlook": (CARD_OUTLOOK, CARD), "whole_outlook": (TABLE_OUTLOOK, WHOLE)}
VALUE_SHAPES = {
    "card_facts": (f.CARD_FACTS, CARD),
    "column_facts": (f.COLUMN_FACTS, COLUMN),
    "column_cards": (CARD, COLUMN),
    "whole_facts": (f.TABLE_FACTS, WHOLE),
    "whole_columns": (COLUMN, WHOLE),
    "value_bias": (1, LAST),
    "value_whole": (WHOLE, LAST),
    "value_out": (LAST, 1),
}
POLICY_SHAPES = VALUE_SHAPES | {
    "move_facts": (f.MOVE_FACTS, MOVE),
    "move_card": (CARD, MOVE),
    "move_uncovered": (CARD, MOVE),
    "move_landing": (CARD, MOVE),
    "move_source": (COLUMN, MOVE),
    "move_destination": (COLUMN, MOVE),
    "move_whole": (WHOLE, MOVE),
    "score_bias": (1, LAST),
    "score_move": (MOVE, LAST),
    "score_out": (LAST, 1),
}
SHAPES = POLICY_SHAPES | OUTLOOK_SHAPES
WEIGHTS = np.dtype(
    [
        *((name, np.float32, shape) for name, shape in SHAPES.items()),
        ("stamp", np.uint64),  # A hash, which keeps apart what searches remember of other weights.
        ("reads_outlook", np.int64),  # If its weights are all zero, it is not worked out.
    ]
)
Weights = Any
WeightsArray = Annotated[Any, WEIGHTS, 1]


def pack_weights(arrays: Mapping[str, Any], stamped: bool = True) -> NDArray[np.void]:
    """Named matrices as the record that kernels take. Only `value` needs it stamped."""
    record = aligned(1, WEIGHTS)
    for name, array in arrays.items():
        record[name] = array
    if stamped:
        record["reads_outlook"] = any(record[name].any() for name in OUTLOOK_SHAPES)
        record["stamp"] = int.from_bytes(hashlib.sha1(record.view(np.uint8).data).digest()[:8])
    return record


def stored_weights(checkpoint: Checkpoint, shapes: Mapping[str, Any]) -> NDArray[np.void]:
    every = {**shapes, **OUTLOOK_SHAPES}
    return pack_weights({name: checkpoint.array(f"network.{name}", every[name]) for name in every})


def load_value_weights(path: PathLike = SHIPPED / "value.npz") -> NDArray[np.void]:
    checkpoint = Checkpoint.load(path)
    if checkpoint.header.get("network") != "value":
        raise EasthavenError(f"{path} does not hold a value network")
    return stored_weights(checkpoint, VALUE_SHAPES)
