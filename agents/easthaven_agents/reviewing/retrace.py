"""Played games cut into *lines*: the moves from one flip or stock deal up to the next."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from easthaven_agents.search.draws import take_exit
from easthaven_agents.search.playouts import MAX_EXITS
from easthaven_agents.search.surveys import pending_flip
from easthaven_env import EasthavenError, Rules, text_to_action
from easthaven_env.engine import table as t
from easthaven_env.engine.jit import Ints, kernel
from easthaven_env.engine.machine import copy
from easthaven_env.engine.table import CARDS, TABLE, TableArray
from easthaven_env.evaluation.report import Row
from easthaven_env.game.deals import lay_out
from easthaven_env.game.position import Tables
from easthaven_env.game.typed_text import located


class Lines(NamedTuple):
    """One game's lines. The last has no exit: it ends where the game or its record does."""

    starts: Tables
    ends: Tables
    """Just before chance acts."""
    bounds: list[int]
    """Line `i` is `moves[bounds[i] : bounds[i + 1]]`."""


@kernel
def _retrace(actions: Ints, starts: TableArray, ends: TableArray, lengths: Ints) -> int:
    """Play a game from `starts[0]`, and write each line's first and last table and its length.

    Return how many lines there are, or `-1 - n` if move `n` is not legal.
    """
    line = 0
    copy(ends[0], starts[0])
    for number in range(len(actions)):
        action, table = actions[number], ends[line]
        # The ban on repeats can leave nothing but `resign`, at any point.
        legal = not t.is_won(table) if action == t.RESIGN else t.is_legal(table, action)
        if not legal or (number and actions[number - 1] == t.RESIGN):
            return -1 - number
        lengths[line] += 1
        if action < t.DEAL:
            t.move(table, action)
        if action == t.DEAL or pending_flip(table) >= 0:
            line += 1
            copy(starts[line], table)
            take_exit(starts[line])
            copy(ends[line], starts[line])
    return line + 1


def cut(start: Tables, moves: Sequence[str]) -> Lines:
    """Play the moves from a table, refusing any that is not legal."""
    starts, ends = np.zeros(MAX_EXITS + 1, TABLE), np.zeros(MAX_EXITS + 1, TABLE)
    starts[:1] = start
    lengths = np.zeros(MAX_EXITS + 1, np.int64)
    actions = np.array([text_to_action(move) for move in moves], np.int64)
    count = _retrace(actions, starts, ends, lengths)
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
        if (home, home == CARDS) != (row.foundation_cards, row.won):
            raise EasthavenError(
                f"its moves bring {home} cards to the foundations, but it is listed as "
                f"{'won' if row.won else 'lost'} with {row.foundation_cards}"
            )
        if len(row.moves) + row.illegal_moves != row.steps:
            raise EasthavenError(f"it lists {len(row.moves)} moves for {row.steps} steps")
    return lines
