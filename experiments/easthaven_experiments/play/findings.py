"""A review's findings as JSON data, which docs/files.md describes, and as text and plots."""

import heapq
import textwrap
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from easthaven_agents import Decision, Review, review_game
from easthaven_agents import plots as figures
from easthaven_agents.plots import AMBER, BLUE, GREY
from easthaven_agents.tables import Table, printable
from easthaven_env.game.deals import Deal
from easthaven_env.game.position_text import format_position, parse_position
from easthaven_env.rendering.viewer import render_text
from easthaven_experiments import tables
from easthaven_experiments.play.recordings import Recording
from easthaven_experiments.play.saves import Saved

_MOST_MOVES_SHOWN = 40
SLIGHT = 0.02  # A move that costs less is within the error of the estimates.


def _decision(decision: Decision, redraws: int, seed: int) -> dict[str, Any]:
    check = decision.play_out(redraws, seed) if redraws else None
    figures = "kind", "deals_left", "chance", "cost", "played", "better"
    return {
        "deal": decision.deal,
        "move": len(decision.before) + 1,
        "position": format_position(decision.position, " / "),
        **{figure: getattr(decision, figure) for figure in figures},
        "played_out": check and {"cost": check.difference, "interval": check.interval},
    }


def report_findings(
    review: Review, top: int, redraws: int, progress: Callable[[int], object] = lambda _: None
) -> dict[str, Any]:
    """The rates, the points lost, and the `top` costliest decisions, each played out."""
    costliest = []
    for decision in review.costliest(top):
        costliest.append(_decision(decision, redraws, review.seed))
        progress(1)
    return review.report.summary() | {
        "adjusted": review.summary(),
        "points_lost": review.points_lost(),
        "redraws": redraws,
        "costliest": costliest,
    }


def game_findings(recording: Recording, top: int, **options: Any) -> dict[str, Any]:
    """Every turn of one game, and up to `top` of its costliest moves."""
    game = Saved(recording.deal, recording.rules, tuple(recording.moves)).game()
    turns = review_game(game, **options)
    result = "won" if game.won else "lost" if game.over or turns[-1].chance == 0 else "unfinished"
    costly = (number for number, turn in enumerate(turns) if turn.cost >= SLIGHT)
    numbers = heapq.nlargest(top, costly, lambda number: turns[number].cost)
    costliest = {}
    for number in range(len(turns) - 1, 0, -1):
        game.undo()
        if number in numbers:
            costliest[number] = {
                "move": number,
                "position": format_position(game.position(), " / "),
                "chance": turns[number - 1].chance,
                "cost": turns[number].cost,
                "played": [turns[number].move],
                "better": turns[number].better,
            }
    return {
        "player": recording.player,
        "deal": recording.deal,
        "rules": recording.rules.name,
        "result": result,
        "luck": sum(turn.luck for turn in turns),
        "cost": sum(turn.cost for turn in turns),
        "turns": [asdict(turn) for turn in turns],
        "costliest": [costliest[number] for number in numbers],
    }


_RED = "#c53030"
_KIND_COLOURS = BLUE, "#63b3ed", "#2f855a", AMBER, "#805ad5", _RED


def points_lost(data: dict[str, Any]) -> bytes:
    """A panel for each report: bars by the deals left, stacked by kind of decision."""
    entries = data["reports"]
    figure, panels = figures.panels(len(entries), 3.2)
    for entry, axes in zip(entries, panels, strict=True):
        kinds = entry["points_lost"]
        points = np.array([list(row.values()) for row in kinds.values()])
        stages = [str(stage) for stage in next(iter(kinds.values()))]
        for index, (kind, colour) in enumerate(zip(kinds, _KIND_COLOURS, strict=True)):
            # Each bar stands on the earlier ones on its own side of zero.
            same_side = (points[:index] < 0) == (points[index] < 0)
            bottom = (points[:index] * same_side).sum(axis=0)
            bars = axes.bar(stages, points[index], bottom=bottom, color=colour, label=kind)
            for bar in bars:
                bar.sticky_edges.y.clear()
        axes.axhline(0, color=GREY, linewidth=0.8)
        name = printable(entry["name"])[-24:]
        axes.set_title(f"{name}: {points.sum():.1f} in all", parse_math=False)
        axes.set_xlabel("Deals left")
    figure.supylabel("Points lost (estimates)", fontsize="medium")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figures.picture(figure)


def chances(data: dict[str, Any]) -> bytes:
    """One game's chance of winning, with a bar for each stroke of luck and each mistake."""
    chance, luck, cost = (
        100 * np.array([turn[key] for turn in data["turns"]]) for key in ("chance", "luck", "cost")
    )
    moves = np.arange(len(chance))
    figure, (axes,) = figures.panels(1, 3.2)
    axes.step(moves, chance, where="post", color=GREY, linewidth=1, label="chance of winning")
    drawn = {"luck": (luck, chance - luck, BLUE), "mistakes": (cost, chance - luck, _RED)}
    for label, (size, bottom, colour) in drawn.items():
        axes.vlines(moves, bottom, bottom + size, colour, linewidth=4, label=label, zorder=3)
    axes.set(ylim=(-2, 102), xlabel="Move", ylabel="Chance (%, an estimate)")
    title = f"{printable(data['player'])[-24:]}, {Deal.of(data['deal'])}: {data['result']}"
    axes.set_title(title, parse_math=False)
    figure.legend(loc="outside lower center", ncols=3)
    return figures.picture(figure)


def _line(label: str, moves: Sequence[str]) -> str:
    return textwrap.fill(" ".join(moves), 80, initial_indent=label, subsequent_indent=" " * 8)


def _decision_text(title: str, decision: dict[str, Any]) -> str:
    played = list(decision["played"]) or ["nothing: the game stopped here"]
    if (rest := len(played) - _MOST_MOVES_SHOWN) > 1:
        played[_MOST_MOVES_SHOWN:] = [f"and {rest} more"]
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
    return "\n".join(lines)


def report_sections(data: dict[str, Any]) -> Iterator[Table | str]:
    """Each report's rates, points lost and costliest decisions, then the paired differences."""
    for entry in data["reports"]:
        yield tables.adjusted_table([entry])
        yield tables.points_lost_table(entry)
        for decision in entry["costliest"]:
            title = f"Deal {decision['deal']}, move {decision['move']}, {decision['kind']}"
            yield _decision_text(title, decision)
        if entry["redraws"] and (worst := entry["costliest"]):
            confirmed = sum(decision["played_out"]["cost"] > 0 for decision in worst)
            yield textwrap.fill(
                f"On {entry['redraws']:,} fresh redraws each, the suggested line won more often in "
                f"{confirmed} of {len(worst)} of {entry['name']}'s costliest decisions.",
                100,
            )
    if pairs := data["comparisons"]:
        games = " or ".join(dict.fromkeys(map(tables.played, data["reports"])))
        yield tables.comparison_table(pairs, data["adjusted_comparisons"], games)


def game_sections(data: dict[str, Any]) -> Iterator[Table | str]:
    """The chance after each move, the costliest moves, and what luck and mistakes add up to."""
    title = f"{data['player']}, {Deal.of(data['deal'])}, {data['rules']} rules: {data['result']}"
    title += ". Estimates of a good player's chance of winning, from the cards visible at the time"
    yield tables.turns_table(title, data["turns"])
    for decision in data["costliest"]:
        yield _decision_text(f"Move {decision['move']}", decision)
    first, last = data["turns"][0], data["turns"][-1]
    yield (
        f"From a chance of {abs(first['chance'] - first['luck']):.0%}, the cards brought "
        f"{100 * data['luck']:+.0f} points and mistakes cost {100 * data['cost']:.0f}, "
        f"which left {last['chance']:.0%}."
    )
