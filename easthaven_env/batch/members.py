"""What the three environments have in common: arguments as attributes, and a batch's games."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from enum import Enum
from typing import Any

import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.spaces import Box, Discrete
from numpy.typing import NDArray

from easthaven_env._util.checks import brief
from easthaven_env.batch.batch import Batch, Masks
from easthaven_env.batch.config import CHANGEABLE, BatchConfig, Config, checked
from easthaven_env.engine.table import ACTIONS
from easthaven_env.errors import EasthavenError
from easthaven_env.game.deals import DealsLike
from easthaven_env.game.games import Games
from easthaven_env.game.observation import Observation, observation_space, views
from easthaven_env.game.position import Position
from easthaven_env.game.rules import Rules
from easthaven_env.game.tasks import Task
from easthaven_env.rendering.viewer import RENDER_FPS, RENDER_MODES, Viewer

METADATA: dict[str, Any] = {"render_modes": RENDER_MODES, "render_fps": RENDER_FPS}
_SHARED = {field.name for field in fields(BatchConfig)}  # By all the games of a batch.


def make_info(mask: Masks, illegal: Any, won: Any) -> dict[str, Any]:
    """The `info` of one game or of a batch."""
    return {"action_mask": mask, "illegal_action": illegal, "is_success": won}


def shows_win(obs: Observation) -> Any:
    """Whether observations show a won game, as a start from a position can."""
    return views(obs).foundations.sum(axis=-1) == 52


class Members(Config):
    """Builds an env's batch from its arguments, and keeps the two the same."""

    spec: Any = None
    """Gymnasium's record of how it was made, if it was made by id."""
    _batch: Batch
    _viewer: Viewer
    _space: Box

    def _build(self, autoreset: int, copy: bool = True, **more: Any) -> None:
        arguments = {f.name: checked(f.name, getattr(self, f.name)) for f in fields(self)}
        vars(self).update(arguments)
        shared = {name: value for name, value in arguments.items() if name in _SHARED}
        batch = Batch(BatchConfig(**shared, **more), autoreset, copy)
        self._viewer, self._space = Viewer(batch.scene, batch.size), observation_space()
        self._batch = batch
        self._configure()

    def _configure(self, **changes: Any) -> None:
        self._batch.configure(**changes)
        config = self._batch.config
        vars(self).update({n: v for n, v in vars(config).items() if n in self.__dataclass_fields__})
        # A Stable-Baselines3 model is saved with its env's space, and so can know its task.
        task = vars(self._space).setdefault("easthaven_task", {})
        level = self._batch.dealer.highest_level
        task |= Task(Rules.of(config.rules), level, config.reveal, config.allow_repeats).arguments()

    def __setattr__(self, name: str, value: Any) -> None:
        field = self.__dataclass_fields__.get(name)
        if field is None:
            super().__setattr__(name, self._plain_spec(value) if name == "spec" else value)
        elif "_batch" not in vars(self):
            if value is not field.default:  # A default leaves what a subclass has set before.
                vars(self)[name] = value
        elif name not in CHANGEABLE:
            if not _same(checked(name, value), getattr(self, name)):
                raise EasthavenError(f"{name} is fixed when the environment is made")
        elif name not in _SHARED:
            vars(self)[name] = checked(name, value)
        elif name == "deals" or (name == "deal_order" and not _same(value, "random")):
            self._configure(**{name: value}, deal_weights=None)
        else:
            self._configure(**{name: value})

    def set_deals(
        self,
        deals: DealsLike | None,
        deal_order: str | None = None,
        deal_weights: Sequence[float] | NDArray[Any] | None = None,
        share_deals: bool | None = None,
    ) -> None:
        """Change the deals, from each game's next reset on, autoresets included.

        Games that are under way go on as they were. A list starts from its beginning.

        Args:
            deals: A set of deals, `"train"`, or `None` for the seeded sequence of all deals. Those
                whose names have no level are played at the env's own.
            deal_order: `"listed"` or `"random"`. `None` keeps the order as it is.
            deal_weights: Under `"random"`, the odds of each deal of the set. `None` is even odds.
            share_deals: Whether a batch's games divide the listed deals. `None` keeps it as it is.

        Raises:
            EasthavenError: An argument is bad. Nothing has changed.

        Example:
            ```python
            envs.unwrapped.set_deals([3, 14, 15], "random", deal_weights=[1, 1, 8])
            ```
        """
        order = self.deal_order if deal_order is None else deal_order
        share = self.share_deals if share_deals is None else share_deals
        self._configure(deals=deals, deal_order=order, deal_weights=deal_weights, share_deals=share)

    def _plain_spec(self, spec: Any) -> Any:
        """Gymnasium's record of how it was made, with every argument in a form that JSON holds."""
        if not isinstance(spec, EnvSpec):
            return spec
        kwargs = {name: self._plain(name, value) for name, value in spec.kwargs.items()}
        is_plain = all(kwargs[name] is value for name, value in spec.kwargs.items())
        return spec if is_plain else replace(spec, kwargs=kwargs)

    def _plain(self, name: str, value: Any) -> Any:
        if name == "deals" and isinstance(value, range) and value.step == 1:
            return f"{value[0]}-{value[-1]}"  # Gymnasium's wrappers each copy the spec.
        try:
            json.dumps(value)
        except TypeError:
            return _to_json(getattr(self, name)) if name in self.__dataclass_fields__ else value
        return value


def _to_json(value: Any) -> Any:
    if isinstance(value, Rules):
        return value.name
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, Mapping):
        return {key: float(weight) for key, weight in value.items()}
    if isinstance(value, np.ndarray):
        return value.tolist()
    return list(value) if isinstance(value, tuple) else value


def _same(first: Any, second: Any) -> bool:
    if isinstance(first, np.ndarray) or isinstance(second, np.ndarray):
        return first is second or np.array_equal(first, second)
    return first is second or bool(first == second)


def check_generator(value: Any) -> None:
    if not isinstance(value, np.random.Generator | np.random.RandomState):
        raise EasthavenError(
            f"np_random must come from numpy.random.default_rng(), not {brief(value)}"
        )


class _NotOfOneGame(EasthavenError, AttributeError):
    """Also an AttributeError, since `has_attr` relies on that."""


class BatchMembers(Members, BatchConfig):
    """What the two batched environments add."""

    _own: dict[tuple[str, int], Any]
    """The users' own attributes of each game."""

    def action_masks(self) -> NDArray[np.bool_]:
        """The allowed actions of every game: a new `bool` array of shape (num_envs, 418)."""
        return self._batch.masks()

    def get_state(self) -> Games:
        """A copy of the games as they stand, hidden cards included.

        Returns:
            A `Games`, with each game's history for the ban on repeats, step count and future deals.

        Raises:
            gymnasium.error.ResetNeeded: There has been no reset.
        """
        return self._batch.get_state()

    def _set_each(self, name: str, values: Sequence[Any], games: Sequence[int]) -> None:
        """Assign an attribute of some games, as a list of single environments would."""
        if name in _SHARED:
            if len(set(games)) < self.num_envs or not all(_same(v, values[0]) for v in values):
                raise EasthavenError(
                    f"the games of a batch share one {name}, so set it for all of them at once"
                    + ", or call set_deals()" * name.startswith("deal")
                )
            setattr(self, name, values[0])
        elif name.startswith("np_random"):
            raise EasthavenError(f"one game of a batch has no {name}; seed the batch instead")
        elif hasattr(OneGame, name) or hasattr(type(self), name):
            raise EasthavenError(f"{name} is fixed when the environment is made")
        else:
            self._own |= {(name, game): value for game, value in zip(games, values, strict=True)}

    def _call_each(self, name: str, games: Sequence[int], args: Any, kwargs: Any) -> list[Any]:
        if name == "set_deals" and len(set(games)) == self.num_envs:
            self.set_deals(*args, **kwargs)
            return [None] * len(games)
        if name == "set_wrapper_attr" and len(args) == 2 and not kwargs:
            self._set_each(args[0], [args[1]] * len(games), games)
            return [True] * len(games)
        members = (getattr(OneGame(self, game), name) for game in games)
        return [member(*args, **kwargs) if callable(member) else member for member in members]


class OneGame:
    """One game of a batch, standing in for the single environment that other batches hold."""

    _env: BatchMembers
    _row: int
    metadata = METADATA
    spec = None

    def __init__(self, env: BatchMembers, row: int) -> None:
        self.__dict__.update(_env=env, _row=row)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        if name in _SHARED:
            return getattr(self._env, name)
        if (name, self._row) in self._env._own:
            return self._env._own[name, self._row]
        if name.startswith("np_random"):
            raise _NotOfOneGame(f"one game of a batch has no {name}; seed the batch instead")
        if hasattr(self._env, name):
            raise _NotOfOneGame(f"one game of a batch has no {name}; use the batch's own {name}")
        raise AttributeError(f"the environment has no attribute {name!r}")

    def __setattr__(self, name: str, value: Any) -> None:
        self._env._set_each(name, [value], [self._row])

    @property
    def unwrapped(self) -> "OneGame":
        return self

    @property
    def observation_space(self) -> Any:
        return self._env._space

    @property
    def action_space(self) -> Any:
        return Discrete(ACTIONS)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Observation, Any]:
        obs, masks = self._env._batch.reset_one(self._row, seed, options)
        return obs[0], make_info(masks[0], False, bool(shows_win(obs[0])))

    def action_masks(self) -> NDArray[np.bool_]:
        return self._env._batch.masks(slice(self._row, self._row + 1))[0]

    def position(self, reveal: bool = False) -> Position:
        return self._env._batch.position(self._row, reveal)

    def render(self) -> Any:
        return self._env._viewer.render(self._env.render_mode, [self._row])[0]

    def has_wrapper_attr(self, name: str) -> bool:
        return hasattr(self, name)

    def get_wrapper_attr(self, name: str) -> Any:
        return getattr(self, name)

    def set_wrapper_attr(self, name: str, value: Any, *, force: bool = True) -> bool:
        if force or hasattr(self, name):
            setattr(self, name, value)
            return True
        return False
