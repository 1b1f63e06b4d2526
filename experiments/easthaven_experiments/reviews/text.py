"""A review's findings as the terminal shows them."""

import textwrap
from collections.abc import Iterator, Sequence
from typing import Any

from easthaven_env.game.position_text import parse_position
from easthaven_env.game.replay import deal_label
from easthaven_env.rendering.viewer import render_text
from easthaven_experiments.formatting import Table
from easthaven_experiments.reviews import tables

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
        yield f"Deals {entry['deals']}, {entry['rules']} rules", tables.adjusted_table([entry])
        title = f"Points of win rate that {name} gave away (estimates)"
        yield title, tables.points_lost_table(entry["points_lost"])
        for decision in entry["costliest"]:
            title = f"Deal {decision['deal']}, move {decision['move']}, {decision['kind']}"
            yield _decision(title, decision), None
        if entry["redraws"] and entry["costliest"]:
            verdict = (
                f"On {entry['redraws']:,} fresh redraws each, the suggested line won more often in "
                f"{tables.confirmed(entry)} of {name}'s costliest decisions.\n"
            )
            yield verdict, None
    if data["comparisons"]:
        pairs = tables.adjusted_pairs_table(data["comparisons"], data["adjusted_comparisons"])
        yield tables.PAIRED, pairs


def game_sections(data: dict[str, Any]) -> Iterator[Section]:
    """The chance after each move, the costliest moves, and what luck and mistakes add up to."""
    title = f"{data['player']}, {deal_label(data['deal'])}, {data['rules']} rules: {data['result']}"
    title += "\nEstimates of a good player's chance of winning, from the cards visible at the time"
    yield title, tables.turns_table(data["turns"])
    for decision in data["costliest"]:
        yield _decision(f"Move {decision['move']}", decision), None
    first, last = data["turns"][0], data["turns"][-1]
    summary = (
        f"From a chance of {abs(first['chance'] - first['luck']):.0%}, the cards brought "
        f"{100 * data['luck']:+.0f} points and mistakes cost {100 * data['cost']:.0f}, "
        f"which left {last['chance']:.0%}."
    )
    yield summary, None
