"""One game, without Gymnasium: for tools and people."""

import copy
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple, SupportsIndex

import numpy as np
from numpy.typing import NDArray

from easthaven_env._util.checks import require, seed_number, switch, whole_number
from easthaven_env._util.files import PathLike
from easthaven_env.engine import observe, single
from easthaven_env.engine.table import ACTIONS, ALL_CARDS, RESIGN, TABLE
from easthaven_env.errors import EasthavenError, IllegalMoveError, MissingExtraError
from easthaven_env.game.deals import Deal, DealLike, lay_out
from easthaven_env.game.notation import MOVE_NAMES, text_to_action
from easthaven_env.game.observation import Observation, decode, views
from easthaven_env.game.position import Position, Tables
from easthaven_env.game.position_text import format_position
from easthaven_env.game.records import Records
from easthaven_env.game.refusals import why_forbidden
from easthaven_env.game.rules import Rules, RulesLike
from easthaven_env.game.settings import NO_LIMIT, Settings, make_settings

Move = str | SupportsIndex
"""A move in the notation, or its action number."""


class _Turn(NamedTuple):
    """A move, and what it takes to undo it."""

    action: int
    lane: bytes
    forgotten: NDArray[np.uint16] | None  # The history, if the move wiped it.


class Game:
    """One game, with moves as text, undo and no step limit. `Games` is the one for search.

    Args:
        deal: A deal such as `7` or `"pysol:7"`, a `Position` or its text, or a mapping with the
            key `deal`, `layout` or `position`.
        rules: A preset's name or a `Rules`.
        allow_repeats: `False` gives the default environment's mask, with no move back to a
            position met since the last flip or stock deal.
        seed: Draws any cards that a position leaves unknown.

    Raises:
        EasthavenError: An argument is bad, or the position has unknown cards and there is no seed.

    Example:
        ```python
        game = Game("pysol:1")
        game.legal_moves()  # ['2S>2', 'JS>6', 'QD>4', 'deal']
        game.play("QD>4")
        ```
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
        settings = _settings(self._rules, switch("allow_repeats", allow_repeats))
        tables = lay_out([Deal.of(deal)], None if seed is None else _seeds(seed))
        self._now = Records.start(tables, settings)
        self._turns: list[_Turn] = []

    @classmethod
    def from_text(
        cls,
        text: str,
        rules: RulesLike = "standard",
        *,
        allow_repeats: bool = True,
        seed: int | None = None,
    ) -> "Game":
        """A game from a position as `to_text` writes it. The other arguments are `Game`'s."""
        return cls({"position": text}, rules, allow_repeats=allow_repeats, seed=seed)

    @classmethod
    def from_observation(cls, obs: Any, seed: int, *, allow_repeats: bool = True) -> "Game":
        """A game that looks like an observation, under the rules that it shows.

        Args:
            obs: Shape (438,).
            seed: Draws the cards that it hides.
            allow_repeats: As for `Game`. No position has been met yet.

        Raises:
            EasthavenError: No position gives this observation.
        """
        position = decode(obs)
        rules = Rules(*(bool(on) for on in views(np.asarray(obs)).rules))
        return cls(position, rules, allow_repeats=allow_repeats, seed=seed)

    @property
    def rules(self) -> Rules:
        """The rules that it is played by."""
        return self._rules

    @property
    def allow_repeats(self) -> bool:
        """Whether a move may lead back to a position met since the last flip or stock deal."""
        return bool(self._now.settings["allow_repeats"][0])

    @property
    def moves(self) -> list[str]:
        """The moves played so far."""
        return [MOVE_NAMES[turn.action] for turn in self._turns]

    @property
    def won(self) -> bool:
        """Whether all 52 cards are on the foundations."""
        return bool(self._now.lanes["table"]["foundation"][0] == ALL_CARDS)

    @property
    def over(self) -> bool:
        """Whether the game is won, resigned, or has no move left but `resign`."""
        return bool(self._now.over()[0])

    @property
    def _resigned(self) -> bool:
        return bool(self._turns) and self._turns[-1].action == RESIGN

    def action_mask(self) -> NDArray[np.bool_]:
        """Which actions may be played, shape (418,). After `resign`, none."""
        return np.zeros(ACTIONS, np.bool_) if self._resigned else self._now.masks()[0]

    def legal_actions(self) -> list[int]:
        """The numbers of the actions that may be played, in order."""
        return np.flatnonzero(self.action_mask()).tolist()

    def legal_moves(self) -> list[str]:
        """The moves that may be played, such as `"9H>4"`, in the order of their numbers."""
        return [MOVE_NAMES[action] for action in self.legal_actions()]

    def play(self, move: Move) -> None:
        """Make a move, given as text such as `"9H>4"` or as an action number.

        Raises:
            IllegalMoveError: It may not be played here. The message says why.
            EasthavenError: It is not a move.
        """
        if isinstance(move, str):
            action = text_to_action(move)
        else:
            action = whole_number("action", move, 0, ACTIONS - 1)
        if not self.action_mask()[action]:
            name, reason = MOVE_NAMES[action], "the game is over"
            if not self._resigned:
                reason = why_forbidden(self.position(), self._rules, name, not self.allow_repeats)
            raise IllegalMoveError(f"{name} is not legal: {reason}")
        before, after = self._now, self._now.copy()
        after.step(np.array([action], np.int64))
        wiped = before.lanes["remembered"][0] > after.lanes["remembered"][0]
        self._turns.append(_Turn(action, before.lanes.tobytes(), before.notes if wiped else None))
        self._now = after

    def undo(self) -> str:
        """Take back the last move, and return it.

        Raises:
            EasthavenError: There is none.
        """
        if not self._turns:
            raise EasthavenError("there is no move to undo")
        action, lane, forgotten = self._turns.pop()
        notes = self._now.notes if forgotten is None else forgotten
        lanes = np.frombuffer(bytearray(lane), self._now.lanes.dtype)
        self._now = Records(lanes, notes, self._now.settings)
        return MOVE_NAMES[action]

    def copy(self) -> "Game":
        """An independent copy, with the same hidden cards and the same moves to undo."""
        return copy.copy(self)

    def __copy__(self) -> "Game":
        twin = object.__new__(type(self))
        # A move replaces `_now` and never changes it, so the two can share it.
        twin.__dict__ = self.__dict__ | {"_turns": list(self._turns)}
        return twin

    def redraw(self, seed: int) -> "Game":
        """A copy with the unseen cards shuffled by `seed`, whatever their true order was.

        It keeps the ban on repeats but has no moves to undo, which would lead to the true cards.
        """
        twin = self.copy()
        if self._resigned:
            twin.undo()
        twin._now, twin._turns = twin._now.redraw(_seeds(seed)), []
        if self._resigned:
            twin.play(RESIGN)
        return twin

    def position(self, reveal: bool = False) -> Position:
        """Where the cards lie. Hidden ones are `None`, unless `reveal`."""
        return Position.from_table(self._now.lanes["table"], reveal)

    def observation(self, reveal: bool = False) -> Observation:
        """What an environment with this `reveal` would show: `uint8`, shape (438,)."""
        obs = np.empty(observe.SIZE, np.uint8)
        single.show(self.tables(), switch("reveal", reveal), obs)
        return obs

    def to_text(self, reveal: bool = True) -> str:
        """The position as `from_text` reads it. `reveal=False` leaves unseen cards unknown."""
        return format_position(self.position(reveal))

    def tables(self) -> Tables:
        """A copy of the engine's record, hidden cards included. Its layout is not public."""
        # As bytes, since NumPy copies a record field by field.
        return np.frombuffer(bytearray(self._now.lanes["table"].tobytes()), TABLE)

    def __str__(self) -> str:
        return self.to_text(reveal=False)

    def save_gif(self, path: PathLike, delay: float = 0.5, reveal: bool = False) -> None:
        """Write the game so far as an animated GIF. It needs the `render` extra.

        Args:
            path: A `.gif` file, which is replaced whole or not at all.
            delay: Seconds a move, from 0 to 60.
            reveal: Show the face-down cards.

        Raises:
            EasthavenError: The game has over 1,000 moves, or the file cannot be written.
        """
        _pictures().save_game(self, path, delay, reveal)

    def _repr_png_(self) -> bytes | None:
        """A notebook shows this, if the `render` extra is there."""
        with suppress(MissingExtraError):
            return _pictures().draw_table(self)._repr_png_()
        return None

    def __repr__(self) -> str:
        position, count = self.position(), len(self._turns)
        state = "won" if self.won else "lost" if self.over else "in play"
        return (
            f"<Game, {self._rules.name}, {state}: {count} move{'s' * (count != 1)}, "
            f"{sum(position.foundations)} on the foundations, {len(position.stock)} in the stock>"
        )


def _pictures() -> Any:
    return require("easthaven_env.rendering.picture", "render")


@cache
def _settings(rules: Rules, allow_repeats: bool) -> Settings:
    return make_settings(rules, allow_repeats, False, "sparse", "ignore", NO_LIMIT)


def _seeds(seed: Any) -> NDArray[np.uint64]:
    return np.array([seed_number(seed)], np.uint64)
