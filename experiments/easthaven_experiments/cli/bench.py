"""`easthaven bench`"""

import sys
from typing import Annotated

import typer

from easthaven_experiments.cli import common


def bench(
    quick: Annotated[
        bool, typer.Option("--quick", help="A short run, with CartPole as the only peer.")
    ] = False,
    repeats: Annotated[int, typer.Option(min=1, max=1000, help="Timed runs of each case.")] = 9,
    json: common.Json = False,
) -> None:
    """Measure steps per second beside other environments. Use an idle machine."""
    from easthaven_experiments.bench import suite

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
        "Growth, in CPU time or memory": suite.growth_table,
        "Start-up and memory": suite.footprint_table,
    }
    for title, table in tables.items():
        header, rows = table(results)
        if rows:
            common.print_table(title, header, rows)
