"""The benchmark's tables, and the measurements that the quick run leaves out."""

import json

from easthaven_experiments.bench import cold_starts, suite


def case(env, batch, rate):
    labels = {"env": env, "batch": batch, "workload": "random", "sampling": False}
    return labels | {"steps_per_second": rate}


def test_ratios_come_from_the_cases_that_were_run():
    results = {"cases": [case(suite.VECTOR, suite.MAIN, 8e6)]}  # As 0.1.0 stored them.
    tables = suite.option_table, suite.search_table, suite.thread_table
    assert [table(results)[1] for table in tables] == [[]] * 3
    results["extras"] = [case("copy=False", suite.MAIN, 1e7), case("redraw()", suite.MAIN, 2e6)]
    assert suite.option_table(results)[1] == [["copy=False", "1,024", "1.25x", "-"]]
    assert suite.search_table(results)[1] == [["redraw()", "1,024", "2M", "A vector step", "0.25x"]]


def test_two_threads_are_set_against_one():
    rates = {suite.VECTOR: 8e6, f"{suite.VECTOR}, 2 threads": 12e6}
    results = {"cases": [case(env, suite.LARGE, rate) for env, rate in rates.items()]}
    assert suite.thread_table(results)[1] == [["Easthaven vector", "1.5x", "-"]]


def test_each_cold_start_gets_an_empty_cache_and_its_own_checkout(run, tmp_path, monkeypatch):
    (tmp_path / "other/easthaven_env").mkdir(parents=True)
    (tmp_path / "other/easthaven_env/__init__.py").touch()
    script = f"""
import os, importlib.util
assert not os.listdir(os.environ["NUMBA_CACHE_DIR"])
open(os.environ["NUMBA_CACHE_DIR"] + "/kernel", "w")
log = open({str(tmp_path / "log")!r}, "a")
print("other" in importlib.util.find_spec("easthaven_env").origin, file=log, flush=True)
"""
    monkeypatch.setattr(cold_starts, "JOBS", {"job": ("-c", script)})
    results = json.loads(run("bench", "--against", "other", "--repeats", 2, "--json"))
    assert (tmp_path / "log").read_text().split() == ["False", "True"] * 2
    results["seconds"]["job"] = {"ours": [1, 9, 2], "theirs": [8, 8, 7]}
    assert cold_starts.table(results)[1] == [["job", "2.0", "8.0", "0.25"]]
    assert "not a checkout" in run("bench", "--against", ".", fails=True)
