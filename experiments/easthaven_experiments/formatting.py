"""Results as the cells of a table, for the terminal and for the docs."""

from collections.abc import Sequence
from typing import Any

Table = tuple[list[str], list[list[str]]]
"""A header and rows."""


def columns(table: Table, *names: str) -> Table:
    """The first column and the named ones."""
    header, rows = table
    places = [0, *map(header.index, names)]
    return [header[i] for i in places], [[row[i] for i in places] for row in rows]


def printable(text: object) -> str:
    """Text that a terminal will not read as control codes."""
    return "".join(c if c.isprintable() or c == "\n" else "?" for c in str(text))


def plain(text: object) -> Any:
    """Printable text that Rich will not read as markup."""
    from rich.text import Text

    return Text(printable(text))


def rate(result: dict[str, Any] | None) -> str:
    """A win rate with its interval."""
    if result is None:
        return "-"
    low, high = result["interval"]
    return f"{result['win_rate']:.1%} ({100 * low:.1f}-{100 * high:.1f})"


def points(result: dict[str, Any]) -> str:
    """A difference with its interval."""
    figures = (100 * x for x in (result["difference"], *result["interval"]))
    return "{:+.1f} ({:+.1f} to {:+.1f})".format(*figures)


def p_value(result: dict[str, Any]) -> str:
    value = result["p_value"]
    return "-" if value is None else f"{value:.2g}" if value >= 1e-6 else "< 1e-06"


def duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 0.1 else f"{1000 * seconds:.2g} ms"


def results_table(summaries: Sequence[dict[str, Any]]) -> Table:
    header = ["Agent", "Games", "Wins (95% interval)", "Of winnable deals", "Foundation cards"]
    header += ["Steps", "Truncated", "Illegal", "CPU a game"]
    return header, [
        [
            s["name"],
            f"{s['games']:,}",
            rate(s),
            rate(s["among_winnable"]),
            f"{s['foundation_cards']:.1f}",
            f"{s['steps']:.0f}",
            str(s["truncations"]),
            str(s["illegal_moves"]),
            duration(s["seconds"] / s["games"]),
        ]
        for s in summaries
    ]


def comparison_table(comparisons: Sequence[dict[str, Any]]) -> Table:
    header = ["Agents", "Games", "Points ahead (95% interval)", "Won by one only", "Exact p"]
    return header, [
        [
            f"{c['first']} vs {c['second']}",
            f"{c['games']:,}",
            points(c),
            f"{c['only_first']} : {c['only_second']}",
            p_value(c),
        ]
        for c in comparisons
    ]


def winnability_table(summaries: Sequence[dict[str, Any]]) -> Table:
    header = ["Deals", "Rules", "Winnable", "Unwinnable", "Unknown"]
    header += ["Share, unknown as lost (95% interval)", "Unknown as won", "Median time"]
    return header, [
        [
            s["deals"],
            s["rules"],
            *(f"{s[verdict]:,}" for verdict in ("winnable", "unwinnable", "unknown")),
            rate(s["unknown_as_lost"]),
            rate(s["unknown_as_won"]),
            duration(s["median_seconds"]),
        ]
        for s in summaries
    ]
