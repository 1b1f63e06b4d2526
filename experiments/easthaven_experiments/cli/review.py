"""`easthaven review`"""

import sys
import warnings
from typing import TYPE_CHECKING, Any

from easthaven_experiments.cli import common

if TYPE_CHECKING:
    from easthaven_agents import Review
    from easthaven_env import Report


def review_with_progress(report: "Report", **options: Any) -> "Review":
    """`easthaven_agents.review` with a progress bar, and its warnings as plain lines."""
    import easthaven_agents

    bar = common.progress_bar(f"reviewing {report.name}", report.games)
    with bar as advance, warnings.catch_warnings(record=True) as caught:
        found = easthaven_agents.review(report, progress=advance, **options)
    for warning in caught:
        print("warning:", common.plain(warning.message).plain, file=sys.stderr)
    return found
