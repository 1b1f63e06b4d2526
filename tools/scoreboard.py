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
from easthaven_agents.learners import LEARNERS
from easthaven_agents.plots import picture
from easthaven_agents.results.board import MARKS
from easthaven_agents.results.runs import (
    CURVE_GAMES,
    LABELS,
    REFERENCES,
    deals_of,
    play,
    read_folder,
)
from easthaven_agents.tables import Table, points, rate
from easthaven_env import TASKS, parse_deals
from easthaven_env._util.files import write_atomically
from easthaven_env.game.deals import Deal
from tools.studies import Parts

RATES = 0.0003, 0.001, 0.003, 0.01
TASK, SEED, STEPS = "Easthaven-Level4-v0", 100, 250_000
_HEADLINE = "Mean", "Level 5", "Open"


def _try_rate(learner: str, learning_rate: float, jobs: int) -> dict[str, Any]:
    learn = importlib.import_module(LEARNERS[learner]).learn
    *_, (_, policy) = learn(TASK, SEED, STEPS, learning_rate)
    return play(policy, TASK, "validation", CURVE_GAMES).summary()


def _marks(jobs: int) -> dict[str, Any]:
    """Also written into the package, which draws them."""
    marks: dict[str, Any] = {}
    for task in TASKS:
        deals = parse_deals(deals_of(task, "validation", CURVE_GAMES))
        won = [Deal.of(deal).verdict == "winnable" for deal in deals]
        marks[task] = {"winnable": {"win_rate": fmean(won)}}
        for agent in "planner", "foundation":
            report = play(easthaven_agents.load(agent), task, "validation", CURVE_GAMES)
            marks[task][agent] = {n: getattr(report, n) for n in ("win_rate", "foundation_cards")}
    data = {"format": "easthaven-marks", "version": 1, "tasks": marks}
    write_atomically(Path("agents", *MARKS.parts[-4:]), json.dumps(data, indent=1) + "\n")
    return marks


PARTS: Parts = {
    **{f"{name}/{step}": partial(_try_rate, name, step) for name in LEARNERS for step in RATES},
    "marks": _marks,
}


def _neighbours(board: easthaven_agents.Scoreboard) -> Table:
    """Each learner's lead over the one below it, on all tasks and on the two hard ones."""
    columns = board.differences, *(board.task_differences[task] for task in TASKS[-2:])
    rows = []
    for lower, upper in pairwise(sorted(board.learners, key=lambda n: board.learners[n].mean)):
        pair = [d for own in columns for d in own if {d.first, d.second} == {lower, upper}]
        rows.append([f"{pair[0].first} minus {pair[0].second}", *(points(vars(d)) for d in pair)])
    return Table("", ["Neighbours", *_HEADLINE], rows)


def tables(results: dict[str, Any]) -> dict[str, Table]:
    board, runs = easthaven_agents.scoreboard(), read_folder(REFERENCES)
    tuning = [
        [
            name,
            *(rate(results[f"{name}/{step}"]) for step in RATES),
            f"{fmean(run.cpu_seconds for run in runs[name]):.0f} s",
        ]
        for name in LEARNERS
    ]
    return {
        "scoreboard": board.tables()[0].columns(*_HEADLINE, "IQM", *[*LABELS.values()][:4]),
        "scoreboard-headline": board.tables()[0].columns(*_HEADLINE),
        "scoreboard-neighbours": _neighbours(board),
        "scoreboard-tuning": Table(
            "", ["Learner", *map(str, RATES), "CPU time of a full run"], tuning
        ),
    }


def pictures(results: dict[str, Any]) -> dict[str, bytes]:
    return {"scoreboard": picture(easthaven_agents.scoreboard()._figure())}
