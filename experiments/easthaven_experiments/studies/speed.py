"""The speed benchmark, as the docs show it."""

from typing import Any

from easthaven_experiments.bench import suite
from easthaven_experiments.formatting import Table
from easthaven_experiments.studies import Parts

PARTS: Parts = {"bench": lambda jobs: suite.run_benchmark()}


def tables(results: dict[str, Any]) -> dict[str, Table]:
    bench = results["bench"]
    return {
        "speed": suite.speed_table(bench, (1, suite.MAIN, suite.LARGE)),
        "ratios": suite.ratio_table(bench),
        "options": suite.option_table(bench),
        "threads": suite.thread_table(bench),
        "search-speed": suite.search_table(bench),
        "growth": suite.growth_table(bench),
        "footprint": suite.footprint_table(bench),
    }
