"""Replay stored games in bulk, so that no file's claim about them is taken on trust."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from easthaven_env.engine.jit import Ints, kernel
from easthaven_env.engine.machine import count_bits
from easthaven_env.engine.masks import allow_card_moves, allow_others, is_allowed
from easthaven_env.engine.table import DESTINATIONS, RESIGN, TableArray, play
from easthaven_env.errors import EasthavenError
from easthaven_env.game.deals import Deal, DealLike, lay_out
from easthaven_env.game.notation import MOVE_NAMES, text_to_action
from easthaven_env.game.rules import Rules

_NAMES = np.array(MOVE_NAMES, object)
_ACTIONS = {name: action for action, name in enumerate(MOVE_NAMES)}
_CHUNK = 512  # Games at a time, so that their arrays stay in the CPU's cache.


class Replayed(NamedTuple):
    """A game's moves in the standard notation, and the cards that they leave on the foundations."""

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


def actions_of(moves: Sequence[str]) -> NDArray[np.int64]:
    """The action of each move. Those that we wrote ourselves need no parsing."""
    try:
        return np.fromiter(map(_ACTIONS.__getitem__, moves), np.int64, len(moves))
    except KeyError:
        return np.array([text_to_action(move) for move in moves], np.int64)


def _replay(deals: Sequence[Deal], rules: Rules, lines: Sequence[str]) -> list[Replayed]:
    games = [actions_of(line.split()) for line in lines]
    actions, starts = np.concatenate(games), np.cumsum([0, *map(len, games)], dtype=np.int64)
    tables, home = lay_out(deals), np.zeros(len(deals), np.int64)
    tables["rules"] = rules.bits
    moves = tuple(_NAMES[actions].tolist())
    if (fault := _play_lines(tables, actions, starts, np.zeros(DESTINATIONS, np.int64), home)) >= 0:
        game = int(np.searchsorted(starts, fault, "right")) - 1
        raise EasthavenError(
            f"move {fault - starts[game] + 1} of {deals[game]}, {moves[fault]}, "
            f"is not legal under {rules.name} rules"
        )
    spans = zip(pairwise(starts.tolist()), home.tolist(), strict=True)
    return [Replayed(moves[start:stop], cards) for (start, stop), cards in spans]


def replay_lines(deals: Sequence[DealLike], rules: Rules, lines: Sequence[str]) -> list[Replayed]:
    """Play each line, its moves joined by spaces, on its deal. Raises `BadLineError`."""
    games: list[Replayed] = []
    size = _CHUNK
    while (done := len(games)) < len(deals):
        try:
            part = slice(done, done + size)
            games += _replay([*map(Deal.of, deals[part])], rules, lines[part])
        except EasthavenError as error:
            if size == 1:
                refusal = BadLineError(str(error))
                refusal.index = done
                raise refusal from error
            size = 1  # To find out which game it is.
    return games
