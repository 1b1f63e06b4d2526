"""`easthaven study` and `easthaven redraw`, which work in a checkout of the project."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from easthaven_experiments.cli import common


def _checkout() -> Path:
    from easthaven_env import EasthavenError

    if not Path("experiments/easthaven_experiments").is_dir():
        raise EasthavenError("run this at the top of an easthaven-env checkout")
    return Path()


def study(
    name: Annotated[
        str,
        typer.Argument(help="Such as leaderboard or speed. An unknown name lists them all."),
    ],
    only: Annotated[str, typer.Option(help="Run only matching parts, such as 'standard/*'.")] = "*",
    jobs: common.Jobs = 1,
) -> None:
    """Run a study again, replacing its results in experiments/results."""
    from easthaven_experiments.studies import run_study

    run_study(_checkout(), name, only, jobs, lambda part: print(f"{name}: {part}", file=sys.stderr))


def redraw(context: typer.Context) -> None:
    """Rewrite the docs' tables and plots from experiments/results, and the page of commands."""
    from easthaven_env._util.files import write_atomically
    from easthaven_experiments.cli.command_page import PAGE, command_page
    from easthaven_experiments.studies.redraw import redraw

    redraw(_checkout())
    write_atomically(_checkout() / PAGE, command_page(context.find_root().command))
