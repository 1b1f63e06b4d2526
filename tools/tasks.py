"""The agents at each level, the players of open games, and a stock learner's curriculum."""

import json
import subprocess
import sys
from functools import partial
from typing import Any

import easthaven_agents
from easthaven_agents.players.catalogue import BUILT_IN, OPEN_GAMES_ONLY
from easthaven_agents.tables import Table, duration, points, rate
from easthaven_env import ENV_ID, TASKS, evaluate
from tools.studies import Parts

GAMES = 2000
AGENTS = [name + ",budget=0.02" * (name == "expert") for name in BUILT_IN]
FRESH = "3000000-3001999"


def _play(agent: str, deals: str, jobs: int) -> dict[str, Any]:
    return evaluate(easthaven_agents.load(agent), deals, jobs=jobs).summary()


def _curriculum(jobs: int) -> dict[str, Any]:
    command = [sys.executable, "examples/curriculum.py", "--json"]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


PARTS: Parts = {
    **{
        f"{task}/{agent}": partial(_play, agent, f"level{level}:benchmark[:{GAMES}]")
        for level, task in enumerate(TASKS[:-1], 1)
        for agent in AGENTS
    },
    **{agent: partial(_play, agent, FRESH) for agent in OPEN_GAMES_ONLY},
    "open/benchmark": partial(_play, "open", "benchmark"),
    "curriculum": _curriculum,
}


def tables(results: dict[str, Any]) -> dict[str, Table]:
    agents = sorted(AGENTS, key=lambda agent: -results[f"{ENV_ID}/{agent}"]["win_rate"])
    levels = [[f"`{a}`", *(rate(results[f"{task}/{a}"]) for task in TASKS[:-1])] for a in agents]
    curriculum = results["curriculum"]
    methods = [[method["name"].capitalize(), rate(method)] for method in curriculum["methods"]]
    methods.append(["Difference", points(curriculum["differences"][0])])
    players = [
        [f"`{s['name']}`", s["deals"], rate(s), duration(s["seconds"] / s["games"])]
        for s in (results[part] for part in ("open/benchmark", *OPEN_GAMES_ONLY))
    ]
    return {
        "tasks": Table("", ["Agent", *(f"Level {level}" for level in range(1, 6))], levels),
        "open-games": Table("", ["Agent", "Deals", "Wins", "CPU a game"], players),
        "curriculum": Table("", ["Training", "Mean wins"], methods),
    }
