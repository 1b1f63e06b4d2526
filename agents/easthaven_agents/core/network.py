"""The card network's weights, and the record in which kernels take them.

Cards are summed into their columns and columns into the table. `value` runs the network on one
position for a search. `passes.py` runs it on many, scores their moves, and finds gradients.
"""

import hashlib
import threading
from collections.abc import Mapping
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from easthaven_agents.checkpoint import SHIPPED, Checkpoint
from easthaven_agents.core import features as f
from easthaven_agents.core.vectors import add_product, add_row, add_rows, dot, rectify, zero_row
from easthaven_env import EasthavenError
from easthaven_env._util.files import PathLike
from easthaven_env.engine.chance import GAMMA, mix
from easthaven_env.engine.jit import Doubles, inline, kernel, routine
from easthaven_env.engine.machine import aligned, as_int, count_bits
from easthaven_env.engine.table import COLUMNS, Table, TableArray
from easthaven_env.game.position import Tables

CARD, COLUMN, WHOLE, MOVE, LAST = 32, 48, 64, 64, 32  # Widths of the layers.

# Weights from 0.1.0 lack these two, which is the same as their being zero.
OUTLOOK_SHAPES = {"card_outlook": (f.CARD_OUTLOOK, CARD), "whole_outlook": (f.TABLE_OUTLOOK, WHOLE)}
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
# The matrices between layers, as the way back reads them.
_LINKED = (
    "column_cards whole_columns value_whole move_card move_uncovered move_landing move_source "
    "move_destination move_whole score_move"
)
TRANSPOSED = np.dtype([(name, np.float32, SHAPES[name][::-1]) for name in _LINKED.split()])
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


def stamp_of(weights: NDArray[np.void]) -> str:
    """A digest of stamped weights."""
    return f"{weights['stamp'][0]:016x}"


def stored_weights(checkpoint: Checkpoint, shapes: Mapping[str, Any]) -> NDArray[np.void]:
    every = {**shapes, **OUTLOOK_SHAPES}
    return pack_weights({name: checkpoint.array(f"network.{name}", every[name]) for name in every})


def load_value_weights(path: PathLike = SHIPPED / "value.npz") -> NDArray[np.void]:
    checkpoint = Checkpoint.load(path)
    if checkpoint.header.get("network") != "value":
        raise EasthavenError(f"{path} does not hold a value network")
    return stored_weights(checkpoint, VALUE_SHAPES)


_REMEMBERED = 1024
LAYERS = np.dtype(
    [
        ("columns", np.float32, (_REMEMBERED, COLUMN)),  # A move leaves most columns as they were.
        ("cards", np.float32, (2, CARD)),  # One card, and the sum over its column.
        ("column_sum", np.float32, (1, COLUMN)),
        ("whole", np.float32, (1, WHOLE)),
        ("last", np.float32, (1, LAST)),
        ("keys", np.uint64, _REMEMBERED),
        ("facts", f.FACTS),
    ],
    align=True,
)
Layers = Any
LayersArray = Annotated[Any, LAYERS, 1]
_local = threading.local()


def workspace(kind: np.dtype[np.void], count: int = 1) -> NDArray[np.void]:
    """Records for kernels to work in, made once for each thread and kind."""
    if kind not in (rooms := _local.__dict__.setdefault("rooms", {})):
        rooms[kind] = aligned(count, kind)
    return rooms[kind]


@inline
def _work_out_column(weights: Weights, layers: Layers, column: int, first: int, last: int) -> int:
    """Return the row of `layers.columns` that holds the column with these listed cards."""
    facts, cards = layers.facts, layers.cards
    key = weights.stamp + np.uint64(facts.column[column]) * GAMMA
    for slot in range(first, last):
        key += mix(np.uint64(facts.card[slot]) + np.uint64(facts.card_outlook[slot]) * GAMMA)
    row = as_int(key >> np.uint64(40)) % _REMEMBERED
    if layers.keys[row] != key:
        layers.keys[row] = key
        zero_row(cards, 1)
        for slot in range(first, last):
            zero_row(cards, 0)
            add_rows(cards[0], facts.card[slot], weights.card_facts)
            add_rows(cards[0], facts.card_outlook[slot], weights.card_outlook)
            rectify(cards, 0)
            add_row(cards, 1, cards[0])
        zero_row(layers.columns, row)
        add_rows(layers.columns[row], facts.column[column], weights.column_facts)
        add_product(layers.columns[row], cards[1], weights.column_cards)
        rectify(layers.columns, row)
    return row


@routine
def value(table: Table, weights: Weights, layers: Layers) -> float:
    facts, whole, last = layers.facts, layers.whole, layers.last
    f.describe(table, facts, weights.reads_outlook != 0)
    zero_row(layers.column_sum, 0)
    first = 0
    for column in range(COLUMNS):
        end = first + count_bits(facts.pile[column])
        row = _work_out_column(weights, layers, column, first, end)
        add_row(layers.column_sum, 0, layers.columns[row])
        first = end
    zero_row(whole, 0)
    add_rows(whole[0], facts.table, weights.whole_facts)
    add_rows(whole[0], facts.table_outlook, weights.whole_outlook)
    add_product(whole[0], layers.column_sum[0], weights.whole_columns)
    rectify(whole, 0)
    zero_row(last, 0)
    add_row(last, 0, weights.value_bias[0])
    add_product(last[0], whole[0], weights.value_whole)
    rectify(last, 0)
    return np.float64(dot(last[0], weights.value_out))


@kernel
def _write_values(
    tables: TableArray, weights: WeightsArray, layers: LayersArray, out: Doubles
) -> None:
    for row in range(len(tables)):
        out[row] = value(tables[row], weights[0], layers[0])


def values(tables: Tables, weights: NDArray[np.void]) -> NDArray[np.float64]:
    """The network's output for each table, with no search."""
    out = np.empty(len(tables))
    _write_values(tables, weights, workspace(LAYERS), out)
    return out
