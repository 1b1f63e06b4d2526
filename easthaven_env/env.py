"""The single Gymnasium environment."""

from typing import Any, SupportsIndex

import gymnasium
import numpy as np
from numpy.typing import NDArray

from easthaven_env._plumbing.checks import seed_number, whole_number
from easthaven_env.engine.lanes import DISABLED
from easthaven_env.engine.table import ACTIONS
from easthaven_env.game.batch import Batch, Masks
from easthaven_env.game.deals import DealsLike
from easthaven_env.game.observation import Observation, observation_space, views
from easthaven_env.game.position import Position
from easthaven_env.game.rewards import RewardLike
from easthaven_env.game.rules import RulesLike
from easthaven_env.rendering.viewer import RENDER_FPS, RENDER_MODES, Viewer


def make_info(mask: Masks, illegal: Any, won: Any) -> dict[str, Any]:
    """The `info` of one game or of a batch."""
    return {"action_mask": mask, "illegal_action": illegal, "is_success": won}


def shows_win(obs: Observation) -> Any:
    """Whether observations show a won game, as a start from a position can."""
    return views(obs).foundations.sum(axis=-1) == 52


class EasthavenEnv(gymnasium.Env[Observation, SupportsIndex]):
    """Easthaven solitaire. Arguments, observation, rewards and endings: docs/environment.md.

    `gymnasium.make` adds the step limit.
    """

    metadata = {"render_modes": RENDER_MODES, "render_fps": RENDER_FPS}  # noqa: RUF012

    def __init__(
        self,
        rules: RulesLike = "standard",
        allow_repeats: bool = False,
        reveal: bool = False,
        reward: RewardLike = "shaped",
        on_illegal: str = "ignore",
        deals: DealsLike | None = None,
        render_mode: str | None = None,
    ) -> None:
        self._batch = Batch(
            1,
            DISABLED,
            rules=rules,
            allow_repeats=allow_repeats,
            reveal=reveal,
            reward=reward,
            on_illegal=on_illegal,
            deals=deals,
            max_episode_steps=None,
        )
        self._viewer = Viewer(self._batch, render_mode)
        self._action = np.zeros(1, np.int64)
        self.rules = self._batch.rules
        self.render_mode = render_mode
        self.metadata = dict(self.metadata)  # Gymnasium 1.2's vector envs write into it.
        self.observation_space: Any = observation_space()
        self.action_space: Any = gymnasium.spaces.Discrete(ACTIONS)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        obs, masks = self._batch.reset([seed], [options])
        super().reset(seed=None if seed is None else seed_number(seed))
        if self.render_mode == "human":
            self.render()
        return obs[0], make_info(masks[0], False, bool(shows_win(obs[0])))

    def step(self, action: SupportsIndex) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        kind = type(action)
        if not ((kind is int or kind is np.int64) and 0 <= action < ACTIONS):  # type: ignore[operator]
            action = whole_number("action", action, 0, ACTIONS - 1)
        self._action[0] = action
        obs, masks, rewards, flags, _, _ = self._batch.step(self._action)
        (terminated,), _, (illegal,), (won,) = flags.tolist()
        if self.render_mode == "human":
            self.render()
        return obs[0], rewards.item(), terminated, False, make_info(masks[0], illegal, won)

    def action_masks(self) -> NDArray[np.bool_]:
        """The allowed actions, as sb3-contrib asks for them."""
        return self._batch.masks()[0]

    def position(self, reveal: bool = False) -> Position:
        """The current position. `reveal=True` names the hidden cards: not for fair agents."""
        return self._batch.position(0, reveal)

    def render(self) -> Any:
        return self._viewer.render()[0]

    def close(self) -> None:
        self._viewer.close()
