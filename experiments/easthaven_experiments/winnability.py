"""Sum up the solver's verdicts on a set of deals."""

import statistics
from collections import Counter
from collections.abc import Sequence
from typing import Any

from easthaven_env.evaluation.intervals import wilson
from easthaven_env.game.deals import describe_deals
from easthaven_env.solver.solving import VERDICTS, Solution


def summarise(solutions: Sequence[Solution]) -> dict[str, Any]:
    """The counts, and the winnable share with the unknown deals counted each way."""
    counts, games = Counter(s.verdict for s in solutions), len(solutions)
    lines = [len(s.moves) for s in solutions if s.verdict == "winnable"]

    def share(wins: int) -> dict[str, Any]:
        return {"win_rate": wins / games, "interval": wilson(wins, games)}

    return {
        "deals": describe_deals([s.deal for s in solutions]),
        "rules": solutions[0].rules.name,
        "games": games,
        **{verdict: counts[verdict] for verdict in VERDICTS},
        "unknown_as_lost": share(counts["winnable"]),
        "unknown_as_won": share(counts["winnable"] + counts["unknown"]),
        "median_seconds": statistics.median(s.seconds for s in solutions),
        "mean_seconds": statistics.fmean(s.seconds for s in solutions),
        "median_moves": statistics.median(lines) if lines else None,
        "most_moves": max(lines, default=None),
    }
