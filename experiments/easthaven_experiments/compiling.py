"""Fill the kernel cache ahead of first use."""

import functools
import importlib
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from easthaven_env import EasthavenError
from easthaven_env._util.workers import run_tasks
from easthaven_env.engine.compiler import cache, notice
from easthaven_env.engine.jit import KERNELS, signature_of


@functools.cache
def _import_kernels() -> None:
    """Found by reading the source, since importing every module would need every extra."""
    for package in "easthaven_env", "easthaven_agents":
        root = Path(importlib.import_module(package).__path__[0])
        for source in sorted(root.rglob("*.py")):
            if b"\n@kernel" in source.read_bytes():
                parts = source.relative_to(root).with_suffix("").parts
                importlib.import_module(".".join([package, *parts]))


def every_kernel() -> list[Any]:
    _import_kernels()
    return [kernel for kernel in KERNELS if kernel.__module__.startswith("easthaven_")]


def _file_of(kernel: Any) -> Path | None:
    return cache.KernelCache(kernel.py_func).find(signature_of(kernel), kernel.targetctx.codegen())


def _compile_module(module: str) -> None:
    notice.skip()
    for kernel in every_kernel():
        if kernel.__module__ == module:
            kernel.compile(signature_of(kernel))


def compile_kernels(
    jobs: int | None, progress: Callable[[float], object]
) -> tuple[int, list[Path]]:
    """Return how many kernels had to be compiled, and the file of every kernel."""
    kernels = every_kernel()
    if not kernels:
        raise EasthavenError("there is nothing to compile while NUMBA_DISABLE_JIT is set")
    missing = [kernel for kernel in kernels if not _file_of(kernel)]
    modules = sorted({kernel.__module__ for kernel in missing})
    jobs = min(os.cpu_count() or 1, 4, len(modules) or 1) if jobs is None else jobs
    for _ in run_tasks(_compile_module, modules, jobs):
        progress(1 / len(modules))
    files = [file for kernel in kernels if (file := _file_of(kernel))]
    if len(files) < len(kernels):
        raise EasthavenError(
            f"cannot write the kernels to {' or '.join(map(str, cache.folders()))}; "
            "set NUMBA_CACHE_DIR to a folder with room that you may write to"
        )
    return len(missing), files


_TRAINING = "forward", "_write_values", "_draw", "backward"  # In the order of first use.


def _training_kernels() -> list[Any]:
    kernels = {kernel.__name__: kernel for kernel in every_kernel()}
    return [kernels[name] for name in _TRAINING if name in kernels]


def _compile_training() -> None:
    for kernel in _training_kernels():
        kernel.compile(signature_of(kernel))


@contextmanager
def training_kernels_ahead() -> Iterator[None]:
    """Compile the card network on another core, while this process loads torch and the env."""
    if (os.cpu_count() or 1) < 2 or all(map(_file_of, _training_kernels())):
        yield
        return
    script = f"import {__name__}; {__name__}._compile_training()"
    silent: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    variables = os.environ | {"EASTHAVEN_QUIET": "1"}
    with subprocess.Popen([sys.executable, "-P", "-c", script], env=variables, **silent) as helper:
        try:
            yield
        finally:
            helper.kill()
