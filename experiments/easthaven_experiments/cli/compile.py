"""`easthaven compile`"""

from typing import Annotated

import typer

from easthaven_experiments.cli import common


def compile(
    jobs: Annotated[
        int | None, typer.Option(help="Worker processes. By default one a core, up to four.")
    ] = None,
) -> None:
    """Compile every kernel now and cache it, as for a container image or a cluster's node."""
    from easthaven_experiments.compiling import compile_kernels

    with common.progress_bar("compiling", 1) as advance:
        compiled, files = compile_kernels(jobs, advance)
    folders = " and ".join(sorted({str(file.parent) for file in files}))
    print(f"Compiled {compiled} of {len(files)} kernels. All are cached in {folders}")
