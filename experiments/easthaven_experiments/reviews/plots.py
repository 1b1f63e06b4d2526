"""A review's findings as PNG pictures."""

from typing import Any

import numpy as np

from easthaven_agents import plots as figures
from easthaven_agents.plots import AMBER, BLUE, GREY
from easthaven_env.game.replay import deal_label
from easthaven_experiments.formatting import printable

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
    title = f"{printable(data['player'])[-24:]}, {deal_label(data['deal'])}: {data['result']}"
    axes.set_title(title, parse_math=False)
    figure.legend(loc="outside lower center", ncols=3)
    return figures.picture(figure)
