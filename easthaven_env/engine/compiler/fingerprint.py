"""A hash of all that a kernel is made of: its code, and every function and constant that it uses.

Numba hashes only the kernel's own file, and so would run stale code after an edit elsewhere.
"""

import hashlib
import inspect
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

_LIBRARIES = {*sys.stdlib_module_names, "llvmlite", "numba", "numpy"}


def _is_ours(value: Any) -> bool:
    module = value.__name__ if isinstance(value, ModuleType) else value.__module__
    return module.partition(".")[0] not in _LIBRARIES


def _code(code: CodeType, scope: dict[str, Any], seen: set[Any]) -> Iterator[Any]:
    """Without line numbers, so that an edit above a function does not change it."""
    yield code.co_code, code.co_names, code.co_varnames
    for constant in code.co_consts:
        yield from _code(constant, scope, seen) if isinstance(constant, CodeType) else [constant]
    used = [scope[name] for name in code.co_names if name in scope]
    for module in [value for value in used if isinstance(value, ModuleType) and _is_ours(value)]:
        used += [vars(module)[name] for name in code.co_names if name in vars(module)]
    for value in used:
        yield from _parts(value, seen)


def _parts(value: Any, seen: set[Any]) -> Iterator[Any]:
    value = inspect.unwrap(value)
    if isinstance(value, np.ndarray):
        yield value.dtype.descr, value.shape, value.tobytes()
    elif not isinstance(value, FunctionType | type | ModuleType):
        yield value
    elif isinstance(value, ModuleType) or value in seen or not _is_ours(value):
        yield value.__name__
    elif isinstance(value, FunctionType):
        seen.add(value)
        yield vars(value), value.__defaults__, [k is int for k in value.__annotations__.values()]
        yield from _code(value.__code__, value.__globals__, seen)
    else:
        seen.add(value)
        for _, method in inspect.getmembers(value, inspect.isfunction):
            yield from _parts(method, seen)


@cache
def _compiler() -> bytes:
    """How kernels are compiled, with which options."""
    folder = Path(__file__).parent
    return (folder / "linking.py").read_bytes() + (folder.parent / "jit.py").read_bytes()


def fingerprint(function: Any) -> bytes:
    return hashlib.sha256(_compiler() + repr(list(_parts(function, set()))).encode()).digest()
