"""`TorchNetwork`'s forward pass, written once in what NumPy and torch have in common.

Torch trains it and NumPy plays it. `xp` is either library, and `net` holds that library's
`CONSTANTS` and layers. Shapes are in brackets, with B for the batch. Nothing branches on a value or
has a size that depends on one, so the pass can be traced.

Stored weights depend on every fact here and on their order.
"""

from collections.abc import Callable
from dataclasses import astuple
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from easthaven_agents.checkpoint import Checkpoint
from easthaven_env import ACTIONS, CARD_FEATURES, Rules, views
from easthaven_env.game.observation import Observation

Array = Any  # A NumPy array or a torch tensor.
WIDTH = 32
CARDS, COLUMNS, FULL_STOCK, IN_STOCK = 52, 7, 31, 9  # The last is a card's `place`.
RULE_FACTS = len(astuple(Rules()))  # The table's last facts.
_CARD_FACTS, _COLUMN_FACTS, _TABLE_FACTS = 39, 4, 9 + RULE_FACTS
# Another layer's bias, or facts that sum to one, stand in for theirs.
WITHOUT_BIAS = "card", "column_in_table", "source"
_PLAYED_AT_ONCE = 256

_cards = np.arange(CARDS)
_RED = np.array([False, True, True, False])  # By suit.
CONSTANTS: dict[str, NDArray[np.float32]] = {
    name: np.array(values, np.float32)
    for name, values in {
        "ranks": _cards // 4,
        "suits": _cards % 4 == np.arange(4)[:, None],
        "places": np.arange(1, COLUMNS + 1)[:, None],
        "dealt_at": np.arange(0, FULL_STOCK, COLUMNS),
        "usual_rules": astuple(Rules()),
        "other_colour": _RED[:, None] != _RED,
        # Moves that look alike, as to two empty columns, would otherwise be told apart by
        # rounding, which differs between runtimes.
        "tie_break": np.arange(ACTIONS) % 32 * -1e-4,
    }.items()
}


def layer_sizes(width: int) -> dict[str, tuple[int, int]]:
    """The inputs and outputs of each linear layer."""
    return {
        "card": (_CARD_FACTS, width),
        "column": (width + _COLUMN_FACTS, width),
        "table": (width + _TABLE_FACTS, 2 * width),
        "whole": (2 * width, 2 * width),
        "column_in_table": (width, width),
        "table_in_column": (2 * width, width),
        "source": (width, width),
        "destination": (width, width),
        "foundation": (2 * width, width),
        "deal_resign_value": (2 * width, 3),
    }


def _equal(a: Array, b: Array) -> Array:
    """1 where whole numbers are equal, else 0. Arithmetic is quicker than casting a comparison."""
    return (1 - abs(a - b)).clip(0, 1)


def _at_least(a: Array, b: Array) -> Array:
    return (a - b + 1).clip(0, 1)


def _card_facts(xp: Any, net: Any, parts: Any) -> tuple[Array, Array]:
    """Each card's facts [B, 52, facts], and which column it lies in [B, 7, 52]."""
    features = xp.stack([parts.cards[..., n] for n in range(len(CARD_FEATURES))])
    place, height, face_up, home, is_open, fits, blocks, covers = (
        features[n] for n in range(len(CARD_FEATURES))
    )
    inside = _equal(place[:, None], net.places)

    # A column is a stack of runs, and each run but the first starts with a card that blocks.
    run_starts = xp.amax(inside * (blocks * height)[:, None], 2)
    of_column = xp.stack([run_starts, parts.lengths, parts.face_down], 1) @ inside
    run_start, length, face_down = of_column[:, 0], of_column[:, 1], of_column[:, 2]
    in_run = face_up * _at_least(height, run_start)
    under_run = face_up * _equal(height + 1, run_start)
    gap = (net.ranks - parts.foundations @ net.suits).clip(0, 12)
    ready = face_up * _equal(gap, 0)
    standing = xp.stack([face_up, home, is_open, in_run * (1 - fits), in_run, under_run, ready])

    # Cards are in order of rank, so a card's relatives lie four places along.
    rivals = (standing.reshape(-1, 4) @ net.other_colour).reshape(standing.shape)
    nobody = xp.zeros_like(standing[..., :4])
    parents = xp.concatenate([rivals[..., 4:], nobody], 2)
    builders = xp.concatenate([nobody, rivals[..., :-4]], 2)
    lower = xp.concatenate([nobody, standing[..., :-4]], 2)

    ranks = xp.zeros_like(place) + net.ranks
    on_top = (length - height).clip(1, CARDS)
    in_stock = _equal(place, IN_STOCK)  # Only with `reveal`.
    placed = place.clip(0, 1)
    own = [
        blocks,
        covers,
        face_down / 2,
        (placed - home - in_stock) / on_top,
        in_stock * _at_least(height + COLUMNS, parts.stock[:, None]),
        ranks / 12,
        _equal(ranks, 0),
        _equal(ranks, 12),
        gap / 12,
        (1 - gap / 4).clip(0, 1) - home,
        1 - placed,
    ]
    facts = xp.concatenate([standing, parents, builders, lower, xp.stack(own)])
    return xp.moveaxis(facts, 0, 2), inside


def forward(xp: Any, net: Any, obs: Array, relu: Callable[[Array], Array]) -> tuple[Array, Array]:
    """Float observations [B, 438] to unmasked logits [B, 418] and values [B]."""
    parts = views(obs)
    facts, inside = _card_facts(xp, net, parts)
    cards = relu(net.card(facts))  # [B, 52, width]

    down, lengths = parts.face_down, parts.lengths
    counts = xp.stack([down.clip(0, 1), _at_least(down, 2), _equal(lengths, 0), lengths / 10], 2)
    columns = relu(net.column(xp.concatenate([inside / 2 @ cards, counts], 2)))

    heights = parts.foundations / 13
    levels = [xp.amin(heights, 1), xp.amax(heights, 1), heights.mean(1), down.mean(1)]
    deals_left = (parts.stock[:, None] - net.dealt_at).clip(0, 1)
    counts = [xp.stack(levels, 1), deals_left, parts.rules - net.usual_rules]
    table = xp.concatenate([columns.sum(1) / 3, *counts], 1)[:, None]
    table = relu(net.whole(relu(net.table(table))))  # [B, 1, 2 * width]

    # Back down: each column learns of the table, and each card of its column.
    columns = relu(net.column_in_table(columns) + net.table_in_column(table))
    moving = inside.swapaxes(1, 2) @ net.source(columns)
    moving += cards
    targets = xp.concatenate([net.destination(columns), net.foundation(table)], 1)
    moves = relu(moving) @ targets.swapaxes(1, 2)  # [B, 52, 8], in the order of actions.
    others = net.deal_resign_value(table)[:, 0]
    logits = xp.concatenate([moves.reshape(-1, ACTIONS - 2), others[:, :2]], 1)
    return logits + net.tie_break, others[:, 2]


def hidden_cards(obs: Array) -> Array:
    """Which cards [B, 52] are face down or in the stock."""
    shown = [CARD_FEATURES.index("face_up"), CARD_FEATURES.index("on_foundation")]
    return ~views(obs).cards[..., shown].any(-1)


class _Linear:
    def __init__(self, checkpoint: Checkpoint, name: str, inputs: int, outputs: int) -> None:
        self._weight = checkpoint.array(f"network.{name}.weight", (outputs, inputs)).T.copy()
        self._bias: Array = 0
        if name not in WITHOUT_BIAS:
            self._bias = checkpoint.array(f"network.{name}.bias", (outputs,))

    def __call__(self, inputs: Array) -> Array:
        # NumPy makes one product for each game, so no game's sums depend on the batch.
        return inputs @ self._weight + self._bias


class Player:
    """The weights of a `network=torch` checkpoint, played by NumPy."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        layers = {n: _Linear(checkpoint, n, *sizes) for n, sizes in layer_sizes(WIDTH).items()}
        self._net = SimpleNamespace(**CONSTANTS, **layers)
        self._reveal = checkpoint.header["settings"].get("reveal") is True

    def logits(self, rows: Observation) -> NDArray[np.float64]:
        """Unmasked logits [B, 418]."""
        logits = np.empty((len(rows), ACTIONS))
        for start in range(0, len(rows), _PLAYED_AT_ONCE):
            some = slice(start, start + _PLAYED_AT_ONCE)
            obs = rows[some].astype(np.float32)
            if not self._reveal:  # Weights that never saw a hidden card would misread one.
                views(obs).cards[hidden_cards(obs)] = 0
            logits[some] = forward(np, self._net, obs, _relu)[0]
        return logits


def _relu(values: Array) -> Array:
    return np.maximum(values, 0, out=values)
