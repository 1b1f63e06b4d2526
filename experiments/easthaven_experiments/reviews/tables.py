"""Reviews as the cells of a table, for the terminal and for the docs."""

from collections.abc import Mapping, Sequence
from typing import Any

from easthaven_experiments.formatting import Table, comparison_table, duration, rate

PAIRED = "These policies on the same deals. To compare methods over seeds, use easthaven compare"


def adjusted_table(summaries: Sequence[dict[str, Any]]) -> Table:
    """Plain and adjusted rates, from reports' summaries with a review's under `adjusted`."""
    header = ["Agent", "Games", "Wins (95% interval)", "Adjusted (95% interval)"]
    header += ["Variance divided by", "Review's CPU a game"]
    return header, [
        [
            s["name"],
            f"{s['games']:,}",
            rate(s),
            rate(s["adjusted"]),
            f"{s['adjusted']['variance_ratio']:.1f}",
            duration(s["adjusted"]["seconds"] / s["games"]),
        ]
        for s in summaries
    ]


def adjusted_pairs_table(
    plain: Sequence[dict[str, Any]], adjusted: Sequence[dict[str, Any]]
) -> Table:
    """The paired table, with each pair's adjusted difference beside the plain one."""
    (header, rows), (_, more) = comparison_table(plain), comparison_table(adjusted)
    rows = [[*row, other[2], other[-1]] for row, other in zip(rows, more, strict=True)]
    return [*header, "Adjusted (95% interval)", "Adjusted p"], rows


def points_lost_table(points: Mapping[str, Mapping[Any, float]]) -> Table:
    """Kinds of decision by the deals left, with totals."""
    stages = [str(stage) for stage in next(iter(points.values()))]
    figures = {kind.capitalize(): list(row.values()) for kind, row in points.items()}
    figures["All"] = [sum(column) for column in zip(*figures.values(), strict=True)]
    header = ["Decision", f"{stages[0]} stock deals left", *stages[1:], "All"]
    # Adding 0.0 turns a rounded -0.0 into 0.0.
    return header, [
        [kind, *(f"{round(x, 1) + 0.0:.1f}" for x in (*row, sum(row)))]
        for kind, row in figures.items()
    ]


def turns_table(turns: Sequence[dict[str, Any]]) -> Table:
    """One game, move by move. Luck and cost are in points, and blank where they round to 0."""

    def points(share: float) -> str:
        return f"{100 * share:+.1f}" if abs(share) >= 0.0005 else ""

    return ["Move", "Chance", "Luck", "Mistake"], [
        [f"{n:>3} {t['move']}", f"{t['chance']:.1%}", points(t["luck"]), points(-t["cost"])]
        for n, t in enumerate(turns)
    ]


def confirmed(findings: dict[str, Any]) -> str:
    """In how many of a report's costliest decisions playing out favoured the suggested line."""
    gains = [decision["played_out"]["cost"] for decision in findings["costliest"]]
    return f"{sum(gain > 0 for gain in gains)} of {len(gains)}"
