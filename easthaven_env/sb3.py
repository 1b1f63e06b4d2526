"""A batched Stable-Baselines3 `VecEnv`, which MaskablePPO takes as it is."""

import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import gymnasium
import numpy as np
from numpy.typing import NDArray

from easthaven_env._plumbing.checks import require, seed_number, switch
from easthaven_env.engine.lanes import SAME_STEP
from easthaven_env.engine.table import ACTIONS
from easthaven_env.env import EasthavenEnv, make_info, shows_win
from easthaven_env.errors import EasthavenError
from easthaven_env.game.batch import Batch, Masks, check_actions
from easthaven_env.game.observation import Observation, observation_space
from easthaven_env.rendering.viewer import Viewer

if TYPE_CHECKING:
    from stable_baselines3.common.vec_env import VecEnv
else:
    VecEnv = require("stable_baselines3.common.vec_env", "train").VecEnv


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


class EasthavenVecEnv(VecEnv):
    """`num_envs` games that behave as under `DummyVecEnv`. Arguments: see `EasthavenVectorEnv`.

    With `full_infos=False` only the games that end get a filled `info`, which is all that
    Stable-Baselines3 reads.
    """

    def __init__(
        self,
        num_envs: int = 1,
        *,
        render_mode: str | None = None,
        full_infos: bool = True,
        **arguments: Any,
    ) -> None:
        self._batch = Batch(num_envs, SAME_STEP, **arguments)
        self._viewer = Viewer(self._batch, render_mode)
        self._full_infos = switch("full_infos", full_infos)
        self._actions: NDArray[np.int64] | None = None
        spaces = observation_space(), gymnasium.spaces.Discrete(ACTIONS)
        self._shared = {
            "render_mode": render_mode,
            "metadata": dict(EasthavenEnv.metadata),
            "observation_space": spaces[0],
            "action_space": spaces[1],
            "rules": self._batch.rules,
            "spec": None,
        }
        self._own: dict[tuple[str, int], Any] = {}
        super().__init__(self._batch.size, *spaces)
        self.metadata = dict(EasthavenEnv.metadata)

    def seed(self, seed: int | None = None) -> Sequence[int | None]:
        return super().seed(None if seed is None else seed_number(seed))

    def reset(self) -> Observation:
        first = self._seeds[0]
        seeds = self._seeds if first is None else range(first, first + self.num_envs)
        obs, masks = self._batch.reset(seeds, self._options)
        self._note_resets(range(self.num_envs), obs, masks)
        self._reset_seeds()
        self._reset_options()
        return obs

    def _note_resets(self, games: Sequence[int], obs: Observation, masks: Masks) -> None:
        for game, mask, won in zip(games, masks, shows_win(obs).tolist(), strict=True):
            self.reset_infos[game] = make_info(mask, False, won)
        if self.render_mode == "human":
            self._viewer.render()

    def step_async(self, actions: Any) -> None:
        self._actions = check_actions(actions, self.num_envs)

    def step_wait(self) -> tuple[Observation, NDArray[np.float32], NDArray[np.bool_], list[Any]]:
        actions, self._actions = self._actions, None
        if actions is None:
            raise EasthavenError("call step_async() before step_wait()")
        obs, masks, rewards, flags, final_obs, final_masks = self._batch.step(actions)
        terminated, truncated, illegal, _ = flags
        dones = terminated | truncated
        infos: list[dict[str, Any]]
        if self._full_infos:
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
        self._note_resets(games, obs[ended], masks[ended])
        return obs, rewards.astype(np.float32), dones, infos

    def action_masks(self) -> NDArray[np.bool_]:
        """Every game's mask in one array, sooner than stacking `env_method`'s list."""
        return self._batch.masks()

    def _games(self, indices: Any) -> list[int]:
        games = range(self.num_envs)
        return [games[index] for index in self._get_indices(indices)]

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        return [self._attribute(attr_name, game) for game in self._games(indices)]

    def _attribute(self, name: str, game: int) -> Any:
        if (name, game) in self._own:
            return self._own[name, game]
        if name in self._shared:
            return self._shared[name]
        if name == "action_masks":
            return lambda: self._batch.masks()[game]
        if name == "position":
            return lambda reveal=False: self._batch.position(game, reveal)
        if name == "render":
            return lambda: self._viewer.render([game])[0]
        raise AttributeError(f"the environment has no attribute {name!r}")

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        if attr_name in self._shared:
            raise EasthavenError(f"{attr_name} is fixed when the environment is made")
        self._own |= {(attr_name, game): value for game in self._games(indices)}

    def env_method(
        self, method_name: str, *args: Any, indices: Any = None, **kwargs: Any
    ) -> list[Any]:
        if method_name == "action_masks":
            masks = self._batch.masks()
            return _rows(masks if indices is None else masks[self._games(indices)])
        return [method(*args, **kwargs) for method in self.get_attr(method_name, indices)]

    def env_is_wrapped(self, wrapper_class: type, indices: Any = None) -> list[bool]:
        return [False] * len(self._games(indices))

    def get_images(self) -> Sequence[Any]:
        return self._viewer.render()

    def close(self) -> None:
        self._viewer.close()
        self._batch.close()
