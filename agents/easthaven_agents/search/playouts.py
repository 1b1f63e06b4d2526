"""Whole games, played from exit to exit with no environment in between."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from easthaven_agents.search.appraise import appraise
from easthaven_agents.search.draws import take_exit
from easthaven_agents.search.surveys import pick, survey
from easthaven_env.engine import single
from easthaven_env.engine.jit import kernel
from easthaven_env.engine.table import TableArray
from easthaven_env.game.position import Tables

MAX_EXITS = 19  # Fourteen flips and five deals.


@kernel
def take_exits(tables: TableArray) -> None:
    """Let chance act on each exit, with the cards that its deck holds."""
    for row in range(len(tables)):
        take_exit(tables[row])


def play_out(end: Tables, seeds: NDArray[np.uint64], weights: Any, work: int) -> NDArray[np.bool_]:
    """Whether the search wins from one exit, for each seed's shuffle of the unseen cards."""
    won, games = np.zeros(len(seeds), np.bool_), np.arange(len(seeds))
    tables = pick(end, np.zeros(len(seeds), np.int64))
    single.redraw(tables, seeds)
    while len(games):
        take_exits(tables)
        chances, best, *_ = appraise(tables, weights, work)
        won[games] = survey(best)["won"]
        live = (chances > 0) & ~won[games]
        tables, games = pick(best, live), games[live]
    return won
