"""Find an agent by its name, its run folder, its file, or `module:callable`."""

import inspect
import json
import os
import pkgutil
import re
import traceback
import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from easthaven_agents.checkpoint import FORMAT, NAME, Checkpoint
from easthaven_agents.players.sb3 import ModelPolicy, load_model
from easthaven_env import EasthavenError, Policy
from easthaven_env._util.checks import blame_user, brief, one_of, seed_number, switch
from easthaven_env._util.files import read_start, refuse_stored, stored_format
from easthaven_env.evaluation.policies import check_policy
from easthaven_env.evaluation.report_formats import is_csv_report

_CLASSES = {
    "random": "easthaven_agents.core.players:RandomAgent",
    "foundation": "easthaven_agents.core.players:FoundationAgent",
    "greedy": "easthaven_agents.core.players:GreedyAgent",
    "planner": "easthaven_agents.core.expert:PlannerAgent",
    "network": "easthaven_agents.players.network:NetworkAgent",
    "expert": "easthaven_agents.core.expert:ExpertAgent",
    "open": "easthaven_agents.players.open_games:OpenAgent",
    "solver": "easthaven_agents.players.open_games:SolverAgent",
}
AGENTS = tuple(_CLASSES)
OPEN_GAMES_ONLY = "open", "solver"
BUILT_IN = tuple(name for name in AGENTS if name not in OPEN_GAMES_ONLY)
"""The shipped agents that can play any game. `load` also takes `open` and `solver`, which play
only games with `reveal=True`."""


def users_code(reference: str) -> Any:
    """What `module:name` names."""
    try:
        return pkgutil.resolve_name(reference)
    except (Exception, SystemExit) as error:  # Importing runs the user's code.
        refusal = EasthavenError(f"cannot load {reference}: {type(error).__name__}: {error}")
        frames = traceback.extract_tb(error.__traceback__)
        code_ran = any(frame.name == "<module>" for frame in frames)
        raise (blame_user(refusal) if code_ran else refusal) from error


def _split_options(text: str) -> tuple[str, dict[str, Any]]:
    options: dict[str, Any] = {}
    named = text.partition(",")[0] in _CLASSES  # Then no file of that name counts.
    while (named or not os.path.exists(text)) and (
        match := re.fullmatch(r"(.+),\s*(\w+)=(\{.*\}|[^,]*)", text)
    ):
        text, name, value = match.groups()
        if name in options:
            raise EasthavenError(f"the option {name} of {text} is given twice")
        options[name] = value if name == "path" else read_value(value)
    return text, options


def read_value(text: str) -> Any:
    """A number or a switch as typed on the command line; anything else stays text."""
    try:
        return json.loads(text if text.startswith("{") else text.lower())
    except (ValueError, RecursionError):
        return text


def _build(name: str, make: Callable[..., Policy], options: dict[str, Any]) -> Policy:
    known = inspect.signature(make).parameters
    for option in options if "options" not in known else ():  # Those go to a server, which judges.
        one_of(f"{name} option", option, known)
    if not isinstance(options.get("path", ""), str | os.PathLike):
        raise EasthavenError(f"path must name a file or folder, not {brief(options['path'])}")
    return make(**options)


def _built_in(name: str, seed: int, options: dict[str, Any]) -> Policy:
    return _build(name, pkgutil.resolve_name(_CLASSES[name]), {"seed": seed} | options)


def _zip_members(path: str) -> list[str]:
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.namelist()
    except Exception:  # The checkpoint's reader names the damage.
        return []


def _from_file(path: str, seed: int, trust_pickle: bool, options: dict[str, Any]) -> Policy:
    if "path" in options:
        raise EasthavenError(f"{path} is a path already; leave out the option path")
    members = _zip_members(path) if os.path.isfile(path) else []
    if {"data", "policy.pth"} <= set(members):
        if not trust_pickle:
            raise EasthavenError(
                f"{path} is a Stable-Baselines3 model. It holds pickles, which can run any code "
                "as they load; if you trust its source, pass --trust-pickle (trust_pickle=True)"
            )
        return _build("SB3 model", load_model, options | {"path": path})
    if os.path.isfile(path) and is_csv_report(read_start(path, 4096) or b""):
        raise EasthavenError(f"{path} is a report, not an agent")
    if stored_format(path) != FORMAT:
        refuse_stored(path, "an agent")
    if any(member.endswith("/data.pkl") for member in members):
        raise EasthavenError(
            f"{path} was written by torch.save; load it in a module of your own, "
            "and name the policy there as module:callable"
        )
    if os.path.isdir(path) and not Path(path, NAME).exists():
        runs = [run.parent for run in Path(path).glob(f"*/{NAME}")]
        first = min([*runs, *Path(path).glob("*.zip")], default=None)
        advice = f"; name one agent in it, such as {first}, or use easthaven compare" * bool(first)
        raise EasthavenError(f"{path} is not a run folder: it has no {NAME}{advice}")
    is_value = Checkpoint.load(path).header.get("network") == "value"
    return _built_in("expert" if is_value else "network", seed, options | {"path": path})


def is_fixed(name: str) -> bool:
    """Whether a name is a built-in agent's, with any options but other weights."""
    text, options = _split_options(name)
    return text in _CLASSES and "path" not in options


def load(name_or_path: Any, seed: int = 0, *, trust_pickle: bool = False, **options: Any) -> Policy:
    """Load a policy.

    Args:
        name_or_path: One of `BUILT_IN`, `open` or `solver`; a training run's folder or checkpoint;
            a model of Stable-Baselines3 or sb3-contrib, or its `.zip`; `chat:MODEL`; or
            `module:callable`. Options may follow a name, as in `"expert,budget=4"`.
        seed: Seeds a built-in agent's random choices.
        trust_pickle: Allow an SB3 model. Such a file holds pickles, which can run any code as they
            load. Nothing else is ever unpickled.
        **options: `planner`, `expert`, `open` and `solver` take `budget`, a multiple of their
            usual effort. `network` and runs take `sample=True`, to draw actions instead of
            taking the most probable. An SB3 model trained without masks takes `mask=True`, to
            choose among allowed actions only. docs/text.md lists those of `chat:MODEL`.

    Returns:
        A callable `(observations, masks) -> actions`. Its `name` is what was loaded, and a
        trained agent's `task` is what `evaluate` plays with it by default.

    Raises:
        EasthavenError: The name, file or an option is unusable, or what it names is no policy.

    Examples:
        >>> evaluate(load("planner", budget=2), "validation")
    """
    seed, trust_pickle = seed_number(seed), switch("trust_pickle", trust_pickle)
    source: Any = name_or_path
    agent: Any
    if isinstance(source, str):
        source, typed = _split_options(source)
        options = typed | options
        if re.fullmatch(r"\w[\w.]*:[\w.]+", source) and not _is_ours(source):
            if options:
                raise EasthavenError(f"{source} takes no options, but got {', '.join(options)}")
            return check_policy(users_code(source), source)
        agent = _from_name(source, seed, trust_pickle, options)
    elif isinstance(source, os.PathLike):
        agent = _from_file(source := os.fspath(source), seed, trust_pickle, options)
    elif hasattr(source, "predict"):
        agent = _build("SB3 model", partial(ModelPolicy, source), options)
        source = agent.name
    else:
        raise EasthavenError(f"an agent is a name, a path or an SB3 model, not {brief(source)}")
    words = (f"{k}={str(v).lower() if isinstance(v, bool) else v}" for k, v in options.items())
    agent.name = ",".join([source, *words])  # Its report is then named as on the command line.
    return agent


def _is_ours(text: str) -> bool:
    """Whether something that looks like `module:callable` is a chat model or a stored agent."""
    return text.startswith("chat:") or os.path.exists(Path(text, NAME)) or zipfile.is_zipfile(text)


def _from_name(text: str, seed: int, trust_pickle: bool, options: dict[str, Any]) -> Policy:
    if text in _CLASSES:
        if os.path.exists(Path(text, NAME)):
            raise EasthavenError(
                f"{text} is both a built-in agent and a run; write ./{text} or rename the folder"
            )
        return _built_in(text, seed, options)
    if text.startswith("chat:"):
        chat = pkgutil.resolve_name("easthaven_agents.players.chat:ChatAgent")
        return _build("chat", partial(chat, text.removeprefix("chat:")), options)
    if os.path.isdir(text) or (os.path.exists(text) and not text.endswith(".py")):
        return _from_file(text, seed, trust_pickle, options)
    if text.endswith(".py") or ".py:" in text:
        raise EasthavenError(
            f"{text} names a Python file; give module:callable, with neither folders nor .py"
        )
    if os.path.isfile(f"{text}.zip"):  # SB3 adds the ending when it saves.
        raise EasthavenError(f"there is no {text}; did you mean {text}.zip?")
    raise EasthavenError(
        f"unknown agent {text!r}, and no such file or folder; "
        f"give {', '.join(AGENTS)}, a run folder, an SB3 model, chat:MODEL or module:callable"
    )
