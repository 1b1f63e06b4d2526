"""Replay stored games in bulk, so that no file's claim about them is taken on trust."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from easthaven_env.engine.jit import (
    Array,
    Ints,
    kernel,
)
from easthaven_env.engine.machine import count_bits
from easthaven_env.engine.masks import allow_card_moves, allow_others, is_allowed
from easthaven_env.engine.table import ACTIONS, DESTINATIONS, RESIGN, TableArray, play
from easthaven_env.errors import EasthavenError
from easthaven_env.game.deals import Deal, lay_out
from easthaven_env.game.notation import MOVE_NAMES, text_to_action
from easthaven_env.game.rules import Rules

_NAMES = np.array(MOVE_NAMES, object)
_CHUNK = 512  # Games at a time, so that their arrays stay in the CPU's cache.

# As we write them, all moves but one are four letters and a space, so NumPy can read them as one
# array. Their first four bytes, as a number modulo `_SLOTS`, differ.
_RESIGN_WORD = "\x7f" * 4
_WORDS = np.array([f"{name} ".replace("resign", _RESIGN_WORD) for name in MOVE_NAMES], "S5")
_SLOTS = 2337


def _slots(words: bytes) -> Array:
    return np.ndarray(len(words) // 5, "<u4", words, 0, 5) % _SLOTS


_ACTION_IN_SLOT = np.zeros(_SLOTS, np.int64)
_ACTION_IN_SLOT[_slots(_WORDS.tobytes())] = np.arange(ACTIONS)


class Replayed(NamedTuple):
    moves: tuple[str, ...]
    foundation_cards: int


class BadLineError(EasthavenError):
    """A game that cannot be replayed. `index` says which."""

    index = 0


@kernel
def _play_lines(tables: TableArray, actions: Ints, starts: Ints, allowed: Ints, home: Ints) -> int:
    """Play each line on its table, by the rules alone. Return the first illegal move, or -1."""
    for game in range(len(tables)):
        table = tables[game]
        for index in range(starts[game], starts[game + 1]):
            action = actions[index]
            allow_card_moves(table, allowed)
            allow_others(table, allowed)
            if not is_allowed(allowed, action):
                return index
            if action != RESIGN:
                play(table, action)
            elif index + 1 < starts[game + 1]:
                return index + 1
        home[game] = count_bits(table.foundation)
    return -1


def _read(lines: Sequence[str]) -> tuple[Array, list[int]]:
    """The actions of all the lines, and how many each has."""
    even = [line.replace("resign", _RESIGN_WORD) + " " if line else "" for line in lines]
    words = "".join(even).encode("ascii", "replace")
    actions = _ACTION_IN_SLOT[_slots(words)]
    if _WORDS[actions].tobytes() == words and "\x7f" not in "".join(lines):
        return actions, [len(line) // 5 for line in even]
    typed = [[text_to_action(move) for move in line.split()] for line in lines]
    return np.array([action for line in typed for action in line], np.int64), [*map(len, typed)]


def _replay(deals: Sequence[Deal], rules: Rules, lines: Sequence[str]) -> list[Replayed]:
    actions, lengths = _read(lines)
    starts = np.cumsum([0, *lengths], dtype=np.int64)
    tables, home = lay_out(deals), np.zeros(len(deals), np.int64)
    tables["rules"] = rules.bits
    allowed = np.zeros(DESTINATIONS, np.int64)
    moves = tuple(_NAMES[actions].tolist())
    if (fault := _play_lines(tables, actions, starts, allowed, home)) >= 0:
        game = int(np.searchsorted(starts, fault, "right")) - 1
        raise EasthavenError(
            f"move {fault - starts[game] + 1} of {deal_label(deals[game])}, {moves[fault]}, "
            f"is not legal under {rules.name} rules"
        )
    spans = zip(pairwise(starts.tolist()), home.tolist(), strict=True)
    return [Replayed(moves[start:stop], cards) for (start, stop), cards in spans]


def replay_lines(deals: Sequence[Deal], rules: Rules, lines: Sequence[str]) -> list[Replayed]:
    """Play each line, its moves joined by spaces, on its deal. Raises `BadLineError`."""
    games: list[Replayed] = []
    size = _CHUNK
    while (done := len(games)) < len(deals):
        try:
            games += _replay(deals[done : done + size], rules, lines[done : done + size])
        except EasthavenError as error:
            if size == 1:
                refusal = BadLineError(str(error))
                refusal.index = done
                raise refusal from error
            size = 1  # To find out which game it is.
    return games


def deal_label(deal: Deal) -> str:
    """A deal as a message names it."""
    return "a given position" if " " in str(deal) else f"deal {deal}"
