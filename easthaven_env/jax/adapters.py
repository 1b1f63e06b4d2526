"""What goes around the JAX env: autoreset, a sampler, gymnax's interface and `evaluate`'s."""

import dataclasses
import secrets
from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from easthaven_env._util.checks import brief, require, seed_number, switch
from easthaven_env.engine.table import ACTIONS, DEAL, RESIGN
from easthaven_env.errors import EasthavenError
from easthaven_env.evaluation.identity import settings_of
from easthaven_env.evaluation.policies import BuiltInPolicy, Policy
from easthaven_env.game.observation import observation_space
from easthaven_env.game.tasks import task_of
from easthaven_env.jax import table as t
from easthaven_env.jax.batching import on_cpu, usual_promotion, with_batch_form
from easthaven_env.jax.env import Env, State, checked_env, make


class Outcome(NamedTuple):
    """What a step led to, before any reset. The fields are those of `State`."""

    observation: Array
    legal_action_mask: Array
    rewards: Array
    terminated: Array
    truncated: Array
    illegal_action: Array
    is_success: Array
    step_count: Array


def auto_reset(env: Env) -> Callable[[State, ArrayLike, Array], tuple[State, Outcome]]:
    """Wrap `env.step` so that a game that ends gives way to a new deal in the same step.

    Args:
        env: What `make` returned.

    Returns:
        A pure function `(state, action, key) -> (state, outcome)` for one game. Go on from the new
        `state`, which is `env.init(key)` under the old game's rules if that game ended. Learn from
        `outcome`: it holds the reward, the endings, and the last observation for bootstrapping.

    Example:
        ```python
        step = jax.jit(jax.vmap(auto_reset(env)))
        states, outcomes = step(states, actions, jax.random.split(key, len(actions)))
        ```
    """
    return partial(_step_and_reset, checked_env(env))


@partial(jax.jit, static_argnums=0)
@usual_promotion()
def _step_and_reset(env: Env, state: State, action: ArrayLike, key: Array) -> tuple[State, Outcome]:
    state = env.step(state, action)
    outcome = Outcome(*(getattr(state, name) for name in Outcome._fields))
    # A new game needs no clean notes, only a length of 0, and they are half of a state's bytes.
    notes = state._history.notes
    return _with_notes(_renewer(env)(_with_notes(state, None), key), notes), outcome


def _with_notes(state: State, notes: Any) -> State:
    return state.replace(_history=state._history._replace(notes=notes))


def _renewer(env: Env) -> Callable[[State, Array], State]:
    """A function that replaces a game by a new one if it has ended."""

    def fresh(rules: Array, key: Array) -> State:
        return _with_notes(env._begin(t.lay_out(t.shuffled_deck(key), rules, env.level)), None)

    def renew(state: State, key: Array) -> State:
        choose = partial(jnp.where, state.terminated | state.truncated)
        return jax.tree.map(choose, fresh(state._table.rules, key), state)

    def any_ended(states: State) -> Array:
        return jnp.any(states.terminated | states.truncated)

    def renew_batch(states: State, keys: Array) -> State:
        """`vmap(renew)` would deal for every game. Random play ends one in 16 at each step."""

        def renew_some(states: State) -> State:
            ended = states.terminated | states.truncated
            (rows,) = jnp.nonzero(ended, size=len(ended) // 12 + 1, fill_value=len(ended))
            new = jax.vmap(fresh)(states._table.rules[rows], keys[rows])
            return jax.tree.map(lambda old, new: old.at[rows].set(new, mode="drop"), states, new)

        return jax.lax.while_loop(any_ended, renew_some, states)

    return with_batch_form(renew, renew_batch) if on_cpu() else renew


_WORD = 32


def _kth_bit(word: Array, rank: Array) -> Array:
    """The place of the set bit that has `rank` set bits below it, by halving."""
    place = jnp.zeros_like(word)
    for half in 16, 8, 4, 2, 1:
        below = jax.lax.population_count(word & (np.uint32(1) << place + np.uint32(half)) - 1)
        place += np.uint32(half) * (below <= rank)
    return place


@jax.jit
@usual_promotion()
def sample_actions(key: Array, masks: ArrayLike) -> Array:
    """Draw an allowed action for each game, with equal chances.

    On a CPU this is many times quicker than `jax.random.categorical` over 418 logits.

    Args:
        key: One JAX random key for the whole batch.
        masks: Shape `(..., 418)`, nonzero for the allowed actions.

    Returns:
        `int32` actions of shape `(...)`. A mask that allows nothing gives `resign`.

    Raises:
        EasthavenError: While tracing, if the masks have another shape.
    """
    allowed = jnp.asarray(masks) != 0
    if allowed.shape[-1:] != (ACTIONS,):
        raise EasthavenError(f"masks must have shape (..., {ACTIONS}), not {allowed.shape}")
    moves = allowed[..., :DEAL].reshape(*allowed.shape[:-1], DEAL // _WORD, _WORD)
    words = jnp.sum(moves << np.arange(_WORD, dtype=np.uint32), axis=-1, dtype=jnp.uint32)
    counts = jax.lax.population_count(words)
    ends = jnp.cumsum(counts, axis=-1, dtype=jnp.uint32)
    last, deals = ends[..., -1], allowed[..., DEAL]
    total = last + deals + allowed[..., RESIGN]
    rank = jax.random.bits(key, total.shape, jnp.uint32) % jnp.maximum(total, 1)
    passed = ends <= rank[..., None]
    index = jnp.sum(passed, axis=-1, dtype=jnp.uint32)
    word = jnp.take_along_axis(words, index[..., None], axis=-1, mode="clip")[..., 0]
    bit = _kth_bit(word, rank - jnp.sum(counts * passed, axis=-1, dtype=jnp.uint32))
    other = jnp.where(deals & (rank == last), DEAL, RESIGN)
    return jnp.where(rank < last, _WORD * index + bit, other).astype(jnp.int32)


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class _Params:
    """Static, because the step limit decides the state's shape."""

    max_steps_in_episode: int

    def replace(self, **changes: Any) -> "_Params":
        return dataclasses.replace(self, **changes)


class GymnaxEnv:
    """The JAX env behind gymnax's interface, for its wrappers and for code written against it.

    Only the two spaces need gymnax itself.

    Args:
        env: What `make` returned. The default is `make()`.
        split_done: `False` gives one `done` flag, as gymnax 0.0.9 does. `True` gives `terminated`
            and `truncated`, as gymnax 1.1 does.

    Attributes:
        name: `"Easthaven-v0"`.
        num_actions: 418.
        default_params: Holds `max_steps_in_episode`, which `replace` can change but not trace.

    Raises:
        EasthavenError: An argument is not valid.
    """

    name = "Easthaven-v0"
    num_actions = ACTIONS

    def __init__(self, env: Env | None = None, split_done: bool = False) -> None:
        self._env = make() if env is None else checked_env(env)
        self._split_done = switch("split_done", split_done)
        self.default_params = _Params(self._env.max_episode_steps)

    def _with(self, params: Any) -> Env:
        env, limit = self._env, (params or self.default_params).max_steps_in_episode
        return make(
            env.rules, env.allow_repeats, env.reveal, env.reward._asdict(), limit, env.level
        )

    def reset(self, key: Array, params: Any = None) -> tuple[Array, State]:
        """Start one game on a random deal. Returns `(observation, state)`.

        The mask is `state.legal_action_mask`.
        """
        state = self._with(params).init(key)
        return state.observation, state

    def step(
        self, key: Array, state: State, action: ArrayLike, params: Any = None
    ) -> tuple[Any, ...]:
        """Take one action in one game, and deal again from `key` if the game ends.

        Returns:
            `(observation, state, reward, done, info)`, or under `split_done` `(observation, state,
            reward, terminated, truncated, info)`. The observation, the state and
            `info["action_mask"]` are those to go on from. `info` also holds `final_observation`,
            `terminated`, `truncated`, `discount`, `illegal_action` and `is_success`, all from
            before any reset. `discount` is 0 if the game terminated, and otherwise 1.
        """
        state, outcome = auto_reset(self._with(params))(state, action, key)
        endings = outcome.terminated, outcome.truncated
        info = {
            "action_mask": state.legal_action_mask,
            "final_observation": outcome.observation,
            "terminated": outcome.terminated,
            "truncated": outcome.truncated,
            "discount": jnp.float32(~outcome.terminated),
            "illegal_action": outcome.illegal_action,
            "is_success": outcome.is_success,
        }
        done = endings if self._split_done else (jnp.logical_or(*endings),)
        return state.observation, state, outcome.rewards[0], *done, info

    def action_space(self, params: Any = None) -> Any:
        """Return gymnax's `Discrete(418)`."""
        return _spaces().Discrete(ACTIONS)

    def observation_space(self, params: Any = None) -> Any:
        """Return a gymnax `Box` of 438 `uint8` values, with the bounds of `Easthaven-v0`."""
        box = observation_space()
        return _spaces().Box(box.low, box.high, box.shape, jnp.uint8)


def _spaces() -> Any:
    return require("gymnax.environments.spaces", "gymnax")


_SIZES = 1, 4, 16, 64, 256, 1024


@cache
def _weights_version() -> Any:
    """Part of `jit`'s cache key. Without it, `jit` would reuse a trace that holds older weights."""
    return jax.make_user_context()


def as_policy(function: Callable[..., Any], seed: int | None = None) -> Policy:
    """Make a JAX function a policy that `evaluate` can score quickly.

    `evaluate` shows a policy fewer rows as games end, and `jit` would compile for each count. This
    pads every batch to a power of four, up to 1,024 rows at a time. A policy with memory always
    gets the same count, and needs no wrapping.

    It plays the weights that the function reads at the time, so it can be scored again after more
    training.

    Args:
        function: `(observations[B, 438], masks[B, 418]) -> actions[B]`, which is jitted here. Each
            row's action must not depend on the other rows.
        seed: If given, `function` gets a new random key as its third argument on every call.

    Returns:
        A policy that takes and returns NumPy arrays.

    Raises:
        EasthavenError: `function` is not callable, or the seed is not valid.

    Example:
        ```python
        def uniform(observations, masks, key):
            return sample_actions(key, masks)


        print(evaluate(as_policy(uniform, seed=0), "validation"))
        ```
    """
    if not callable(function):
        raise EasthavenError(f"as_policy needs a function, not {brief(function)}")
    return _Padded(function, None if seed is None else seed_number(seed))


class _Padded(BuiltInPolicy):
    def __init__(self, function: Callable[..., Any], seed: int | None) -> None:
        self.function, self.name = function, getattr(function, "__name__", "jax")
        self._rng = None if seed is None else np.random.default_rng(seed)
        self.task, self._version = task_of(function), 0

    def refresh(self) -> None:
        self._version = secrets.randbits(62)

    def __call__(self, observations: Any, masks: Any) -> Any:
        # `jit` keeps the weights that it has traced, so other weights must be another version.
        with _weights_version()((self._version, settings_of(self.function))):
            parts = (slice(first, first + _SIZES[-1]) for first in range(0, len(masks), _SIZES[-1]))
            return np.concatenate([self._choose(observations[p], masks[p]) for p in parts])

    def _choose(self, observations: Any, masks: Any) -> Any:
        count = len(masks)
        padded = next(size for size in _SIZES if size >= count)
        rows = np.arange(padded) % count
        keys = [] if self._rng is None else [jax.random.key(int(self._rng.integers(2**31)))]
        actions = np.asarray(jax.jit(self.function)(observations[rows], masks[rows], *keys))
        if actions.shape != (padded,):
            raise EasthavenError(f"the policy gave shape {actions.shape} for {padded} rows")
        return actions[:count]
