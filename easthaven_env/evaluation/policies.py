"""What a policy is, and the one way in which everything checks and calls one."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from easthaven_env._util.checks import blame_user, brief, owner, used_by
from easthaven_env.errors import EasthavenError
from easthaven_env.game.observation import Observation
from easthaven_env.game.settings import check_actions

Policy = Callable[[Observation, NDArray[np.bool_]], Any]
"""A callable `(observations, masks) -> actions`.

It gets `uint8[B, 438]` and `bool[B, 418]` arrays, and returns `B` integers as a list, a NumPy or
JAX array, or a torch tensor. One with memory also has a method `begin_games(count)`, which is
called before each batch of games. Until the next such call it always gets `count` rows, with row
`i` the same game; its actions for finished games are ignored. One that was made for a certain game
has an attribute `task`: an env id, or a dict of `rules`, `level`, `reveal` and `allow_repeats`.
"""


class BuiltInPolicy:
    """Marks our agents, whose refusals need no traceback."""

    max_games: int | None = None
    """The most games to keep going at once, for one whose moves are dear to lose."""

    def refresh(self) -> None:
        """Called before each evaluation, to drop whatever was compiled from older weights."""

    def usage(self) -> dict[str, dict[str, int]]:
        """Counts since `refresh`, for a report's `usage`."""
        return {}


class Answers(np.ndarray):
    """A language model's actions, with the number of its replies that were refused for each.

    Where the action is masked, it has had its last try, and the game is lost.
    """

    refusals: NDArray[np.int64] | None = None


def takes(function: Any, *arguments: str) -> bool:
    try:
        with suppress(ValueError):  # Some compiled functions have no signature to read.
            inspect.signature(function, follow_wrapped=False).bind(*arguments)
    except TypeError:
        return False
    return callable(function)


def check_policy(policy: Any, name: str | None = None) -> Policy:
    """Refuse what cannot be a policy, before any game starts."""
    needed = "a policy must be callable as policy(observations, masks)"
    if inspect.isclass(policy):
        raise EasthavenError(f"{needed}; {name or policy.__name__} is a class, so give an instance")
    if not takes(policy, "observations", "masks"):
        advice = "; easthaven_agents.load(model) makes one" * hasattr(policy, "predict")
        raise EasthavenError(f"{needed}; {name or brief(policy)} is not callable that way{advice}")
    for variable, part in used_by(policy).items() if not has_memory(policy) else ():
        is_hidden = callable(part) and not inspect.isclass(part) and has_memory(part)
        if is_hidden and "begin_games" not in policy.__code__.co_names:
            raise EasthavenError(
                f"this function hides the begin_games of {variable}, whose memory would never be "
                "reset; pass that policy itself, or give the function its begin_games"
            )
    if has_memory(policy) and not takes(owner(policy, "begin_games").begin_games, "count"):
        raise EasthavenError("a policy's begin_games must be callable as begin_games(count)")
    return policy


def prepare(policy: Any) -> None:
    """Check a policy, and ready it for an evaluation."""
    if isinstance(check_policy(policy), BuiltInPolicy):
        policy.refresh()


def batch_size(policy: Any, asked: int) -> int:
    """How many games to give a policy at once."""
    return min(asked, policy.max_games or asked) if isinstance(policy, BuiltInPolicy) else asked


def usage(policy: Any) -> dict[str, dict[str, int]]:
    return policy.usage() if isinstance(policy, BuiltInPolicy) else {}


def has_memory(policy: Any) -> bool:
    """Whether a policy needs the same game in the same row on every call."""
    return getattr(owner(policy, "begin_games"), "begin_games", None) is not None


def _call(policy: Any, method: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return method(*arguments)
    except BaseException as error:
        if not (isinstance(policy, BuiltInPolicy) and isinstance(error, EasthavenError)):
            blame_user(error)
        raise


def begin_games(policy: Any, count: int) -> None:
    """Tell a policy with memory that `count` new games start."""
    if has_memory(policy):
        _call(policy, owner(policy, "begin_games").begin_games, count)


def choose(policy: Policy, observations: Observation, masks: NDArray[np.bool_]) -> Any:
    """A policy's actions as `int64[B]`. Their values are not checked."""
    actions = _call(policy, policy, observations, masks)
    if hasattr(actions, "cpu"):  # A torch tensor, on any device.
        actions = actions.detach().cpu()
    checked = check_actions(actions, len(masks), "the policy's actions")
    return actions if isinstance(actions, Answers) and actions.refusals is not None else checked
