import multiprocessing
import os
import signal
import sys
import threading
import time
from concurrent.futures import Future
from contextlib import nullcontext, redirect_stdout
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import pytest

import easthaven_agents
from easthaven_env import EasthavenError, evaluate, views
from easthaven_env._util import workers
from easthaven_env._util.workers import run_tasks, task_size
from easthaven_env.solver import solve_many


def test_a_worker_killed_midway_changes_no_game(tmp_path: Path) -> None:
    greedy, marker = easthaven_agents.load("greedy"), tmp_path / "killed"

    def dies_once(obs: Any, masks: Any) -> Any:
        if views(obs).foundations.sum(axis=1).max() > 40 and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return greedy(obs, masks)

    serial = evaluate(greedy, "0-199")
    finished: list[int] = []
    assert evaluate(dies_once, "0-199", jobs=2, progress=finished.append).rows == serial.rows
    assert marker.exists()
    assert finished == [25] * 8


def test_a_worker_killed_midway_changes_no_solution() -> None:
    others = set(multiprocessing.active_children())
    spread = solve_many("0-29", nodes=5000, jobs=2)
    found = [next(spread)]
    os.kill((set(multiprocessing.active_children()) - others).pop().pid, signal.SIGKILL)
    found += spread
    serial = [(s.deal, s.verdict, s.moves, s.nodes) for s in solve_many("0-29", nodes=5000)]
    assert sorted((s.deal, s.verdict, s.moves, s.nodes) for s in found) == serial


def test_workers_that_keep_dying_end_in_an_error(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(workers, "_TRIES", 2)
    with pytest.raises(EasthavenError, match="keep dying"):
        list(run_tasks(os._exit, [1], jobs=2))


def test_a_tasks_error_reaches_the_caller_and_stops_the_other_workers() -> None:
    others, start = set(multiprocessing.active_children()), time.monotonic()
    with pytest.raises(ValueError, match="non-negative"):
        list(run_tasks(time.sleep, [300, -1], jobs=2))
    assert time.monotonic() - start < 200
    assert set(multiprocessing.active_children()) <= others


def test_work_that_cannot_be_pickled_is_refused() -> None:
    lock = threading.Lock()
    with pytest.raises(EasthavenError, match="cannot send the work"):
        run_tasks(lambda _: lock.locked(), [0], jobs=2)


def test_windows_gets_no_more_workers_than_it_allows(monkeypatch: pytest.MonkeyPatch) -> None:
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        capped = workers.check_jobs(64)
    assert capped == 60 and workers.check_jobs(2) == 2


def test_workers_print_where_a_caller_that_keeps_its_output_clean_does(capfd: Any) -> None:
    with redirect_stdout(sys.stderr):
        list(run_tasks(partial(print, flush=True), ["chatter"], jobs=2))
    assert capfd.readouterr() == ("", "chatter\n")


@pytest.mark.skipif(sys.platform == "win32", reason="it has no signal masks")
def test_workers_are_deaf_to_ctrl_c_from_their_first_moment() -> None:
    ((_, held),) = run_tasks(partial(signal.pthread_sigmask, signal.SIG_BLOCK), [[]], jobs=2)
    assert signal.SIGINT in held - signal.pthread_sigmask(signal.SIG_BLOCK, [])


def test_tasks_shrink_only_to_keep_workers_busy() -> None:
    assert task_size(100, 256) == 256
    assert task_size(100, 256, jobs=5) == 5
    assert task_size(100, 256, ray="auto") == 1
    assert task_size(10**6, 256, ray="auto") == 256


@pytest.mark.parametrize("address", ["auto", "head:6379", "[::1]:6379", "ray://127.0.0.1:10001"])
def test_ray_addresses(address: str) -> None:
    assert workers.check_jobs(1, address) == 1


@pytest.mark.parametrize("address", ["", "local", "head", "head:0", "head:70000", 6379])
def test_what_is_no_ray_address_is_refused_before_ray_sees_it(address: Any) -> None:
    with pytest.raises(EasthavenError, match="is not a Ray address"):
        run_tasks(abs, [0], ray=address)


def test_jobs_and_ray_exclude_each_other() -> None:
    with pytest.raises(EasthavenError, match="not both"):
        run_tasks(abs, [0], jobs=2, ray="auto")


def test_a_missing_ray_names_its_extra(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(EasthavenError, match=r"\[ray\]"):
        list(run_tasks(abs, [0], ray="auto"))


def test_a_lost_task_rests_longer_each_time(monkeypatch: Any) -> None:
    pauses = []

    def submit(task):
        future = Future()
        future.set_result(task) if sum(pauses) > 1 else future.set_exception(MemoryError())
        return future

    monkeypatch.setattr(workers, "time", SimpleNamespace(sleep=pauses.append))
    assert list(workers._until_done(lambda: nullcontext(submit), ["done"], 1)) == [(0, "done")]
    assert pauses == [0.2, 0.4, 0.8, 0]


def test_a_crew_raises_a_helpers_error_once_all_work_is_done() -> None:
    crew, together, done = workers.Crew(2), threading.Barrier(3, timeout=120), []

    def work(number: int) -> None:
        together.wait()
        if number == 1:
            raise KeyError(number)
        done.append(number)

    with pytest.raises(KeyError):
        crew.run(work, [[0], [1], [2]])
    assert sorted(done) == [0, 2]
    assert crew.run(pow, [[2, 3], [3, 2], [5, 1]]) == [8, 9, 5]
    crew.close()


def test_the_caller_does_what_no_helper_has_begun() -> None:
    assert workers.Crew(0).run(threading.get_ident, [[], []]) == [threading.get_ident()] * 2


def test_a_crew_that_is_dropped_ends_its_threads() -> None:
    before, crew = set(threading.enumerate()), workers.Crew(2)
    crew.run(abs, [[1], [2]])
    first, second = set(threading.enumerate()) - before
    del crew
    for thread in (first, second):
        thread.join(120)
        assert not thread.is_alive()
