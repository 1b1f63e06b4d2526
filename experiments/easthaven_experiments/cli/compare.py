"""`easthaven compare`"""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

import typer

from easthaven_experiments.cli import common, names


def compare(
    methods: Annotated[
        list[str],
        typer.Argument(help="For each: a folder of seeds or reports, a report, or any agent."),
    ],
    deals: Annotated[
        str | None,
        typer.Option(help="The deals to play. By default the reports', or else validation."),
    ] = None,
    rules: Annotated[
        str | None,
        typer.Option(help=f"{names.PRESETS}. By default those of the runs and reports."),
    ] = None,
    luck: Annotated[
        bool, typer.Option("--luck", help="Adjust every game for its luck. Slower.")
    ] = False,
    plot: Annotated[
        Path | None,
        typer.Option(help="Draw the curves, or the scores, in a .png, .svg or .pdf file."),
    ] = None,
    jobs: common.Jobs = 1,
    ray: common.Ray = None,
    overwrite: common.Overwrite = False,
    json: common.Json = False,
    trust_pickle: common.TrustPickle = False,
) -> None:
    """Compare training methods, with intervals that cover both seeds and deals."""
    from easthaven_agents.methods.comparing import Plan
    from easthaven_agents.methods.results import picture_kind
    from easthaven_env._util.checks import require
    from easthaven_experiments import method_tables as tables

    chosen = None if deals is None else common.read_deals(deals)
    with redirect_stdout(sys.stderr):  # Importing a user's policy may print.
        plan = Plan.of(methods, chosen, rules, luck, trust_pickle)
    if plot:
        picture_kind(plot)
        common.check_output(plot, overwrite)
        require("matplotlib", "plot")
    with common.progress_bar("playing", 1) as advance:
        result = plan.run(jobs, ray, advance)
    common.note_benchmark(plan.deals)
    if json:
        common.print_json(result.summary())
    else:
        title = f"Deals {result.deals}, {result.rules} rules" + ", adjusted for luck" * luck
        common.print_table(title, *tables.seeds_table(result.methods, result.games))
        common.print_table(
            "Over seeds and deals", *tables.methods_table(result.methods, result.games)
        )
        if result.differences:
            common.print_table("Differences", *tables.differences_table(result.differences))
        for note in result.notes:
            print(common.plain(note).plain)
    if plot:
        result.plot(plot)
