"""How much better a flip or a deal turned out than it might have, by the network's value."""

from typing import Any

import numpy as np

from easthaven_agents.networks.compiled.value import values
from easthaven_agents.search.appraise import Counts, Floats
from easthaven_agents.search.draws import Seeds, draw, means
from easthaven_env.engine import table as t
from easthaven_env.engine.jit import Ints, kernel
from easthaven_env.engine.table import TableArray
from easthaven_env.game.position import Tables


@kernel
def _go_to_exits(tables: TableArray, actions: Ints) -> None:
    for row in range(len(tables)):
        if actions[row] != t.DEAL:
            t.move(tables[row], actions[row])


def surprises(
    before: Tables, actions: Counts, after: Tables, seeds: Seeds, draws: int, weights: Any
) -> Floats:
    """Each action is legal in its table `before`, shows cards, and led to the table `after`.

    The true outcome and the draws are alike, so a surprise has mean zero whatever the weights.
    """
    exits = before.copy()
    _go_to_exits(exits, actions)
    counts = np.where(actions == t.DEAL, draws, (draws + 1) // 2)  # A flip is less of a gamble.
    expected = means(values(draw(exits, seeds, counts)[0], weights), counts)
    return (values(after, weights) - expected) * counts / (counts + 1)
