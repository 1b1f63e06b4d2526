"""A beam search from exit to exit, for games whose every card is known."""

from typing import Any

import numpy as np

from easthaven_agents.search import exits as x
from easthaven_agents.search.appraise import appraise
from easthaven_agents.search.playouts import take_exits
from easthaven_agents.search.surveys import pick, survey
from easthaven_env.engine.table import DEAL
from easthaven_env.game.position import Tables

_WORK, _CHOICES = 700, 8  # For each position in the beam.


def _moves_to(start: Tables, goal: Tables, weights: Any) -> list[int]:
    """The actions to one of a table's exits and through it. The same search finds it again."""
    appraise(start, weights, _WORK)
    tree = x.workspace()[0]
    node = np.flatnonzero(tree["tables"]["key"][: tree["count"]] == goal["key"])[0]
    (end,) = survey(goal)
    moves = [] if end["won"] or end["flip"] >= 0 else [DEAL]
    while node:
        moves.append(int(tree["action"][node]))
        node = tree["parent"][node]
    return moves[::-1]


def beam_search(table: Tables, weights: Any, width: int) -> list[int]:
    """The actions that win one game, or none. Its table holds the true hidden cards."""
    beam, layers = table, []
    while len(found := appraise(beam, weights, _WORK, choices=_CHOICES).choices):
        best_first = np.argsort(-found["odds"], kind="stable")
        exits, parents = pick(found["exit"], best_first), found["row"][best_first]
        surveys = survey(exits)
        kept = np.sort(np.unique(surveys["key"], return_index=True)[1])[:width]
        layers.append((beam, parents[kept], pick(exits, kept)))
        if surveys["won"][0]:
            line: list[int] = []
            row = 0
            for starts, parents, exits in reversed(layers):
                goal, row = pick(exits, [row]), parents[row]
                line[:0] = _moves_to(pick(starts, [row]), goal, weights)
            return line
        beam = pick(exits, kept)
        take_exits(beam)
    return []
