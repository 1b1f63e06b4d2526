"""Every agent under every preset, on the benchmark deals."""

import base64
from dataclasses import asdict, replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

import easthaven_agents
from easthaven_env import PRESETS, evaluate
from easthaven_env.evaluation.report import compare_outcomes
from easthaven_experiments.formatting import Table, comparison_table, duration, rate, results_table
from easthaven_experiments.studies import Parts

AGENTS = ("random", "greedy", "ppo,sample=true", "ppo", "planner", "expert")
EXPERT_DEALS = {"standard": "pysol:1-1000", "strict": "pysol:1-300", "kings": "pysol:1-300"}
REVIEWED, REVIEW_BUDGET = 2000, 0.3  # Luck is measured on the first so many games of each.


def _play(agent: str, rules: str, jobs: int) -> dict[str, Any]:
    deals = EXPERT_DEALS[rules] if agent == "expert" else "benchmark"
    policy = easthaven_agents.load(agent)
    evaluate(policy, 0, rules)  # Compile outside the timing.
    report = evaluate(policy, deals, rules, name=agent, jobs=jobs, batch_size=100)
    outcomes = np.packbits([row.won for row in report.rows])
    first = replace(report, rows=report.rows[:REVIEWED])
    review = easthaven_agents.review(first, budget=REVIEW_BUDGET, mistakes=False, jobs=jobs)
    won = base64.b64encode(outcomes.tobytes()).decode()
    return report.summary() | {"adjusted": review.summary(), "won": won}


PARTS: Parts = {
    f"{rules}/{agent}": partial(_play, agent, rules) for rules in PRESETS for agent in AGENTS
}


def _outcomes(result: dict[str, Any]) -> list[bool]:
    bits = np.unpackbits(np.frombuffer(base64.b64decode(result["won"]), np.uint8))
    return bits[: result["games"]].astype(bool).tolist()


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
        entries = [results[f"{rules}/{agent}"] for agent in reversed(AGENTS)]
        drawn[f"leaderboard-{rules}"] = _with_adjusted(results_table(entries), entries)
        ranked = [entry for entry in entries if "," not in entry["name"]]
        pairs = [
            # Both start at pysol:1, so the shorter list is the deals that they share.
            compare_outcomes(a["name"], b["name"], zip(_outcomes(a), _outcomes(b), strict=False))
            for a, b in pairwise(ranked)
        ]
        drawn[f"paired-{rules}"] = comparison_table([asdict(pair) for pair in pairs])
    best_first = [results[f"standard/{agent}"] for agent in reversed(AGENTS) if "," not in agent]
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
