"""Every agent under every preset, on the benchmark deals."""

import base64
from dataclasses import asdict, replace
from functools import partial
from itertools import pairwise
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np

import easthaven_agents
from easthaven_agents.players.catalogue import BUILT_IN
from easthaven_agents.plots import AMBER, BLUE, GREY, panels, picture
from easthaven_agents.tables import Table, duration, rate
from easthaven_env import PRESETS, evaluate
from easthaven_env.evaluation.report import compare_outcomes
from easthaven_experiments.tables import comparison_table
from tools.studies import Parts, load_results

AGENTS = (*BUILT_IN, "expert,budget=0.02")
EXPERT_DEALS = {"standard": "pysol:1-2000", "strict": "pysol:1-1000", "kings": "pysol:1-1000"}
REVIEWED, REVIEW_BUDGET = 2000, 0.3  # Luck is measured on the first so many games of each.


def _play(agent: str, rules: str, jobs: int) -> dict[str, Any]:
    deals = EXPERT_DEALS[rules] if agent == "expert" else "benchmark"
    policy = easthaven_agents.load(agent)
    report = evaluate(policy, deals, rules, name=agent, jobs=jobs, batch_size=100)
    won = np.packbits([row.won for row in report.rows]).tobytes()
    result = report.summary() | {"won": base64.b64encode(won).decode()}
    if rules == "standard":
        first = replace(report, rows=report.rows[:REVIEWED])
        review = easthaven_agents.review(first, budget=REVIEW_BUDGET, mistakes=False, jobs=jobs)
        result["adjusted"] = review.summary()
    return result


PARTS: Parts = {
    f"{rules}/{agent}": partial(_play, agent, rules) for rules in PRESETS for agent in AGENTS
}


def _wins(result: dict[str, Any]) -> list[bool]:
    bits = np.frombuffer(base64.b64decode(result["won"]), np.uint8)
    return np.unpackbits(bits, count=result["games"]).astype(bool).tolist()


def tables(results: dict[str, Any]) -> dict[str, Table]:
    ranked = sorted((results[f"standard/{a}"] for a in AGENTS), key=lambda s: -s["win_rate"])
    header = ["Agent", "Games", "Wins (95% interval)", "Of winnable deals", "Luck-adjusted"]
    rows = [
        [
            f"`{s['name']}`",
            f"{s['games']:,}",
            *map(rate, (s, s["among_winnable"], s["adjusted"])),
            f"{s['foundation_cards']:.1f}",
            f"{s['steps']:.0f}",
            duration(s["seconds"] / s["games"]),
        ]
        for s in ranked
    ]
    standard = Table("", [*header, "Foundation cards", "Steps", "CPU a game"], rows)
    pairs = [
        # Both start at pysol:1, so the shorter list is the deals that they share.
        asdict(compare_outcomes(a["name"], b["name"], zip(_wins(a), _wins(b), strict=False)))
        for a, b in pairwise(ranked)
    ]
    others = list(PRESETS)[1:]
    presets = [
        [f"`{s['name']}`", *(rate(results[f"{rules}/{s['name']}"]) for rules in others)]
        for s in ranked
    ]
    return {
        "headline": standard.columns(*header[1:4]),
        "leaderboard-standard": standard,
        "paired-standard": comparison_table(pairs).columns("Points ahead (95% interval)"),
        "leaderboard-presets": Table("", ["Agent", *(f"`{rules}`" for rules in others)], presets),
    }


def pictures(results: dict[str, Any]) -> dict[str, bytes]:
    """The agents' win rates, beside claimed human rates and the ceiling."""
    entries = sorted((results[f"standard/{name}"] for name in BUILT_IN), key=itemgetter("win_rate"))
    rates = 100 * np.array([entry["win_rate"] for entry in entries])
    errors = np.abs(100 * np.array([entry["interval"] for entry in entries]).T - rates)
    ceiling = (
        100 * load_results(Path(), "winnability")["level5:benchmark"]["unknown_as_lost"]["win_rate"]
    )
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
    axes.set(xlim=(0, 100), xlabel="Wins on the benchmark deals, standard rules (%, 95% intervals)")
    return {"leaderboard": picture(figure)}
