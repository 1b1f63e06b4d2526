"""Compiled kernels on disk: one sealed file each, so that no race, damage or edit runs old code."""

import hashlib
import inspect
import os
import pickle
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numba
import numpy as np

from easthaven_env._util.files import write_atomically
from easthaven_env.errors import EasthavenError

# These change the machine code. Each mix of them has files of its own.
_OPTIONS = "BOUNDSCHECK", "OPT", "LOOP_VECTORIZE", "SLP_VECTORIZE", "DEBUGINFO_DEFAULT"
# What a Numba that has renamed its internals raises. Kernels then run uncached.
_NUMBA_CHANGED = AttributeError, ImportError, TypeError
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
    """A hash of all that a kernel is made of: its code, and every function and constant it uses."""
    return hashlib.sha256(_compiler() + repr(list(_parts(function, set()))).encode()).digest()


def _short_hash(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:12]


def folders() -> list[Path]:
    """Kernels are read from any of these, and written to the first that allows it."""
    package = Path(__file__).parents[2]
    own = f"easthaven-{_short_hash(str(package))}"  # Two installs may share a folder.
    if chosen := getattr(numba.config, "CACHE_DIR", None):
        return [Path(chosen, own)]
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return [package / "__pycache__" / "kernels", Path(home, "numba", own)]


class KernelCache:
    """Stands in for Numba's own cache, which checks neither a kernel's callees nor its files."""

    cache_path = None

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    @cached_property
    def _fingerprint(self) -> bytes:
        return fingerprint(self._function)

    def _name(self, signature: Any, codegen: Any) -> str:
        """An edit keeps the name, so the new code replaces the old."""
        options = [getattr(numba.config, option, None) for option in _OPTIONS]
        versions = numba.__version__, sys.implementation.cache_tag
        variant = _short_hash(str(tuple(signature)), codegen.magic_tuple(), options, versions)
        return f"{self._function.__module__}.{self._function.__name__}-{variant}.nbc"

    def _seal(self, name: str, content: bytes) -> bytes:
        return hashlib.sha256(self._fingerprint + name.encode() + content).digest()

    def find(self, signature: Any, codegen: Any) -> Path | None:
        """The intact and current file of this kernel, if there is one."""
        return self._read(self._name(signature, codegen))[0]

    def _read(self, name: str) -> tuple[Path | None, bytes]:
        for folder in folders():
            with suppress(OSError):
                sealed = (folder / name).read_bytes()
                if sealed[:32] == self._seal(name, sealed[32:]):
                    return folder / name, sealed[32:]
        return None, b""

    def load_overload(self, signature: Any, context: Any) -> Any:
        with suppress(*_NUMBA_CHANGED):
            from numba.core.compiler import CompileResult

            context.refresh()
            if content := self._read(self._name(signature, context.codegen()))[1]:
                return CompileResult._rebuild(context, *pickle.loads(content))
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        for folder in folders():
            # A full or read-only disk costs only the time to compile again.
            with suppress(EasthavenError, *_NUMBA_CHANGED):
                name, content = (
                    self._name(signature, result.codegen),
                    pickle.dumps(result._reduce()),
                )
                write_atomically(folder / name, self._seal(name, content) + content)
                return
