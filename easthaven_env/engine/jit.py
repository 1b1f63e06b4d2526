"""The decorators for compiled code. docs/internals.md says how to write it.

A kernel's annotations are its one signature, so `easthaven compile` can compile it uncalled.
"""

import inspect
from collections.abc import Callable
from typing import Annotated, Any, NoReturn, TypeVar, cast, get_args

import numba
import numpy as np
from numba.extending import register_jitable

from easthaven_env.engine.compiler.cache import KernelCache
from easthaven_env.errors import EasthavenError

try:
    from easthaven_env.engine.compiler import linking
except Exception:  # A later Numba has moved its compiler's parts. Its usual way is only slower.
    linking = None  # type: ignore[assignment]

F = TypeVar("F", bound=Callable[..., Any])

Array = Any  # Whatever array a helper's caller passes.
# A kernel's arrays are contiguous and writable: `Annotated[Any, dtype, dimensions]`.
Bools = Annotated[Any, np.bool_, 1]
BoolRows = Annotated[Any, np.bool_, 2]
Bytes = Annotated[Any, np.uint8, 1]
ByteRows = Annotated[Any, np.uint8, 2]
MaskRows = Annotated[Any, np.int8, 2]
Shorts = Annotated[Any, np.uint16, 1]
ShortRows = Annotated[Any, np.uint16, 2]
Ints = Annotated[Any, np.int64, 1]
IntRows = Annotated[Any, np.int64, 2]
Words = Annotated[Any, np.uint64, 1]
Singles = Annotated[Any, np.float32, 1]
SingleRows = Annotated[Any, np.float32, 2]
Doubles = Annotated[Any, np.float64, 1]
DoubleRows = Annotated[Any, np.float64, 2]

KERNELS: list[Any] = []
"""The kernels of every module imported so far."""

# Kernels never allocate, so they can do without Numba's reference counting.
_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


def _refuse(*_: Any) -> NoReturn:
    raise EasthavenError("easthaven-env cannot run uncompiled; unset NUMBA_DISABLE_JIT")


def kernel(function: F) -> F:
    """Compile a function that Python calls, when it is first called, and cache it on disk."""
    if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
        return cast(F, _refuse)
    pipeline: dict[str, Any] = {"pipeline_class": linking.KernelCompiler} if linking else {}
    compiled: Any = numba.njit(nogil=True, **_OPTIONS, **pipeline)(function)
    compiled._cache = KernelCache(function)  # Numba has no public hook for a cache.
    KERNELS.append(compiled)
    return cast(F, compiled)


def signature_of(compiled: Any) -> tuple[Any, ...]:
    """The Numba types that a kernel's annotations name."""

    def numba_type(annotation: Any) -> Any:
        if not get_args(annotation):
            return numba.from_dtype(np.dtype(np.int64 if annotation is int else annotation))
        _, dtype, dimensions = get_args(annotation)
        return numba.types.Array(numba.from_dtype(np.dtype(dtype)), dimensions, "C")

    parameters = inspect.signature(compiled.py_func).parameters.values()
    return tuple(numba_type(parameter.annotation) for parameter in parameters)


def _helper(function: F, always_inline: bool) -> F:
    vars(function)["always_inline"] = always_inline  # For the fingerprint.
    options = _OPTIONS | {"forceinline": always_inline}
    if linking:
        linking.register_helper(function, options)
    else:
        register_jitable(**options)(function)
    return function


def inline(function: F) -> F:
    """Compile a small function into the kernels that call it."""
    return _helper(function, True)


def routine(function: F) -> F:
    """Compile a larger function that only kernels call."""
    return _helper(function, False)
