"""Compile kernels with a disk cache that cannot go stale."""

import hashlib
import os
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])


@cache
def _fingerprint(folder: Path) -> str:
    digest = hashlib.sha256(os.environ.get("NUMBA_BOUNDSCHECK", "").encode())
    for source in sorted({*Path(__file__).parent.glob("*.py"), *folder.glob("*.py")}):
        digest.update(source.read_bytes())
    return digest.hexdigest()[:12]


def _compile(function: F, **options: Any) -> F:
    # Kernels never allocate, so they can do without Numba's reference counting.
    options |= {"nogil": True, "_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
    return cast(F, numba.njit(**options)(function))


def kernel(function: F) -> F:
    """Compile a function that Python calls.

    Numba fingerprints only the function's own file. Naming the cache entry after every source in
    the engine and in the function's folder covers callees and constants too, so a kernel may use
    code from those two places only.
    """
    function.__qualname__ += "_" + _fingerprint(Path(function.__code__.co_filename).parent)
    try:
        return _compile(function, cache=True)
    except RuntimeError:  # No writable cache folder.
        return _compile(function)


def inline(function: F) -> F:
    """Compile a small function into the kernels that call it."""
    return _compile(function, forceinline=True, no_cpython_wrapper=True)


def routine(function: F) -> F:
    """Compile a larger function that only kernels call."""
    return _compile(function, no_cpython_wrapper=True)


def arithmetic(function: F) -> F:
    """Like `routine`, with float sums free to be reordered so that they vectorise."""
    return _compile(function, no_cpython_wrapper=True, fastmath={"reassoc", "contract", "nsz"})
