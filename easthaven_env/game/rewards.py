"""What each event of a game is worth."""

import json
from collections.abc import Mapping
from typing import NamedTuple

from easthaven_env._plumbing.checks import brief, one_of, real_number
from easthaven_env.errors import EasthavenError

RewardLike = str | Mapping[str, float]
"""`"shaped"`, `"sparse"`, or a mapping of weights, which may be given as JSON text."""

MAX_WEIGHT = 1e30  # A step's reward must fit the float32 that learners keep it in.


class RewardWeights(NamedTuple):
    """A step's reward is the sum of the weights of what happened in it."""

    flip: float = 0.0
    """A face-down card turns up."""
    foundation: float = 0.0
    """A card goes to a foundation. One that leaves it costs as much."""
    step: float = 0.0
    """Any step of a game, masked actions and `resign` included."""
    win: float = 0.0
    """The winning move."""


REWARDS = {
    # A power of two, so that the rewards around a cycle of moves cancel exactly.
    "shaped": RewardWeights(flip=1 / 128, foundation=1 / 128, win=1.0),
    "sparse": RewardWeights(win=1.0),
}


def reward_weights(reward: RewardLike) -> RewardWeights:
    """Check a `reward=` argument. A weight that a mapping leaves out is 0."""
    keys = ", ".join(RewardWeights._fields)
    if isinstance(reward, str) and reward.lstrip().startswith("{"):
        try:
            reward = json.loads(reward)
        except (ValueError, RecursionError) as error:
            raise EasthavenError(f"the reward {brief(reward)} is not JSON: {error}") from error
    if isinstance(reward, str) and reward in REWARDS:
        return REWARDS[reward]
    if not isinstance(reward, Mapping) or not reward:
        raise EasthavenError(
            f"unknown reward {brief(reward)}; choose from shaped, sparse, or weights for {keys}"
        )
    return RewardWeights(
        **{
            one_of("reward weight", key, RewardWeights._fields): real_number(
                f"the reward for {key}", weight, -MAX_WEIGHT, MAX_WEIGHT
            )
            for key, weight in reward.items()
        }
    )
