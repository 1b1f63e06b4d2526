"""The expert's choice among close exits: a race, on redraws of the unseen cards."""

import math

import numpy as np

from easthaven_agents.kernels import exits as x
from easthaven_agents.kernels.exits import Exits
from easthaven_agents.kernels.lines import first_step
from easthaven_agents.kernels.network import Weights
from easthaven_agents.kernels.playouts import ANY_MOVE
from easthaven_env.engine import table as t
from easthaven_env.engine.chance import GAMMA, mix, redraw
from easthaven_env.engine.jit import inline, routine
from easthaven_env.engine.machine import as_int, copy, count_bits
from easthaven_env.engine.table import CARDS, Array, Table

MAX_RIVALS = 32
# By the deals left. Early in a game, looking further hardly improves on the network.
_LAPS = np.array([4, 4, 4, 3, 2, 0])
_MARGIN = 0.1  # How far below the best chance a rival may start.
_NOISE = 0.15  # A rival drops out when it trails by this, over the root of the redraws so far.
_PRIOR_REDRAWS = 24.0  # The network's own estimate of a deal is worth about this many redraws.
_PRIOR_SHARE = 0.1  # And of a flip, this share of trying every card.

RACE = np.dtype(
    [
        ("seed", np.uint64),
        ("search", np.int64),  # Work for the search from the real position.
        ("rivals", np.int64),
        ("redraws", np.int64),  # In the first lap. Each later one about doubles the total.
        ("redraw_search", np.int64),  # Work for each search after a redraw.
        ("nodes", np.int64, MAX_RIVALS),  # The rivals still in the race.
        ("steps", np.int64, MAX_RIVALS),  # Their first moves.
        ("tables", t.TABLE, MAX_RIVALS),  # Where chance acts on each.
        ("totals", np.float64, MAX_RIVALS),  # Their chances, summed over the redraws.
        ("chances", np.float64, MAX_RIVALS),
    ],
    align=True,
)


@inline
def _unseen_cards(table: Table) -> int:
    cards = 0
    for card in range(CARDS):
        cards |= (table.support[card] == t.UNSEEN) << card
    return cards


@inline
def _rotate_unseen(table: Table) -> None:
    """Pass every unseen card on to the next hidden place."""
    first = previous = -1
    for slot in range(CARDS):
        if t.is_hidden(table, slot):
            if first < 0:
                first = as_int(table.deck[slot])
            else:
                table.deck[previous] = table.deck[slot]
            previous = slot
    table.deck[previous] = first


@routine
def _look_beyond(
    start: Table, seed: np.uint64, shuffles: int, budget: int, weights: Weights, exits: Exits
) -> float:
    """Let chance act on an exit and search again, many times. Return the sum of the chances.

    Each shuffle is used in all its rotations, so that every card meets every place equally often.
    One shuffle therefore covers a flip exactly.
    """
    drawn, table = exits.tables[x.MAX_NODES], exits.tables[x.MAX_NODES + 1]
    total = 0.0
    copy(drawn, start)
    for _ in range(shuffles):
        seed += GAMMA
        redraw(drawn, seed)
        for _ in range(count_bits(_unseen_cards(start))):
            _rotate_unseen(drawn)
            copy(table, drawn)
            x.take_exit(table)
            work = x.late_budget(table, budget)
            total += x.chance_of(exits, x.search(exits, table, ANY_MOVE, work, weights, True))
    return total


@routine
def _list_rivals(exits: Exits, best: int, mask: Array, race: Array) -> int:
    """List the best few exits, and return how many. Those that begin alike count once."""
    floor = x.chance_of(exits, best) - _MARGIN
    count, rival = 0, best
    for _ in range(4 * race.rivals):
        race.steps[count] = first_step(exits, rival, mask, race.tables[count])
        race.nodes[count], race.totals[count] = rival, 0.0
        listed = False
        for index in range(count):
            listed |= race.tables[index].key == race.tables[count].key
        count += not listed
        # Equal worth marks the same exit with its columns in another order.
        below, rival = exits.worth[rival] - 1e-5, -1
        for node in range(exits.count):
            if below > exits.worth[node] > (exits.worth[rival] if rival >= 0 else x.NO_EXIT):
                rival = node
        if count == race.rivals or rival < 0 or x.chance_of(exits, rival) < floor:
            break
    return count


@inline
def _first_moves_differ(race: Array, count: int) -> bool:
    differ = False
    for step in race.steps[1:count]:
        differ |= step != race.steps[0]
    return differ


@inline
def _drop_stragglers(race: Array, count: int, floor: float) -> int:
    kept = 0
    for index in range(count):
        race.nodes[kept], race.totals[kept] = race.nodes[index], race.totals[index]
        race.steps[kept], race.chances[kept] = race.steps[index], race.chances[index]
        copy(race.tables[kept], race.tables[index])
        kept += race.chances[index] >= floor
    return kept


@routine
def best_move(table: Table, mask: Array, race: Array, weights: Weights, scratch: Array) -> int:
    """Search, then race the best exits until those left agree on a move. -1 if there is none."""
    exits = scratch[0]
    best = x.search(exits, table, mask, x.late_budget(table, race.search), weights, True)
    if best < 0:
        return -1
    if not 0.003 < x.chance_of(exits, best) < 0.997:
        return first_step(exits, best, mask, race.tables[0])
    count = _list_rivals(exits, best, mask, race)
    move, price = race.steps[0], x.FILLING_MOVE / 4 if x.must_fill(table) else 1e-5
    unseen = _unseen_cards(table)
    cards, redraws = count_bits(unseen), 0
    for lap in range(_LAPS[t.deals_left(table)]):
        if not _first_moves_differ(race, count):
            break
        shuffles = ((race.redraws << max(lap - 1, 0)) + cards - 1) // cards
        redraws += shuffles * cards
        # Rivals have the same unseen cards, hence the same redraws: much of their luck cancels.
        seed = mix(race.seed ^ mix(np.uint64(unseen)) + np.uint64(lap))
        most = -1.0
        for index in range(count):
            node, rival = race.nodes[index], race.tables[index]
            flips = x.pending_flip(rival) >= 0
            if lap == 0 or not flips:
                # The look depends only on the exit and the seed, so the memo changes no result.
                effort = mix(np.uint64(shuffles << 32 | race.redraw_search) + weights.stamp)
                key = mix(x.visible_key(rival) ^ seed) ^ effort
                entry = exits.opinions[key % np.uint64(len(exits.opinions))]
                if entry.key != key:
                    entry.key, entry.value = key, _look_beyond(
                        rival, seed, 1 if flips else shuffles, race.redraw_search, weights,
                        scratch[1],
                    )  # fmt: skip
                race.totals[index] += entry.value
            tried, prior = (cards, _PRIOR_SHARE * cards) if flips else (redraws, _PRIOR_REDRAWS)
            chance = (race.totals[index] + prior * x.chance_of(exits, node)) / (tried + prior)
            race.chances[index] = chance - price * exits.depth[node]
            if race.chances[index] > most:
                move, most = race.steps[index], race.chances[index]
        count = _drop_stragglers(race, count, most - _NOISE / math.sqrt(redraws))
    return move
