"""What lost a game, with all cards known."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from easthaven_env.engine import table as t
from easthaven_env.engine.pruning import DEADLOCK
from easthaven_env.game.game import Game
from easthaven_env.game.notation import MOVE_NAMES
from easthaven_env.game.position import Tables
from easthaven_env.game.replay import actions_of
from easthaven_env.solver import search as k
from easthaven_env.solver.solving import Search
from easthaven_env.solver.values import Prover, play_moves

MOVE_KINDS = (
    "stock deal",
    "flip",
    "to a foundation",
    "from a foundation",
    "to an empty column",
    "onto another card",
    "resign",
)
WON, UNWINNABLE, UNDECIDED = "won", "unwinnable deal", "undecided"
BAN, STOPPED, STEP_LIMIT, REFUSALS = "ban on repeats", "stopped", "step limit", "refused replies"


@dataclass(frozen=True)
class Blame:
    """How a game ended.

    Attributes:
        cause: The kind of move that lost it, or else WON, UNWINNABLE, UNDECIDED, BAN, or STOPPED
            for one that could still be won where its moves end. A report can say why it stopped.
        before: How many moves were made while it could be won.
        played: The move that lost it, if one did.
        better: The moves that would have won instead, with the ban on repeats if it was in force.
    """

    cause: str
    before: int = 0
    played: str | None = None
    better: tuple[str, ...] = ()

    def sentence(self) -> str:
        if self.played:
            return (
                f"Move {self.before + 1}, {self.played}, lost the game. "
                f"{self.better[0]} would have won."
            )
        return {
            WON: "The game was won.",
            UNWINNABLE: "The deal cannot be won.",
            UNDECIDED: "The solver reached its limit before it found what lost the game.",
            BAN: f"The ban on repeats barred every way to win at move {self.before + 1}.",
            STOPPED: "The game could still be won where it stopped.",
            STEP_LIMIT: "The step limit ended a game that could still be won.",
            REFUSALS: "Refused replies ended a game that could still be won.",
        }[self.cause]


def move_kind(table: Tables, action: int) -> str:
    """The first of MOVE_KINDS that a legal action is."""
    if action >= t.DEAL:
        return MOVE_KINDS[0 if action == t.DEAL else -1]
    card, destination = divmod(action, t.DESTINATIONS)
    support = table["support"][0, card]
    to_column = destination != t.TO_FOUNDATION
    is_empty = to_column and table["run"][0, destination] == 0
    tests = [False, support >= t.ON_FACE_DOWN, not to_column, support == t.FOUNDATION, is_empty]
    return MOVE_KINDS[[*tests, True].index(True)]


def blame(game: Game, moves: Sequence[str], prover: Prover, truncated: bool) -> Blame:
    """Find the last position that could be won, in the legal moves of a game from its start."""
    actions = actions_of(moves)
    tables, undoes = play_moves(game.tables(), actions[actions != t.RESIGN], in_turn=True)
    if tables["foundation"][-1] == t.ALL_CARDS:
        return Blame(WON, len(moves))
    prover.forget()
    # Backwards, since the search from a lost position then skips all that the later ones saw.
    for before in [len(undoes), *np.flatnonzero(~undoes)[::-1].tolist()]:
        if (value := prover.value(tables[[before]])) != 0:
            break
    if value != 1:
        return Blame(UNWINNABLE if value == 0 else UNDECIDED)
    if before == len(moves):
        return Blame(STOPPED if truncated else BAN, before)
    table, banned = tables[[before]], np.unique(tables["key"][: before * (not game.allow_repeats)])
    line = prover.search.line(table)
    if np.isin(play_moves(table, line, in_turn=True)[0]["key"], banned).any():
        # The other pruning rules could drop the one way past the banned positions.
        search, avoid = (
            Search(prover.search.limits, DEADLOCK),
            np.zeros(4 << before.bit_length(), np.uint64),
        )
        k.rehash(banned, avoid)
        if (verdict := search.run(table, avoid, len(banned))[0]) != "winnable":
            return Blame(BAN if verdict == "unwinnable" else UNDECIDED, before)
        line = search.line(table)
    better = tuple(MOVE_NAMES[action] for action in line)
    return Blame(move_kind(table, actions[before]), before, moves[before], better)
