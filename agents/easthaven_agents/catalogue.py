"""Find an agent by its name, its run folder, or `module:callable`."""

import importlib
import inspect
import json
import os
import re
from functools import reduce
from typing import Any

from easthaven_agents.checkpoint import Checkpoint
from easthaven_env import EasthavenError, Policy
from easthaven_env._plumbing.checks import brief, one_of

_CLASSES = {
    "random": "easthaven_agents.random_agent:RandomAgent",
    "greedy": "easthaven_agents.greedy:GreedyAgent",
    "planner": "easthaven_agents.planner:PlannerAgent",
    "ppo": "easthaven_agents.ppo:PpoAgent",
    "expert": "easthaven_agents.expert:ExpertAgent",
}
BUILT_IN = tuple(_CLASSES)


def _import(reference: str) -> Any:
    module, _, name = reference.partition(":")
    try:
        found = reduce(getattr, name.split("."), importlib.import_module(module))
    except Exception as error:  # Importing runs the user's code, which can raise anything.
        raise EasthavenError(f"cannot load {reference}: {type(error).__name__}: {error}") from error
    if not callable(found):
        raise EasthavenError(f"{reference} is not callable")
    return found


def _split_options(text: str) -> tuple[str, dict[str, Any]]:
    options = {}
    while match := re.fullmatch(r"(.+),(\w+)=([^,]*)", text):
        text, name, value = match.groups()
        options[name] = read_value(value)
    return text, options


def read_value(text: str) -> Any:
    """A number or a switch as typed on the command line; anything else stays text."""
    try:
        return json.loads(text.lower())
    except (ValueError, RecursionError):
        return text


def _build(name: str, seed: int, options: dict[str, Any]) -> Policy:
    agent = _import(_CLASSES[name])
    for option in options:
        one_of(f"{name} option", option, inspect.signature(agent).parameters)
    return agent(**{"seed": seed} | options)


def load(name_or_path: str | os.PathLike[str], seed: int = 0, **options: Any) -> Policy:
    """Load a built-in agent, a training run's folder or checkpoint, or `module:callable`.

    `planner` and `expert` take the option `budget`, a multiple of their usual effort. `ppo` and
    its runs take `sample=True`. On the command line they follow the name: `expert,budget=4`.
    """
    if not isinstance(name_or_path, str | os.PathLike):
        raise EasthavenError(f"an agent is a name or a path, not {brief(name_or_path)}")
    text = os.fspath(name_or_path)
    if isinstance(name_or_path, str) and not os.path.exists(text):
        text, typed = _split_options(text)
        options = typed | options
    if isinstance(name_or_path, str) and text in _CLASSES:
        return _build(text, seed, options)
    if text.endswith(".py"):
        raise EasthavenError(f"{text} is a Python file; name the policy in it as module:callable")
    if text and os.path.exists(text):
        is_value = Checkpoint.load(text).header.get("network") == "value"
        return _build("expert" if is_value else "ppo", seed, options | {"path": text})
    if re.fullmatch(r"\w[\w.]*:[\w.]+", text) and not options:
        return _import(text)
    raise EasthavenError(
        f"unknown agent {text!r}, and no such file or folder; "
        f"give {', '.join(BUILT_IN)}, a run folder or module:callable"
    )
