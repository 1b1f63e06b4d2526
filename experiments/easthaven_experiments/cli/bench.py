"""`easthaven bench`"""

import sys
from pathlib import Path
from typing import Annotated

import typer

from easthaven_experiments.cli import common


def bench(
    quick: Annotated[
        bool, typer.Option("--quick", help="A short run, with CartPole as the only peer.")
    ] = False,
    repeats: Annotated[
        int | None,
        typer.Option(min=1, max=1000, help="Timed runs of each case: 9, or 3 if --cold."),
    ] = None,
    cold: Annotated[
        bool, typer.Option("--cold", help="Time first use from an empty kernel cache instead.")
    ] = False,
    against: Annotated[
        Path | None, typer.Option(help="Another checkout to time first use in. Implies --cold.")
    ] = None,
    json: common.Json = False,
) -> None:
    """Measure steps per second beside other environments. Use an idle machine."""
    from easthaven_experiments.bench import cold_starts, suite

    if cold or against:
        with common.progress_bar("timing", 1) as advance:
            results = cold_starts.measure(repeats or (1 if quick else 3), against, advance)
        if json:
            common.print_json(results)
        else:
            common.print_table("Medians", *cold_starts.table(results))
        return
    repeats = repeats or 9
    with common.progress_bar("timing", 1) as advance:
        results = suite.run_benchmark(quick, repeats, advance)
    for message in results["skipped"]:
        print(message, file=sys.stderr)
    if json:
        common.print_json(results)
        return
    machine = ", ".join(f"{name} {value}" for name, value in results["machine"].items())
    common.print_table(f"Medians of {repeats} runs; {machine}", *suite.speed_table(results))
    tables = {
        "Ratios. The peers are different games.": suite.ratio_table,
        "Options": suite.option_table,
        "Threads": suite.thread_table,
        "Search with Games": suite.search_table,
        "Start-up and memory": suite.footprint_table,
    }
    for title, table in tables.items():
        header, rows = table(results)
        if rows:
            common.print_table(title, header, rows)
