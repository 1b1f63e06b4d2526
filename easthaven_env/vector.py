"""The native Gymnasium vector environment."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import NDArray

from easthaven_env._util.checks import as_array, brief
from easthaven_env.batch.batch import Masks
from easthaven_env.batch.config import checked
from easthaven_env.batch.members import (
    METADATA,
    BatchMembers,
    check_generator,
    make_info,
    shows_win,
)
from easthaven_env.engine import lanes
from easthaven_env.engine.table import ACTIONS
from easthaven_env.errors import EasthavenError
from easthaven_env.game.games import Games
from easthaven_env.game.observation import Observation
from easthaven_env.game.settings import check_actions, is_list

__all__ = ["EasthavenVectorEnv"]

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


def _final_infos(obs: Observation, masks: Masks, flags: Flags, ended: Flags) -> dict[str, Any]:
    final_obs = np.empty(len(ended), object)
    for index, row in zip(np.flatnonzero(ended).tolist(), obs[ended], strict=True):
        final_obs[index] = row
    masks[~ended] = 0
    return {
        "final_obs": final_obs,
        "_final_obs": ended.copy(),
        "final_info": _infos(masks, flags[lanes.ILLEGAL] & ended, flags[lanes.WON] & ended, ended),
        "_final_info": ended.copy(),
    }


@dataclass(eq=False, repr=False, kw_only=True)
class EasthavenVectorEnv(BatchMembers, VectorEnv):
    """Many games with the interface of `SyncVectorEnv`, stepped by one compiled call.

    `gymnasium.make_vec` builds it. Its arguments are attributes, as in `EasthavenEnv`, and
    `max_episode_steps` can be assigned too. `call`, `get_attr` and `set_attr` reach each game as if
    it were a single env, except that one game cannot `step` alone and has no `np_random`.

    Args:
        num_envs: The number of games, up to 1,048,576. The next arguments are those of
            `EasthavenEnv`.
        share_deals: Game `i` plays the entries `i`, `i + num_envs` and so on of a listed set. With
            `False`, each plays it all.
        max_episode_steps: The step limit. -1 is none, and `None` is 500.
        num_threads: At most this many threads, each with 512 games or more.
        autoreset_mode: An `AutoresetMode` or its value.
        copy: `False` is faster. A step's observations are then a read-only view of the games, and
            they and its masks hold only until the next step, reset or `set_state`.

    Raises:
        EasthavenError: An argument is bad.

    Example:
        ```python
        envs = gymnasium.make_vec("easthaven_env:Easthaven-v0", 1024, deals="train")
        obs, info = envs.reset(seed=0)
        actions = sample_actions(info["action_mask"], numpy.random.default_rng(0))
        obs, rewards, terminated, truncated, info = envs.step(actions)
        ```
    """

    autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP
    """When a game that has ended is replaced. Fixed."""
    copy: bool = True
    """Whether a step's observations and masks are the caller's own. Fixed."""

    def __post_init__(self) -> None:
        # TorchRL reads the attribute, Gymnasium the metadata.
        mode = checked("autoreset_mode", self.autoreset_mode)
        self._build(_MODES[mode], checked("copy", self.copy))
        self._own = {}
        self.metadata = METADATA | {"autoreset_mode": mode}
        self.single_observation_space = self._space
        self.single_action_space = Discrete(ACTIONS)
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self._everyone = np.ones(self.num_envs, np.bool_)
        present: Any = np.broadcast_to(self._everyone, self.num_envs)  # Read-only.
        self._presence = {f"_{key}": present for key in make_info(present, present, present)}

    def reset(
        self,
        *,
        seed: int | Sequence[int | None] | None = None,
        options: dict[str, Any] | None = None,
    ) -> tuple[Observation, dict[str, Any]]:
        """Start new games.

        Args:
            seed: A whole number, or a list with one or `None` for each game. With `deals=None`,
                game `i` starts from deal `seed + i`. Its later deals, like those of `"train"` and
                of random order, are unrelated to any other seed's. In a listed set, 0 starts at
                the first deal and other seeds at unrelated places.
            options: One of `deal`, `layout` and `position`, for every game that is reset.
                `reset_mask`, a bool array of shape (num_envs,), resets only some.

        Returns:
            Observations of shape (num_envs, 438), and `info`, a dict of arrays.

        Raises:
            EasthavenError: A seed or an option is bad. The games go on as they were.
        """
        batch, size, chosen = self._batch, self.num_envs, self._everyone
        if not isinstance(options, Mapping | None):
            raise EasthavenError(f"options must be a dict, not {brief(options)}")
        if options is not None and "reset_mask" in options:
            options = dict(options)  # Wrappers read the caller's dict after us.
            chosen = as_array("reset_mask", options.pop("reset_mask"))
            if chosen.shape != (size,) or chosen.dtype != np.bool_:
                raise EasthavenError(f"reset_mask must be a bool array of shape ({size},)")
        rows = np.flatnonzero(chosen)
        if len(rows) < size:
            batch.require_started()
        obs, masks = batch.reset(seed, options, rows)
        if seed is not None and not is_list(seed):
            super().reset(seed=int(seed))  # type: ignore[arg-type]
        won = np.zeros(size, np.bool_)
        won[rows] = shows_win(obs)
        if len(rows) < size:
            fresh, masks = masks, np.zeros((size, ACTIONS), np.int8)
            obs, masks[rows] = batch.observations(), fresh
        if self.render_mode == "human":
            self.render()
        return obs, _infos(masks, np.zeros(size, np.bool_), won, chosen)

    def step(
        self, actions: Any
    ) -> tuple[Observation, NDArray[np.float64], Flags, Flags, dict[str, Any]]:
        """Take one action in each game: whole numbers from 0 to 417, shape (num_envs,).

        Returns:
            Observations, rewards, `terminated`, `truncated` and `info`, each with a row a game.

        Raises:
            EasthavenError: The actions are bad. No game has changed.
            gymnasium.error.ResetNeeded: There has been no reset, or autoreset is disabled and a
                game has ended.
        """
        batch = self._batch
        obs, masks, rewards, flags, final_obs, final_masks = batch.step(
            check_actions(actions, batch.size)
        )
        terminated, truncated, illegal, won = flags[0], flags[1], flags[2], flags[3]
        if batch.copy:
            infos = last = _infos(masks, illegal, won, self._everyone)
        else:
            infos = last = make_info(masks, illegal, won) | self._presence
        if len(final_obs) or self.report_deal:
            ended = terminated | truncated
            if np.count_nonzero(ended):
                if len(final_obs):
                    infos |= _final_infos(final_obs, final_masks, flags, ended)
                    last = infos["final_info"]
                    illegal &= ~ended
                    won[ended] = shows_win(obs[ended])
                if self.report_deal:
                    last["deal"], last["_deal"] = batch.ended_deals(ended), ended
        if self.render_mode == "human":
            self.render()
        return obs, rewards, terminated, truncated, infos

    def set_state(self, games: Games) -> tuple[Observation, dict[str, Any]]:
        """Go on from these games, in place of the present ones. `games` is not changed.

        Args:
            games: `num_envs` games with this env's `rules` and `allow_repeats`. A game keeps its
                future deals only if it is restored at the same index. An env that resets in the
                same step refuses a game that has ended.

        Returns:
            Observations and `info`, as from `reset`.

        Raises:
            EasthavenError: The games do not fit. The present ones go on as they were.
        """
        self._batch.set_state(games)
        masks, illegal = self._batch.masks().view(np.int8), np.zeros(self.num_envs, np.bool_)
        return self._batch.observations(), _infos(masks, illegal, games.won, self._everyone)

    def call(self, name: str, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Call a method of each game, or read an attribute, as `SyncVectorEnv.call` does.

        Raises:
            AttributeError: A game has no such member. If the batch has one, the message says so.
        """
        if name == "action_masks":
            return tuple(self.action_masks(*args, **kwargs))
        return tuple(self._call_each(name, range(self.num_envs), args, kwargs))

    def get_attr(self, name: str) -> tuple[Any, ...]:
        """An attribute of each game. As in `SyncVectorEnv`, a method is called."""
        return self.call(name)

    def set_attr(self, name: str, values: Any) -> None:
        """Assign an attribute of each game: one value for all, or a list or tuple with one each.

        Raises:
            EasthavenError: The attribute is fixed, or is one of the env's arguments, which all
                games share, and the values differ. `set_deals` takes a list of deals.
        """
        if not isinstance(values, list | tuple):
            values = [values] * self.num_envs
        if len(values) != self.num_envs:
            raise EasthavenError(
                f"a list of values must have {self.num_envs} entries, one a game, not {len(values)}"
                + "; set_deals() takes a list of deals" * name.startswith("deal")
            )
        self._set_each(name, values, range(self.num_envs))

    def render(self) -> tuple[Any, ...]:
        """For each game, text under `"ansi"`, a picture under `"rgb_array"`, or `None`."""
        return self._viewer.render(self.render_mode)

    def close_extras(self, **kwargs: Any) -> None:
        """Close the window and end the threads. `close` calls this."""
        if hasattr(self, "_batch"):  # Gymnasium also closes an env whose constructor raised.
            self._viewer.close()
            self._batch.close()

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "np_random":
            check_generator(value)
            self._batch.draw_streams(value.bytes)
        super().__setattr__(name, value)
