"""The argument checks that most modules share."""

import importlib
import reprlib
from collections.abc import Collection
from types import ModuleType
from typing import Any

import numpy as np

from easthaven_env.errors import EasthavenError, MissingExtraError


def brief(value: object) -> str:
    """A repr short enough for a one-line message."""
    if isinstance(value, int) and abs(value) > 10**40:  # Python refuses to print huge integers.
        return "a number of over 40 digits"
    return " ".join(reprlib.repr(value).split())


def whole_number(name: str, value: Any, low: int, high: int) -> int:
    """Check a Python or NumPy integer, or a 0-d integer array or tensor, against its bounds."""
    if getattr(value, "ndim", None) == 0 and hasattr(value, "item"):
        value = value.item()
    if isinstance(value, bool) or not isinstance(value, int):
        raise EasthavenError(f"{name} must be a whole number, not {brief(value)}")
    if not low <= int(value) <= high:
        raise EasthavenError(f"{name} must be from {low} to {high}, not {brief(int(value))}")
    return int(value)


def as_array(name: str, value: Any) -> np.ndarray:
    try:
        return np.asarray(value)
    except (ValueError, TypeError, RuntimeError) as error:  # Ragged lists, tensors on a GPU.
        raise EasthavenError(f"{name} must be an array, not {brief(value)}") from error


def seed_number(value: Any) -> int:
    return whole_number("seed", value, 0, 2**64 - 1)


def switch(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise EasthavenError(f"{name} must be True or False, not {brief(value)}")
    return bool(value)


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
