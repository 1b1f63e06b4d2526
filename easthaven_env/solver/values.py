"""The true value of each action: whether the game can still be won after it."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from easthaven_env._util.checks import brief, whole_number
from easthaven_env._util.workers import run_tasks, task_size
from easthaven_env.engine import table as t
from easthaven_env.engine.jit import Bools, Ints, kernel
from easthaven_env.engine.machine import copy
from easthaven_env.engine.pruning import ALL_RULES, TWINS
from easthaven_env.engine.table import ACTIONS, ALL_CARDS, RESIGN, TableArray
from easthaven_env.errors import EasthavenError
from easthaven_env.game.game import Game
from easthaven_env.game.games import Games, records_of
from easthaven_env.game.position import Tables
from easthaven_env.solver import search as k
from easthaven_env.solver.solving import DEFAULT_MEMORY, Limits, Search

NODES = 2_000_000
_GOAL_SLOTS = 2**14
_POSITIONS_A_TASK = 256
_VALUES = {"winnable": 1.0, "unwinnable": 0.0, "unknown": np.nan}

Values = NDArray[np.float32]
Masks = NDArray[np.bool_]


@kernel
def _play(tables: TableArray, actions: Ints, in_turn: int, undoes: Bools) -> None:
    for index in range(len(actions)):
        action, table, child = actions[index], tables[index * in_turn], tables[index + 1]
        copy(child, table)
        t.play(child, action)
        if action != t.DEAL and not t.flips(table, action):
            card = t.card_of(action)
            undoes[index] = t.is_legal(child, t.action_of(card, t.source_column(table, card)))


def play_moves(table: Tables, actions: Sequence[int] | Ints, in_turn: bool) -> tuple[Tables, Masks]:
    """Play legal moves but `resign`, one after another or each from the start.

    Return the table followed by the one after each move, and which moves one move can take back.
    """
    tables, undoes = table.repeat(len(actions) + 1), np.zeros(len(actions), np.bool_)
    _play(tables, np.array(actions, np.int64), int(in_turn), undoes)
    return tables, undoes


class Prover:
    """Values positions. What it proves of one shortens the search from the next of that game.

    Every position that a failed search saw is lost, and every one on a winning line is winnable.
    """

    def __init__(self, nodes: int = NODES, memory: int = DEFAULT_MEMORY) -> None:
        self._most_lost = whole_number("nodes", nodes, 1, 2**62)
        self.search = Search(Limits(nodes=nodes, memory=memory), ALL_RULES | TWINS)
        self.forget()

    def forget(self, game: bytes = b"") -> None:
        """Drop all proofs, so that the next result depends on nothing but its table."""
        self._game = game
        self.search.shrink()
        self._lost, self._lost_count = np.zeros(1, np.uint64), 0
        self._won, self._room = np.zeros(_GOAL_SLOTS, np.uint64), _GOAL_SLOTS // 2

    def value(self, table: Tables) -> float:
        """1 if the table can be won, 0 if it cannot, and NaN if the search reached its limit."""
        if table["foundation"][0] == ALL_CARDS:
            return 1.0
        game = table["deck"].tobytes() + table["rules"].tobytes()  # A key says nothing of these.
        if game != self._game or self._lost_count > self._most_lost or not self._room:
            self.forget(game)
        search = self.search
        verdict, count = search.run(table, self._lost, self._lost_count, self._won)
        if verdict == "winnable":
            self._room = k.add_line(search.state, search.nodes, self._won, self._room)
        elif verdict == "unwinnable":
            self._lost, self._lost_count = search.seen, self._lost_count + count
        return _VALUES[verdict]

    def action_values(self, table: Tables, mask: Masks) -> Values:
        """The value of each action that a mask allows, and NaN for the others."""
        values = np.where(mask, 0, np.nan).astype(np.float32)
        values[RESIGN] += table["foundation"][0] == ALL_CARDS
        actions = np.flatnonzero(mask[:RESIGN])
        if not len(actions) or (here := self.value(table)) == 0:
            return values
        tables, undoes = play_moves(table, actions, in_turn=False)
        for index in np.flatnonzero(~undoes):
            values[actions[index]] = self.value(tables[[index + 1]])
        # Positions that can reach each other share one value.
        values[actions[undoes]] = 1 if (values == 1).any() else here
        return values


def _label(nodes: int, memory: int, positions: tuple[Tables, Masks]) -> Values:
    prover, (tables, masks) = Prover(nodes, memory), positions
    tables, values = tables.copy(), np.empty(masks.shape, np.float32)  # Ray's are read-only.
    for row, mask in enumerate(masks):
        prover.forget()  # So that no row depends on which others share its task.
        values[row] = prover.action_values(tables[row : row + 1], mask)
    return values


def _given_up(games: Games) -> Masks:
    """The games that were lost before the step limit. A resigned one still shows its moves."""
    records = records_of(games)
    early = records.lanes["steps"] < records.settings["max_steps"]
    return records.lanes["ended"] & early & ~games.won


def action_values(
    game: Game | Games,
    *,
    nodes: int = NODES,
    memory: int = DEFAULT_MEMORY,
    jobs: int = 1,
    ray: str | None = None,
) -> Values:
    """Say of each action whether the game can still be won after it: its optimal value.

    It reads the true cards. Where they are hidden from the player, the values are hindsight: no
    fair policy can know them. They are those of the game's rules, without the ban on repeats or
    the step limit. A game's values depend on the limits alone, not on time, `jobs` or the batch.

    Args:
        game: A `Game` or `Games`, such as a vector env's `get_state()`. It is not changed.
        nodes: The most positions that the search for one action may see.
        memory: About the most bytes that each process may use. The default `nodes` needs half.
        jobs: Worker processes on this machine.
        ray: The address of a Ray cluster to use instead: `HOST:PORT` or `auto`.

    Returns:
        `float32` of shape (418,) for a `Game` and (games, 418) for `Games`: 1 where the game can
            still be won, 0 where it cannot, and NaN where the action is masked or a limit was
            reached.

    Raises:
        EasthavenError: An argument is unusable.

    Examples:
        >>> values = action_values(Game("pysol:1"))
        >>> values[text_to_action("deal")]
    """
    if isinstance(game, Game):
        tables, masks = game.tables(), game.action_mask()[None]
    elif isinstance(game, Games):
        tables, masks = records_of(game).lanes["table"], game.masks()
    else:
        raise EasthavenError(
            "action_values needs a Game or Games, such as Game(7), a vector env's get_state() or "
            f"Games.from_observations(observations, seed), not {brief(game)}"
        )
    Prover(nodes, memory)  # Refuses bad limits before any worker starts.
    size = task_size(len(tables), _POSITIONS_A_TASK, jobs, ray)
    parts = [slice(start, start + size) for start in range(0, len(tables), size)]
    tasks = [(tables[part], masks[part]) for part in parts]
    values = np.empty((len(tables), ACTIONS), np.float32)
    for index, found in run_tasks(partial(_label, nodes, memory), tasks, jobs, ray, memory):
        values[parts[index]] = found
    if isinstance(game, Game):
        return values[0]
    values[_given_up(game)[:, None] & masks] = 0
    return values
