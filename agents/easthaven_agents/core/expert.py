"""The agents that search the moves that reveal nothing, for the best flip or deal.

`planner` judges those exits by tidiness. `expert` judges them by a learned value, and runs a race
(sequential elimination) among close ones on sampled cards. Each lap doubles the draws, and a rival
drops out once its chance of overtaking the leader is no longer worth the price of another lap.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from easthaven_agents.checkpoint import SHIPPED
from easthaven_agents.core import appraise as a
from easthaven_agents.core import exits as e
from easthaven_agents.core.appraise import Appraisal, ChoiceArray, Counts, Floats, appraise
from easthaven_agents.core.draws import draw, pick, survey
from easthaven_agents.core.network import load_value_weights, stamp_of, workspace
from easthaven_agents.core.players import Actions, Agent, check_budget
from easthaven_env._util.files import PathLike
from easthaven_env.engine.jit import Bools, ByteRows, Ints, Shorts, kernel
from easthaven_env.engine.machine import copy
from easthaven_env.engine.table import ACTIONS, TableArray
from easthaven_env.game.observation import Observation
from easthaven_env.game.position import Tables

PLANNER_POSITIONS = 1000
DECIDED = 0.003
_MAX_RIVALS, _MAX_DRAWS, _FIRST_LAP = 128, 1024, 6
# By the deals left, as measured on validation deals. The network errs most late in a game.
_ERROR = np.array([0.12, 0.06, 0.03, 0.016, 0.014, 0.01])  # In the gap between two even exits.
_FIELD = np.array([1, 0.75, 0.25, 0.1, 0.07, 0.07])  # The share of `rivals` that may start.
_DEAL_PRIOR = np.array([0, 8, 32, 48, 48, 96.0])  # The network's opinion is worth so many draws,
_FLIP_PRIOR = 1.5  # or so many of a flip,
_LEAST_TRUST = 0.1  # and keeps this share even when every outcome has been tried.
_MARGIN = 3.0  # How many errors below the best a rival may start.
_GAMES_AT_ONCE = 64  # At a budget of 1. Memory grows with both.
_FURTHER_DRAWS = 4
_LOOK = np.dtype([("key", np.uint64), ("chance", np.float64)])


@kernel
def _force(tables: TableArray, masks: ByteRows, moves: Shorts, out: Ints, free: Bools) -> None:
    """Write each forced move. Where the choice is free, write the move to make if all is lost."""
    for row in range(len(tables)):
        forced = e.forced_action(tables[row], masks[row], moves)
        free[row] = forced < 0
        out[row] = e.last_resort(masks[row], moves) if forced < 0 else forced


def forced_moves(tables: Tables, masks: Observation, out: Actions) -> NDArray[np.intp]:
    """Fill `out` with the moves that need no search, and return the rows that have a choice."""
    free = np.empty(len(out), np.bool_)
    _force(tables, masks, np.empty(ACTIONS, np.uint16), out, free)
    return np.flatnonzero(free)


@kernel
def _plan(
    tables: TableArray, masks: ByteRows, budgets: Ints, scratch: e.ExitsArray, choices: ChoiceArray
) -> int:
    exits, count = scratch[0], 0
    for row in range(len(tables)):
        node = e.search(exits, tables[row], masks[row], budgets[row], None)
        if node >= 0:
            choices[count].row = row
            copy(choices[count].exit, exits.tables[node])
            choices[count].step = e.first_step(exits, node, masks[row], choices[count].reached)
            count += 1
    return count


def plan_exits(tables: Tables, masks: Observation, budgets: Counts) -> NDArray[np.void]:
    """The planner's `CHOICE` for each table that has an exit."""
    choices = np.zeros(len(tables), a.CHOICE)
    return choices[: _plan(tables, masks, budgets, workspace(e.EXITS), choices)]


class PlannerAgent(Agent):
    name = "planner"

    def __init__(self, seed: int = 0, budget: float = 1.0) -> None:
        super().__init__(seed)
        self._positions = round(PLANNER_POSITIONS * check_budget(budget))

    def choose(self, observations: Any, tables: Tables, masks: Observation, out: Actions) -> None:
        games = forced_moves(tables, masks, out)
        found = plan_exits(pick(tables, games), masks[games], np.full(len(games), self._positions))
        out[games[found["row"]]] = found["step"]

    def identity(self) -> dict[str, Any]:
        return {"positions": self._positions}


def _field(starts: Tables, rivals: int) -> tuple[Counts, Floats]:
    """How many exits may race from each table, and how far they may trail the best."""
    stage = survey(starts)["deals_left"]
    most = np.minimum(np.ceil(rivals * _FIELD[stage]), _MAX_RIVALS)
    return most.astype(np.int64), _MARGIN * _ERROR[stage]


def _sums(rows: Floats) -> Floats:
    """Added in order. `sum` would round by the rows' padding, which depends on other games."""
    return rows.cumsum(axis=1)[:, -1]


def _gains(
    results: Floats, draws: Counts, chances: Floats, blur: Floats, usual: Floats, leaders: Counts
) -> Floats:
    """What each rival can expect to gain on its leader from more draws.

    `blur` is the error left in a chance, as a share of the spread of one draw.
    """
    # Rivals are shown the same cards, so much of their luck cancels.
    shared, scaled = np.minimum(draws, draws[leaders]), blur[:, None] * results
    luck = (scaled - scaled[leaders]) * (np.arange(results.shape[1]) < shared[:, None])
    spread = _sums(luck * luck) - np.square(_sums(luck)) / shared
    # A few draws may all agree by chance, so the usual spread counts as three more.
    spread += 3 * np.maximum(usual, usual[leaders])
    doubt = np.sqrt(np.maximum(spread, 1e-18) / (shared + 2))
    # Like the expected excess of a normal over the gap, with the heavier tail that results have.
    return 0.4 * doubt / np.square(np.square(1 + 0.45 * (chances[leaders] - chances) / doubt))


def _race(
    starts: Tables,
    found: Appraisal,
    seed: np.uint64,
    look: Callable[[Tables, Counts], Floats],
    price: float,
) -> NDArray[np.void]:
    """Race each game's choices until those left agree on a move, and return the leaders.

    `look` gives the chance of winning from drawn tables, given the deals left before each was
    drawn. `price` is that of a draw, in chance of winning.
    """
    choices, games, best = found.choices, survey(starts), found.chances
    error = _ERROR[games["deals_left"]] * 2 * np.sqrt(best * (1 - best))
    move_price = np.where(games["must_fill"], e.FILLING_MOVE / 4, 1e-5)
    unseen, lap = np.maximum(games["unseen"], 1), np.full(len(starts), _FIRST_LAP)
    is_open = (best > DECIDED) & (best < 1 - DECIDED)
    with_exits, firsts = np.unique(choices["row"], return_index=True)
    leader = np.zeros(len(starts), np.int64)
    leader[with_exits] = firsts

    racing = np.arange(len(choices))
    draws, results = np.zeros(len(choices), np.int64), np.zeros((len(choices), 0))
    kept: Any = np.ones(len(choices), np.bool_)
    while True:
        game, steps = choices["row"][racing], choices["step"]
        differs = kept & (steps[racing] != steps[leader[game]])
        is_open &= (np.bincount(game, differs, len(starts)) > 0) & (lap <= _MAX_DRAWS)
        kept &= is_open[game]
        if not kept.any():
            return choices[leader[with_exits]]
        racing, game, before, results = racing[kept], game[kept], draws[kept], results[kept]

        # A whole round shows every card in every place.
        lap = np.where(3 * lap > 2 * unseen, np.maximum(lap // unseen, 1) * unseen, lap)
        exits = pick(choices["reached"], racing)
        surveys, stage = survey(exits), games["deals_left"][game]
        draws = np.minimum(lap[game], surveys["outcomes"])
        numbers = np.arange(max(draws.max(), results.shape[1]))
        results = np.hstack([results, np.zeros((len(racing), len(numbers) - results.shape[1]))])
        new = (numbers >= before[:, None]) & (numbers < draws[:, None])
        results[new] = look(draw(exits, seed, draws, before)[0], stage.repeat(draws - before))

        # Blend the draws' mean with the network's opinion.
        prior = np.where(surveys["flip"] >= 0, _FLIP_PRIOR, _DEAL_PRIOR[stage])
        untried = 1 - draws / surveys["outcomes"]
        share = untried / (draws + untried * prior)
        trust = np.maximum(share * prior, _LEAST_TRUST)
        chances = trust * a.logistic(choices["odds"][racing]) + (1 - trust) * _sums(results) / draws
        chances -= move_price[game] * choices["moves"][racing]

        leaders = np.lexsort((-chances, game))[np.searchsorted(game, game)]
        leader[game] = racing[leaders]
        usual = np.square(error[game]) * prior * share
        gains = _gains(results, draws, chances, np.sqrt(share), usual, leaders)
        kept = (gains > price * (draws + prior)) | (leaders == np.arange(len(racing)))
        lap *= 2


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
            most, margin = _field(starts, self._rivals)
            work = a.late_work(starts, self._work)
            found = appraise(
                starts, self._weights, work, masks=masks[few], choices=most, margin=margin
            )
            winners = _race(starts, found, self.seed, self._look, 2e-5 / self._budget)
            out[few[winners["row"]]] = winners["step"]

    def identity(self) -> dict[str, Any]:
        return {"weights": stamp_of(self._weights), "seed": int(self.seed), "budget": self._budget}

    def _look(self, drawn: Tables, deals_before: Any) -> Floats:
        """The chance of winning from each drawn table. A line's every move meets the same ones."""
        looks = workspace(_LOOK, 2**20)
        further = (drawn["stock"] == 0) & (deals_before < self._further)
        keys = survey(drawn)["key"] + self._salts[further.view(np.uint8)]
        slots = keys >> np.uint64(44)
        known = looks[slots]
        new = np.flatnonzero(known["key"] != keys)
        if len(new):
            _, firsts, twins = np.unique(keys[new], return_index=True, return_inverse=True)
            tables, draws = pick(drawn, new[firsts]), _FURTHER_DRAWS * further[new[firsts]]
            work, seeds = a.late_work(tables, self._work_a_draw), np.full(len(tables), self.seed)
            look = a.Look(3 * self._work_a_draw, 0.8, DECIDED)
            chances = a.look_further(tables, self._weights, work, draws, seeds, look)
            known["key"], known["chance"][new] = keys, chances[twins]
            looks[slots[new]] = known[new]
        return known["chance"]
