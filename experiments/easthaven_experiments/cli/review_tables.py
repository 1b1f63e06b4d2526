"""A review's findings as the terminal shows them."""

import textwrap
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from easthaven_env.game.position_text import parse_position
from easthaven_env.game.replay import deal_label
from easthaven_env.rendering.viewer import render_text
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


Section = tuple[str, Table | None]
"""A title and its table, or text alone."""

_MOST_MOVES_PLAYED = 40


def _line(label: str, moves: Sequence[str]) -> str:
    return textwrap.fill(" ".join(moves), 80, initial_indent=label, subsequent_indent=" " * 8)


def _decision(title: str, decision: dict[str, Any]) -> str:
    played = list(decision["played"]) or ["nothing: the game stopped here"]
    if (rest := len(played) - _MOST_MOVES_PLAYED) > 1:
        played[_MOST_MOVES_PLAYED:] = [f"and {rest} more"]
    chance, cost = decision["chance"], decision["cost"]
    lines = [
        f"{title}: about {100 * cost:.0f} points, from {chance:.0%} to {abs(chance - cost):.0%}",
        textwrap.indent(render_text(parse_position(decision["position"])), "  "),
        _line("Played: ", played),
        _line("Better: ", decision["better"]),
    ]
    if check := decision.get("played_out"):
        gain, (low, high) = 100 * check["cost"], (100 * end for end in check["interval"])
        lines.append(f"Played out, the better line gains {gain:+.0f} ({low:+.0f} to {high:+.0f}).")
    return "\n".join(lines) + "\n"


def report_sections(data: dict[str, Any]) -> Iterator[Section]:
    """Each report's rates, points lost and costliest decisions, then the paired differences."""
    for entry in data["reports"]:
        name = entry["name"]
        yield f"Deals {entry['deals']}, {entry['rules']} rules", adjusted_table([entry])
        title = f"Points of win rate that {name} gave away (estimates)"
        yield title, points_lost_table(entry["points_lost"])
        for decision in entry["costliest"]:
            title = f"Deal {decision['deal']}, move {decision['move']}, {decision['kind']}"
            yield _decision(title, decision), None
        if entry["redraws"] and entry["costliest"]:
            verdict = (
                f"On {entry['redraws']:,} fresh redraws each, the suggested line won more often in "
                f"{confirmed(entry)} of {name}'s costliest decisions.\n"
            )
            yield verdict, None
    if data["comparisons"]:
        pairs = adjusted_pairs_table(data["comparisons"], data["adjusted_comparisons"])
        yield PAIRED, pairs


def game_sections(data: dict[str, Any]) -> Iterator[Section]:
    """The chance after each move, the costliest moves, and what luck and mistakes add up to."""
    title = f"{data['player']}, {deal_label(data['deal'])}, {data['rules']} rules: {data['result']}"
    title += "\nEstimates of a good player's chance of winning, from the cards visible at the time"
    yield title, turns_table(data["turns"])
    for decision in data["costliest"]:
        yield _decision(f"Move {decision['move']}", decision), None
    first, last = data["turns"][0], data["turns"][-1]
    summary = (
        f"From a chance of {abs(first['chance'] - first['luck']):.0%}, the cards brought "
        f"{100 * data['luck']:+.0f} points and mistakes cost {100 * data['cost']:.0f}, "
        f"which left {last['chance']:.0%}."
    )
    yield summary, None
