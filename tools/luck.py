"""How much noise a review removes, whether its intervals are honest, and whether its advice is."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

import easthaven_agents
from easthaven_agents import Decision, Review, review
from easthaven_agents.tables import Table, share
from easthaven_env import PRESETS, Report, evaluate
from easthaven_env.evaluation.intervals import wilson
from easthaven_experiments.play import findings
from easthaven_experiments.play.recordings import Recording
from easthaven_experiments.tables import adjusted_table
from tools.studies import Parts

AGENTS = ("expert", "planner", "network", "greedy")
FRESH = range(3_000_000, 3_001_500)
CHECKED, REDRAWS = 50, 200
SHOWN_DEAL = 7

# For coverage, a pool of reviewed deals is shared out into sets, and the true rate is that of a
# plain run on other deals. Each agent and preset has deals of its own.
COVERED = {"greedy": 100_000, "network": 20_000, "planner": 15_000}  # The games of the plain run.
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
    return found.report.summary() | {
        "adjusted": found.summary(),
        "points_lost": found.points_lost(),
        "checks": {"any": _check(found.costliest(CHECKED))},
    }


def _one_game(jobs: int) -> dict[str, Any]:
    report = _play("greedy", SHOWN_DEAL, "standard", 1)
    game = Recording("greedy", SHOWN_DEAL, report.rules, report.rows[0].moves)
    return findings.game_findings(game, 0)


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
    "game": _one_game,
    **{f"coverage/{r}/{a}": partial(_coverage, r, a) for r in PRESETS for a in COVERED},
}


def _coverage_table(results: dict[str, Any]) -> Table:
    parts = (results[f"coverage/{rules}/{agent}"] for agent in COVERED for rules in PRESETS)
    totals = np.sum([list(part["covered"].values()) for part in parts], axis=0)
    rows = [
        [str(size), str(sets), share(hits / sets, wilson(hits, sets))]
        for size, (hits, sets) in zip(SET_SIZES, totals, strict=True)
    ]
    return Table("", ["Games in a set", "Sets", "Intervals that hold it"], rows)


def tables(results: dict[str, Any]) -> dict[str, Table]:
    entries = [results[f"review/{agent}"] for agent in AGENTS]
    checks = []
    for entry in entries:
        check = entry["checks"]["any"]
        costs = (f"{100 * check[cost]:.0f}" for cost in ("estimated", "played_out"))
        checks.append([entry["name"], f"{check['favoured']} of {check['decisions']}", *costs])
    header = ["Agent", "Suggested line won more", "Estimated cost", "Cost played out"]
    return {
        "luck-variance": adjusted_table(entries),
        "luck-coverage": _coverage_table(results),
        "luck-checks": Table("", header, checks),
    }


def pictures(results: dict[str, Any]) -> dict[str, bytes]:
    """The pictures of docs/luck.md, by name."""
    reports = [results[f"review/{agent}"] for agent in AGENTS]
    return {
        "luck": findings.points_lost({"reports": reports}),
        "luck-game": findings.chances(results["game"]),
    }
