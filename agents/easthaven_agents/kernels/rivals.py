"""The expert's choice among close exits: a race, on draws of the unseen cards.

Each lap doubles the draws. A rival drops out once its chance of overtaking the leader is no longer
worth the price of another lap.
"""

import math

import numpy as np

from easthaven_agents.kernels import exits as x
from easthaven_agents.kernels.draws import count_draws, shuffle_unseen, take_draw
from easthaven_agents.kernels.exits import Exits
from easthaven_agents.kernels.lines import first_step
from easthaven_agents.kernels.network import Weights
from easthaven_agents.kernels.playouts import ANY_MOVE
from easthaven_env.engine import table as t
from easthaven_env.engine.chance import mix
from easthaven_env.engine.jit import Array, inline, routine
from easthaven_env.engine.machine import copy
from easthaven_env.engine.table import CARDS, Table

MAX_RIVALS, _MAX_DRAWS, _FIRST_LAP, _FURTHER_DRAWS = 128, 1024, 6, 4
# By the deals left, as measured on validation deals. The network errs most late in a game.
_ERROR = np.array([0.12, 0.06, 0.03, 0.016, 0.014, 0.01])  # In the gap between two even exits.
_FIELD = np.array([1, 0.75, 0.25, 0.1, 0.07, 0.07])  # The share of `rivals` that may start.
_DEAL_PRIOR = np.array([0, 8, 32, 48, 48, 96.0])  # The network's opinion is worth so many draws,
_FLIP_PRIOR = 1.5  # or so many of a flip,
_LEAST_TRUST = 0.1  # and keeps this share even when every outcome has been tried.
_MARGIN = 3.0  # How many errors below the best a rival may start.
_DECIDED = 0.003

RIVAL = np.dtype(
    [
        ("table", t.TABLE),  # Where chance acts.
        ("node", np.int64),
        ("step", np.int64),  # The first move.
        ("racing", np.bool_),
        ("draws", np.int64),
        ("chance", np.float64),
        ("prior", np.float64),
        ("blur", np.float64),  # The error left in `chance`, as a share of the spread of one draw.
        ("results", np.float32, _MAX_DRAWS),
    ],
    align=True,
)
RACE = np.dtype(
    [
        ("seed", np.uint64),
        ("search", np.int64),  # Work for the search from the real position.
        ("rivals", np.int64),
        ("draw_search", np.int64),  # Work for the search after each draw.
        ("price", np.float64),  # Of a draw, in chance of winning.
        ("further", np.int64),  # With fewer deals left than this, look past a second flip.
        ("cards", np.uint8, (2, CARDS)),  # The unseen cards, shuffled for each of the two looks.
        ("tables", t.TABLE, 2),
    ],
    align=True,
)


@inline
def _search(table: Table, race: Array, weights: Weights, exits: Exits) -> int:
    return x.search(exits, table, ANY_MOVE, x.late_budget(table, race.draw_search), weights, True)


@routine
def _look(table: Table, further: bool, race: Array, weights: Weights, exits: Exits) -> float:
    """The chance of winning from a drawn table. `further` draws at its best exit too."""
    node = _search(table, race, weights, exits)
    chance = x.chance_of(exits, node)
    if not (further and _DECIDED < chance < 1 - _DECIDED):
        return chance
    second, cards, total = race.tables[1], race.cards[1], 0.0
    copy(second, exits.tables[node])
    unseen = shuffle_unseen(second, race.seed, cards)
    draws = min(unseen, _FURTHER_DRAWS)
    for number in range(draws):
        copy(table, second)
        take_draw(table, cards, unseen, number)
        total += x.chance_of(exits, _search(table, race, weights, exits))
    return (total + chance) / (draws + 1)


@routine
def _run_lap(
    rival: Array, draws: int, unseen: int, race: Array, weights: Weights, scratch: Array
) -> None:
    """Bring a rival's draws up to a number, and blend their mean with the network's opinion."""
    exits, table = scratch[0], race.tables[0]
    outcomes = count_draws(rival.table, unseen)
    draws = min(draws, outcomes)
    for number in range(rival.draws, draws):
        copy(table, rival.table)
        take_draw(table, race.cards[0], unseen, number)
        further = table.stock == 0 and t.deals_left(rival.table) < race.further
        # The key holds all that a look depends on, so the memo changes no result.
        effort = mix(np.uint64(2 * race.draw_search + further) + weights.stamp) + race.seed
        key = mix(x.visible_key(table) ^ mix(effort))
        entry = exits.opinions[key % np.uint64(len(exits.opinions))]
        if entry.key != key:
            entry.key, entry.value = key, _look(table, further, race, weights, scratch[1])
        rival.results[number] = entry.value
    rival.draws = draws
    untried = 1 - draws / outcomes
    share = untried / (draws + untried * rival.prior)
    trust = max(share * rival.prior, _LEAST_TRUST)
    rival.chance, rival.blur = trust * x.chance_of(exits, rival.node), math.sqrt(share)
    for number in range(draws):
        rival.chance += (1 - trust) * rival.results[number] / draws


@routine
def _may_overtake(rival: Array, leader: Array, error: float, price: float) -> bool:
    """Whether more draws are expected to gain more than they cost."""
    # Rivals are shown the same cards, so much of their luck cancels.
    shared, total, squares = min(rival.draws, leader.draws), 0.0, 0.0
    for number in range(shared):
        luck = rival.blur * rival.results[number] - leader.blur * leader.results[number]
        total, squares = total + luck, squares + luck * luck
    # A few draws may all agree by chance, so the usual spread counts as three more.
    usual = error * error * max(rival.prior * rival.blur**2, leader.prior * leader.blur**2)
    doubt = math.sqrt(max(squares - total * total / shared + 3 * usual, 1e-18) / (shared + 2))
    # Like the expected excess of a normal over the gap, with the heavier tail that results have.
    gain = 0.4 * doubt / (1 + 0.45 * (leader.chance - rival.chance) / doubt) ** 4
    return gain > price * (rival.draws + rival.prior)


@routine
def _list_rivals(exits: Exits, best: int, mask: Array, most: int, rivals: Array) -> int:
    """List the best exits, and return how many. Those that begin alike count once."""
    stage = t.deals_left(exits.tables[0])
    floor = x.chance_of(exits, best) - _MARGIN * _ERROR[stage]
    most = min(math.ceil(most * _FIELD[stage]), MAX_RIVALS)
    count, node = 0, best
    for _ in range(6 * most):
        rival = rivals[count]
        rival.step = first_step(exits, node, mask, rival.table)
        rival.node, rival.racing, rival.draws = node, True, 0
        rival.prior = _FLIP_PRIOR if x.pending_flip(rival.table) >= 0 else _DEAL_PRIOR[stage]
        listed = False
        for index in range(count):
            listed |= rivals[index].table.key == rival.table.key
        count += not listed
        # Equal worth marks the same exit with its columns in another order.
        below, node = exits.worth[node] - 1e-5, -1
        for other in range(exits.count):
            if below > exits.worth[other] > (exits.worth[node] if node >= 0 else x.NO_EXIT):
                node = other
        if count == most or node < 0 or x.chance_of(exits, node) < floor:
            break
    return count


@inline
def _is_open(rivals: Array, count: int, leader: int) -> bool:
    differ = False
    for index in range(count):
        differ |= rivals[index].racing and rivals[index].step != rivals[leader].step
    return differ


@routine
def best_move(
    table: Table, mask: Array, race: Array, rivals: Array, weights: Weights, scratch: Array
) -> int:
    """Search, then race the best exits until those left agree on a move. -1 if there is none."""
    exits = scratch[0]
    best = x.search(exits, table, mask, x.late_budget(table, race.search), weights, True)
    if best < 0:
        return -1
    chance = x.chance_of(exits, best)
    if not _DECIDED < chance < 1 - _DECIDED:
        return first_step(exits, best, mask, rivals[0].table)
    count = _list_rivals(exits, best, mask, race.rivals, rivals)
    error = _ERROR[t.deals_left(table)] * 2 * math.sqrt(chance * (1 - chance))
    move_price = x.FILLING_MOVE / 4 if x.must_fill(table) else 1e-5
    unseen = shuffle_unseen(table, race.seed, race.cards[0])
    leader, draws = 0, _FIRST_LAP
    while draws <= _MAX_DRAWS and _is_open(rivals, count, leader):
        if 3 * draws > 2 * unseen:  # A whole round shows every card in every place.
            draws = max(draws // unseen, 1) * unseen
        most = -1.0
        for index in range(count):
            rival = rivals[index]
            if rival.racing:
                _run_lap(rival, draws, unseen, race, weights, scratch)
                rival.chance -= move_price * exits.depth[rival.node]
                if rival.chance > most:
                    leader, most = index, rival.chance
        for index in range(count):
            if rivals[index].racing and index != leader:
                rivals[index].racing = _may_overtake(
                    rivals[index], rivals[leader], error, race.price
                )
        draws *= 2
    return rivals[leader].step
