"""How games are played and rewarded, checked, and the faults that kernels find."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from easthaven_env._util.checks import as_array, brief, one_of, real_number, switch, whole_number
from easthaven_env.engine import lanes as k
from easthaven_env.engine.episode import SETTINGS
from easthaven_env.engine.table import ACTIONS, LEVELS
from easthaven_env.errors import EasthavenError, IllegalMoveError, ResetNeededError
from easthaven_env.game.notation import MOVE_NAMES
from easthaven_env.game.position import Position
from easthaven_env.game.refusals import why_forbidden
from easthaven_env.game.rules import Rules, RulesLike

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


MAX_EPISODE_STEPS = 500
NO_LIMIT = -1
_ENDLESS = 2**62

Settings = NDArray[np.void]


def make_settings(
    rules: RulesLike,
    allow_repeats: bool,
    reveal: bool,
    reward: RewardLike,
    on_illegal: str,
    max_episode_steps: int | None,
) -> Settings:
    """The engine's record of these arguments, with no autoreset and no supply of deals."""
    limit = step_limit(max_episode_steps)
    record = (
        _ENDLESS if limit == NO_LIMIT else limit,
        *reward_weights(reward),
        Rules.of(rules).bits,
        switch("allow_repeats", allow_repeats),
        switch("reveal", reveal),
        one_of("on_illegal", on_illegal, ("ignore", "raise")) == "raise",
        k.PAUSE,
        k.ANY_DEAL,
        1,
        0,
        LEVELS,
        1,
    )
    return np.array([record], SETTINGS)


def step_limit(steps: Any) -> int:
    """As in `gymnasium.make`, None is the registered limit and -1 is none."""
    if steps is None:
        return MAX_EPISODE_STEPS
    if isinstance(steps, int | np.integer) and steps == NO_LIMIT:
        return NO_LIMIT
    return whole_number("max_episode_steps", steps, 1, _ENDLESS)


def check_actions(actions: Any, size: int, name: str = "actions") -> NDArray[np.int64]:
    """Check the shape and type of a batch of actions. The step checks their values."""
    array = as_array(name, actions)
    if array.shape != (size,):
        raise EasthavenError(f"{name} must have shape ({size},), not {array.shape}")
    if array.dtype.kind not in "iu" and size:
        raise EasthavenError(f"{name} must be whole numbers, not {array.dtype}")
    return array.astype(np.int64)  # A copy, so that nothing can change it once it is checked.


def refusal(fault: int, actions: NDArray[np.int64], lanes: Any, row_name: str) -> EasthavenError:
    """The error for what `find_fault` found."""
    row, cause = divmod(fault, 4)
    where = f" in {row_name} {row}" if len(actions) > 1 else ""
    if cause == k.ENDED:
        return ResetNeededError(f"the episode{where} has ended; call reset() first")
    if cause == k.MASKED:
        table, move = lanes["table"][row : row + 1], MOVE_NAMES[actions[row]]
        position, rules = Position.from_table(table, False), Rules.from_bits(table["rules"][0])
        reason = why_forbidden(position, rules, move, lanes["remembered"][row] > 0)
        return IllegalMoveError(f"{move} is masked{where}: {reason}")
    return EasthavenError(f"action{where} must be from 0 to {ACTIONS - 1}, not {actions[row]}")


def is_list(seeds: Any) -> bool:
    """Whether these are a seed for each game, and not one for all."""
    return isinstance(seeds, list | tuple | range) or getattr(seeds, "ndim", 0) > 0
