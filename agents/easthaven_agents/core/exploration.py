"""The trainer's draw of each game's action from the policy's logits."""

import math

from easthaven_env.engine import jit
from easthaven_env.engine.jit import ByteRows, Ints, kernel

_LIKELY = 1e-3  # Of the 10 moves that a trained network may choose from, 2 or 3 reach this chance.


@kernel
def draw_actions(
    logits: jit.SingleRows,
    actions: jit.IntRows,
    counts: Ints,
    odds: jit.Doubles,
    picks: Ints,
    chances: jit.Doubles,
    likely: ByteRows,
) -> None:
    """`chances` come in as random numbers from 0 to 1. `odds` is room for one game's."""
    for row in range(len(counts)):
        highest, total, pick = logits[row, 0], 0.0, 0
        for place in range(counts[row]):
            highest = max(highest, logits[row, place])
        for place in range(counts[row]):
            odds[place] = math.exp(logits[row, place] - highest)
            total += odds[place]
        left, kept = chances[row] * total, 0.0
        while pick < counts[row] - 1 and left >= odds[pick]:
            left, pick = left - odds[pick], pick + 1
        for place in range(counts[row]):
            if place == pick or odds[place] >= _LIKELY * total:
                likely[row, actions[row, place]] = 1
                kept += odds[place]
        picks[row], chances[row] = actions[row, pick], odds[pick] / kept
