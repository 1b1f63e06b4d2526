"""A batched Stable-Baselines3 `VecEnv`, which MaskablePPO takes as it is."""

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import gymnasium
import numpy as np
from numpy.typing import NDArray

from easthaven_env._util.checks import require, whole_number
from easthaven_env.batch.batch import Masks
from easthaven_env.batch.members import METADATA, BatchMembers, OneGame, make_info, shows_win
from easthaven_env.engine.lanes import SAME_STEP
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
            rows = [self, *self.others]
            if len(args[0]) == len(rows) and all(map(operator.is_, args[0], rows)):
                return self.whole.copy()
        return super().__array_function__(func, types, args, kwargs)


def _rows(masks: NDArray[np.bool_]) -> list[Any]:
    if len(masks) < 64:  # Too few to gain anything.
        return list(masks)
    first = masks[0].view(_FirstRow)
    first.whole, first.others = masks, list(masks[1:])
    return [first, *first.others]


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
        VecEnv.__init__(self, self.num_envs, self._space, gymnasium.spaces.Discrete(ACTIONS))
        self.metadata = dict(METADATA)

    def seed(self, seed: int | None = None) -> Sequence[int | None]:
        """Seed the next `reset`, as `EasthavenVectorEnv.reset` does. Returns each `seed + i`."""
        return super().seed(None if seed is None else whole_number("seed", seed, 0, math.inf))

    def reset(self) -> Observation:
        """Start new games, with any seed and options that were set. Returns observations."""
        obs, masks = self._batch.reset(self._seeds[0], list(self._options))
        self._note_resets(range(self.num_envs), obs, masks)
        self._reset_seeds()
        self._reset_options()
        return obs

    def set_state(self, games: Games) -> Observation:
        """Go on from these games, as `EasthavenVectorEnv.set_state` does. Returns observations."""
        self._batch.set_state(games)
        return self._batch.observations()

    def _note_resets(self, games: Sequence[int], obs: Observation, masks: Masks) -> None:
        for game, mask, won in zip(games, masks, shows_win(obs).tolist(), strict=True):
            self.reset_infos[game] = make_info(mask, False, won)
        if self.render_mode == "human":
            self._viewer.render(self.render_mode)

    def step_async(self, actions: Any) -> None:
        """Hand over one action for each game: whole numbers from 0 to 417, shape (num_envs,)."""
        self._actions = check_actions(actions, self.num_envs)

    def step_wait(self) -> tuple[Observation, NDArray[np.float32], NDArray[np.bool_], list[Any]]:
        """Take the actions. Returns observations, `float32` rewards, `dones` and infos."""
        actions, self._actions = self._actions, None
        if actions is None:
            raise EasthavenError("call step_async() before step_wait()")
        obs, masks, rewards, flags, final_obs, final_masks = self._batch.step(actions)
        terminated, truncated, illegal, _ = flags
        dones = terminated | truncated
        infos: list[dict[str, Any]]
        if self.full_infos:
            # Copying a template is the quickest way to make a dict.
            template = make_info(masks[0], False, False) | {"TimeLimit.truncated": False}
            infos = [template.copy() for _ in range(self.num_envs)]
            for info, mask in zip(infos, masks, strict=False):
                info["action_mask"] = mask
            for game in np.flatnonzero(illegal).tolist():
                infos[game]["illegal_action"] = True
        else:
            infos = [{} for _ in range(self.num_envs)]
        ended = np.flatnonzero(dones)
        games = ended.tolist()
        endings = zip(
            games, final_obs[ended], final_masks[ended], flags.T[ended].tolist(), strict=True
        )
        for game, last_obs, mask, (was_final, _, was_illegal, was_won) in endings:
            info = infos[game] = make_info(mask, was_illegal, was_won)
            info["TimeLimit.truncated"] = not was_final
            info["terminal_observation"] = last_obs
        if self.report_deal:
            for game, deal in zip(games, self._batch.ended_deals(dones)[ended], strict=True):
                infos[game]["deal"] = deal
        self._note_resets(games, obs[ended], masks[ended])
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
            masks = self._batch.masks()
            return _rows(masks if indices is None else masks[self._games(indices)])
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
