"""A fair tree search with mctx, guided by the network of jax_ppo.py. Needs the `jax` extra."""

import argparse
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import mctx
import numpy as np
from jax import Array

import easthaven_env
import easthaven_env.jax
import jax_ppo

ENV = easthaven_env.jax.make()
REDRAWS = 4
CHOICES = 8  # The tree keeps a position's likeliest actions. With all 418 it is far slower.


def appraise(params: Any, states: Any) -> tuple[Array, Array, Any]:
    """The logits of each game's likeliest actions, its value, and the node that the tree keeps."""
    logits, values = jax_ppo.network(params, states.observation, states.legal_action_mask)
    logits, actions = jax.lax.top_k(logits, CHOICES)
    return logits, jnp.where(states.terminated | states.truncated, 0, values), (states, actions)


def expand(params: Any, key: Array, choices: Array, nodes: Any) -> tuple[Any, Any]:
    states, actions = nodes
    states = jax.vmap(ENV.step)(states, actions[np.arange(len(choices)), choices])
    logits, values, nodes = appraise(params, states)
    discounts = jnp.full_like(values, jax_ppo.GAMMA)  # A finished game goes on earning 0.
    output = mctx.RecurrentFnOutput(
        reward=states.rewards[:, 0], discount=discounts, prior_logits=logits, value=values
    )
    return output, nodes


def search(simulations: int, params: Any, observations: Array, masks: Array, key: Array) -> Array:
    """Search several guesses at the hidden cards, and take the action that does best on average."""
    logits, values, (_, actions) = appraise(params, ENV.from_observations(observations, key, masks))

    def search_one_guess(key: Array) -> Array:
        keys = jax.random.split(key)
        guesses = ENV.from_observations(observations, keys[1], masks)
        root = mctx.RootFnOutput(prior_logits=logits, value=values, embedding=(guesses, actions))
        return mctx.gumbel_muzero_policy(
            params,
            keys[0],
            root,
            expand,
            simulations,
            invalid_actions=logits < -1e8,
            qtransform=partial(
                mctx.qtransform_completed_by_mix_value, rescale_values=False, value_scale=1.0
            ),
            max_num_considered_actions=4,
            gumbel_scale=0.0,
        ).action_weights

    weights = jax.lax.map(search_one_guess, jax.random.split(key, REDRAWS)).mean(axis=0)
    return actions[np.arange(len(values)), weights.argmax(axis=1)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--simulations", type=int, default=16, help="for each guess")
    settings, args = jax_ppo.read_arguments(parser, "2000000-2000199")
    params, _ = jax_ppo.train(settings)

    policies = {
        "search": easthaven_env.jax.as_policy(partial(search, args.simulations, params), seed=0),
        "PPO": jax_ppo.likeliest(params),
    }
    reports = [
        easthaven_env.evaluate(policy, args.deals, name=name) for name, policy in policies.items()
    ]
    for report in reports:
        print(report)
        print(f"  {report.foundation_cards:.1f} foundation cards, {report.illegal_moves} illegal")
    print(easthaven_env.compare(*reports))


if __name__ == "__main__":
    main()
