"""The speed benchmark, as the docs show it."""

import subprocess
import tempfile
from pathlib import Path
from typing import Any

from easthaven_experiments.bench import cold_starts, suite
from easthaven_experiments.formatting import Table
from easthaven_experiments.studies import Parts

_EARLIER = "5c7a599"  # Release 0.2.0.


def _cold_starts(jobs: int) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["git", "clone", "--quiet", "--no-checkout", ".", folder], check=True)
        subprocess.run(["git", "-C", folder, "checkout", "--quiet", _EARLIER], check=True)
        return cold_starts.measure(3, Path(folder)) | {"against": "0.2.0"}


PARTS: Parts = {"bench": lambda jobs: suite.run_benchmark(), "cold starts": _cold_starts}


def tables(results: dict[str, Any]) -> dict[str, Table]:
    bench = results["bench"]
    return {
        "speed": suite.speed_table(bench, (1, suite.MAIN, suite.LARGE)),
        "ratios": suite.ratio_table(bench),
        "options": suite.option_table(bench),
        "threads": suite.thread_table(bench),
        "search-speed": suite.search_table(bench),
        "cold-starts": cold_starts.table(results["cold starts"]),
        "footprint": suite.footprint_table(bench),
    }
