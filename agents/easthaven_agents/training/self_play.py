"""The value network's games against chance, as the pairs of exits that it learns from."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from easthaven_agents.players.planner import plan_exits
from easthaven_agents.search.appraise import Floats, appraise, late_work
from easthaven_agents.search.playouts import MAX_EXITS, take_exits
from easthaven_agents.search.surveys import pick, survey
from easthaven_env.engine.table import COLUMNS, TABLE
from easthaven_env.game.position import Tables

_CHOICES = 8  # The exits that a sibling is picked from.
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
        found = plan_exits(tables, late_work(tables, work))
        won = survey(pick(found["exit"], ...))["won"]
        return np.bincount(found["row"], won, len(tables)).astype(np.float64), found
    chances, _, found, _ = appraise(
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
    games, choices = np.arange(len(tables)), _search(tables, weights, work, _CHOICES)[1]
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
        now["chances"][games, 0], choices = _search(tables, weights, work, _CHOICES)
        counts[games] += 1
    return pairs, counts


def _winners(choices: Any) -> Any:
    return choices["row"][survey(pick(choices["exit"], ...))["won"]]
