"""`easthaven compile`, `easthaven bench` and `easthaven --about`"""

import os
import platform
import sys
from contextlib import suppress
from typing import Annotated

import typer

from easthaven_experiments.cli import common

_PACKAGES = "gymnasium numpy numba llvmlite torch stable-baselines3 sb3-contrib scipy jax ray"


def compile(
    jobs: Annotated[
        int | None, typer.Option(help="Worker processes. By default one a core, up to four.")
    ] = None,
) -> None:
    """Compile every kernel now and cache it, as for a container image or a cluster's node."""
    from easthaven_env import EasthavenError
    from easthaven_env._util.workers import run_tasks
    from easthaven_experiments.compiling import compile_named, every_kernel, file_of

    if not (kernels := every_kernel()):
        raise EasthavenError("there is nothing to compile while NUMBA_DISABLE_JIT is set")
    missing = [kernel for kernel in kernels if not file_of(kernel)]
    modules = sorted({(kernel.__module__,) for kernel in missing})
    jobs = min(os.cpu_count() or 1, 4, len(modules) or 1) if jobs is None else jobs
    with common.progress_bar("compiling", len(modules)) as advance:
        for _ in run_tasks(compile_named, modules, jobs):
            advance(1)
    files = [file for file in map(file_of, kernels) if file]
    if len(files) < len(kernels):
        raise EasthavenError(
            "cannot cache the kernels; set NUMBA_CACHE_DIR to a writable folder with room"
        )
    folders = " and ".join(sorted({str(file.parent) for file in files}))
    print(f"Compiled {len(missing)} of {len(kernels)} kernels. All are cached in {folders}")


def bench(
    quick: Annotated[bool, typer.Option("--quick", help="Fewer and shorter cases.")] = False,
    repeats: Annotated[int, typer.Option(min=1, max=1000, help="Timed runs of each case.")] = 9,
    json: common.Json = False,
) -> None:
    """Measure steps per second, beside CartPole's. Use an idle machine."""
    from easthaven_experiments.bench import cases, measure, speed_table

    with common.progress_bar("timing", 1) as advance:
        results = measure(list(cases(quick)), repeats, advance)
    if json:
        common.print_json(results)
    else:
        common.show(speed_table(results))


def about() -> None:
    """Print what a bug report needs to say about an installation."""
    from importlib import metadata

    from llvmlite.binding import get_host_cpu_name

    from easthaven_env import __version__
    from easthaven_env.engine.compiler.cache import folders
    from easthaven_experiments.bench import describe_machine

    print(f"easthaven: {__version__}")
    print(f"python: {platform.python_version()} at {sys.executable}")
    print(f"system: {platform.platform()}")
    print(f"CPU: {describe_machine()['processor']} ({get_host_cpu_name()}), {os.cpu_count()} cores")
    for name in _PACKAGES.split():
        with suppress(metadata.PackageNotFoundError):
            print(f"{name}: {metadata.version(name)}")
    caches = (f"{folder} ({len([*folder.glob('*.nbc')])} kernels)" for folder in folders())
    print("kernel cache:", ", then ".join(caches))
