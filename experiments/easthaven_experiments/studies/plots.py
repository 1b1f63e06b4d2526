"""The docs' pictures."""

from itertools import cycle
from operator import itemgetter
from typing import Any

import numpy as np

from easthaven_agents.players.catalogue import DISTINCT
from easthaven_agents.plots import AMBER, BLUE, GREY, panels, picture
from easthaven_experiments.bench import suite


def leaderboard(results: dict[str, Any], winnability: dict[str, Any]) -> bytes:
    """The agents' win rates, beside claimed human rates and the ceiling."""
    entries = sorted((results[f"standard/{name}"] for name in DISTINCT), key=itemgetter("win_rate"))
    rates = 100 * np.array([entry["win_rate"] for entry in entries])
    errors = np.abs(100 * np.array([entry["interval"] for entry in entries]).T - rates)
    ceiling = 100 * winnability["benchmark"]["unknown_as_lost"]["win_rate"]
    figure, (axes,) = panels(1, 3.6)
    axes.axvspan(40, 50, color=AMBER, alpha=0.15, linewidth=0)
    axes.axvline(25, color=AMBER, linestyle=":", zorder=0)
    axes.axvline(ceiling, color=GREY, linestyle="--")
    labels = [f"{entry['name']}\n{entry['games']:,} games" for entry in entries]
    axes.barh(labels, rates, xerr=errors, color=BLUE, height=0.6, capsize=3)
    for place, value in enumerate(rates):
        x, side, colour = (value - 4, "right", "white") if value > 10 else (1, "left", BLUE)
        axes.text(x, place, f"{value:.1f}%", ha=side, va="center", color=colour, weight="bold")
    for x, text, colour in (
        (25, "average player\n(a claim)", AMBER),
        (45, "good players\n(a claim)", AMBER),
        (ceiling, f"ceiling: {ceiling:.1f}% are winnable\nwith all cards known", GREY),
    ):
        axes.text(x, 1.02, text, transform=axes.get_xaxis_transform(), ha="center", color=colour)
    axes.set(
        xlim=(0, 100),
        xlabel="Wins on the benchmark deals, standard rules (%, 95% intervals)",
    )
    return picture(figure)


def speed(bench: dict[str, Any]) -> bytes:
    """Steps a second by the size of the batch, for this env and its peers."""
    figure, (axes,) = panels(1, 4.2)
    for load, style in (("random", "o-"), ("greedy", "s--")):
        rates = [
            suite.find(bench, suite.VECTOR, n, load)["steps_per_second"] for n in suite.BATCHES
        ]
        axes.plot(
            suite.BATCHES,
            rates,
            style,
            color=BLUE,
            label=f"Easthaven vector, {load} play",
            markersize=4,
        )
    points = [c for c in bench["cases"] if c["workload"] == "random" and not c["sampling"]]
    others = [
        c
        for c in points
        if c["env"] != suite.VECTOR and "SB3" not in c["env"] and "Dummy" not in c["env"]
    ]
    for case, marker in zip(others, cycle("P^vXD*hp<>")):
        colour = BLUE if case["env"].startswith("Easthaven") else AMBER
        axes.scatter(
            case["batch"],
            case["steps_per_second"],
            marker=marker,
            color=colour,
            label=case["env"],
            zorder=3,
        )
    axes.set(xscale="log", yscale="log", xlabel="Games in a batch", ylabel="Steps per second")
    axes.set_xticks(suite.BATCHES, [f"{n:,}" for n in suite.BATCHES])
    axes.set_xticks([], minor=True)
    axes.set_title("Step alone. The peers, in amber, are different games.")
    axes.grid(alpha=0.25)
    figure.legend(loc="outside right center", frameon=False, fontsize=9)
    return picture(figure)
