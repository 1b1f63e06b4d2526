"""How much noise a review removes, whether its intervals are honest, and whether its advice is."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

import easthaven_agents
from easthaven_agents import Decision, Review, review
from easthaven_env import PRESETS, Report, evaluate
from easthaven_env.evaluation.intervals import wilson
from easthaven_experiments.formatting import Table, duration, rate
from easthaven_experiments.replay.recordings import Recording
from easthaven_experiments.reviews import plots
from easthaven_experiments.reviews.findings import game_findings
from easthaven_experiments.reviews.tables import adjusted_table
from easthaven_experiments.studies import Parts

AGENTS = ("expert", "planner", "ppo", "greedy")
FRESH = range(3_000_000, 3_001_500)
BUDGETS = (0.1, 0.3)
CHECKED, REDRAWS = 50, 200
SHOWN_DEAL = 7

# For coverage, a pool of reviewed deals is shared out into sets, and the true rate is that of a
# plain run on other deals. Each agent and preset has deals of its own.
COVERED = {"greedy": 100_000, "ppo": 20_000, "planner": 15_000}  # The games of the plain run.
POOL, SET_SIZES, POOL_BUDGET = 3000, (100, 300), 0.03


def _play(agent: str, deals: Any, rules: str, jobs: int) -> Report:
    return evaluate(easthaven_agents.load(agent), deals, rules, name=agent, jobs=jobs)


def _check(decisions: list[Decision]) -> dict[str, Any]:
    gains = np.array([decision.play_out(REDRAWS).difference for decision in decisions])
    return {
        "decisions": len(decisions),
        "favoured": int((gains > 0).sum()),
        "estimated": float(np.mean([decision.cost for decision in decisions])),
        "played_out": float(gains.mean()),
    }


def _review_agent(agent: str, jobs: int) -> dict[str, Any]:
    found = review(_play(agent, FRESH, "standard", jobs), jobs=jobs)
    ranked = found.costliest(10**6)
    groups = {"any": ranked, "before the last deal": [d for d in ranked if d.deals_left]}
    return found.report.summary() | {
        "adjusted": found.summary(),
        "points_lost": found.points_lost(),
        "checks": {name: _check(group[:CHECKED]) for name, group in groups.items()},
    }


def _budgets(jobs: int) -> list[dict[str, Any]]:
    report = _play("planner", FRESH, "standard", jobs)
    return [review(report, budget=b, mistakes=False, jobs=jobs).summary() for b in BUDGETS]


def _one_game(jobs: int) -> dict[str, Any]:
    report = _play("greedy", SHOWN_DEAL, "standard", 1)
    return game_findings(Recording("greedy", SHOWN_DEAL, report.rules, report.rows[0].moves), 0)


def _sets(pool: Review, size: int) -> list[Review]:
    """A game's luck does not depend on its company, so these equal reviews of each set alone."""
    spans = (slice(first, first + size) for first in range(0, len(pool.rows), size))
    return [
        replace(
            pool, rows=pool.rows[span], report=replace(pool.report, rows=pool.report.rows[span])
        )
        for span in spans
    ]


def _coverage(rules: str, agent: str, jobs: int) -> dict[str, Any]:
    first = 10**7 * (1 + len(COVERED) * list(PRESETS).index(rules) + list(COVERED).index(agent))
    plain = _play(agent, range(first + POOL, first + POOL + COVERED[agent]), rules, jobs)
    report = _play(agent, range(first, first + POOL), rules, jobs)
    pool = review(report, budget=POOL_BUDGET, mistakes=False, jobs=jobs)
    truth, covered = plain.win_rate, {}
    for size in SET_SIZES:
        intervals = [part.interval for part in _sets(pool, size)]
        covered[size] = sum(low <= truth <= high for low, high in intervals), len(intervals)
    return {"plain": plain.summary(), "pool": pool.summary(), "covered": covered}


PARTS: Parts = {
    **{f"review/{agent}": partial(_review_agent, agent) for agent in AGENTS},
    "budgets": _budgets,
    "game": _one_game,
    **{f"coverage/{r}/{a}": partial(_coverage, r, a) for r in PRESETS for a in COVERED},
}


def _coverage_table(results: dict[str, Any]) -> Table:
    header = ["Agent", "Rules", "Plain run", f"Adjusted, {POOL:,} other deals"]
    header += [f"Sets of {size} that cover" for size in SET_SIZES]
    rows, totals = [], np.zeros((len(SET_SIZES), 2), int)
    for result in (results[f"coverage/{rules}/{agent}"] for agent in COVERED for rules in PRESETS):
        plain, counts = result["plain"], list(result["covered"].values())
        totals += counts
        head = [plain["name"], plain["rules"], rate(plain), rate(result["pool"])]
        rows.append(head + [f"{hits} of {sets}" for hits, sets in counts])
    shares = [rate({"win_rate": hits / n, "interval": wilson(hits, n)}) for hits, n in totals]
    return header, [*rows, ["All", "", "", "", *shares]]


def tables(results: dict[str, Any]) -> dict[str, Table]:
    """The tables of docs/luck.md."""
    entries = [results[f"review/{agent}"] for agent in AGENTS]
    budgets = [
        [
            f"{s['budget']:g}",
            f"{s['variance_ratio']:.1f}",
            duration(cost := s["seconds"] / s["games"]),
            duration(cost / (s["variance_ratio"] - 1)),
        ]
        for s in (*results["budgets"], results["review/planner"]["adjusted"])
    ]
    checks = [
        [
            entry["name"],
            stage,
            f"{check['favoured']} of {check['decisions']}",
            *(f"{100 * check[cost]:.0f}" for cost in ("estimated", "played_out")),
        ]
        for entry in entries
        for stage, check in entry["checks"].items()
    ]
    return {
        "luck-variance": adjusted_table(entries),
        "luck-budgets": (
            ["Budget", "Variance divided by", "Review's CPU a game", "Pays if a game costs over"],
            budgets,
        ),
        "luck-coverage": _coverage_table(results),
        "luck-checks": (
            ["Agent", "Stage", "Suggested line won more", "Estimated cost", "Cost played out"],
            checks,
        ),
    }


def pictures(results: dict[str, Any]) -> dict[str, bytes]:
    """The pictures of docs/luck.md, by name."""
    reports = [results[f"review/{agent}"] for agent in AGENTS]
    return {
        "luck": plots.points_lost({"reports": reports}),
        "luck-game": plots.chances(results["game"]),
    }
