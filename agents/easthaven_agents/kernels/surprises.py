"""How much better a flip or a deal turned out than it might have, by the network's value."""

import numpy as np

from easthaven_agents.kernels.network import value
from easthaven_env.engine import table as t
from easthaven_env.engine.chance import GAMMA, mix, redraw
from easthaven_env.engine.jit import Array, kernel
from easthaven_env.engine.machine import copy


@kernel
def measure_surprises(
    before: Array, actions: Array, after: Array, seeds: Array, draws: int, weights: Array,
    layers: Array, spare: Array, out: Array,
) -> None:  # fmt: skip
    """Each action is legal in its table `before`, shows cards, and led to the table `after`.

    The true outcome and the redraws are alike, so a surprise has mean zero whatever the weights.
    """
    table = spare[0]
    for row in range(len(out)):
        seed = mix(seeds[row])
        total = actual = value(after[row], weights[0], layers[0])
        count = draws if actions[row] == t.DEAL else (draws + 1) // 2  # A flip is less of a gamble.
        for _ in range(count):
            seed += GAMMA
            copy(table, before[row])
            redraw(table, seed)
            t.play(table, actions[row])
            total += value(table, weights[0], layers[0])
        out[row] = np.float32(actual - total / (count + 1))
