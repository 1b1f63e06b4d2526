"""The argument checks that most modules share, and whose fault an exception is."""

import hashlib
import importlib
import inspect
import math
import numbers
import reprlib
import warnings
from collections.abc import Collection
from contextlib import suppress
from functools import partial
from types import ModuleType
from typing import Any, TypeVar

import numpy as np

from easthaven_env.errors import EasthavenError, MissingExtraError


def brief(value: object) -> str:
    """A repr short enough for a one-line message."""
    if isinstance(value, int) and abs(value) > 10**40:  # Python refuses to print huge integers.
        return "a number of over 40 digits"
    try:
        return " ".join(reprlib.repr(value).split())
    except ValueError:  # It holds such a number.
        return f"a {type(value).__name__}"


def _scalar(value: Any) -> Any:
    """The Python value in a NumPy scalar, or in a 0-d array or tensor."""
    return value.item() if getattr(value, "ndim", None) == 0 and hasattr(value, "item") else value


def whole_number(name: str, value: Any, low: int, high: float) -> int:
    """Check a Python or NumPy integer, or a 0-d integer array or tensor, against its bounds."""
    if type(value) is int and low <= value <= high:
        return value
    value = _scalar(value)
    if isinstance(value, bool) or not isinstance(value, int):
        raise EasthavenError(f"{name} must be a whole number, not {brief(value)}")
    if not low <= int(value) <= high:
        bounds = f"{low} or more" if high == math.inf else f"from {low} to {high}"
        raise EasthavenError(f"{name} must be {bounds}, not {brief(int(value))}")
    return int(value)


def real_number(name: str, value: Any, low: float, high: float) -> float:
    """Check a Python or NumPy number, or a 0-d array or tensor, against finite bounds."""
    value = _scalar(value)
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not (is_number and low <= value <= high):
        raise EasthavenError(
            f"{name} must be a number from {low:g} to {high:g}, not {brief(value)}"
        )
    return float(value)


def as_array(name: str, value: Any) -> np.ndarray:
    try:
        return np.asarray(value)
    except (ValueError, TypeError, RuntimeError) as error:  # Ragged lists, tensors on a GPU.
        raise EasthavenError(f"{name} must be an array, not {brief(value)}") from error


def seed_number(value: Any) -> int:
    """A seed of any size as 64 bits. Those that fit are unchanged; larger ones are hashed."""
    seed = whole_number("seed", value, 0, math.inf)
    if seed < 2**64:
        return seed
    return int.from_bytes(hashlib.blake2b(f"{seed:x}".encode(), digest_size=8).digest(), "little")


def switch(name: str, value: Any) -> bool:
    if type(value) is not bool and not isinstance(value := _scalar(value), bool):
        raise EasthavenError(f"{name} must be True or False, not {brief(value)}")
    return value


def one_of(name: str, value: Any, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise EasthavenError(f"unknown {name} {brief(value)}; choose from {', '.join(choices)}")
    return value


def require(module: str, extra: str) -> ModuleType:
    """Import an optional library, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"this needs {error.name}: run pip install '.[{extra}]' in an easthaven-env checkout"
        ) from error


def owner(function: Any, member: str) -> Any:
    """A callable, or the object whose method or `partial` it is, whichever first has a member."""
    while not hasattr(function, member) and (
        isinstance(function, partial) or inspect.ismethod(function)
    ):
        function = function.func if isinstance(function, partial) else function.__self__
    return function


def used_by(function: Any) -> dict[str, Any]:
    """The outer variables that a plain function uses, by name."""
    with suppress(TypeError, ValueError):
        found = inspect.getclosurevars(function)
        return {**found.globals, **found.nonlocals}
    return {}


def warn(message: str) -> None:
    """A warning that points at the caller's own code."""
    level, frame = 1, inspect.currentframe()
    while frame and frame.f_globals.get("__name__", "").startswith("easthaven_"):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, stacklevel=level)


E = TypeVar("E", bound=BaseException)

# A note, unlike a wrapper, keeps the exception's type; and it travels from worker processes.
_NOTE = "This came from the policy's own code, not from easthaven-env."


def blame_user(error: E) -> E:
    """Mark an exception as raised by a user's code."""
    if isinstance(error, Exception | SystemExit) and not is_users(error):  # Not a signal.
        vars(error)["__notes__"] = [*getattr(error, "__notes__", ()), _NOTE]  # It may be frozen.
    return error


def is_users(error: BaseException) -> bool:
    return _NOTE in getattr(error, "__notes__", ())
