"""Every agent under every preset, on the benchmark deals."""

from dataclasses import asdict, replace
from functools import partial
from itertools import pairwise
from typing import Any

import easthaven_agents
from easthaven_env import PRESETS, evaluate
from easthaven_env.evaluation.report import compare_outcomes
from easthaven_experiments.formatting import Table, comparison_table, duration, rate, results_table
from easthaven_experiments.studies import Parts, pack_wins, unpack_wins

AGENTS = (*easthaven_agents.BUILT_IN, "ppo,sample=true")
EXPERT_DEALS = {"standard": "pysol:1-1000", "strict": "pysol:1-300", "kings": "pysol:1-300"}
REVIEWED, REVIEW_BUDGET = 2000, 0.3  # Luck is measured on the first so many games of each.


def _play(agent: str, rules: str, jobs: int) -> dict[str, Any]:
    deals = EXPERT_DEALS[rules] if agent == "expert" else "benchmark"
    policy = easthaven_agents.load(agent)
    report = evaluate(policy, deals, rules, name=agent, jobs=jobs, batch_size=100)
    first = replace(report, rows=report.rows[:REVIEWED])
    review = easthaven_agents.review(first, budget=REVIEW_BUDGET, mistakes=False, jobs=jobs)
    return report.summary() | {"adjusted": review.summary(), "won": pack_wins(report)}


PARTS: Parts = {
    f"{rules}/{agent}": partial(_play, agent, rules) for rules in PRESETS for agent in AGENTS
}


def _best_first(results: dict[str, Any], rules: str) -> list[dict[str, Any]]:
    return sorted((results[f"{rules}/{a}"] for a in AGENTS), key=lambda entry: -entry["win_rate"])


def _with_adjusted(table: Table, entries: list[dict[str, Any]]) -> Table:
    """Put the adjusted rates beside the plain ones, if the stored results have any."""
    header, rows = table
    if not any("adjusted" in entry for entry in entries):
        return table
    at = header.index("Wins (95% interval)") + 1
    cells = [
        f"Luck-adjusted, up to {REVIEWED:,} games",
        *(rate(e.get("adjusted")) for e in entries),
    ]
    header, *rows = (
        [*row[:at], cell, *row[at:]] for row, cell in zip([header, *rows], cells, strict=True)
    )
    return header, rows


def tables(results: dict[str, Any]) -> dict[str, Table]:
    """The tables of docs/agents.md, and the README's."""
    drawn = {}
    for rules in PRESETS:
        entries = _best_first(results, rules)
        drawn[f"leaderboard-{rules}"] = _with_adjusted(results_table(entries), entries)
        ranked = [entry for entry in entries if "," not in entry["name"]]
        pairs = [
            # Both start at pysol:1, so the shorter list is the deals that they share.
            compare_outcomes(
                a["name"], b["name"], zip(unpack_wins(a), unpack_wins(b), strict=False)
            )
            for a, b in pairwise(ranked)
        ]
        drawn[f"paired-{rules}"] = comparison_table([asdict(pair) for pair in pairs])
    best_first = [entry for entry in _best_first(results, "standard") if "," not in entry["name"]]
    headline = (
        ["Agent", "Games", "Wins (95% interval)", "Of winnable deals", "CPU a game"],
        [
            [
                f"`{s['name']}`",
                f"{s['games']:,}",
                rate(s),
                rate(s["among_winnable"]),
                duration(s["seconds"] / s["games"]),
            ]
            for s in best_first
        ],
    )
    return drawn | {"headline": _with_adjusted(headline, best_first)}
