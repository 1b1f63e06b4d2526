"""`easthaven scoreboard`"""

import sys
from pathlib import Path
from typing import Annotated

import typer

from easthaven_experiments.cli import common, names
from easthaven_experiments.formatting import printable

PICTURE = "scoreboard.png"


def scoreboard(
    sources: Annotated[
        list[str] | None,
        typer.Argument(
            help=f"Learners to run ({names.LEARNERS} or module:callable), or folders of finished "
            "runs to show. With none, it shows the reference results.",
            show_default=False,
        ),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(help="The folder for the runs. Those already there are kept.")
    ] = None,
    tasks: Annotated[
        list[str] | None,
        typer.Option(help="Env ids, or short names such as level1,level5,open. By default all."),
    ] = None,
    seeds: Annotated[str, typer.Option(help="Such as 0-2, or 0,1,7.")] = "0-4",
    steps: Annotated[int, typer.Option(help="The budget of each run, in env steps.")] = 1_000_000,
    games: Annotated[int, typer.Option(help="The benchmark deals that score each run.")] = 2000,
    name: Annotated[str | None, typer.Option(help="The learner's name in the results.")] = None,
    uses_knowledge: Annotated[
        bool,
        typer.Option("--uses-knowledge", help="Mark the learner as using knowledge of the game."),
    ] = False,
    plot: Annotated[
        Path | None,
        typer.Option(help=f"A .png, .svg or .pdf file. By default {PICTURE}, beside the runs."),
    ] = None,
    jobs: common.Jobs = 1,
    ray: common.Ray = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace the file that --plot names.")
    ] = False,
    json: common.Json = False,
) -> None:
    """Run a learner on the six tasks, and show it beside the reference learners."""
    import easthaven_agents
    from easthaven_agents.board.summary import notes
    from easthaven_agents.methods.results import picture_kind
    from easthaven_env import TASKS, EasthavenError
    from easthaven_env._util.checks import require
    from easthaven_experiments import scoreboard_tables as tables

    if plot:
        picture_kind(plot)
        common.check_output(plot, overwrite)
    elif out or sources:
        plot = Path(out or (sources or [])[0], PICTURE)
    if plot:
        require("matplotlib", "plot")
    shares: list[float] = []  # The first is that of the runs that were already saved.
    try:
        with common.progress_bar("learning", 1) as advance:

            def progress(share: float) -> None:
                shares.append(share)
                advance(share)

            board = easthaven_agents.scoreboard(
                *sources or (), out=out, tasks=tasks or TASKS, seeds=seeds, steps=steps,
                games=games, name=name, uses_knowledge=uses_knowledge, jobs=jobs, ray=ray,
                progress=progress,
            )  # fmt: skip
    except EasthavenError as error:
        for note in getattr(error, "__notes__", ()):  # The traceback from a learner's own code.
            print(printable(note), file=sys.stderr)
        raise
    if json:
        common.print_json(board.summary())
    else:
        title = "Share of the winnable benchmark deals, standard rules (95% interval)"
        common.print_table(title, *tables.scores_table(board))
        common.print_table("Foundation cards at the end of a game", *tables.cards_table(board))
        common.print_table("Probability of improvement", *tables.improvements_table(board))
        for note in notes(board):
            print(printable(note))
    if any(shares[:1]):
        reused = f"{shares[0]:.0%} of these runs were already in {out}, and did not run again."
        advice = "After changing a learner, give another --name."
        print(printable(f"{reused} {advice}"), file=sys.stderr if json else None)
    if plot:
        board.plot(plot)
        print(printable(f"The curves are in {plot}"), file=sys.stderr)
