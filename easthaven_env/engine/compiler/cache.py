"""Compiled kernels on disk: one sealed file each, so that no race or damage gives wrong code."""

import hashlib
import os
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numba

from easthaven_env._util.files import write_atomically
from easthaven_env.engine.compiler.fingerprint import fingerprint
from easthaven_env.errors import EasthavenError

# These change the machine code. Each mix of them has files of its own.
_OPTIONS = "BOUNDSCHECK", "OPT", "LOOP_VECTORIZE", "SLP_VECTORIZE", "DEBUGINFO_DEFAULT"
# What a Numba that has renamed its internals raises. Kernels then run uncached.
_NUMBA_CHANGED = AttributeError, ImportError, TypeError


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
