"""The native Gymnasium vector environment."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import NDArray

from easthaven_env._plumbing.checks import as_array, one_of, seed_number
from easthaven_env.engine import lanes
from easthaven_env.engine.table import ACTIONS
from easthaven_env.env import EasthavenEnv, make_info, shows_win
from easthaven_env.errors import EasthavenError
from easthaven_env.game.batch import Batch, Masks, Step, check_actions
from easthaven_env.game.observation import Observation, observation_space
from easthaven_env.rendering.viewer import Viewer

_MODES = {
    AutoresetMode.NEXT_STEP: lanes.NEXT_STEP,
    AutoresetMode.SAME_STEP: lanes.SAME_STEP,
    AutoresetMode.DISABLED: lanes.DISABLED,
}
Flags = NDArray[np.bool_]


def _infos(masks: Masks, illegal: Flags, won: Flags, present: Flags) -> dict[str, Any]:
    infos = make_info(masks, illegal, won)
    infos["_action_mask"] = present.copy()
    infos["_illegal_action"] = present.copy()
    infos["_is_success"] = present.copy()
    return infos


class EasthavenVectorEnv(VectorEnv):
    """`num_envs` games that behave as under `SyncVectorEnv`, stepped by one kernel call.

    Besides the single environment's arguments it takes `max_episode_steps`, `num_threads`, and
    `share_deals`, which deals the list in `deals` out among the games.
    """

    def __init__(
        self,
        num_envs: int = 1,
        *,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        render_mode: str | None = None,
        **arguments: Any,
    ) -> None:
        if not isinstance(autoreset_mode, AutoresetMode):
            names = [mode.value for mode in _MODES]
            autoreset_mode = AutoresetMode(one_of("autoreset_mode", autoreset_mode, names))
        self._batch = Batch(num_envs, _MODES[autoreset_mode], **arguments)
        self._viewer = Viewer(self._batch, render_mode)
        self.num_envs = self._batch.size
        self.rules = self._batch.rules
        self.render_mode = render_mode
        self.autoreset_mode = autoreset_mode  # TorchRL reads the attribute, Gymnasium the metadata.
        self.metadata = EasthavenEnv.metadata | {"autoreset_mode": autoreset_mode}
        self.single_observation_space = observation_space()
        self.single_action_space = Discrete(ACTIONS)
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self._everyone = np.ones(self.num_envs, np.bool_)

    def reset(
        self,
        *,
        seed: int | Sequence[int | None] | None = None,
        options: dict[str, Any] | None = None,
    ) -> tuple[Observation, dict[str, Any]]:
        size = self.num_envs
        seeds: Any = [None] * size if seed is None else seed
        first = None
        if not isinstance(seeds, list | tuple | range) and getattr(seeds, "ndim", 0) == 0:
            first = seed_number(seed)
            seeds = range(first, first + size)
        chosen = self._everyone
        if isinstance(options, Mapping) and "reset_mask" in options:
            options = dict(options)  # Wrappers read the caller's dict after us.
            chosen = as_array("reset_mask", options.pop("reset_mask"))
            if chosen.shape != (size,) or chosen.dtype != np.bool_:
                raise EasthavenError(f"reset_mask must be a bool array of shape ({size},)")
        obs, masks = self._batch.reset(seeds, [options] * size, chosen)
        super().reset(seed=first)
        masks[~chosen] = 0
        if self.render_mode == "human":
            self.render()
        return obs, _infos(masks, np.zeros(size, np.bool_), shows_win(obs) & chosen, chosen)

    def step(
        self, actions: Any
    ) -> tuple[Observation, NDArray[np.float64], Flags, Flags, dict[str, Any]]:
        step = self._batch.step(check_actions(actions, self.num_envs))
        flags = step.flags
        terminated, truncated, illegal, won = flags[0], flags[1], flags[2], flags[3]
        infos = _infos(step.masks, illegal, won, self._everyone)
        if len(step.final_obs) and (ended := terminated | truncated).any():
            infos |= self._final_infos(step, ended)
            illegal &= ~ended
            won[ended] = shows_win(step.obs[ended])
        if self.render_mode == "human":
            self.render()
        return step.obs, step.rewards, terminated, truncated, infos

    def _final_infos(self, step: Step, ended: Flags) -> dict[str, Any]:
        final_obs = np.full(self.num_envs, None, object)
        for index, obs in zip(np.flatnonzero(ended).tolist(), step.final_obs[ended], strict=True):
            final_obs[index] = obs
        step.final_masks[~ended] = 0
        illegal, won = step.flags[lanes.ILLEGAL] & ended, step.flags[lanes.WON] & ended
        return {
            "final_obs": final_obs,
            "_final_obs": ended.copy(),
            "final_info": _infos(step.final_masks, illegal, won, ended),
            "_final_info": ended.copy(),
        }

    def action_masks(self) -> NDArray[np.bool_]:
        """The allowed actions of every game, shape (num_envs, 418)."""
        return self._batch.masks()

    def render(self) -> tuple[Any, ...]:
        return self._viewer.render()

    def close_extras(self, **kwargs: Any) -> None:
        if hasattr(self, "_viewer"):  # Gymnasium also closes an env whose constructor raised.
            self._viewer.close()
            self._batch.close()
