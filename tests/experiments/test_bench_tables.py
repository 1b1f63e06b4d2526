"""The benchmark's tables, and the measurements that the quick run leaves out."""

import pytest

from easthaven_experiments.bench import growth, suite, threads
from easthaven_experiments.bench.timing import measure


def case(env, batch, rate):
    labels = {"env": env, "batch": batch, "workload": "random", "sampling": False}
    return labels | {"steps_per_second": rate}


def test_ratios_come_from_the_cases_that_were_run():
    results = {"cases": [case(suite.VECTOR, suite.MAIN, 8e6)]}  # As 0.1.0 stored them.
    tables = suite.option_table, suite.search_table, suite.thread_table, suite.growth_table
    assert [table(results)[1] for table in tables] == [[]] * 4
    results["extras"] = [case("copy=False", suite.MAIN, 1e7), case("redraw()", suite.MAIN, 2e6)]
    assert suite.option_table(results)[1] == [["copy=False", "1,024", "1.25x", "-"]]
    assert suite.search_table(results)[1] == [["redraw()", "1,024", "2M", "A vector step", "0.25x"]]


def test_each_thread_control_is_timed_both_ways():
    cases = measure(list(threads.control_cases(suite.LARGE, 1)), 1, lambda _: None)
    rows = suite.thread_table({"cases": cases})[1]
    assert [row[0] for row in rows] == list(threads.CONTROLS)


def test_growth_is_measured_at_two_sizes(monkeypatch):
    monkeypatch.setattr(growth, "_USUAL_SIZES", dict.fromkeys(growth._USUAL_SIZES, 40))
    rows = {row["job"]: row for row in growth.measure_growth()}
    held = rows["What they hold (KB)"]
    assert len(rows) == 9 and held["tenfold"] / held["usual"] == pytest.approx(10, rel=0.3)
