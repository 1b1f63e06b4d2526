"""Played games cut into *lines*: the moves from one flip or deal up to the next."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from easthaven_agents.kernels.hindsight import retrace
from easthaven_agents.kernels.playouts import MAX_EXITS
from easthaven_env import ACTIONS, EasthavenError, Rules, text_to_action
from easthaven_env._plumbing.typed_text import located
from easthaven_env.engine.table import ALL_CARDS, ON_FACE_DOWN, TABLE
from easthaven_env.evaluation.report import Row
from easthaven_env.game.deals import lay_out
from easthaven_env.game.position import Tables


class Lines(NamedTuple):
    """One game's lines. The last has no exit: it ends where the game or its record does."""

    starts: Tables
    ends: Tables
    """Just before chance acts."""
    bounds: list[int]
    """Line `i` is `moves[bounds[i] : bounds[i + 1]]`."""


def cut(start: Tables, moves: Sequence[str]) -> Lines:
    """Play the moves from a table, refusing any that is not legal."""
    starts, ends = np.zeros(MAX_EXITS + 1, TABLE), np.zeros(MAX_EXITS + 1, TABLE)
    starts[:1] = start
    lengths = np.zeros(MAX_EXITS + 1, np.int64)
    actions = np.array([text_to_action(move) for move in moves], np.int64)
    count = retrace(actions, np.empty(ACTIONS, np.uint16), starts, ends, lengths)
    if count < 0:
        raise EasthavenError(f"move {-count}, {moves[-1 - count]}, is not legal")
    return Lines(starts[:count], ends[:count], [0, *lengths[:count].cumsum().tolist()])


def cut_row(row: Row, rules: Rules) -> Lines:
    """Cut a report's game, checking that its moves give the result that it states."""
    start = lay_out([row.deal])
    start["rules"] = rules.bits
    with located(f"deal {row.deal} does not replay under {rules.name} rules"):
        lines = cut(start, row.moves)
        home = int(lines.ends["foundation"][-1]).bit_count()
        if (home, bool(is_won(lines.ends)[-1])) != (row.foundation_cards, row.won):
            raise EasthavenError(
                f"its moves bring {home} cards to the foundations, but it is listed as "
                f"{'won' if row.won else 'lost'} with {row.foundation_cards}"
            )
        if len(row.moves) + row.illegal_moves != row.steps:
            raise EasthavenError(f"it lists {len(row.moves)} moves for {row.steps} steps")
    return lines


def joined(parts: Sequence[Tables]) -> Tables:
    """As `np.concatenate`, which would drop the records' padding."""
    return np.concatenate([part.view(np.uint8) for part in parts]).view(TABLE)


def is_won(tables: Tables) -> np.ndarray:
    """Whether each table is won."""
    return tables["foundation"] == ALL_CARDS


def flipping_column(tables: Tables) -> np.ndarray:
    """The column in which each table waits for a flip, or -1."""
    waiting = tables["top"] >= ON_FACE_DOWN
    return np.where(waiting.any(axis=1), waiting.argmax(axis=1), -1)
