"""The single Gymnasium environment."""

import inspect
from dataclasses import dataclass
from typing import Any, SupportsIndex

import gymnasium
import numpy as np
from numpy.typing import NDArray

from easthaven_env._util.checks import whole_number
from easthaven_env.batch.members import METADATA, Members, check_generator, make_info, shows_win
from easthaven_env.engine.lanes import DISABLED, IN_ORDER
from easthaven_env.engine.table import ACTIONS
from easthaven_env.errors import EasthavenError
from easthaven_env.game.observation import Observation
from easthaven_env.game.position import Position
from easthaven_env.game.settings import NO_LIMIT

__all__ = ["EasthavenEnv"]


class _DealNumber(int):
    """`SyncVectorEnv` would put a plain int in an int64 array, which is too narrow for deals."""


@dataclass(eq=False, repr=False)
class EasthavenEnv(Members, gymnasium.Env[Observation, SupportsIndex]):
    """One game of Easthaven solitaire. `gymnasium.make` builds it, and adds the step limit.

    An observation is 438 `uint8` values and an action is one of 418, of which
    `info["action_mask"]` allows a few. docs/environment.md has the tables.

    Every argument can be read as an attribute of `env.unwrapped`. Assigning `reward`, `on_illegal`
    or `render_mode` takes effect at once, and `deals`, `deal_order` or `deal_weights` at the next
    reset. Assigning another raises `EasthavenError`. A subclass behaves in the same way.

    `env.spec.to_json()` rebuilds the env. Under Gymnasium's own vector envs, it needs the arguments
    to be plain lists and numbers.

    Args:
        rules: A preset's name or a `Rules`.
        allow_repeats: `False` masks any move that would repeat a position.
        reveal: Whether observations show the face-down and stock cards.
        reward: `"shaped"`, `"sparse"`, or weights for `flip`, `foundation`, `step` and `win`.
        on_illegal: Under `"ignore"` a masked action uses up a step. `"raise"` refuses it.
        deals: `"train"` for endless fresh deals, or a set such as `"validation"` or `"0-999"`.
            With `None`, seed `n` starts from deal `n`.
        render_mode: `"ansi"`, `"rgb_array"` or `"human"`.
        deal_order: A set is played as `"listed"`, or sampled at `"random"`.
        deal_weights: Under `"random"`, the odds of each deal of the set.
        share_deals: Whether the games of a batch divide a listed set. One game plays it all.
        report_deal: Whether a game's last `info` names its deal, under `"deal"`.
        level: From 1, the easiest, to 5, the whole game, for deals whose names have no level.

    Raises:
        EasthavenError: An argument is bad.

    Example:
        ```python
        env = gymnasium.make("easthaven_env:Easthaven-v0", deals="train")
        obs, info = env.reset(seed=0)
        action = env.action_space.sample(info["action_mask"])
        obs, reward, terminated, truncated, info = env.step(action)
        ```
    """

    metadata = METADATA

    def __post_init__(self) -> None:
        self._build(DISABLED, max_episode_steps=NO_LIMIT)
        self._time_limit = NO_LIMIT
        self._action = np.zeros(1, np.int64)
        self._np_random, self._np_random_seed = gymnasium.utils.seeding.np_random()
        self.metadata = dict(self.metadata)  # Gymnasium 1.2's vector envs write into it.
        self.observation_space: Any = self._space
        self.action_space: Any = gymnasium.spaces.Discrete(ACTIONS)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        """Start a game.

        Args:
            seed: Any whole number from 0. It fixes this deal and those that follow. In a listed
                set, 0 starts at the first deal and other seeds at unrelated places. One of 2⁶⁴ or
                more is hashed. Assigning a generator to `np_random` draws the deals from that
                instead, until the next seed.
            options: One of `deal`, `layout` and `position`, to start from that. The cards that a
                position leaves unknown are drawn afresh at each reset.

        Returns:
            The observation and `info`.

        Raises:
            EasthavenError: The seed or an option is bad. The game goes on as it was.
        """
        batch, deals_seed = self._batch, seed
        if seed is None and self._np_random_seed == -1:  # The user's own generator.
            batch.draw_streams(self.np_random.bytes)
        elif seed is None and not batch.started and batch.dealer.supply != IN_ORDER:
            deals_seed = self._np_random_seed
        obs, masks = batch.reset_one(0, deals_seed, options)
        super().reset(seed=None if seed is None else int(seed))
        if self.report_deal:
            self._time_limit = _time_limit(self)
        if self.render_mode == "human":
            self.render()
        return obs[0], make_info(masks[0], False, bool(shows_win(obs[0])))

    def step(self, action: SupportsIndex) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        """Take an action, a whole number from 0 to 417.

        Returns:
            The observation, the reward, `terminated`, `truncated` and `info`.

        Raises:
            EasthavenError: The action is outside the space, or masked under `on_illegal="raise"`.
            gymnasium.error.ResetNeeded: No game is under way.
        """
        kind = type(action)
        if not ((kind is int or kind is np.int64) and 0 <= action < ACTIONS):  # type: ignore[operator]
            action = whole_number("action", action, 0, ACTIONS - 1)
        self._action[0] = action
        obs, masks, rewards, flags, _, _ = self._batch.step(self._action)
        (terminated,), (truncated,), (illegal,), (won,) = flags.tolist()
        info = make_info(masks[0], illegal, won)
        if self.report_deal and (terminated or self._batch.steps(0) == self._time_limit):
            info["deal"] = self._deal()
        if self.render_mode == "human":
            self.render()
        return obs[0], rewards.item(), terminated, truncated, info

    def _deal(self) -> Any:
        (deal,) = self._batch.ended_deals(np.ones(1, np.bool_))
        return _DealNumber(deal) if isinstance(deal, int) else deal

    def action_masks(self) -> NDArray[np.bool_]:
        """The allowed actions, as sb3-contrib asks for them: `bool`, shape (418,)."""
        return self._batch.masks()[0]

    def position(self, reveal: bool = False) -> Position:
        """The current position. `reveal=True` names the hidden cards: not for fair agents."""
        return self._batch.position(0, reveal)

    def render(self) -> Any:
        """Text under `"ansi"`, a `uint8` picture under `"rgb_array"`, and otherwise `None`."""
        return self._viewer.render(self.render_mode)[0]

    def close(self) -> None:
        """Close the window, if one is open."""
        self._viewer.close()

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "np_random":
            check_generator(value)
        elif name == "max_episode_steps":
            raise EasthavenError("max_episode_steps is fixed by gymnasium.make or TimeLimit")
        super().__setattr__(name, value)


def _time_limit(env: EasthavenEnv) -> int:
    """The limit of any `TimeLimit` that is resetting `env`.

    A game's last step may be its truncation, but Gymnasium tells an env nothing of its wrappers.
    """
    limits, frame = [], inspect.currentframe()
    while frame := frame and frame.f_back:
        caller = frame.f_locals.get("self") if frame.f_code.co_name == "reset" else None
        if isinstance(caller, gymnasium.wrappers.TimeLimit) and caller.unwrapped is env:
            limits.append(caller._max_episode_steps)
    return min(limits, default=NO_LIMIT)
