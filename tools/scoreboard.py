"""The tuning of the reference learners, the level lines beside their curves, and their tables.

The runs themselves are made by `easthaven scoreboard`.
"""

import importlib
import json
from functools import partial
from itertools import pairwise
from pathlib import Path
from statistics import fmean
from typing import Any

import easthaven_agents
from easthaven_agents.board import files
from easthaven_agents.board.protocol import CURVE_GAMES, LABELS, deals_of, play
from easthaven_agents.board.summary import seeds_of
from easthaven_agents.learners import LEARNERS
from easthaven_agents.methods.results import differences
from easthaven_agents.plots import picture
from easthaven_agents.tables import Table, rate
from easthaven_env import TASKS, parse_deals, solve
from easthaven_env._util.files import write_atomically
from easthaven_experiments import scoreboard_tables
from tools.studies import Parts

RATES = 0.0003, 0.001, 0.003, 0.01
TASK, SEED, STEPS = "Easthaven-Level4-v0", 100, 250_000


def _try_rate(learner: str, learning_rate: float, jobs: int) -> dict[str, Any]:
    learn = importlib.import_module(LEARNERS[learner]).learn
    *_, (_, policy) = learn(TASK, SEED, STEPS, learning_rate)
    return play(policy, TASK, "validation", CURVE_GAMES).summary()


def _marks(jobs: int) -> dict[str, Any]:
    """Also written into the package, which draws them."""
    marks: dict[str, Any] = {}
    for task in TASKS:
        deals = parse_deals(deals_of(task, "validation", CURVE_GAMES))
        won = [solve(deal).verdict == "winnable" for deal in deals]
        marks[task] = {"winnable": {"win_rate": fmean(won)}}
        for agent in "planner", "foundation":
            report = play(easthaven_agents.load(agent), task, "validation", CURVE_GAMES)
            marks[task][agent] = {n: getattr(report, n) for n in ("win_rate", "foundation_cards")}
    data = {"format": "easthaven-marks", "version": 1, "tasks": marks}
    write_atomically(Path("agents", *files.MARKS.parts[-4:]), json.dumps(data, indent=1) + "\n")
    return marks


PARTS: Parts = {
    **{f"{name}/{step}": partial(_try_rate, name, step) for name in LEARNERS for step in RATES},
    "marks": _marks,
}


def _separation(board: easthaven_agents.Scoreboard) -> Table:
    """Learners that are neighbours by their IQM, task by task."""
    runs, rows = files.read_folder(files.SHIPPED), []
    for lower, upper in pairwise(sorted(board.learners.values(), key=lambda result: result.iqm)):
        apart, tested = [], []
        for task, label in LABELS.items():
            (a, b), (c, d) = lower.tasks[task].interval, upper.tasks[task].interval
            (gap,) = differences({r.name: seeds_of(runs[r.name], task) for r in (lower, upper)})
            apart += [label] * (b < c or d < a)
            tested += [label] * gap.different
        cells = [f"{len(found)} of {len(TASKS)}" for found in (apart, tested)]
        same = ", ".join(label for label in LABELS.values() if label not in tested)
        rows.append([f"{upper.name} and {lower.name}", *cells, same or "-"])
    return Table(
        "", ["Neighbours", "Intervals apart", "Paired test differs", "No difference shown"], rows
    )


def tables(results: dict[str, Any]) -> dict[str, Table]:
    board, runs = easthaven_agents.scoreboard(), files.read_folder(files.SHIPPED)
    tuning = [
        [
            name,
            *(rate(results[f"{name}/{step}"]) for step in RATES),
            f"{fmean(run.cpu_seconds for run in runs[name]):.0f} s",
        ]
        for name in LEARNERS
    ]
    return {
        "scoreboard": Table("", *scoreboard_tables.scores_table(board)),
        "scoreboard-separation": _separation(board),
        "scoreboard-tuning": Table(
            "", ["Learner", *map(str, RATES), "CPU time of a full run"], tuning
        ),
    }


def pictures(results: dict[str, Any]) -> dict[str, bytes]:
    return {"scoreboard": picture(easthaven_agents.scoreboard()._figure())}
