"""What the three environments have in common: arguments as attributes, and a batch's games."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from enum import Enum
from typing import Any

import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.spaces import Discrete
from numpy.typing import NDArray

from easthaven_env._util.checks import brief, one_of
from easthaven_env.batch.batch import Batch, Masks
from easthaven_env.batch.dealer import Dealer
from easthaven_env.engine.table import ACTIONS
from easthaven_env.errors import EasthavenError
from easthaven_env.game.deals import DealsLike
from easthaven_env.game.games import Games
from easthaven_env.game.observation import Observation, observation_space, views
from easthaven_env.game.position import Position
from easthaven_env.game.rules import Rules
from easthaven_env.rendering.viewer import RENDER_FPS, RENDER_MODES, Viewer

METADATA: dict[str, Any] = {"render_modes": RENDER_MODES, "render_fps": RENDER_FPS}


def make_info(mask: Masks, illegal: Any, won: Any) -> dict[str, Any]:
    """The `info` of one game or of a batch."""
    return {"action_mask": mask, "illegal_action": illegal, "is_success": won}


def shows_win(obs: Observation) -> Any:
    """Whether observations show a won game, as a start from a position can."""
    return views(obs).foundations.sum(axis=-1) == 52


def fixed(name: str, read: Any = None) -> Any:
    """An argument that can be read, and refuses another value."""

    def get(env: Any) -> Any:
        return read(env) if read else getattr(env._batch, name)

    def refuse(env: Any, value: Any) -> None:
        if not hasattr(env, "_viewer"):  # Set by a subclass before the constructor, which decides.
            return
        if not _same(Rules.of(value) if name == "rules" else value, get(env)):
            raise EasthavenError(f"{name} is fixed when the environment is made")

    return property(get, refuse, doc=f"The `{name}` that it was made with. It cannot be changed.")


def of_steps(name: str) -> Any:
    """An argument that takes effect at the next step."""

    def get(env: Any) -> Any:
        value = getattr(env._batch, name)
        return dict(value) if isinstance(value, dict) else value

    def change(env: Any, value: Any) -> None:
        names = "reward", "on_illegal", "max_episode_steps"
        env._batch.configure(**{each: getattr(env._batch, each) for each in names} | {name: value})

    return property(
        get, change, doc=f"The argument `{name}`. A new value holds from the next step."
    )


def of_deals(name: str) -> Any:
    """An argument that takes effect at each game's next reset."""

    def change(env: Any, value: Any) -> None:
        dealer = env._batch.dealer
        names = "deals", "deal_order", "deal_weights", "share_deals", "level"
        arguments = {each: getattr(dealer, each) for each in names}
        if name == "deals" or (name == "deal_order" and not _same(value, "random")):
            arguments["deal_weights"] = None
        env._batch.set_dealer(Dealer(**arguments | {name: value}, earlier=dealer))

    doc = f"The argument `{name}`. A new value holds from each game's next reset."
    return property(lambda env: getattr(env._batch.dealer, name), change, doc=doc)


class _Shadowable:
    """Reads like a property, until the instance is given a value of its own."""

    def __init__(self, real: property) -> None:
        self.real = real

    def __get__(self, env: Any, kind: type | None = None) -> Any:
        return self.real.__get__(env, kind)


class Members:
    """The attributes of every environment. Each can be assigned, or says that it is fixed."""

    _batch: Batch
    _viewer: Viewer
    _spec: Any = None

    rules = fixed("rules")
    allow_repeats = fixed("allow_repeats")
    reveal = fixed("reveal")
    level = fixed("level")
    report_deal = fixed("report_deal")
    reward = of_steps("reward")
    on_illegal = of_steps("on_illegal")
    deals = of_deals("deals")
    deal_order = of_deals("deal_order")
    deal_weights = of_deals("deal_weights")
    share_deals = of_deals("share_deals")

    def __init_subclass__(cls, **kwargs: Any) -> None:
        """A user's subclass may keep a `self.reward` or `self.deals` of its own."""
        super().__init_subclass__(**kwargs)
        if not cls.__module__.startswith("easthaven_env."):
            for name in _SHARED_SETTINGS - _READ_BY_LIBRARIES | {"copy", "full_infos"}:
                member = getattr(cls, name, None)
                if isinstance(member, property) and _is_ours(member):
                    setattr(cls, name, _Shadowable(member))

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
        earlier = self._batch.dealer
        order = earlier.deal_order if deal_order is None else deal_order
        share = earlier.share_deals if share_deals is None else share_deals
        self._batch.set_dealer(Dealer(deals, order, deal_weights, share, earlier.level, earlier))

    @property
    def render_mode(self) -> Any:
        """`"ansi"`, `"rgb_array"`, `"human"` or `None`. A new value holds from the next render."""
        return self._viewer.mode

    @render_mode.setter
    def render_mode(self, mode: str | None) -> None:
        if hasattr(self, "_viewer"):  # Before that, the constructor decides.
            self._viewer.mode = None if mode is None else one_of("render_mode", mode, RENDER_MODES)

    @property
    def spec(self) -> Any:
        """Gymnasium's record of how it was made, with every argument in a form that JSON holds."""
        return self._spec

    @spec.setter
    def spec(self, spec: Any) -> None:
        if isinstance(spec, EnvSpec):
            kwargs = {name: self._plain(name, value) for name, value in spec.kwargs.items()}
            if any(kwargs[name] is not value for name, value in spec.kwargs.items()):
                spec = replace(spec, kwargs=kwargs)
        self._spec = spec

    def _plain(self, name: str, value: Any) -> Any:
        if name == "deals" and isinstance(value, range) and value.step == 1:
            return f"{value[0]}-{value[-1]}"  # Gymnasium's wrappers each copy the spec.
        member = getattr(type(self), name, None)
        if isinstance(member, property):
            try:
                json.dumps(value)
            except TypeError:
                return _to_json(member.__get__(self))
        return value


def _is_ours(member: property) -> bool:
    return getattr(member.fget, "__module__", "").startswith("easthaven_env.")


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


class BatchMembers(Members):
    """What the two batched environments add."""

    _own: dict[tuple[str, int], Any]
    """The users' own attributes of each game."""

    num_envs = fixed("num_envs", lambda env: env._batch.size)
    num_threads = fixed("num_threads")
    max_episode_steps = of_steps("max_episode_steps")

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
        if name in _SHARED_SETTINGS:
            if len(set(games)) < self.num_envs or not all(_same(v, values[0]) for v in values):
                raise EasthavenError(
                    f"the games of a batch share one {name}, so set it for all of them at once"
                    + ", or call set_deals()" * name.startswith("deal")
                )
            getattr(BatchMembers, name).__set__(self, values[0])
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


_SHARED_SETTINGS = {
    name
    for kind in (Members, BatchMembers)
    for name, member in vars(kind).items()
    if isinstance(member, property) and name != "spec"
}
_READ_BY_LIBRARIES = {"num_envs", "render_mode"}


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
        if name in _SHARED_SETTINGS:
            return getattr(BatchMembers, name).__get__(self._env)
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
        return observation_space()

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
        return self._env._viewer.render([self._row])[0]

    def has_wrapper_attr(self, name: str) -> bool:
        return hasattr(self, name)

    def get_wrapper_attr(self, name: str) -> Any:
        return getattr(self, name)

    def set_wrapper_attr(self, name: str, value: Any, *, force: bool = True) -> bool:
        if force or hasattr(self, name):
            setattr(self, name, value)
            return True
        return False
