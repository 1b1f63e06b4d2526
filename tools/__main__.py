"""`python -m tools`, run at the top of a checkout."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from easthaven_env import EasthavenError
from tools import studies

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


@app.command()
def study(
    name: Annotated[str, typer.Argument(help=f"{', '.join(studies.STUDIES)}.")],
    only: Annotated[str, typer.Option(help="Run only matching parts, such as 'standard/*'.")] = "*",
    jobs: Annotated[int, typer.Option(help="Worker processes.")] = 1,
) -> None:
    """Run a study again, replacing its results in tools/results."""
    studies.run_study(Path(), name, only, jobs)


@app.command()
def redraw() -> None:
    """Rewrite the docs' tables and plots from tools/results, and the page of commands."""
    studies.redraw(Path())


if __name__ == "__main__":
    try:
        app(prog_name="python -m tools")
    except EasthavenError as error:
        sys.exit(f"error: {error}")
