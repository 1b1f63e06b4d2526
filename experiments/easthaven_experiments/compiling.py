"""Fill the kernel cache ahead of first use."""

import functools
import importlib
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from easthaven_env.engine.compiler import cache, notice
from easthaven_env.engine.jit import KERNELS, signature_of

TRAINING = "forward", "_write_values", "_draw", "backward"  # In the order of first use.


@functools.cache
def every_kernel() -> list[Any]:
    """Their modules are found by reading the source, since some others need an extra."""
    for package in "easthaven_env", "easthaven_agents":
        root = Path(importlib.import_module(package).__path__[0])
        for source in sorted(root.rglob("*.py")):
            if b"\n@kernel" in source.read_bytes():
                parts = source.relative_to(root).with_suffix("").parts
                importlib.import_module(".".join([package, *parts]))
    return [kernel for kernel in KERNELS if kernel.__module__.startswith("easthaven_")]


def file_of(kernel: Any) -> Path | None:
    """Where a kernel is cached, if it is."""
    return cache.KernelCache(kernel.py_func).find(signature_of(kernel), kernel.targetctx.codegen())


def compile_named(names: tuple[str, ...]) -> None:
    """Compile the kernels with these names, or in the modules with these names."""
    notice.skip()
    for name in names:
        for kernel in every_kernel():
            if name in (kernel.__name__, kernel.__module__):
                kernel.compile(signature_of(kernel))


@contextmanager
def training_kernels_ahead() -> Iterator[None]:
    """Compile the card network on another core, while this process loads torch and the env."""
    if os.cpu_count() == 1 or all(file_of(k) for k in every_kernel() if k.__name__ in TRAINING):
        yield
        return
    command = [sys.executable, "-P", "-c", f"import {__name__} as c; c.compile_named(c.TRAINING)"]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as helper:
        try:
            yield
        finally:
            helper.kill()
