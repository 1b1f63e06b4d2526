"""`expert`: the planner's search with a learned value, and a look beyond its best exits."""

import threading
from typing import Any

import numpy as np
from numpy.typing import NDArray

from easthaven_agents.checkpoint import SHIPPED
from easthaven_agents.networks.compiled.weights import load_value_weights
from easthaven_agents.players import rivals
from easthaven_agents.players.base import Actions, Agent, check_budget
from easthaven_agents.search.appraise import Floats, Look, appraise, late_work, look_further
from easthaven_agents.search.exits import forced_action, last_resort
from easthaven_agents.search.surveys import pick, survey
from easthaven_env._util.files import PathLike
from easthaven_env.engine.jit import Bools, ByteRows, Ints, Shorts, kernel
from easthaven_env.engine.table import ACTIONS, TableArray
from easthaven_env.game.observation import Observation
from easthaven_env.game.position import Tables

_GAMES_AT_ONCE = 64  # At a budget of 1. Memory grows with both.
_FURTHER_DRAWS = 4
_LOOK = np.dtype([("key", np.uint64), ("chance", np.float64)])
_local = threading.local()


@kernel
def _force(tables: TableArray, masks: ByteRows, moves: Shorts, out: Ints, free: Bools) -> None:
    """Write each forced move. Where the choice is free, write the move to make if all is lost."""
    for row in range(len(tables)):
        forced = forced_action(tables[row], masks[row], moves)
        free[row] = forced < 0
        out[row] = last_resort(masks[row], moves) if forced < 0 else forced


def forced_moves(tables: Tables, masks: Observation, out: Actions) -> NDArray[np.intp]:
    """Fill `out` with the moves that need no search, and return the rows that have a choice."""
    free = np.empty(len(out), np.bool_)
    _force(tables, masks, np.empty(ACTIONS, np.uint16), out, free)
    return np.flatnonzero(free)


class ExpertAgent(Agent):
    """`budget` multiplies the time spent."""

    name = "expert"

    def __init__(
        self, seed: int = 0, budget: float = 1.0, path: PathLike = SHIPPED / "value.npz"
    ) -> None:
        super().__init__(seed)
        self._budget = budget = check_budget(budget)
        self._weights = load_value_weights(path)
        self._work = int(max(2000, 5000 * budget**0.35))
        self._work_a_draw = int(700 * max(budget, 1) ** 0.2)
        self._rivals = int(max(1, 64 * budget**0.55))
        # With fewer deals left than this, it looks past a second flip.
        self._further = (budget >= 0.5) + (budget >= 5)
        # These hold all else that a look depends on, so remembering looks changes no result.
        settings = [int(self._weights["stamp"][0]), int(self.seed), self._work_a_draw]
        self._salts = np.random.SeedSequence(settings).generate_state(2, np.uint64)

    def choose(self, observations: Any, tables: Tables, masks: Observation, out: Actions) -> None:
        games = forced_moves(tables, masks, out)
        size = max(1, int(_GAMES_AT_ONCE / max(self._budget, 0.25)))
        for first in range(0, len(games), size):
            few = games[first : first + size]
            starts = pick(tables, few)
            most, margin = rivals.field(starts, self._rivals)
            work = late_work(starts, self._work)
            found = appraise(
                starts, self._weights, work, masks=masks[few], choices=most, margin=margin
            )
            winners = rivals.race(starts, found, self.seed, self._look, 2e-5 / self._budget)
            out[few[winners["row"]]] = winners["step"]

    def _look(self, drawn: Tables, deals_before: Any) -> Floats:
        """The chance of winning from each drawn table. A line's every move meets the same ones."""
        if not hasattr(_local, "looks"):
            _local.looks = np.zeros(2**20, _LOOK)
        further = (drawn["stock"] == 0) & (deals_before < self._further)
        keys = survey(drawn)["key"] + self._salts[further.view(np.uint8)]
        slots = keys >> np.uint64(44)
        known = _local.looks[slots]
        new = np.flatnonzero(known["key"] != keys)
        if len(new):
            _, firsts, twins = np.unique(keys[new], return_index=True, return_inverse=True)
            tables, draws = pick(drawn, new[firsts]), _FURTHER_DRAWS * further[new[firsts]]
            work, seeds = late_work(tables, self._work_a_draw), np.full(len(tables), self.seed)
            look = Look(3 * self._work_a_draw, 0.8, rivals.DECIDED)
            chances = look_further(tables, self._weights, work, draws, seeds, look)
            known["key"], known["chance"][new] = keys, chances[twins]
            _local.looks[slots[new]] = known[new]
        return known["chance"]
