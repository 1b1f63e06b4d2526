"""What lost a game, with all cards known."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from easthaven_env.engine import table as t
from easthaven_env.engine.pruning import DEADLOCK
from easthaven_env.errors import IllegalMoveError
from easthaven_env.game.game import Game
from easthaven_env.game.notation import MOVE_NAMES, text_to_action
from easthaven_env.game.position import Tables
from easthaven_env.solver import search as k
from easthaven_env.solver.solving import Search
from easthaven_env.solver.values import Prover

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
BAN, STOPPED = "ban on repeats", "stopped"


@dataclass(frozen=True)
class Blame:
    """How a game ended.

    Attributes:
        cause: The kind of move that lost it, or else WON, UNWINNABLE, UNDECIDED, BAN, or STOPPED
            for one that could still be won where its moves end.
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


def blame(game: Game, moves: Sequence[str], prover: Prover) -> Blame:
    """Play the moves in a fresh game, and find the last position that could be won."""
    tables = [game.tables()]
    for move in moves:
        game.play(move)
        tables += [game.tables()] * (move != "resign")
    if game.won:
        return Blame(WON, len(moves))
    # Backwards, since each lost position's search then skips all that the later ones saw.
    prover.forget()
    while tables and (value := prover.value(tables[-1])) == 0:
        tables.pop()
    if not tables or value != 1:
        return Blame(UNDECIDED if tables else UNWINNABLE)
    if (before := len(tables) - 1) == len(moves):
        return Blame(BAN if game.over else STOPPED, before)
    for _ in moves[before:]:
        game.undo()
    verdict, line = _winning_line(game, tables, prover.search)
    if verdict != "winnable":
        return Blame(BAN if verdict == "unwinnable" else UNDECIDED, before)
    kind = move_kind(tables[-1], text_to_action(moves[before]))
    return Blame(kind, before, moves[before], tuple(MOVE_NAMES[action] for action in line))


def _winning_line(game: Game, tables: list[Tables], search: Search) -> tuple[str, list[int]]:
    """The line that the search has just found, or else one that repeats none of these tables."""
    line = search.line(tables[-1])
    with suppress(IllegalMoveError):
        for action in line:
            game.play(action)
        return "winnable", line
    # The other pruning rules could drop the one way past the banned positions.
    search = Search(search.limits, DEADLOCK)
    met = np.zeros(4 << len(tables).bit_length(), np.uint64)
    k.rehash(np.array([table["key"][0] for table in tables]), met)
    verdict, _ = search.run(tables[-1], met, len(tables))
    return verdict, search.line(tables[-1]) if verdict == "winnable" else []
