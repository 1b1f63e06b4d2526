"""The agents at each level, the players of open games, and a stock learner's curriculum."""

import json
import subprocess
import sys
from functools import partial
from typing import Any

import easthaven_agents
from easthaven_agents.board.protocol import deals_of
from easthaven_agents.catalogue import DISTINCT, OPEN_GAMES_ONLY
from easthaven_env import ENV_ID, TASKS, evaluate
from easthaven_experiments.formatting import Table, duration, points, rate
from easthaven_experiments.studies import Parts

GAMES, EXPERT_GAMES = 2000, 500
FRESH = "3000000-3001999"


def _play(task: str, agent: str, jobs: int) -> dict[str, Any]:
    games = EXPERT_GAMES if agent == "expert" else GAMES
    deals = deals_of(task, "benchmark", games)
    return evaluate(easthaven_agents.load(agent), deals, jobs=jobs).summary()


def _fresh(agent: str, jobs: int) -> dict[str, Any]:
    return evaluate(easthaven_agents.load(agent), FRESH, reveal=True, jobs=jobs).summary()


def _curriculum(jobs: int) -> dict[str, Any]:
    command = [sys.executable, "examples/curriculum.py", "--json"]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


PARTS: Parts = {
    **{f"{t}/{agent}": partial(_play, t, agent) for t in TASKS[:-1] for agent in DISTINCT},
    **{agent: partial(_fresh, agent) for agent in OPEN_GAMES_ONLY},
    "curriculum": _curriculum,
}


def _by_task(results: dict[str, Any]) -> Table:
    """An agent that ignores revealed cards plays the open task as it does level 5."""
    agents = sorted(DISTINCT, key=lambda agent: -results[f"{ENV_ID}/{agent}"]["win_rate"])
    return ["Agent", *(f"Level {level}" for level in range(1, 6))], [
        [f"`{agent}`", *(rate(results[f"{task}/{agent}"]) for task in TASKS[:-1])]
        for agent in agents
    ]


def tables(results: dict[str, Any]) -> dict[str, Table]:
    curriculum = results["curriculum"]
    methods = [[method["name"].capitalize(), rate(method)] for method in curriculum["methods"]]
    methods.append(["Difference", points(curriculum["differences"][0])])
    players = [
        [f"`{agent}`", rate(found), duration(found["seconds"] / found["games"])]
        for agent in OPEN_GAMES_ONLY
        for found in [results[agent]]
    ]
    return {
        "tasks": _by_task(results),
        "open-games": (["Agent", "Wins", "CPU a game"], players),
        "curriculum": (["Training", "Mean wins"], methods),
    }
