"""Compile kernels with a disk cache that cannot go stale, and that nothing depends on."""

import hashlib
import io
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache, IndexDataCacheFile

F = TypeVar("F", bound=Callable[..., Any])


def _seal(path: str, content: bytes) -> bytes:
    return hashlib.sha256(f"{numba.__version__} {Path(path).name}".encode() + content).digest()


def _is_intact(path: str) -> bool:
    with suppress(OSError):
        content = Path(path).read_bytes() if Path(path).is_file() else b""
        return content[-32:] == _seal(path, content[:-32])
    return False


class _SealedFiles(IndexDataCacheFile):
    """Numba's cache files, each ending in a checksum. One that fails it counts as absent.

    Numba itself would run machine code with a flipped byte in it, and has no public hook for this.
    """

    @contextmanager
    def _open_for_write(self, path: str) -> Iterator[io.BytesIO]:
        yield (content := io.BytesIO())
        with super()._open_for_write(path) as file:  # Unpickling ignores what follows a pickle.
            file.write(content.getvalue() + _seal(path, content.getvalue()))

    def _load_index(self) -> Any:
        return super()._load_index() if _is_intact(self._index_path) else {}

    def _load_data(self, name: str) -> Any:
        return super()._load_data(name) if _is_intact(self._data_path(name)) else None

    def save(self, key: Any, data: Any) -> None:
        # With its key: after a race or a failed write, the index may name another overload's file.
        super().save(key, (key, data))

    def load(self, key: Any) -> Any:
        stored_key, data = super().load(key) or (None, None)
        return data if stored_key == key else None


class _Cache(FunctionCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        stamp = self._impl.locator.get_source_stamp()
        self._cache_file = _SealedFiles(self.cache_path, self._impl.filename_base, stamp)

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):  # A full disk costs only the time to compile again.
            super().save_overload(sig, data)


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
    compiled: Any = _compile(function)
    with suppress(RuntimeError, OSError):  # No writable cache folder.
        compiled._cache = _Cache(function)
    return cast(F, compiled)


def inline(function: F) -> F:
    """Compile a small function into the kernels that call it."""
    return _compile(function, forceinline=True, no_cpython_wrapper=True)


def routine(function: F) -> F:
    """Compile a larger function that only kernels call."""
    return _compile(function, no_cpython_wrapper=True)
