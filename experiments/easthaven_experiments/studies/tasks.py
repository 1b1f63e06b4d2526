"""Every agent on every task, the solver on fresh deals, and a stock learner's curriculum."""

import json
import subprocess
import sys
from functools import partial
from statistics import fmean
from typing import Any

import easthaven_agents
from easthaven_agents.catalogue import AGENTS
from easthaven_env import TASKS, evaluate
from easthaven_env.game.tasks import TASK_ARGUMENTS
from easthaven_experiments.formatting import Table, duration, p_value, points, rate
from easthaven_experiments.studies import Parts

GAMES, EXPERT_GAMES = 2000, 500
FRESH = "3000000-3001999"


def _play(task: str, agent: str, jobs: int) -> dict[str, Any]:
    arguments = TASK_ARGUMENTS[task]
    games = EXPERT_GAMES if agent == "expert" else GAMES
    deals = f"level{arguments.get('level', 5)}:benchmark[:{games}]"
    policy = easthaven_agents.load(agent)
    return evaluate(policy, deals, reveal=arguments.get("reveal", False), jobs=jobs).summary()


def _fresh(jobs: int) -> dict[str, Any]:
    return evaluate(easthaven_agents.load("solver"), FRESH, reveal=True, jobs=jobs).summary()


def _curriculum(jobs: int) -> dict[str, Any]:
    command = [sys.executable, "examples/curriculum.py", "--json"]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


PARTS: Parts = {
    **{
        f"{task}/{agent}": partial(_play, task, agent)
        for task in TASKS
        for agent in AGENTS
        if agent != "solver" or TASK_ARGUMENTS[task].get("reveal")
    },
    "solver": _fresh,
    "curriculum": _curriculum,
}


def _by_task(results: dict[str, Any], figure: Any) -> Table:
    header = ["Agent", *(f"Level {level}" for level in range(1, 6)), "Open"]
    agents = sorted(AGENTS, key=lambda agent: -results[f"{TASKS[-1]}/{agent}"]["win_rate"])
    return header, [
        [f"`{agent}`", *(rate(figure(results.get(f"{task}/{agent}"))) for task in TASKS)]
        for agent in agents
    ]


def tables(results: dict[str, Any]) -> dict[str, Table]:
    solver, curriculum = results["solver"], results["curriculum"]
    methods = [
        [
            method["name"].capitalize(),
            rate(method),
            " ".join(f"{100 * seed['win_rate']:.1f}" for seed in method["seeds"]),
            f"{fmean(seed['foundation_cards'] for seed in method['seeds']):.1f}",
        ]
        for method in curriculum["methods"]
    ]
    (gap,) = curriculum["differences"]
    methods.append(["Difference", f"{points(gap)}, p = {p_value(gap)}", "", ""])
    return {
        "tasks": _by_task(results, lambda result: result),
        "tasks-winnable": _by_task(results, lambda result: result and result["among_winnable"]),
        "solver-agent": (
            ["Deals", "Wins (95% interval)", "Truncated", "Illegal", "CPU a game"],
            [
                [
                    solver["deals"],
                    rate(solver),
                    *(str(solver[count]) for count in ("truncations", "illegal_moves")),
                    duration(solver["seconds"] / solver["games"]),
                ]
            ],
        ),
        "curriculum": (
            ["Training", "Mean wins (95% interval)", "Each seed", "Foundation cards"],
            methods,
        ),
    }
