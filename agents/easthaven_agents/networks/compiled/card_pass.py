"""One pass of the compiled card network over a batch of positions, and the way back."""

import weakref
from collections import deque
from typing import Any

import numpy as np
from numpy.typing import NDArray

from easthaven_agents.networks.compiled import passes as k
from easthaven_agents.networks.compiled.weights import SHAPES, WEIGHTS
from easthaven_env import ACTIONS, OBSERVATION_SIZE, EasthavenError
from easthaven_env._util.threads import in_halves
from easthaven_env.engine.machine import aligned
from easthaven_env.game.observation import Observation
from easthaven_env.game.position import Tables

MASKED = -1e8
_NOTHING_REVEALED = np.zeros((0, OBSERVATION_SIZE), np.uint8)
_NO_MASKS = np.zeros((0, ACTIONS), np.uint8)
# Of a batch's largest gradient. Most moves are so unlikely that the way back can skip them.
_NEGLIGIBLE = 1e-5
_spare_blocks: deque[NDArray[np.void]] = deque(maxlen=2)

Floats = NDArray[np.float32]


def _borrow_blocks(owner: object, count: int) -> NDArray[np.void]:
    """Room for the layers while `owner` lives. Fresh pages can take a fifth of training's time."""
    try:
        blocks = _spare_blocks.pop()
    except IndexError:
        blocks = np.empty(0, k.BLOCK)
    if not count <= len(blocks) <= 8 * count:
        blocks = aligned(count, k.BLOCK, np.empty)
    weakref.finalize(owner, _spare_blocks.append, blocks)
    return blocks[:count]


def _without_negligible(slopes: Any) -> Floats:
    sizes = abs(slopes)
    least = _NEGLIGIBLE * sizes.max(initial=0)
    return np.where(sizes < least, 0, slopes).astype(np.float32, order="C")


class CardPass:
    """`values`, and with masks each game's allowed `actions` and their `logits`.

    Those two are padded with -1 and `MASKED`: a game allows few of the 418 actions, so only
    those are scored. `keep` holds on to every layer, for `gradients`.
    """

    def __init__(
        self,
        weights: NDArray[np.void],
        tables: Tables,
        masks: Observation | None = None,
        revealed: Observation | None = None,
        keep: bool = False,
        threads: int = 1,
    ) -> None:
        count, most = len(tables), 1
        allowed = _NO_MASKS if masks is None else (masks != 0).view(np.uint8)
        if masks is not None:
            counts = np.empty(len(allowed), np.int64)
            k.count_allowed(allowed, counts)
            if len(counts) != count or not counts.all():
                raise EasthavenError("each observation needs a mask that allows some action")
            most = int(counts.max(initial=1))
        shown = _NOTHING_REVEALED if revealed is None else revealed
        self.values = np.empty(count, np.float32)
        self.actions = np.full((count, most), -1, np.int64)
        self.logits = np.full((count, most), MASKED, np.float32)
        self._weights, self._threads = weights, threads
        self._size = size = min(k.BLOCK_GAMES, k.BLOCK_MOVES // most)
        blocks = 2 * (count // 2 // size + 1)
        room = _borrow_blocks(self, blocks) if keep else aligned(2, k.BLOCK, np.empty)
        self._blocks = room.reshape(2, -1)

        def work(half: int, rows: slice) -> None:
            k.forward(
                tables[rows], shown[rows], allowed[rows], weights, size, self._blocks[half],
                self.values[rows], self.actions[rows], self.logits[rows],
            )  # fmt: skip

        in_halves(work, count, threads)

    def gradients(self, d_values: Any, d_logits: Any) -> dict[str, Floats]:
        """Each matrix's gradient, given those of `values` and `logits`."""
        d_values, d_logits = _without_negligible(d_values), _without_negligible(d_logits)
        transposed = aligned(1, k.TRANSPOSED, np.empty)
        for name in k.TRANSPOSED.names or ():
            transposed[name] = self._weights[name][0].T
        sums = aligned(1, WEIGHTS), aligned(1, WEIGHTS)

        def work(half: int, rows: slice) -> None:
            k.backward(
                self._weights, transposed, self._size, self._blocks[half], d_values[rows],
                d_logits[rows], aligned(1, k.UNITS, np.empty), sums[half],
            )  # fmt: skip

        in_halves(work, len(d_values), self._threads)
        return {name: sums[0][name][0] + sums[1][name][0] for name in SHAPES}
