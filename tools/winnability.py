"""How many deals can be won. The parts named for a held-out set remake its shipped verdicts."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from easthaven_agents.tables import Table, duration, rate
from easthaven_env import Game
from easthaven_env.engine.pruning import ALL_RULES, TWINS
from easthaven_env.game.verdicts import write_verdicts
from easthaven_env.solver import Limits, Solution, solve_to_file
from easthaven_env.solver.solving import search
from easthaven_experiments.tables import winnability
from tools.studies import Parts

SHIPPED = {
    f"level{level}:{name}": (name, level)
    for name in ("benchmark", "validation")
    for level in (5, 1, 2, 3, 4)
}
SETTINGS = {
    **{
        part: (part + "[:2000]" * (level < 5), "standard", Limits(nodes=5_000_000))
        for part, (_, level) in SHIPPED.items()
    },
    "standard": ("0-19999", "standard", Limits(nodes=1_000_000)),
    "strict": ("0-9999", "strict", Limits(nodes=1_000_000)),
    "kings": ("0-1999", "kings", Limits(nodes=1_000_000)),
    "timed": ("pysol:1-500", "standard", Limits(seconds=2)),
}


def _settled(solution: Solution) -> Solution:
    """Try again as `action_values` would, with one more pruning rule, and for longer."""
    game, limits = Game(solution.deal), Limits(nodes=20_000_000, memory=5 * 10**9)
    verdict, line, _ = search(game.tables(), limits, ALL_RULES | TWINS)
    for action in line:
        game.play(action)
    assert game.won == (verdict == "winnable")
    return replace(solution, verdict=verdict, moves=game.moves)


def _solve(part: str, jobs: int) -> dict[str, Any]:
    deals, rules, limits = SETTINGS[part]
    progress = Path("runs", f"winnability-{part.replace(':', '-')}.jsonl")  # For after a kill.
    solutions = solve_to_file(progress, deals, rules, limits, jobs=jobs)
    if part in SHIPPED:
        solutions = [_settled(s) if s.verdict == "unknown" else s for s in solutions]
        write_verdicts(*SHIPPED[part], [solution.verdict for solution in solutions])
    progress.unlink()
    return winnability(solutions) | {"nodes": limits.nodes, "seconds": limits.seconds}


PARTS: Parts = {part: partial(_solve, part) for part in SETTINGS}


def tables(results: dict[str, Any]) -> dict[str, Table]:
    shares = [
        [s["deals"], s["rules"], rate(s["unknown_as_lost"]), str(s["unknown"]), f"{s['nodes']:,}"]
        for s in results.values()
        if s["nodes"]
    ]
    timed = results["timed"]
    speed = [
        f"{timed['games'] - timed['unknown']} of {timed['games']}",
        duration(timed["median_seconds"]),
        duration(timed["mean_seconds"]),
    ]
    return {
        "winnability": Table("", ["Deals", "Rules", "Winnable", "Unknown", "Node limit"], shares),
        "solver-speed": Table("", ["Decided", "Median time", "Mean time"], [speed]),
    }
