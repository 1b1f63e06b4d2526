"""The way from the engine's tables, on the host, to JAX's."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from easthaven_env.engine.observe import IN_FOUNDATION
from easthaven_env.engine.table import CARDS, FOUNDATION, UNSEEN
from easthaven_env.game.position import Tables
from easthaven_env.game.rules import Rules
from easthaven_env.jax import table as t


def _layers(records: Tables) -> Iterator[tuple[Any, Any, Any]]:
    """The games, columns and face-up cards at each depth, from the open ends down."""
    games, columns = np.nonzero(records["top"] < CARDS)
    cards = records["top"][games, columns]
    while len(games):
        yield games, columns, cards
        cards = records["support"][games, cards]
        games, columns, cards = (part[cards < CARDS] for part in (games, columns, cards))


def from_records(records: Tables, rules: Rules) -> t.Table:
    """A batch of tables that hold the same positions as the engine's records."""

    def piles(columns: Any, foundations: int) -> Any:
        return np.pad(columns.astype(np.int32), ((0, 0), (0, 1)), constant_values=foundations)

    support, face_down = records["support"], piles(records["face_down"], 0)
    home = support == FOUNDATION
    words = np.where(support == UNSEEN, 0, t.LYING_ON[support, t.CARD])
    words[home] += t.PLACE.word(IN_FOUNDATION)
    length, buried = face_down.copy(), np.zeros_like(face_down)
    for games, columns, _ in _layers(records):
        length[games, columns] += 1
    for depth, (games, columns, cards) in enumerate(_layers(records)):
        height = length[games, columns] - 1 - depth
        place = t.PLACE.word(columns + 1) + t.HEIGHT.word(height)
        words[games, cards] += place + t.BURIED.word(buried[games, columns])
        buried[games, columns] += t.BLOCKS.read(words[games, cards])
    fields = {
        "cards": words,
        "top": piles(records["top"], FOUNDATION),
        "length": length,
        "face_down": face_down,
        "foundations": home.reshape(len(records), -1, 4).sum(axis=1, dtype=np.int32),
        "stock": records["stock"].astype(np.int32),
        "rules": np.full(len(records), rules.bits, np.int32),
        "deck": records["deck"],
    }
    return t.Table(**fields)
