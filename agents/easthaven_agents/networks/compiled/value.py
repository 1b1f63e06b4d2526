"""The card network's value of one position, as a search asks for it."""

import threading
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from easthaven_agents.networks.compiled import features as f
from easthaven_agents.networks.compiled.vectors import (
    add_product,
    add_row,
    add_rows,
    dot,
    rectify,
    zero_row,
)
from easthaven_agents.networks.compiled.weights import (
    CARD,
    COLUMN,
    LAST,
    WHOLE,
    Weights,
    WeightsArray,
)
from easthaven_env.engine.chance import GAMMA, mix
from easthaven_env.engine.jit import Doubles, inline, kernel, routine
from easthaven_env.engine.machine import aligned, as_int, count_bits
from easthaven_env.engine.table import COLUMNS, Table, TableArray
from easthaven_env.game.position import Tables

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
    if not hasattr(_local, "layers"):
        _local.layers = aligned(1, LAYERS)
    out = np.empty(len(tables))
    _write_values(tables, weights, _local.layers, out)
    return out
