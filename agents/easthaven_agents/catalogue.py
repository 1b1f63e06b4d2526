"""Find an agent by its name, its run folder, or `module:callable`."""

import importlib
import os
import re
from functools import reduce
from pathlib import Path
from typing import Any

from easthaven_env import EasthavenError, Policy
from easthaven_env.errors import brief

_CLASSES = {
    "random": "easthaven_agents.random_agent:RandomAgent",
    "greedy": "easthaven_agents.greedy:GreedyAgent",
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


def load(name_or_path: str | os.PathLike[str], seed: int = 0) -> Policy:
    """Load a built-in agent, a training run's folder or checkpoint, or `module:callable`."""
    if not isinstance(name_or_path, str | os.PathLike):
        raise EasthavenError(f"an agent is a name or a path, not {brief(name_or_path)}")
    text = os.fspath(name_or_path)
    if isinstance(name_or_path, str) and text in _CLASSES:
        return _import(_CLASSES[text])(seed)
    if re.fullmatch(r"\w[\w.]*:[\w.]+", text) and not Path(text).exists():
        return _import(text)
    raise EasthavenError(
        f"unknown agent {text!r}; give {', '.join(BUILT_IN)}, a run folder or module:callable"
    )
