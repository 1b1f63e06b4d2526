"""What every built-in agent shares, and the three that do not search."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from easthaven_agents.core.exits import filler_worth, strands_the_stock
from easthaven_env import EasthavenError, views
from easthaven_env._util.checks import real_number, seed_number
from easthaven_env.engine import table as t
from easthaven_env.engine.chance import below, hash_bytes, list_allowed
from easthaven_env.engine.jit import ByteRows, Doubles, Ints, Shorts, inline, kernel, routine
from easthaven_env.engine.machine import as_int, highest_bit
from easthaven_env.engine.observe import PLACE
from easthaven_env.engine.table import ACTIONS, Table, TableArray
from easthaven_env.evaluation.policies import BuiltInPolicy
from easthaven_env.game.observation import Observation, byte_rows, read_tables
from easthaven_env.game.position import Tables

Actions = NDArray[np.int64]


def check_budget(budget: Any) -> float:
    return real_number("budget", budget, 0.001, 1000)


def shows_every_card(observations: Observation) -> bool:
    return bool(views(observations).cards[..., PLACE].all())


def check_begun(name: str, begun: int, rows: int) -> None:
    """Refuse a call to a policy with memory whose rows are not the games that it was told of."""
    if rows != begun:
        raise EasthavenError(
            f"{name} has a memory, so it needs begin_games({rows}) before these games; a function "
            "around it hides that method, unless you add: function.begin_games = agent.begin_games"
        )


class Agent(BuiltInPolicy, ABC):
    """A policy whose choice is a function of one observation, its mask and the seed.

    That makes results the same at any batch size and in any order, and from any thread.
    """

    name: str

    def __init__(self, seed: int = 0) -> None:
        self.seed = np.uint64(seed_number(seed))

    def __call__(self, observations: Any, masks: Any) -> Actions:
        tables = read_tables(observations)
        rows = byte_rows("masks", masks, ACTIONS)
        if len(rows) != len(tables):
            raise EasthavenError(f"got {len(tables)} observations but {len(rows)} masks")
        if not (allowed := rows.any(axis=1)).all():
            raise EasthavenError(f"mask {allowed.argmin()} allows no action")
        actions = np.empty(len(tables), np.int64)
        self.choose(observations, tables, rows, actions)
        return actions

    def identity(self) -> dict[str, Any]:
        """Its weights and the settings that can change a result, as JSON data."""
        return {}

    @abstractmethod
    def choose(self, observations: Any, tables: Tables, masks: Observation, out: Actions) -> None:
        """Fill `out`. The tables hold no hidden card; the masks may not fit them, so check."""


@kernel
def _choose(
    tables: TableArray, masks: ByteRows, seed: np.uint64, allowed: Shorts, out: Ints
) -> None:
    for row in range(len(out)):
        count = list_allowed(masks[row], allowed)
        out[row] = allowed[below(hash_bytes(masks[row], seed ^ tables[row].key), count)]


@kernel
def draw_shares(tables: TableArray, masks: ByteRows, seed: np.uint64, out: Doubles) -> None:
    """A number between 0 and 1 for each row, fixed by the row and the seed."""
    for row in range(len(out)):
        bits = hash_bytes(masks[row], seed ^ tables[row].key)
        out[row] = (np.float64(bits >> np.uint64(12)) + 0.5) / 2.0**52


class RandomAgent(Agent):
    name = "random"

    def choose(self, observations: Any, tables: Tables, masks: Observation, out: Actions) -> None:
        _choose(tables, masks, self.seed, np.empty(ACTIONS, np.uint16), out)

    def identity(self) -> dict[str, Any]:
        return {"seed": int(self.seed)}


_TO_FOUNDATION = np.arange(ACTIONS) % t.DESTINATIONS == t.TO_FOUNDATION
_PLAYS_ON = np.arange(ACTIONS) != t.RESIGN


class FoundationAgent(RandomAgent):
    name = "foundation"

    def choose(self, observations: Any, tables: Tables, masks: Observation, out: Actions) -> None:
        allowed = masks != 0
        for preferred in _PLAYS_ON, _TO_FOUNDATION:
            fewer = allowed & preferred
            allowed = np.where(fewer.any(axis=1, keepdims=True), fewer, allowed)
        super().choose(observations, tables, allowed.view(np.uint8), out)


# Dealing and resigning score 0, so every useful move comes first and no useless one is made.
USELESS = -1
_STEP = 128  # More than any filler's worth.


@inline
def _can_move_on(table: Table, card: int) -> bool:
    """Whether a card, once uncovered, could go to a foundation or onto another column."""
    found = (t.foundation_needs(table) >> card) & 1 != 0
    for column in range(t.COLUMNS):
        found |= t.fits(card, table.top[column])
    return found


@routine
def _worth_of_leaving(table: Table, card: int, source: int) -> int:
    """What is gained by taking a card off whatever it lies on."""
    under = as_int(table.support[card])
    if t.flips(table, t.action_of(card, 0)):
        return 60 + 10 * as_int(table.face_down[source])  # The fullest column first.
    if under >= t.CARDS:
        return 30 if table.stock > 10 else 65  # A free column, worth more late.
    if not t.fits(card, under):
        return 50 + 5 * _can_move_on(table, under) + as_int(table.face_down[source])
    return 20 if (t.foundation_needs(table) >> under) & 1 else 0


@routine
def _holds_others(table: Table, card: int) -> bool:
    """Whether a card that is badly placed, and free to move, could be built on this one."""
    for builder in t.BUILDERS[card]:
        free = (t.movable_cards(table) & ~table.foundation) >> builder & 1
        if free and not t.fits(builder, table.support[builder]):
            return True
    return False


@routine
def _could_use_a_space(table: Table) -> bool:
    """Whether no column is empty, and some open run lies on a card that it does not fit."""
    found = False
    for column in range(t.COLUMNS):
        if table.run[column] == 0:
            return False
        under = as_int(table.support[highest_bit(table.run[column])])
        found |= under < t.CARDS or under >= t.ON_FACE_DOWN
    return found


@routine
def _score(table: Table, action: int) -> int:
    if action >= t.DEAL:
        return 0
    card, destination = t.card_of(action), t.destination_of(action)
    source = t.source_column(table, card)
    if source == t.TO_FOUNDATION:
        onto_card = destination != t.TO_FOUNDATION and table.run[destination] != 0
        return 1 if onto_card and _holds_others(table, card) else USELESS
    worth = _worth_of_leaving(table, card, source)
    frees_column = t.BASE <= table.support[card] < t.ON_FACE_DOWN
    if strands_the_stock(table, action):
        return USELESS - 1
    if t.must_fill(table) and frees_column and destination != t.TO_FOUNDATION:
        worth *= _could_use_a_space(table)  # Or it would only have to be filled again.
    if destination == t.TO_FOUNDATION:
        return 1 if _holds_others(table, card) else worth + 15
    if table.run[destination] == 0:
        under = as_int(table.support[card])
        if worth < 50 or (under >= t.CARDS and not t.flips(table, action)):
            return USELESS
        # Spend an empty column late: on a high card, which has fewest other homes, or for a gain.
        frees = under < t.CARDS and _can_move_on(table, under)
        return 2 + card // 4 + 8 * t.flips(table, action) + 10 * frees
    return worth if worth else USELESS


@kernel
def choose_greedily(tables: TableArray, masks: ByteRows, allowed: Shorts, out: Ints) -> None:
    for row in range(len(out)):
        best = (USELESS - 2) * _STEP
        for action in allowed[: list_allowed(masks[row], allowed)]:
            score = _score(tables[row], as_int(action)) * _STEP
            if score < 0 and t.must_fill(tables[row]):  # No use in itself, but it allows the deal.
                score += filler_worth(tables[row], as_int(action))
            if score > best:
                best, out[row] = score, action


class GreedyAgent(Agent):
    name = "greedy"

    def choose(self, observations: Any, tables: Tables, masks: Observation, out: Actions) -> None:
        choose_greedily(tables, masks, np.empty(t.ACTIONS, np.uint16), out)
