"""The card network in torch. `kernels.network` is its compiled twin, for playing."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from easthaven_agents.kernels import features as f
from easthaven_agents.kernels.packing import describe_tables, pack_moves, pack_tables
from easthaven_env import ACTIONS, OBSERVATION_SIZE, EasthavenError
from easthaven_env.engine.table import COLUMNS
from easthaven_env.game.observation import Observation
from easthaven_env.game.position import Tables

_NOTHING_REVEALED = np.zeros((0, OBSERVATION_SIZE), np.uint8)
MASKED = -1e8


class Encoded(NamedTuple):
    tables: Tables
    facts: NDArray[np.void]
    cards: Tensor
    columns: Tensor
    whole: Tensor


class CardNetwork(nn.ParameterDict):
    """Weights named and shaped by `VALUE_SHAPES`, or by `POLICY_SHAPES` to score moves too."""

    def __init__(self, shapes: Mapping[str, tuple[int, int]]) -> None:
        super().__init__()
        for name, shape in shapes.items():
            scale = {"facts": 0.15, "bias": 0.0}.get(name.split("_")[1], shape[0] ** -0.5)
            if name in ("column_cards", "whole_columns", "value_out"):
                scale *= 0.5  # Their inputs are sums.
            self[name] = nn.Parameter(
                torch.randn(shape) * scale * (0.1 if name == "score_out" else 1)
            )
        with torch.no_grad():
            self["column_facts"][f.COLUMN_RULES] = self["whole_facts"][f.TABLE_RULES] = 0

    def _tensor(self, array: Any) -> Tensor:
        return torch.from_numpy(array).to(self["value_out"].device)

    def encode(self, tables: Tables, revealed: Observation = _NOTHING_REVEALED) -> Encoded:
        size = len(tables)
        facts = np.empty(size, f.FACTS)
        describe_tables(tables, revealed, facts)
        count = int(facts["count"].sum())
        packed = (
            np.zeros((count, f.CARD_FACTS), np.float32),
            np.empty(count, np.int64),
            np.zeros((size * COLUMNS, f.COLUMN_FACTS), np.float32),
            np.zeros((size, f.TABLE_FACTS), np.float32),
        )
        pack_tables(facts, *packed)
        card_facts, owners, column_facts, table_facts = map(self._tensor, packed)

        cards = (card_facts @ self["card_facts"]).relu_()
        sums = cards.new_zeros(size * COLUMNS, cards.shape[1]).index_add_(0, owners, cards)
        columns = (column_facts @ self["column_facts"]).addmm_(sums, self["column_cards"]).relu_()
        column_sum = columns.view(size, COLUMNS, -1).sum(1)
        whole = (table_facts @ self["whole_facts"]).addmm_(column_sum, self["whole_columns"])
        return Encoded(tables, facts, cards, columns, whole.relu_())

    def value(self, encoded: Encoded) -> Tensor:
        last = torch.addmm(self["value_bias"], encoded.whole, self["value_whole"]).relu_()
        return last @ self["value_out"]

    def score(self, encoded: Encoded, masks: Observation) -> tuple[Tensor, Tensor]:
        """Each game's allowed actions and their logits, padded with -1 and `MASKED`.

        A game allows about five of the 418 actions, so only those are scored.
        """
        counts = np.count_nonzero(masks, axis=1)
        if len(masks) != len(encoded.tables) or not counts.all():
            raise EasthavenError("each observation needs a mask that allows some action")
        total = int(counts.sum())
        packed = (
            np.zeros((total, f.MOVE_FACTS), np.float32),
            np.empty((7, total), np.int64),
            np.full((len(masks), counts.max()), -1, np.int64),
        )
        pack_moves(encoded.tables, encoded.facts, masks, np.empty(5 + ACTIONS, np.int64), *packed)
        move_facts, links, actions = map(self._tensor, packed)

        def gather(rows: Tensor, chosen: Tensor) -> Tensor:
            padded = nn.functional.pad(rows, (0, 0, 1, 0))
            return padded.index_select(0, chosen.flatten()).view(len(chosen), total, -1)

        moves = (encoded.whole @ self["move_whole"]).index_select(0, links[5])
        moves = moves.addmm_(move_facts, self["move_facts"])
        parts = *gather(encoded.cards, links[:3]), *gather(encoded.columns, links[3:5])
        names = "card", "uncovered", "landing", "source", "destination"
        for name, part in zip(names, parts, strict=True):
            moves = moves.addmm_(part, self[f"move_{name}"])
        last = torch.addmm(self["score_bias"], moves.relu_(), self["score_move"]).relu_()
        scores = (last @ self["score_out"]).flatten()
        logits = scores.new_full(actions.shape, MASKED).index_put_((links[5], links[6]), scores)
        return actions, logits
