"""The speed benchmark, as the docs show it."""

import re
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from easthaven_experiments.bench import cold_starts, suite
from easthaven_experiments.formatting import Table, columns
from tools.studies import Parts

_EARLIER = "5c7a599"  # Release 0.2.0.


def _cold_starts(jobs: int) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["git", "clone", "--quiet", "--no-checkout", ".", folder], check=True)
        subprocess.run(["git", "-C", folder, "checkout", "--quiet", _EARLIER], check=True)
        return cold_starts.measure(3, Path(folder)) | {"against": "0.2.0"}


PARTS: Parts = {"bench": lambda jobs: suite.run_benchmark(), "cold starts": _cold_starts}


def tables(results: dict[str, Any]) -> dict[str, Table]:
    """The JAX env has a study of its own, so it is left out here."""
    header, rows = suite.speed_table(results["bench"], (1, suite.MAIN, suite.LARGE))
    rows = [row for row in rows if row[2] == "random" and not re.search("JAX|Pgx", row[0])]
    return {
        "speed": columns((header, rows), "Games", "Steps/s", "With sampling"),
        "cold-starts": columns(cold_starts.table(results["cold starts"]), "Seconds"),
    }
