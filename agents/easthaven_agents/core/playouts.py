"""Play from exit to exit with no env in between: rollouts, beams, and targets for training."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from easthaven_agents.core.appraise import Counts, Floats, appraise, late_work, line_to
from easthaven_agents.core.draws import Seeds, draw, go_to_exits, means, pick, survey, take_exits
from easthaven_agents.core.expert import forced_moves, plan_exits
from easthaven_agents.core.network import values
from easthaven_env.engine import table as t
from easthaven_env.engine.chance import redraw
from easthaven_env.engine.jit import Words, kernel
from easthaven_env.engine.table import COLUMNS, TABLE, TableArray
from easthaven_env.game.observation import Observation
from easthaven_env.game.position import Tables

MAX_EXITS = 19  # Fourteen flips and five deals.


@kernel
def _redraw(tables: TableArray, seeds: Words) -> None:
    for row in range(len(tables)):
        redraw(tables[row], seeds[row])


def play_out(end: Tables, seeds: NDArray[np.uint64], weights: Any, work: int) -> NDArray[np.bool_]:
    """Whether the search wins from one exit, for each seed's shuffle of the unseen cards."""
    won, games = np.zeros(len(seeds), np.bool_), np.arange(len(seeds))
    tables = pick(end, np.zeros(len(seeds), np.int64))
    _redraw(tables, seeds)
    while len(games):
        take_exits(tables)
        chances, best, _ = appraise(tables, weights, work)
        won[games] = survey(best)["won"]
        live = (chances > 0) & ~won[games]
        tables, games = pick(best, live), games[live]
    return won


_WORK, _CHOICES = 700, 8  # For each position in the beam.


def beam_search(table: Tables, weights: Any, width: int) -> list[int]:
    """The actions that win one game, or none. Its table holds the true hidden cards."""
    beam, layers = table, []
    while len(found := appraise(beam, weights, _WORK, choices=_CHOICES).choices):
        best_first = np.argsort(-found["odds"], kind="stable")
        exits, parents = pick(found["exit"], best_first), found["row"][best_first]
        surveys = survey(exits)
        kept = np.sort(np.unique(surveys["key"], return_index=True)[1])[:width]
        layers.append((beam, parents[kept], pick(exits, kept)))
        if surveys["won"][0]:
            line: list[int] = []
            row = 0
            for starts, parents, exits in reversed(layers):
                goal, row = pick(exits, [row]), parents[row]
                line[:0] = line_to(pick(starts, [row]), goal, weights, _WORK)
            return line
        beam = pick(exits, kept)
        take_exits(beam)
    return []


_SIBLINGS = 8  # The exits that a sibling is picked from.
_CLOSE, _JITTER = 0.5, 0.3  # In log-odds: how far a sibling may trail, and how much is chance.

# The exit that was chosen and, to learn what sets it apart, one that nearly was.
NO_SIBLING, OTHER_CARDS, SAME_CARDS = range(3)
PAIR = np.dtype(
    [
        ("exits", TABLE, 2),
        ("chances", np.float32, 2),  # Of a win, by a search after chance has acted on each.
        ("sibling", np.int64),  # What chance showed it.
    ],
    align=True,
)


def _search(tables: Tables, weights: Any, work: int, choices: int) -> tuple[Floats, Any]:
    """With no weights, the planner's choices, and chances that are all 0 until a game is won."""
    if weights is None:
        any_move = np.ones((len(tables), t.ACTIONS), np.uint8)
        found = plan_exits(tables, any_move, late_work(tables, work))
        won = survey(pick(found["exit"], ...))["won"]
        return np.bincount(found["row"], won, len(tables)).astype(np.float64), found
    chances, _, found = appraise(
        tables, weights, late_work(tables, work), choices=choices, margin=_CLOSE / 4
    )
    return chances, found


def _siblings(choices: Any, bests: Any) -> Any:
    """For each best choice, the place of another close to it, or -1."""
    owner = np.searchsorted(bests, np.arange(len(choices)), side="right") - 1
    jitter = (choices["reached"]["key"] >> np.uint64(11)) / 2.0**53  # The key is a hash.
    lead = choices["odds"] + _JITTER * jitter - (choices["odds"][bests][owner] - _CLOSE)
    lead[bests] = 0
    picked = np.lexsort((-lead, owner))[bests]
    return np.where(lead[picked] > 0, picked, -1)


def _share_cards(tables: Tables, others: Tables) -> NDArray[np.bool_]:
    """Make chance show each of `others` the cards that it shows `tables`, unless only one flips."""
    ours, theirs = survey(tables)["flip"], survey(others)["flip"]
    rows = np.flatnonzero((ours >= 0) & (theirs >= 0))
    one, two = (
        columns[rows] + COLUMNS * (tables["face_down"][rows, columns[rows]] - 1)
        for columns in (ours, theirs)
    )
    deck = others["deck"]
    deck[rows, one], deck[rows, two] = deck[rows, two], deck[rows, one]
    return (ours >= 0) == (theirs >= 0)


def self_play(tables: Tables, weights: Any, work: int) -> tuple[NDArray[np.void], Any]:
    """Play from these openings. Return each game's `PAIR` records, and how many it has.

    The chance in a game's last pair is its result.
    """
    pairs, counts = np.zeros((len(tables), MAX_EXITS), PAIR), np.zeros(len(tables), np.int64)
    games, choices = np.arange(len(tables)), _search(tables, weights, work, _SIBLINGS)[1]
    for turn in range(MAX_EXITS):
        choices = choices[~np.isin(choices["row"], _winners(choices))]
        rows, bests = np.unique(choices["row"], return_index=True)
        games, siblings, now = games[rows], _siblings(choices, bests), pairs[:, turn]
        paired, siblings = siblings >= 0, siblings[siblings >= 0]
        tables, others = pick(choices["reached"], bests), pick(choices["reached"], siblings)
        now["exits"][games, 0] = pick(choices["exit"], bests)
        now["exits"][games[paired], 1] = pick(choices["exit"], siblings)
        same = _share_cards(pick(tables, paired), others)
        now["sibling"][games[paired]] = np.where(same, SAME_CARDS, OTHER_CARDS)
        take_exits(tables)
        take_exits(others)
        now["chances"][games[paired], 1] = _search(others, weights, work, 0)[0]
        now["chances"][games, 0], choices = _search(tables, weights, work, _SIBLINGS)
        counts[games] += 1
    return pairs, counts


def _winners(choices: Any) -> Any:
    return choices["row"][survey(pick(choices["exit"], ...))["won"]]


def in_order(tables: Tables) -> Any:
    """Which games cannot be lost, since each card is on a foundation or in a column's one run."""
    return np.bitwise_or.reduce(tables["run"], 1) | tables["foundation"] == t.ALL_CARDS


def surprises(
    before: Tables, actions: Counts, after: Any, seeds: Seeds, draws: int, weights: Any
) -> Floats:
    """Each action is legal in its table `before`, shows cards, and led to a table of value `after`.

    The true outcome and the draws are alike, so a surprise has mean zero whatever the weights.
    """
    exits = before.copy()
    go_to_exits(exits, actions)
    counts = np.where(actions == t.DEAL, draws, (draws + 1) // 2)  # A flip is less of a gamble.
    expected = means(values(draw(exits, seeds, counts)[0], weights), counts)
    return (after - expected) * counts / (counts + 1)


LESSON = np.dtype(
    [
        ("table", TABLE),
        ("mask", np.uint8, t.ACTIONS),
        ("best", np.int64),  # The search's move,
        ("played", np.int64),  # the network's,
        ("chance", np.float32),  # the chance of a win after the first,
        ("regret", np.float32),  # and how much less it is after the second.
    ],
    align=True,
)


def mark(tables: Tables, masks: Observation, played: Any, weights: Any, work: int) -> Any:
    """A `LESSON` for each table, given the move that was played there."""
    lessons, best = np.zeros(len(tables), LESSON), np.empty(len(tables), np.int64)
    free, works = forced_moves(tables, masks, best), late_work(tables, work)
    found = appraise(tables, weights, works, masks=masks, choices=1)
    chosen = found.choices[np.isin(found.choices["row"], free)]
    best[chosen["row"]] = chosen["step"]
    rows = np.flatnonzero(best != played)
    only = (np.arange(t.ACTIONS) == played[rows, None]).view(np.uint8)
    after = appraise(pick(tables, rows), weights, works[rows], masks=only).chances
    lessons["regret"][rows] = np.maximum(found.chances[rows] - after, 0)
    lessons["table"], lessons["mask"], lessons["chance"] = tables, masks, found.chances
    lessons["best"], lessons["played"] = best, played
    return lessons
