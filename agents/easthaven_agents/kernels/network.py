"""The card network's forward pass, for playing without torch. `training.network` is its twin.

Cards are summed into their columns and columns into the table. A move is scored from the cards
and columns that it involves.
"""

from typing import Any

import numpy as np

from easthaven_agents.kernels import features as f
from easthaven_agents.kernels.vectors import add_product, rectify_into, sum_rows
from easthaven_env.engine.chance import list_allowed
from easthaven_env.engine.jit import arithmetic, kernel, routine
from easthaven_env.engine.machine import as_int
from easthaven_env.engine.table import ACTIONS, CARDS, COLUMNS, Array, Table

CARD, COLUMN, WHOLE, MOVE, LAST = 32, 48, 64, 64, 32  # Widths of the layers.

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
WEIGHTS = np.dtype([(name, np.float32, shape) for name, shape in POLICY_SHAPES.items()])
Weights = Any

LAYERS = np.dtype(
    [
        ("cards", np.float32, (CARDS + 1, CARD)),  # The extra rows stay zero, and stand for none.
        ("columns", np.float32, (COLUMNS + 1, COLUMN)),
        ("card_sums", np.float32, (COLUMNS, CARD)),
        ("column_sum", np.float32, COLUMN),
        ("whole", np.float32, WHOLE),
        ("move", np.float32, MOVE),
        ("last", np.float32, LAST),
        ("facts", f.FACTS),
        ("parts", np.int64, 5),
        ("allowed", np.uint16, ACTIONS),
    ],
    align=True,
)
Layers = Any


@routine
def _encode(weights: Weights, layers: Layers) -> None:
    facts = layers.facts
    for column in range(COLUMNS):
        for unit in range(CARD):
            layers.card_sums[column, unit] = 0
    for unit in range(COLUMN):
        layers.column_sum[unit] = 0
    for slot in range(facts.count):
        card = layers.cards[slot]
        sum_rows(card, facts.card[slot], weights.card_facts)
        rectify_into(layers.card_sums[facts.column_of[slot]], card, weights.card_facts)
    for index in range(COLUMNS):
        column = layers.columns[index]
        sum_rows(column, facts.column[index], weights.column_facts)
        add_product(column, layers.card_sums[index], weights.column_cards)
        rectify_into(layers.column_sum, column, weights.column_facts)
    sum_rows(layers.whole, facts.table, weights.whole_facts)
    add_product(layers.whole, layers.column_sum, weights.whole_columns)
    for unit in range(WHOLE):
        layers.whole[unit] = max(layers.whole[unit], np.float32(0))


@arithmetic
def _output(last: Array, weights: Array) -> float:
    total = np.float32(0)
    for unit in range(LAST):
        total += max(last[unit], np.float32(0)) * weights[unit, 0]
    return np.float64(total)


@routine
def value(table: Table, weights: Weights, layers: Layers) -> float:
    f.describe(table, layers.facts)
    _encode(weights, layers)
    sum_rows(layers.last, 1, weights.value_bias)
    add_product(layers.last, layers.whole, weights.value_whole)
    return _output(layers.last, weights.value_out)


@routine
def _score(table: Table, action: int, weights: Weights, layers: Layers) -> float:
    move, parts = layers.move, layers.parts
    sum_rows(move, f.describe_move(table, layers.facts, action, parts), weights.move_facts)
    add_product(move, layers.cards[parts[0]], weights.move_card)
    add_product(move, layers.cards[parts[1]], weights.move_uncovered)
    add_product(move, layers.cards[parts[2]], weights.move_landing)
    add_product(move, layers.columns[parts[3]], weights.move_source)
    add_product(move, layers.columns[parts[4]], weights.move_destination)
    add_product(move, layers.whole, weights.move_whole)
    for unit in range(MOVE):
        move[unit] = max(move[unit], np.float32(0))
    sum_rows(layers.last, 1, weights.score_bias)
    add_product(layers.last, move, weights.score_move)
    return _output(layers.last, weights.score_out)


@kernel
def score_actions(
    tables: Array, revealed: Array, masks: Array, weights: Array, scratch: Array, logits: Array
) -> None:
    """Write the logit of each allowed action."""
    layers = scratch[0]
    for row in range(len(tables)):
        f.describe(tables[row], layers.facts)
        if len(revealed):
            f.describe_revealed(tables[row], revealed[row], layers.facts)
        _encode(weights[0], layers)
        for index in range(list_allowed(masks[row], layers.allowed)):
            action = as_int(layers.allowed[index])
            logits[row, action] = _score(tables[row], action, weights[0], layers)
