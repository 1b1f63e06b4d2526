"""Many games in one object, for search at the engine's speed."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from easthaven_env._util.checks import as_array, brief, seed_number, whole_number
from easthaven_env.engine import bulk
from easthaven_env.engine.chance import GAMMA
from easthaven_env.engine.table import ACTIONS, ALL_CARDS
from easthaven_env.errors import EasthavenError
from easthaven_env.game.deals import DealsLike, deal_list, lay_out
from easthaven_env.game.observation import OBSERVATION_SIZE, Observation, byte_rows
from easthaven_env.game.position import Position
from easthaven_env.game.records import Records, check_count
from easthaven_env.game.rules import Rules, RulesLike
from easthaven_env.game.settings import (
    MAX_EPISODE_STEPS,
    RewardLike,
    check_actions,
    is_list,
    make_settings,
)

__all__ = ["Games"]

Seeds = int | Iterable[int]


class Games:
    """Games that can be copied, expanded and redrawn, each call in one compiled loop.

    They play as the environment does, with no autoreset. A game takes 800 bytes, and 2 more for
    each move since its last flip or stock deal. One object holds at most 4,194,304 games and 1 GB
    of such moves, and is for one thread at a time. docs/search.md says which calls show true cards.

    Args:
        deals: One game for each deal, layout or position of this set. See `parse_deals`.
        rules: A preset's name or a `Rules`.
        allow_repeats: `False` masks any move that would repeat a position.
        seed: Draws the cards that positions leave unknown: one number, or one for each game.
        reveal: Whether observations show the face-down and stock cards.
        reward: `"shaped"`, `"sparse"`, or weights for `flip`, `foundation`, `step` and `win`.
        on_illegal: Under `"ignore"` a masked action uses up a step. `"raise"` refuses it.
        max_episode_steps: A game is over after this many steps. -1 is no limit.

    Raises:
        EasthavenError: An argument is bad, or a position has unknown cards and there is no seed.

    Example:
        ```python
        games = Games("0-255")
        children, parents, actions = games.redraw(seed=0).children()
        children.observations().shape  # (len(parents), 438)
        ```
    """

    def __init__(
        self,
        deals: DealsLike,
        rules: RulesLike = "standard",
        allow_repeats: bool = False,
        seed: Seeds | None = None,
        *,
        reveal: bool = False,
        reward: RewardLike = "shaped",
        on_illegal: str = "ignore",
        max_episode_steps: int | None = MAX_EPISODE_STEPS,
    ) -> None:
        settings = make_settings(
            rules, allow_repeats, reveal, reward, on_illegal, max_episode_steps
        )
        listed = deal_list(deals)
        tables = lay_out(listed, None if seed is None else _seeds(seed, len(listed)))
        self._records = Records.start(
            tables, settings, np.array([deal.name for deal in listed], object)
        )

    @classmethod
    def from_observations(
        cls,
        observations: Any,
        seed: Seeds,
        masks: Any = None,
        *,
        rules: RulesLike | None = None,
        allow_repeats: bool = False,
        reward: RewardLike = "shaped",
        on_illegal: str = "ignore",
        max_episode_steps: int | None = MAX_EPISODE_STEPS,
    ) -> "Games":
        """Games that look like these observations, for a fair search inside a policy.

        An observation holds neither the step count nor the positions met, so both start afresh.
        One made with `reveal=True` gives a game with the cards that it shows.

        Args:
            observations: Shape (games, 438).
            seed: Draws the unseen cards: one number, or one for each game.
            masks: Shape (games, 418). The first move of each game then keeps to its mask.
            rules: Each observation names its own. If given, they must all be these.
            allow_repeats: As for `Games`.
            reward: As for `Games`.
            on_illegal: As for `Games`.
            max_episode_steps: As for `Games`.

        Raises:
            EasthavenError: No position gives one of the observations, a mask allows nothing or
                something illegal, or an argument is bad.
        """
        named = "standard" if rules is None else rules
        settings = make_settings(named, allow_repeats, False, reward, on_illegal, max_episode_steps)
        rows = byte_rows("observations", observations, OBSERVATION_SIZE)
        records = Records.read(rows, _seeds(seed, len(rows)), settings)
        if rules is not None:
            require_rules(records, Rules.of(rules))
        if masks is not None:
            masks = byte_rows("masks", masks, ACTIONS)
            if len(masks) != len(rows):
                raise EasthavenError(f"there are {len(masks)} masks for {len(rows)} observations")
            records.keep_to(masks)
        return as_games(records)

    @classmethod
    def concatenate(cls, parts: Iterable["Games"]) -> "Games":
        """A copy of several `Games`, one after another. Each game keeps its rules.

        Raises:
            EasthavenError: There are none or too many, or they differ in `allow_repeats`,
                `reward`, `on_illegal` or `max_episode_steps`.
        """
        records = [records_of(part) for part in parts] if isinstance(parts, Iterable) else []
        if not records:
            raise EasthavenError(f"concatenate needs a list of Games, not {brief(parts)}")
        shared = ["max_steps", "allow_repeats", "refuse_illegal"]
        shared += [f"{event}_reward" for event in ("flip", "foundation", "step", "win")]
        if len({part.settings[shared].item() for part in records}) > 1:
            raise EasthavenError(
                "these Games differ in allow_repeats, reward, on_illegal or max_episode_steps"
            )
        return as_games(Records.join(records))

    def __len__(self) -> int:
        return len(self._records.lanes)

    def __getitem__(self, indices: Any) -> "Games":
        """An independent copy of some games, each with its met positions and step count.

        Args:
            indices: A number, a slice, a list or array of numbers in which repeats are allowed,
                or a bool array with an entry for each game. The result is always a `Games`.

        Raises:
            EasthavenError: An index is out of range or not a whole number, or there are too many.
        """
        return as_games(self._records.take(_rows(indices, len(self))))

    def __iter__(self) -> Iterator["Games"]:
        return (self[index] for index in range(len(self)))

    def __copy__(self) -> "Games":
        return self[:]

    def __repr__(self) -> str:
        return f"<Games: {len(self):,}, of which {int(self.over.sum()):,} over>"

    @property
    def over(self) -> NDArray[np.bool_]:
        """Which games are won, resigned, left with only `resign`, or at the step limit."""
        return self._records.over()

    @property
    def won(self) -> NDArray[np.bool_]:
        """Which games have all 52 cards on the foundations."""
        return self._records.lanes["table"]["foundation"] == ALL_CARDS

    def observations(self) -> Observation:
        """What the environment would show: a new `uint8` array of shape (games, 438)."""
        return self._records.observations()

    def masks(self) -> NDArray[np.bool_]:
        """What the environment would allow: a new `bool` array of shape (games, 418)."""
        return self._records.masks()

    def keys(self) -> NDArray[np.uint64]:
        """A 64-bit hash of each visible position, for transposition tables.

        It ignores the hidden cards, the rules, the met positions and the step count, and may
        change between releases.
        """
        keys = np.empty(len(self), np.uint64)
        bulk.write_keys(self._records.lanes, keys)
        return keys

    def position(self, index: int, reveal: bool = False) -> Position:
        """One game's `Position`. `reveal=True` names the hidden cards: not for fair agents."""
        row = whole_number("index", index, -len(self), len(self) - 1) % len(self)
        return Position.from_table(self._records.lanes["table"][row : row + 1], reveal)

    def step(self, actions: Any) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
        """Play one action in each game, in place.

        Args:
            actions: Whole numbers from 0 to 417, shape (games,). A game that has ended ignores
                its action, and earns 0.

        Returns:
            The environment's rewards, and `over`.

        Raises:
            EasthavenError: The actions are bad. No game has changed.
        """
        return self._records.step(check_actions(actions, len(self)))

    def children(self) -> tuple["Games", NDArray[np.int64], NDArray[np.int64]]:
        """Take every allowed action, `resign` too, in a copy of each game that is not over.

        Returns:
            `(children, parents, actions)`. Child `i` is game `parents[i]` after `actions[i]`.
                They are sorted by parent and then by action, like `np.nonzero(masks)`.

        Raises:
            EasthavenError: There would be more games than the limit. Nothing was allocated.
        """
        children, parents, actions = self._records.children()
        return as_games(children), parents, actions

    def redraw(self, seed: Seeds) -> "Games":
        """A copy with the face-down and stock cards shuffled, whatever their true order was.

        Args:
            seed: One number, which shuffles every game differently. Or one for each game, whose
                cards then depend only on that number and on which cards are unseen.
        """
        return as_games(self._records.redraw(_seeds(seed, len(self))))


def as_games(records: Records) -> Games:
    games = object.__new__(Games)
    games._records = records
    return games


def records_of(games: Any) -> Records:
    if not isinstance(games, Games):
        raise EasthavenError(f"expected a Games, such as get_state() gives, not {brief(games)}")
    return games._records


def require_rules(records: Records, rules: Rules) -> None:
    bits = records.lanes["table"]["rules"]
    if (other := np.flatnonzero(bits != rules.bits)).size:
        theirs = Rules.from_bits(bits[other[0]])
        raise EasthavenError(f"game {other[0]} has the rules {theirs.name}, not {rules.name}")


def _seeds(seed: Any, count: int) -> NDArray[np.uint64]:
    if not is_list(seed):
        return np.uint64(seed_number(seed)) + GAMMA * np.arange(count, dtype=np.uint64)
    if len(seed) != count:
        raise EasthavenError(f"a list of seeds must have {count} entries, not {len(seed)}")
    whole = isinstance(seed, np.ndarray) and seed.ndim == 1 and seed.dtype.kind in "iu"
    if whole and not (seed < 0).any():
        return seed.astype(np.uint64)
    return np.array([seed_number(one) for one in seed], np.uint64)


def _rows(indices: Any, count: int) -> NDArray[np.int64]:
    if isinstance(indices, slice):
        try:
            indices = range(count)[indices]
        except (TypeError, ValueError) as error:
            raise EasthavenError(f"bad {indices}: {error}") from error
        return np.fromiter(indices, np.int64, len(indices))
    array = as_array("indices", indices)
    if array.dtype == np.bool_:
        if array.shape != (count,):
            raise EasthavenError(f"bool indices must have shape ({count},), not {array.shape}")
        return np.flatnonzero(array)
    if array.ndim > 1 or (array.size and array.dtype.kind not in "iu"):
        raise EasthavenError(f"indices must be a flat list of whole numbers, not {brief(indices)}")
    check_count(array.size)
    for index in (int(array.min()), int(array.max())) if array.size else ():
        if not -count <= index < count:
            raise EasthavenError(f"index {index} is out of range for {count:,} games")
    return array.astype(np.int64).reshape(-1)  # Kernels count negative ones from the end.
