"""The studies behind the figures in the docs. Each is a set of named parts, run one by one.

A study is a module with `PARTS`, `tables(results)` and perhaps `pictures(results)`.
"""

import json
import sys
from collections.abc import Callable
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from easthaven_env import EasthavenError
from easthaven_env._util.checks import one_of, require
from easthaven_env._util.files import check_format, read_json, write_atomically

FORMAT, VERSION = "easthaven-study", 1
STUDIES = "leaderboard", "tasks", "scoreboard", "luck", "winnability", "speed", "jax"
RESULTS = Path("tools/results")

Parts = dict[str, Callable[[int], Any]]
"""Each part takes the number of jobs it may use, and returns its results as JSON data."""


def load_results(root: Path, study: str) -> dict[str, Any]:
    path = root / RESULTS / f"{study}.json"
    return check_format(read_json(path), FORMAT, VERSION, path)["parts"] if path.exists() else {}


def run_study(root: Path, study: str, only: str, jobs: int) -> None:
    """Run the parts that match `only`. Each is saved as it ends, beside the parts not run."""
    parts: Parts = require(f"tools.{one_of('study', study, STUDIES)}", "train").PARTS
    chosen = [name for name in parts if fnmatchcase(name, only)]
    if not chosen:
        raise EasthavenError(f"no part of {study} matches {only}; it has {', '.join(parts)}")
    for name in chosen:
        print(f"{study}: {name}", file=sys.stderr)
        result = parts[name](jobs)
        results = load_results(root, study) | {name: result}
        lines = [
            f"{json.dumps(part)}: {json.dumps(results[part])}" for part in parts if part in results
        ]
        head = f'{{"format": "{FORMAT}", "version": {VERSION}, "parts": {{\n'
        write_atomically(root / RESULTS / f"{study}.json", head + ",\n".join(lines) + "\n}}\n")
