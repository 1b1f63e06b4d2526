"""Every agent under every preset, on the benchmark deals."""

from dataclasses import asdict, replace
from functools import partial
from itertools import pairwise
from typing import Any

import easthaven_agents
from easthaven_agents.players.catalogue import DISTINCT
from easthaven_env import PRESETS, evaluate
from easthaven_env.evaluation.report import compare_outcomes
from easthaven_experiments.formatting import Table, columns, comparison_table, duration, rate
from tools.studies import Parts, pack_wins, unpack_wins

AGENTS = (*DISTINCT, "expert,budget=0.02")
EXPERT_DEALS = {"standard": "pysol:1-2000", "strict": "pysol:1-1000", "kings": "pysol:1-1000"}
REVIEWED, REVIEW_BUDGET = 2000, 0.3  # Luck is measured on the first so many games of each.


def _play(agent: str, rules: str, jobs: int) -> dict[str, Any]:
    deals = EXPERT_DEALS[rules] if agent == "expert" else "benchmark"
    policy = easthaven_agents.load(agent)
    report = evaluate(policy, deals, rules, name=agent, jobs=jobs, batch_size=100)
    result = report.summary() | {"won": pack_wins(report)}
    if rules == "standard":
        first = replace(report, rows=report.rows[:REVIEWED])
        review = easthaven_agents.review(first, budget=REVIEW_BUDGET, mistakes=False, jobs=jobs)
        result["adjusted"] = review.summary()
    return result


PARTS: Parts = {
    f"{rules}/{agent}": partial(_play, agent, rules) for rules in PRESETS for agent in AGENTS
}


def _best_first(results: dict[str, Any], rules: str) -> list[dict[str, Any]]:
    return sorted((results[f"{rules}/{a}"] for a in AGENTS), key=lambda entry: -entry["win_rate"])


def _standard(results: dict[str, Any]) -> Table:
    header = ["Agent", "Games", "Wins (95% interval)", "Of winnable deals", "Luck-adjusted"]
    return [*header, "Foundation cards", "Steps", "CPU a game"], [
        [
            f"`{s['name']}`",
            f"{s['games']:,}",
            *map(rate, (s, s["among_winnable"], s["adjusted"])),
            f"{s['foundation_cards']:.1f}",
            f"{s['steps']:.0f}",
            duration(s["seconds"] / s["games"]),
        ]
        for s in _best_first(results, "standard")
    ]


def tables(results: dict[str, Any]) -> dict[str, Table]:
    ranked = _best_first(results, "standard")
    pairs = [
        # Both start at pysol:1, so the shorter list is the deals that they share.
        compare_outcomes(a["name"], b["name"], zip(unpack_wins(a), unpack_wins(b), strict=False))
        for a, b in pairwise(ranked)
    ]
    paired, others = comparison_table([asdict(pair) for pair in pairs]), list(PRESETS)[1:]
    presets = [
        [f"`{s['name']}`", *(rate(results[f"{rules}/{s['name']}"]) for rules in others)]
        for s in ranked
    ]
    return {
        "headline": columns(
            _standard(results), "Games", "Wins (95% interval)", "Of winnable deals"
        ),
        "leaderboard-standard": _standard(results),
        "paired-standard": columns(paired, "Points ahead (95% interval)"),
        "leaderboard-presets": (["Agent", *(f"`{rules}`" for rules in others)], presets),
    }
