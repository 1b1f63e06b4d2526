"""The docs' pictures."""

from itertools import cycle
from typing import Any

import numpy as np

from easthaven_experiments.bench import suite
from easthaven_experiments.figures import AMBER, BLUE, GREY, panels, png
from easthaven_experiments.studies import ablations


def leaderboard(results: dict[str, Any], winnability: dict[str, Any]) -> bytes:
    """The agents' win rates, beside claimed human rates and the ceiling."""
    names = ["random", "greedy", "ppo", "planner", "expert"]
    entries = [results[f"standard/{name}"] for name in names]
    rates = 100 * np.array([entry["win_rate"] for entry in entries])
    errors = np.abs(100 * np.array([entry["interval"] for entry in entries]).T - rates)
    ceiling = 100 * winnability["benchmark"]["unknown_as_lost"]["win_rate"]
    figure, (axes,) = panels(1, 3.6)
    axes.axvspan(40, 50, color=AMBER, alpha=0.15, linewidth=0)
    axes.axvline(25, color=AMBER, linestyle=":", zorder=0)
    axes.axvline(ceiling, color=GREY, linestyle="--")
    axes.barh(names, rates, xerr=errors, color=BLUE, height=0.6, capsize=3)
    for place, value in enumerate(rates):
        x, side, colour = (value - 2, "right", "white") if value > 10 else (1, "left", BLUE)
        axes.text(x, place, f"{value:.1f}%", ha=side, va="center", color=colour, weight="bold")
    for x, text, colour in (
        (25, "average player\n(a claim)", AMBER),
        (45, "good players\n(a claim)", AMBER),
        (ceiling, f"ceiling: {ceiling:.1f}% are winnable\nwith all cards known", GREY),
    ):
        axes.text(x, 1.02, text, transform=axes.get_xaxis_transform(), ha="center", color=colour)
    axes.set(
        xlim=(0, 100),
        xlabel="Wins on the 10,000 benchmark deals, standard rules (%, 95% intervals)",
    )
    return png(figure)


def learning_curves(results: dict[str, Any]) -> bytes:
    figure, (axes,) = panels(1, 4.2)
    for variant in ablations.VARIANTS:
        curves = np.array([run["curve"] for run in ablations.runs_of(results, variant)], float)
        # Two rows at a time, since one holds only a few hundred games.
        games, wins = (curves[:, :, i].reshape(len(curves), -1, 2).sum(axis=2) for i in (1, 2))
        steps, rates = curves[0, 1::2, 0] / 1e6, 100 * wins / np.maximum(games, 1)
        (line,) = axes.plot(
            steps, rates.mean(axis=0), label=variant, linewidth=3 if variant == "default" else 1.5
        )
        axes.fill_between(
            steps, rates.min(axis=0), rates.max(axis=0), color=line.get_color(), alpha=0.12
        )
    axes.set(xlabel="Steps (millions)", ylabel="Training games won (%)")
    axes.set_title("MaskablePPO, standard rules: mean and range of three seeds")
    figure.legend(loc="outside right center", frameon=False)
    return png(figure)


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
    return png(figure)
