import json
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pytest

import easthaven_agents
import easthaven_env
from easthaven_env import EasthavenError, evaluate
from easthaven_env._util.workers import run_tasks
from easthaven_env.solver import Limits, Solution, load_solutions, solve_many, solve_to_file
from local_ray import LOOPBACK, LocalRay


def test_both_nodes_take_tasks_on_loopback(cluster: LocalRay, tmp_path: Path) -> None:
    def meet(task: int) -> tuple[str, str]:
        import ray

        (tmp_path / str(task)).touch()
        deadline = time.monotonic() + 60
        while len(list(tmp_path.iterdir())) < 2 and time.monotonic() < deadline:
            time.sleep(0.05)
        return ray.get_runtime_context().get_node_id(), ray.util.get_node_ip_address()

    places = {place for _, place in run_tasks(meet, [0, 1], ray=cluster.address)}
    assert [address for _, address in places] == [LOOPBACK, LOOPBACK]


def test_a_worker_killed_midway_changes_no_game(cluster: LocalRay, tmp_path: Path) -> None:
    greedy, marker = easthaven_agents.load("greedy"), tmp_path / "killed"

    def dies_once(obs: Any, masks: Any) -> Any:
        if easthaven_env.views(obs).foundations.sum(axis=1).max() > 40 and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return greedy(obs, masks)

    serial = evaluate(greedy, "0-299")
    assert evaluate(dies_once, "0-299", ray=cluster.address).rows == serial.rows
    assert marker.exists()


def outcomes(solutions: Iterable[Solution]) -> list[Any]:
    return sorted((s.deal, s.verdict, s.moves, s.nodes) for s in solutions)


def test_a_node_killed_midway_changes_no_solution(cluster: LocalRay) -> None:
    import ray

    serial = outcomes(solve_many("0-199", nodes=20_000))
    spread = solve_many("0-199", nodes=20_000, ray=cluster.address)
    found = [next(spread) for _ in range(10)]
    deadline = time.monotonic() + 30
    while ray.available_resources().get("CPU", 0):
        assert time.monotonic() < deadline, "the two nodes were never both busy"
        time.sleep(0.01)
    cluster.replace_second_node()
    assert outcomes([*found, *spread]) == serial


def test_a_task_that_always_kills_its_worker_ends_in_an_error(
    cluster: LocalRay, tmp_path: Path
) -> None:
    def dies(_: int) -> None:
        (tmp_path / str(os.getpid())).touch()
        os._exit(1)

    with pytest.raises(EasthavenError, match=r"keep dying.*6 times"):
        list(run_tasks(dies, [1], ray=cluster.address))
    assert len(list(tmp_path.iterdir())) == 6


def test_solver_tasks_reserve_their_memory(cluster: LocalRay, tmp_path: Path) -> None:
    import ray

    def reserved(_: int) -> float:
        return ray.get_runtime_context().get_assigned_resources()["memory"]

    with ray.init(cluster.address):
        assert list(run_tasks(reserved, [0], ray=cluster.address, memory=10**8)) == [(0, 10**8)]
        with pytest.raises(EasthavenError, match="largest Ray node offers"):
            solve_to_file(tmp_path / "s", 0, "kings", Limits(memory=2**50), ray=cluster.address)
    assert not list(tmp_path.iterdir())


def test_a_policy_keeps_its_memory_and_its_own_errors(cluster: LocalRay) -> None:
    import ray

    class Counting:
        def begin_games(self, count: int) -> None:
            self.sums = np.zeros(count, int)

        def __call__(self, obs: Any, masks: Any) -> Any:
            self.sums += obs.sum(axis=1, dtype=int)
            return [m.nonzero()[0][n % m.sum()] for m, n in zip(masks, self.sums, strict=True)]

    with ray.init(cluster.address):
        alone = evaluate(Counting(), "0-299", batch_size=1).rows
        assert evaluate(Counting(), "0-299", ray=cluster.address).rows == alone
        with pytest.raises(ImportError, match="my_own_module"):
            evaluate(lambda obs, masks: __import__("my_own_module"), 0, ray=cluster.address)


def test_the_callers_connection_is_used_and_left_open(cluster: LocalRay) -> None:
    import ray

    with ray.init(cluster.address):
        results = run_tasks(abs, range(0, -1100, -1), ray=cluster.address)
        assert sorted(results) == [(n, n) for n in range(1100)]
        assert ray.is_initialized()
        with pytest.raises(ZeroDivisionError):
            list(run_tasks(lambda n: 1 / n, [1, 0], ray=cluster.address))


def test_a_node_that_differs_is_named_as_the_cause(
    cluster: LocalRay, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    import ray

    (tmp_path / "only_here.py").write_text("def work(task):\n    return task\n")
    with ray.init(cluster.address):
        monkeypatch.syspath_prepend(tmp_path)
        with pytest.raises(EasthavenError, match=r"only_here.*every node needs"):
            list(run_tasks(__import__("only_here").work, [1], ray=cluster.address))
        monkeypatch.setattr("easthaven_env._util.workers.__version__", "0.0.0")
        with pytest.raises(EasthavenError, match="same version on every node"):
            list(run_tasks(abs, [1], ray=cluster.address))


def easthaven(*arguments: object) -> subprocess.CompletedProcess[str]:
    command = [sys.executable, "-m", "easthaven_experiments", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=300)


def test_the_evaluate_command_prints_clean_json(cluster: LocalRay, tmp_path: Path) -> None:
    out = tmp_path / "games.json"
    options = ["--deals", "0-99", "--ray", cluster.address, "--out", out, "--json"]
    done = easthaven("evaluate", "random", "greedy", *options)
    assert done.returncode == 0, done.stderr
    assert len(json.loads(done.stdout)["reports"]) == 2
    for report in easthaven_env.load_reports(out):
        assert report.rows == evaluate(easthaven_agents.load(report.name), "0-99").rows


def test_the_solve_command_finds_the_cluster_itself(
    cluster: LocalRay, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setenv("RAY_ADDRESS", cluster.address)
    out = tmp_path / "lines.jsonl"
    options = ["--nodes", 5000, "--ray", "auto", "--out", out]
    done = easthaven("solve", "--deals", "0-19", *options)
    assert done.returncode == 0, done.stderr
    assert outcomes(load_solutions(out)) == outcomes(solve_many("0-19", nodes=5000))


def test_an_address_with_no_cluster_fails_in_one_line() -> None:
    with socket.socket() as closed:
        closed.bind((LOOPBACK, 0))
        done = easthaven("evaluate", "greedy", "--ray", f"{LOOPBACK}:{closed.getsockname()[1]}")
    assert done.returncode == 1
    assert done.stderr.startswith("error: cannot join the Ray cluster")
    assert done.stderr.count("\n") == 1


def test_the_scoreboards_runs_come_back_from_the_cluster(cluster: LocalRay, tmp_path: Path) -> None:
    def learn(task: str, seed: int, steps: int) -> Any:
        yield steps, easthaven_agents.load("foundation", seed)

    options: Any = {"tasks": "level2", "seeds": "0-1", "games": 20}
    there = easthaven_agents.scoreboard(learn, out=tmp_path / "a", ray=cluster.address, **options)
    assert there == easthaven_agents.scoreboard(learn, out=tmp_path / "b", **options)
