"""A batched Stable-Baselines3 `VecEnv`, which MaskablePPO takes as it is."""

import math
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from sys import getrefcount
from typing import TYPE_CHECKING, Any

import gymnasium
import numpy as np
from numpy.typing import NDArray

from easthaven_env._util.checks import require, whole_number
from easthaven_env.batch.batch import Masks
from easthaven_env.batch.members import METADATA, BatchMembers, OneGame, make_info, shows_win
from easthaven_env.engine.lanes import ILLEGAL, SAME_STEP, TERMINATED, TRUNCATED
from easthaven_env.engine.observe import SIZE
from easthaven_env.engine.table import ACTIONS
from easthaven_env.errors import EasthavenError
from easthaven_env.game.games import Games
from easthaven_env.game.observation import Observation
from easthaven_env.game.settings import check_actions

if TYPE_CHECKING:
    from stable_baselines3.common.vec_env import VecEnv
else:
    VecEnv = require("stable_baselines3.common.vec_env", "train").VecEnv

__all__ = ["EasthavenVecEnv"]


class _FirstRow(np.ndarray):
    """Lets `np.stack` rebuild a list of an array's rows with one copy, through NumPy's protocol.

    sb3-contrib stacks a list of masks at every step, which row by row costs twice the step itself.
    """

    whole: Any = None
    others: Sequence[Any] = ()

    def __array_function__(self, func: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if func is np.stack and self.whole is not None and len(args) == 1 and not kwargs:
            with suppress(ValueError):  # Lists compare by identity first. Other arrays raise.
                if args[0] == [self, *self.others]:
                    return self.whole.copy()
        return super().__array_function__(func, types, args, kwargs)


class _Spares:
    """Arrays of masks with views of their rows, which cost more to make than games do to step.

    An array is lent again only if nothing else refers to it or to any of its rows.
    """

    def __init__(self, count: int, size: int, dtype: type, wrap: Callable[[Any], Any]) -> None:
        self._arguments = count, size, dtype, wrap
        self._lent: deque[tuple[list[Any], list[Any]]] = deque([([None], [])] * count, count)
        # Besides its place in a list, each row has `wrapped`. The array has its rows and `whole`.
        self._free = (size + 1) * sum(map(getrefcount, [object()])) + 2 * size + 1

    def lend(self) -> tuple[Any, list[Any]]:
        """An array to fill, and what `wrap` made of its rows, which must be copied to hand out."""
        arrays, wrapped = self._lent[0]
        whole = arrays[0]  # Before counting, so that two threads cannot both find it free.
        if not wrapped or sum(map(getrefcount, arrays)) != self._free:
            _, size, dtype, wrap = self._arguments
            whole = np.empty((size, ACTIONS), dtype)
            arrays = [whole, *whole]
            wrapped = wrap(arrays[1:])
        self._lent.append((arrays, wrapped))
        return whole, wrapped

    def __reduce__(self) -> Any:
        return _Spares, self._arguments  # A copy of a view is no view.


class _Keys:
    """Copies of an instance's `vars` are plain dicts, but quicker: they share a table of keys."""


def _infos(masks: Sequence[Masks] | Masks) -> list[dict[str, Any]]:
    """The infos of steps in which nothing happened, one for each mask."""
    template = vars(_Keys())
    template.update(make_info(masks[0], False, False).items())  # A dict would bring its own table.
    template["TimeLimit.truncated"] = False
    return [template.copy() for template["action_mask"] in masks]


@dataclass(eq=False, repr=False, kw_only=True)
class EasthavenVecEnv(BatchMembers, VecEnv):
    """Many games with the interface of `DummyVecEnv`, stepped by one compiled call.

    It needs the `train` extra. A game that ends is reset in the same step.

    Args:
        num_envs: The number of games. The next arguments are those of `EasthavenVectorEnv`,
            but for `autoreset_mode` and `copy`.
        full_infos: With `False`, only the games that end get a filled `info`. That is all that
            Stable-Baselines3 reads, and is faster.

    Raises:
        EasthavenError: An argument is bad.

    Example:
        ```python
        envs = VecMonitor(EasthavenVecEnv(256, deals="train", full_infos=False))
        ```
    """

    full_infos: bool = True
    """Whether every game gets a filled `info`. A new value holds from the next step."""

    def __post_init__(self) -> None:
        self._build(SAME_STEP)
        self._actions: NDArray[np.int64] | None = None
        self._own = {}
        # A learner still holds the last step's infos while it takes the next.
        self._for_infos = _Spares(2, self.num_envs, np.int8, _infos)
        self._for_masks = _Spares(1, self.num_envs, np.bool_, list)
        self._first_obs = np.zeros((self.num_envs, SIZE), np.uint8)
        self._first_masks = np.zeros((self.num_envs, ACTIONS), np.int8)
        VecEnv.__init__(self, self.num_envs, self._space, gymnasium.spaces.Discrete(ACTIONS))
        self.metadata = dict(METADATA)

    @property
    def reset_infos(self) -> list[dict[str, Any]]:
        """The `info` of each game's latest reset."""
        (games,) = self._unread.nonzero()  # Made only now, since few callers ask.
        starts = self._first_masks[games], shows_win(self._first_obs[games]).tolist()
        for game, mask, won in zip(games.tolist(), *starts, strict=True):
            self._reset_infos[game] = make_info(mask, False, won)
        self._unread[games] = False
        return self._reset_infos

    @reset_infos.setter
    def reset_infos(self, infos: list[dict[str, Any]]) -> None:
        self._reset_infos, self._unread = infos, np.zeros(self.num_envs, np.bool_)

    def seed(self, seed: int | None = None) -> Sequence[int | None]:
        """Seed the next `reset`, as `EasthavenVectorEnv.reset` does. Returns each `seed + i`."""
        return super().seed(None if seed is None else whole_number("seed", seed, 0, math.inf))

    def reset(self) -> Observation:
        """Start new games, with any seed and options that were set. Returns observations."""
        obs, masks = self._batch.reset(self._seeds[0], list(self._options))
        self._note_resets(np.arange(self.num_envs), obs, masks)
        if self.render_mode == "human":
            self._viewer.render(self.render_mode)
        self._reset_seeds()
        self._reset_options()
        return obs

    def set_state(self, games: Games) -> Observation:
        """Go on from these games, as `EasthavenVectorEnv.set_state` does. Returns observations."""
        self._batch.set_state(games)
        return self._batch.observations()

    def _note_resets(self, games: NDArray[np.intp], obs: Observation, masks: Masks) -> None:
        self._first_obs[games], self._first_masks[games] = obs.take(games, 0), masks.take(games, 0)
        self._unread[games] = True

    def step_async(self, actions: Any) -> None:
        """Hand over one action for each game: whole numbers from 0 to 417, shape (num_envs,)."""
        self._actions = check_actions(actions, self.num_envs)

    def step_wait(self) -> tuple[Observation, NDArray[np.float32], NDArray[np.bool_], list[Any]]:
        """Take the actions. Returns observations, `float32` rewards, `dones` and infos."""
        actions, self._actions = self._actions, None
        if actions is None:
            raise EasthavenError("call step_async() before step_wait()")
        spare, templates = self._for_infos.lend() if self.full_infos else (None, [])
        obs, masks, rewards, flags, final_obs, final_masks = self._batch.step(actions, spare)
        dones = flags[TERMINATED] | flags[TRUNCATED]
        if self.full_infos:
            infos = list(map(dict.copy, templates))
            for game in flags[ILLEGAL].nonzero()[0].tolist():
                infos[game]["illegal_action"] = True
        else:
            infos = [{} for _ in range(self.num_envs)]
        (ended,) = dones.nonzero()
        if games := ended.tolist():
            endings = _infos(final_masks.take(ended, 0)), final_obs.take(ended, 0)
            for game, info, last_obs, final, _, illegal, won in zip(
                games, *endings, *flags.take(ended, 1).tolist(), strict=False
            ):
                info["illegal_action"], info["is_success"] = illegal, won
                info["TimeLimit.truncated"], info["terminal_observation"] = not final, last_obs
                infos[game] = info
            if self.report_deal:
                for game, deal in zip(games, self._batch.ended_deals(dones)[ended], strict=True):
                    infos[game]["deal"] = deal
            self._note_resets(ended, obs, masks)
        if self.render_mode == "human":
            self._viewer.render(self.render_mode)
        return obs, rewards.astype(np.float32), dones, infos

    def _games(self, indices: Any) -> list[int]:
        games = range(self.num_envs)
        return [games[index] for index in self._get_indices(indices)]

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        """An attribute of the games at `indices`, or of all.

        Raises:
            AttributeError: A game has no such member. If the batch has one, the message says so.
        """
        return [getattr(OneGame(self, game), attr_name) for game in self._games(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        """Assign an attribute of the games at `indices`, or of all, such as `deals` or `reward`.

        Raises:
            EasthavenError: The attribute is fixed, or is one of the env's arguments, which all
                games share, and `indices` leaves some out.
        """
        games = self._games(indices)
        self._set_each(attr_name, [value] * len(games), games)

    def env_method(
        self, method_name: str, *args: Any, indices: Any = None, **kwargs: Any
    ) -> list[Any]:
        """Call a method of the games at `indices`, or of all, such as `action_masks` or `reset`."""
        if method_name == "action_masks":
            if indices is not None:
                return list(self._batch.masks()[self._games(indices)])
            masks, rows = self._for_masks.lend()
            self._batch.masks(out=masks)
            if len(rows) < 16:  # Too few to gain anything.
                return rows.copy()
            first = rows[0].view(_FirstRow)
            first.whole, first.others = masks, rows[1:]
            return [first, *first.others]
        return self._call_each(method_name, self._games(indices), args, kwargs)

    def env_is_wrapped(self, wrapper_class: type, indices: Any = None) -> list[bool]:
        """`False` for each game, since none has a wrapper of its own."""
        return [False] * len(self._games(indices))

    def get_images(self) -> Sequence[Any]:
        """What each game renders under the `render_mode`."""
        return self._viewer.render(self.render_mode)

    def close(self) -> None:
        """Close the window and end the threads."""
        self._viewer.close()
        self._batch.close()

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "np_random":
            raise EasthavenError("a VecEnv has no np_random; call seed() instead")
        super().__setattr__(name, value)
