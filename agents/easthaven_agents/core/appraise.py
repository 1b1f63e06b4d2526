"""The one entry to the learned search, for the expert, reviews and self-play."""

from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from easthaven_agents.core.draws import Seeds, draw, means, pick, survey
from easthaven_agents.core.exits import EXITS, NO_EXIT, Exits, ExitsArray, first_step, search
from easthaven_agents.core.network import WeightsArray, workspace
from easthaven_env.engine.compiler.notice import cpu_seconds as cpu_seconds
from easthaven_env.engine.jit import Array, ByteRows, Doubles, Ints, inline, kernel, routine
from easthaven_env.engine.machine import copy
from easthaven_env.engine.table import ACTIONS, DEAL, TABLE, TableArray
from easthaven_env.game.position import Tables

Floats = NDArray[np.float64]
Counts = NDArray[np.int64]

# An exit that a player could choose.
CHOICE = np.dtype(
    [
        ("exit", TABLE),
        ("reached", TABLE),  # The same, without the moves that can wait until after its flip.
        ("row", np.int64),  # The table that it starts from.
        ("step", np.int64),  # The first move.
        ("moves", np.int64),
        ("odds", np.float64),  # The network's log-odds of a win.
    ],
    align=True,
)
ChoiceArray = Annotated[Any, CHOICE, 1]

_ANY_MOVE = np.ones((1, ACTIONS), np.uint8)
_EFFORT = np.array([12, 8, 4, 3, 3, 3])  # In quarters, by the deals left.
_WORK_A_CALL = 2**21  # A fraction of a second, so that Ctrl-C is heard.


class Appraisal(NamedTuple):
    chances: Floats
    """Each table's chance of a win: 0 if it has no exit."""
    best: Tables
    """Its best exit, or itself if it has none."""
    choices: NDArray[np.void]
    """`CHOICE` records, by table and then best first."""


@inline
def logistic(odds: Any) -> Any:
    """The chance for these log-odds, by plain arithmetic: `exp` rounds by the CPU's own way."""
    small = -np.minimum(np.maximum(odds, -40.0), 40.0) / 256
    power = 1 + small * (1 + small * (1 / 2 + small * (1 / 6 + small * (1 / 24))))
    for _ in range(8):
        power = power * power
    return 1 / (1 + power)


@routine
def _list_choices(exits: Exits, node: int, mask: Array, most: int, floor: float, out: Array) -> int:
    """List a search's best exits, and return how many. Those that begin alike count once."""
    count = 0
    for _ in range(6 * most):
        choice = out[count]
        copy(choice.exit, exits.tables[node])
        choice.step = first_step(exits, node, mask, choice.reached)
        choice.moves, choice.odds = exits.depth[node], exits.worth[node]
        listed = False
        for index in range(count):
            listed |= out[index].reached.key == choice.reached.key
        count += not listed
        # Equal worth marks the same exit with its columns in another order.
        below, node = exits.worth[node] - 1e-5, -1
        for other in range(exits.count):
            if below > exits.worth[other] > (exits.worth[node] if node >= 0 else NO_EXIT):
                node = other
        if count == most or node < 0 or logistic(exits.worth[node]) < floor:
            break
    return count


@kernel
def _appraise(
    tables: TableArray, masks: ByteRows, budgets: Ints, most: Ints, margins: Doubles,
    weights: WeightsArray, scratch: ExitsArray, chances: Doubles, best: TableArray,
    choices: ChoiceArray, first: int, last: int,
) -> int:  # fmt: skip
    """Search the tables from `first` to `last`, and return how many choices were listed."""
    exits, listed = scratch[0], 0
    for row in range(first, last):
        mask = masks[row % len(masks)]
        node = search(exits, tables[row], mask, budgets[row], weights[0])
        chances[row] = logistic(exits.worth[node]) if node >= 0 else 0.0
        copy(best[row], exits.tables[max(node, 0)])
        if node >= 0:
            floor = chances[row] - margins[row]
            for _ in range(_list_choices(exits, node, mask, most[row], floor, choices[listed:])):
                choices[listed].row = row
                listed += 1
    return listed


def appraise(
    tables: Tables,
    weights: Any,
    work: Any,
    *,
    masks: Any = _ANY_MOVE,
    choices: Any = 0,
    margin: Any = 1.0,
) -> Appraisal:
    """Search each table for its best exits. Each result depends on its own table alone.

    Args:
        tables: Only their visible cards are read.
        weights: A value network's, stamped.
        work: The search's budget. This, `choices` and `margin` may be given for each table.
        masks: A row for each table, which limits its first move.
        choices: The most exits to list for a table.
        margin: How far below the best chance a listed exit's may be.
    """
    count = len(tables)
    budgets, most = np.full(count, work, np.int64), np.full(count, choices, np.int64)
    inputs = tables, masks, budgets, most, np.full(count, margin, np.float64), weights
    chances, best = np.empty(count), np.empty(count, TABLE)
    found, listed = np.empty(most.sum(), CHOICE), 0
    stride = max(1, _WORK_A_CALL // int(budgets.max(initial=1)))
    for first in range(0, count, stride):
        outputs = chances, best, found[listed:]
        listed += _appraise(*inputs, workspace(EXITS), *outputs, first, min(first + stride, count))
    return Appraisal(chances, best, found[:listed])


def line_to(start: Tables, goal: Tables, weights: Any, work: int) -> list[int]:
    """The actions to and through an exit that `appraise` found with this much work."""
    appraise(start, weights, work)
    tree = workspace(EXITS)[0]
    node = np.flatnonzero(tree["tables"]["key"][: tree["count"]] == goal["key"])[0]
    (end,) = survey(goal)
    moves = [] if end["won"] or end["flip"] >= 0 else [DEAL]
    while node:
        moves.append(int(tree["action"][node]))
        node = tree["parent"][node]
    return moves[::-1]


def late_work(tables: Tables, work: int) -> Counts:
    """More work for tables with few deals left: early on, a small search misses nothing."""
    return work * _EFFORT[survey(tables)["deals_left"]] // 4


class Look(NamedTuple):
    """How to look past a table's best exit, at what chance could make of it."""

    work: int
    """For the search after each draw."""
    share: float
    """The draws' weight. The rest stays with the network, whose errors are partly other ones."""
    decided: float
    """So near to 0 or 1, a chance is not worth the look."""


def look_further(
    tables: Tables, weights: Any, work: Any, draws: Counts, seeds: Seeds, look: Look
) -> Floats:
    """Each table's chance of a win, blended with the mean over some draws at its best exit."""
    chances, best, _ = appraise(tables, weights, work)
    rows = (draws > 0) & (chances > look.decided) & (chances < 1 - look.decided)
    if rows.any():
        exits = pick(best, rows)
        counts = np.minimum(draws[rows], survey(exits)["outcomes"])
        further = appraise(draw(exits, seeds[rows], counts)[0], weights, look.work).chances
        chances[rows] += look.share * (means(further, counts) - chances[rows])
    return chances
