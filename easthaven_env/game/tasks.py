"""A task is which game is played. Six of them have env ids."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields
from functools import partial
from typing import Any

from easthaven_env._util.checks import brief, one_of, owner, switch, used_by
from easthaven_env.engine.table import LEVELS
from easthaven_env.errors import EasthavenError
from easthaven_env.game.deals import Deal, DealsLike, check_level, deal_list, deal_set
from easthaven_env.game.rules import Rules

ENV_ID = "Easthaven-v0"
TASK_ARGUMENTS: dict[str, dict[str, Any]] = {
    **{f"Easthaven-Level{level}-v0": {"level": level} for level in range(1, LEVELS)},
    ENV_ID: {},
    "Easthaven-Open-v0": {"reveal": True},
}
TASKS = tuple(TASK_ARGUMENTS)
"""The env ids of the six tasks: levels 1 to 4, the whole game, and the game with open cards."""


@dataclass(frozen=True)
class Task:
    """The four arguments of an env that decide which game is played.

    A policy says what it was made for by its attribute `task`: a dict of some of these.
    """

    rules: Rules = Rules()  # noqa: RUF009
    level: int = LEVELS
    reveal: bool = False
    allow_repeats: bool = False

    @classmethod
    def choose(cls, policies: Mapping[str, Any], **named: Any) -> "Task":
        """What these policies play together: what is `named`, else their own, else the default.

        A value of None is not named. Policies that differ in what is not named are refused.
        """
        chosen = _checked(named)
        owner_of: dict[str, str] = {}
        for name, policy in policies.items():
            for key, value in task_of(policy).items():
                if named.get(key) is None and chosen.setdefault(key, value) != value:
                    raise EasthavenError(
                        f"{owner_of[key]} was made for {key}={_shown(chosen[key])}, and {name} for "
                        f"{key}={_shown(value)}; say which all should play, or score them apart"
                    )
                owner_of.setdefault(key, name)
        task = cls(**chosen)
        for name, policy in policies.items():
            task._check_parts(name, policy, set(chosen))
        return task

    def _check_parts(self, name: str, policy: Any, settled: set[str]) -> None:
        """A function may use an agent in any way, so its task is not taken over but asked for."""
        for variable, part in used_by(policy).items() if not task_of(policy) else ():
            space = getattr(part, "observation_space", None) if hasattr(part, "predict") else None
            theirs = task_of(part) if callable(part) else {}
            for key, value in _checked(getattr(space, "easthaven_task", theirs)).items():
                if key not in settled and value != getattr(self, key):
                    raise EasthavenError(
                        f"{name} uses {variable}, which was made for {key}={_shown(value)}; "
                        f"name the {key} to play, or give the function a `task`"
                    )

    def arguments(self) -> dict[str, Any]:
        """As keyword arguments of an env or of `evaluate`, in a form that JSON holds."""
        return vars(self) | {"rules": self.rules.name}


def choose_games(
    policies: Mapping[str, Any], deals: DealsLike, **named: Any
) -> tuple[Task, list[Deal]]:
    """`Task.choose`, and the deals at its level. Deals that all name a level have named it."""
    # An iterator can be read only once, and which deals are `benchmark-winnable` goes by level.
    deals = deal_list(deals, None) if isinstance(deals, Iterator) else deals
    levels = {deal.level for deal in deal_list(deals, None)}
    if None not in levels and named.get("level") is None:
        named["level"] = max(level or LEVELS for level in levels)
    task = Task.choose(policies, **named)
    return task, deal_set(deals, task.level)


def task_of(policy: Any) -> dict[str, Any]:
    """The `task` of a policy, or of the object whose method it is."""
    task = getattr(owner(policy, "task"), "task", None)
    if isinstance(task, str) and "easthaven" in task.lower():  # Other text is no task of ours.
        task = TASK_ARGUMENTS[one_of("task", task.removeprefix("easthaven_env:"), TASKS)]
    return _checked(task) if isinstance(task, Mapping) else {}


def _checked(task: Mapping[str, Any]) -> dict[str, Any]:
    checks: dict[str, Any] = {"rules": Rules.of, "level": check_level}
    if not task.keys() <= {field.name for field in fields(Task)}:
        raise EasthavenError(
            f"a task holds rules, level, reveal and allow_repeats, not {brief(list(task))}"
        )
    return {
        key: checks.get(key, partial(switch, key))(value)
        for key, value in task.items()
        if value is not None
    }


def _shown(value: Any) -> Any:
    return value.name if isinstance(value, Rules) else value
