"""Play the compiled env and the JAX env side by side, and stop at the first difference."""

from collections import Counter
from dataclasses import replace
from functools import partial
from typing import Any

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np

import easthaven_agents
import easthaven_env.jax
from easthaven_env import ACTIONS, DEAL, ENV_ID, Rules, sample_actions, views
from easthaven_env.engine.table import DESTINATIONS, TO_FOUNDATION
from easthaven_env.game.deals import DealsLike

WANDERING = 0.9  # The share of a wanderer's moves that are idle, once the stock is empty.
_BETWEEN_COLUMNS = (np.arange(ACTIONS) % DESTINATIONS != TO_FOUNDATION) & (
    np.arange(ACTIONS) < DEAL
)


class DifferenceError(AssertionError):
    """The two envs disagree."""


def _actions(style: str, greedy: Any, obs: Any, masks: Any, rng: np.random.Generator) -> Any:
    """`sloppy` is `greedy` with some random and masked actions. `wanderer` tests the repeat ban."""
    if style == "random":
        return sample_actions(masks, rng)
    actions = greedy(obs, masks)
    if style == "sloppy":
        luck = rng.random(len(actions))
        actions = np.where(luck < 0.15, sample_actions(masks, rng), actions)
        return np.where(luck < 0.03, rng.integers(ACTIONS, size=len(actions)), actions)
    if style == "wanderer":
        idle = masks & _BETWEEN_COLUMNS
        wanders = idle.any(axis=1) & (views(obs).stock == 0) & (rng.random(len(obs)) < WANDERING)
        return np.where(
            wanders, sample_actions(np.where(wanders[:, None], idle, masks), rng), actions
        )
    return actions


@partial(jax.jit, static_argnums=0)
def _step(env: Any, starts: Any, states: Any, rows: Any, actions: Any) -> tuple[Any, Any]:
    """As under Gymnasium's next-step autoreset, with `share_deals`."""
    ended = states.terminated | states.truncated
    rows = (rows + len(rows) * ended) % len(starts.terminated)
    fresh = jax.tree.map(lambda part: part[rows], starts)
    states = jax.vmap(env.step)(states, actions)
    return jax.tree.map(partial(jax.vmap(jnp.where), ended), fresh, states), rows


def play_both(
    deals: DealsLike, games: int, steps: int, style: str, seed: int, **arguments: Any
) -> Counter[str]:
    """Compare `games` games at once for at least `steps` steps in all, and count what happened.

    Raises:
        DifferenceError: The envs differ in something that they return.
    """
    compiled = gym.make_vec(ENV_ID, games, deals=deals, share_deals=True, **arguments)
    env = easthaven_env.jax.make(**arguments)
    starts = env.from_deals(deals)
    env = replace(env, rules=Rules())  # A state carries its rules, so one compiled step serves all.
    rows = np.arange(games, dtype=np.int32) % len(starts.terminated)
    states = jax.tree.map(lambda part: part[rows], starts)
    greedy, rng = easthaven_agents.load("greedy"), np.random.default_rng(seed)

    obs, info = compiled.reset(seed=0)
    rewards, terminated, truncated = np.zeros(games), np.zeros(games, bool), np.zeros(games, bool)
    counts: Counter[str] = Counter()
    while True:
        masks = info["action_mask"].view(np.bool_)
        expected = {
            "observation": obs,
            "legal_action_mask": masks,
            "rewards": rewards.astype(np.float32)[:, None],
            "terminated": terminated,
            "truncated": truncated,
            "illegal_action": info["illegal_action"],
            "is_success": info["is_success"],
        }
        for name, found in jax.device_get(
            {name: getattr(states, name) for name in expected}
        ).items():
            if not np.array_equal(found, expected[name]):
                game = np.argwhere(found != expected[name])[0, 0]
                raise DifferenceError(
                    f"{name} differs on entry {rows[game]} of the deals, at step "
                    f"{states.step_count[game]}, with {style} play and {arguments}"
                )
        if counts["steps"] >= steps:
            return counts
        live = ~(terminated | truncated)
        actions = _actions(style, greedy, obs, masks, rng)
        states, rows = _step(env, starts, states, rows, actions.astype(np.int32))
        obs, rewards, terminated, truncated, info = compiled.step(actions)
        events = {
            "steps": live,
            "games": terminated | truncated,
            "wins": terminated & info["is_success"],
            "truncated": truncated,
            "masked_actions": info["illegal_action"],
        }
        counts.update({name: int(flags.sum()) for name, flags in events.items()})
