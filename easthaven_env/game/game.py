"""One game, without Gymnasium: for search, tools and people."""

import copy
from typing import Any, NamedTuple, SupportsIndex

import numpy as np
from numpy.typing import NDArray

from easthaven_env._plumbing.checks import seed_number, switch, whole_number
from easthaven_env.engine import observe, single
from easthaven_env.engine.table import ACTIONS, ALL_CARDS, CARDS, RESIGN, TABLE
from easthaven_env.errors import EasthavenError, IllegalMoveError
from easthaven_env.game.deals import DealLike, lay_out, parse_deal
from easthaven_env.game.notation import MOVE_NAMES, text_to_action
from easthaven_env.game.observation import Observation, decode, views
from easthaven_env.game.position import Position, Tables
from easthaven_env.game.position_text import format_position
from easthaven_env.game.rules import Rules, RulesLike

Move = str | SupportsIndex
"""A move in the notation, or its action number."""


class _Turn(NamedTuple):
    """A position and how it came about. Never changed, so copies of a game can share it."""

    tables: Tables
    history: tuple[int, ...]  # The engine's notes on the moves since the last flip or deal.
    action: int | None


class Game:
    """A game from a deal, a layout or a position.

    `seed` draws any cards that a position leaves unknown. Repeats are allowed unless
    `allow_repeats=False`, which gives the default environment's mask.
    """

    def __init__(
        self,
        deal: DealLike = 0,
        rules: RulesLike = "standard",
        *,
        allow_repeats: bool = True,
        seed: int | None = None,
    ) -> None:
        self._rules = Rules.of(rules)
        self._allow_repeats = switch("allow_repeats", allow_repeats)
        tables = lay_out([parse_deal(deal)], None if seed is None else seed_number(seed))
        tables["rules"] = self._rules.bits
        self._turns = [_Turn(tables, (), None)]

    @classmethod
    def from_text(cls, text: str, rules: RulesLike = "standard", **options: Any) -> "Game":
        return cls({"position": text}, rules, **options)

    @classmethod
    def from_observation(cls, obs: Any, seed: int, **options: Any) -> "Game":
        """A game that looks like the observation, with the cards it hides drawn from `seed`."""
        position = decode(obs)
        rules = Rules(*(bool(on) for on in views(np.asarray(obs)).rules))
        return cls(position, rules, seed=seed, **options)

    @property
    def rules(self) -> Rules:
        return self._rules

    @property
    def allow_repeats(self) -> bool:
        return self._allow_repeats

    @property
    def moves(self) -> list[str]:
        """The moves played so far."""
        return [MOVE_NAMES[turn.action] for turn in self._turns if turn.action is not None]

    @property
    def won(self) -> bool:
        return bool(self._turns[-1].tables["foundation"][0] == ALL_CARDS)

    @property
    def over(self) -> bool:
        """Whether the game is won, resigned, or has no move left but `resign`."""
        return self.legal_actions() in ([], [RESIGN])

    def action_mask(self) -> NDArray[np.bool_]:
        turn, mask = self._turns[-1], np.zeros(ACTIONS, np.bool_)
        if turn.action != RESIGN:
            history = np.array(turn.history, np.uint16)
            single.write_mask(turn.tables, history, np.empty(8 + CARDS, np.int64), mask.view("i1"))
        return mask

    def legal_actions(self) -> list[int]:
        return np.flatnonzero(self.action_mask()).tolist()

    def legal_moves(self) -> list[str]:
        return [MOVE_NAMES[action] for action in self.legal_actions()]

    def play(self, move: Move) -> None:
        if isinstance(move, str):
            action = text_to_action(move)
        else:
            action = whole_number("action", move, 0, ACTIONS - 1)
        if not self.action_mask()[action]:
            raise IllegalMoveError(f"{MOVE_NAMES[action]} is not legal here")
        tables, history = self.tables(), self._turns[-1].history
        if action != RESIGN:
            note = single.play(tables, action)
            history = () if note < 0 or self._allow_repeats else (*history, note)
        self._turns.append(_Turn(tables, history, action))

    def undo(self) -> str:
        """Take back the last move, and return it."""
        action = self._turns[-1].action
        if action is None:
            raise EasthavenError("there is no move to undo")
        self._turns.pop()
        return MOVE_NAMES[action]

    def copy(self) -> "Game":
        return copy.copy(self)

    def __copy__(self) -> "Game":
        twin = object.__new__(type(self))
        twin.__dict__ = self.__dict__ | {"_turns": list(self._turns)}
        return twin

    def redraw(self, seed: int) -> "Game":
        """A copy with the unseen cards shuffled, whatever their true order was.

        It keeps the ban on repeats but has no moves to undo, which would lead to the true cards.
        """
        tables, turn = self.tables(), self._turns[-1]
        single.redraw(tables, np.uint64(seed_number(seed)))
        twin = self.copy()
        twin._turns = [_Turn(tables, turn.history, None)]
        if turn.action == RESIGN:
            twin._turns.append(_Turn(tables, turn.history, RESIGN))
        return twin

    def position(self, reveal: bool = False) -> Position:
        return Position.from_table(self._turns[-1].tables, reveal)

    def observation(self, reveal: bool = False) -> Observation:
        obs = np.empty(observe.SIZE, np.uint8)
        single.show(self._turns[-1].tables, switch("reveal", reveal), obs)
        return obs

    def to_text(self, reveal: bool = True) -> str:
        """The position as `from_text` reads it. `reveal=False` leaves unseen cards unknown."""
        return format_position(self.position(reveal))

    def tables(self) -> Tables:
        """A copy of the engine's record, hidden cards included."""
        # As bytes, since NumPy copies a record field by field.
        return self._turns[-1].tables.view(np.uint8).copy().view(TABLE)

    def __str__(self) -> str:
        return self.to_text(reveal=False)
