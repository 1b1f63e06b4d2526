"""Describe the names, arguments and flags on offer, and say what a later release has broken."""

import dataclasses
import importlib
import inspect
import pkgutil
import re
import shlex
from pathlib import Path

import pytest
import typer

from easthaven_experiments.cli import app

REFERENCE = Path(__file__).parents[2] / "docs" / "reference"
_PLAIN = (type(None), bool, int, float, str)


def public_modules():
    """The modules that the reference covers."""
    pages = (page.read_text("utf-8") for page in sorted(REFERENCE.glob("*.md")))
    return re.findall(r"^::: ([\w.]+)$", "\n".join(pages), re.MULTILINE)


def import_or_skip(path):
    try:
        return importlib.import_module(path)
    except ImportError as error:
        missing = error.name or getattr(error.__cause__, "name", None) or "easthaven"
        if missing.startswith("easthaven"):
            raise
        pytest.skip(f"{path} needs {missing}")


def public_objects(module):
    """What `__all__` names, and each class's members as `Class.member`."""
    found = {name: getattr(module, name) for name in module.__all__}
    for name, value in list(found.items()):
        if inspect.isclass(value):
            found |= {f"{name}.{member}": each for member, each in _members(value).items()}
    return found


def _members(cls):
    """The public methods, properties and constants that our own classes give `cls`."""
    ours = [base for base in reversed(cls.__mro__) if base.__module__.startswith("easthaven")]
    return {n: v for base in ours for n, v in vars(base).items() if not n.startswith("_")}


def _parameters(function):
    """Such as `["deal", "rules='standard'", "*", "seed=..."]`, where `...` is any default."""
    # Training settings and the agents' efforts are tuned, so only the env's defaults are fixed.
    fixed = function.__module__.startswith("easthaven_env")
    listed = []
    for each in inspect.signature(function).parameters.values():
        if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            continue
        if each.kind is each.KEYWORD_ONLY and "*" not in listed:
            listed.append("*")
        shown = repr(each.default) if fixed and isinstance(each.default, _PLAIN) else "..."
        listed.append(each.name if each.default is each.empty else f"{each.name}={shown}")
    return listed


def _describe(value):
    if inspect.isroutine(value) or (inspect.isclass(value) and not issubclass(value, Exception)):
        return _parameters(value)
    return repr(value) if isinstance(value, _PLAIN) else None


def describe_names(modules):
    """Each `module:name`, with its parameters if it is called and its value if it is plain."""
    names = {}
    for path in modules:
        module = importlib.import_module(path)
        for name in module.__all__:
            value = getattr(module, name)
            names[f"{path}:{name}"] = _describe(value)
            for member in _members(value) if inspect.isclass(value) else ():
                found = getattr(value, member)
                names[f"{path}:{name}.{member}"] = _describe(found) if callable(found) else None
    return names


def _parameter_faults(old, new):
    def split(listed):
        positional = listed[: listed.index("*")] if "*" in listed else listed
        defaults = dict(each.partition("=")[::2] for each in listed if each != "*")
        return [each.partition("=")[0] for each in positional], defaults

    (old_order, old_defaults), (new_order, new_defaults) = split(old), split(new)
    if new_order[: len(old_order)] != old_order:
        yield f"took {', '.join(old_order)} in that order"
    for name, default in old_defaults.items():
        if name not in new_defaults:
            yield f"lost the argument {name}"
        elif default not in ("", "...", new_defaults[name]):
            yield f"had the default {name}={default}"
    for name, default in new_defaults.items():
        if not default and old_defaults.get(name) != "":
            yield f"now requires {name}"


def name_faults(name, old):
    """How `name`, as `describe_names` once recorded it, would now fail a program that uses it."""
    try:
        value = pkgutil.resolve_name(name)
    except ImportError:
        return [f"{name} is gone"]
    except AttributeError:
        owner, _, member = name.rpartition(".")
        if ":" in owner and not name_faults(owner, None):
            cls = pkgutil.resolve_name(owner)
            if dataclasses.is_dataclass(cls) and member in cls.__dataclass_fields__:
                return []
        return [f"{name} is gone"]
    if isinstance(old, list):
        return [f"{name} {fault}" for fault in _parameter_faults(old, _parameters(value))]
    return [] if old is None or old == repr(value) else [f"{name} was {old}"]


def describe_commands():
    """Each command's options, and its arguments as `1`, `2` and so on. `!` marks those required."""
    commands = {}
    root = typer.main.get_command(app)
    for name, command in {"": root, **root.commands}.items():
        arguments = [each for each in command.params if each.param_type_name == "argument"]
        commands[f"easthaven {name}".strip()] = [
            f"{word}{'!' * each.required}"
            for each in command.params
            for word in (
                [arguments.index(each) + 1]
                if each in arguments
                else each.opts + each.secondary_opts
            )
        ]
    return commands


def flag_faults(command, old, new):
    """How a command with the flags `new` would fail a script written for `old`."""
    if new is None:
        return [f"{command} is gone"]
    kept = {flag.rstrip("!") for flag in new}
    lost = [f"{command} lost {flag}" for flag in old if flag.rstrip("!") not in kept]
    return lost + [f"{command} now requires {f}" for f in new if f.endswith("!") and f not in old]


def documented_commands():
    """The words of each command that the README and the docs show."""
    pages = [REFERENCE.parents[1] / "README.md", *sorted(REFERENCE.parent.glob("*.md"))]
    text = "".join(page.read_text("utf-8") for page in pages)
    blocks = "".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL)).replace("\\\n", " ")
    lines = re.findall(r"^easthaven .*", blocks, re.MULTILINE)
    return [shlex.split(line, comments=True)[1:] for line in lines]
