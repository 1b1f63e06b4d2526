"""An evaluation that stops keeps its finished games, and goes on to the same report."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from easthaven_agents import load
from easthaven_agents.checkpoint import SHIPPED
from easthaven_env import EasthavenError, evaluate, load_reports
from tabletop import COMMAND, PATIENCE, running, wait_for

DEALS = "0-39"
POLICY = """
import os, time, easthaven_agents
greedy, calls = easthaven_agents.load("greedy"), []

def policy(observations, masks):
    calls.append(len(masks))
    if len(calls) > int(os.environ.get("CALLS", 10**9)):
        time.sleep(float(os.environ.get("HANG", 0)))
        raise RuntimeError("out of credit")
    return greedy(observations, masks)
"""


class Counted:
    name = "mine"

    def __init__(self, limit=10**9, error=RuntimeError):
        self.limit, self.error, self.rows, self.greedy = limit, error, 0, load("greedy")

    def __call__(self, observations, masks):
        if not self.limit:
            raise self.error
        self.limit, self.rows = self.limit - 1, self.rows + len(masks)
        return self.greedy(observations, masks)


@pytest.fixture(scope="module")
def whole():
    return evaluate(Counted(), DEALS)


@pytest.mark.parametrize("error", [RuntimeError, KeyboardInterrupt])
def test_an_exception_carries_the_finished_games_and_only_the_rest_are_played(whole, error):
    with pytest.raises(error) as caught:
        evaluate(Counted(60, error), DEALS)
    finished, policy = caught.value.finished, Counted()
    assert finished.rows == tuple(row for row in whole.rows if row.steps <= 60)
    assert evaluate(policy, DEALS, resume=finished).rows == whole.rows
    left = sum(row.steps for row in whole.rows if row.steps > 60)
    assert 0 < left < policy.rows  # Some kept games are played again, to check the policy.


def test_a_workers_finished_games_come_back_with_its_exception(whole):
    with pytest.raises(RuntimeError) as caught:
        evaluate(Counted(60), DEALS, jobs=2)
    assert set() < set(caught.value.finished.rows) < set(whole.rows)


def test_a_journal_outlasts_a_kill_in_the_middle_of_a_line(whole, tmp_path):
    path = tmp_path / "new/games.journal"
    with pytest.raises(RuntimeError) as caught:
        evaluate(Counted(0), DEALS, resume=path)
    assert caught.value.finished is None and not path.exists()
    with pytest.raises(RuntimeError):
        evaluate(Counted(60), DEALS, resume=path)
    path.write_bytes(path.read_bytes()[:-9])
    assert evaluate(Counted(), DEALS, resume=path).rows == whole.rows
    path.write_text(path.read_text().replace("deal deal", "deal", 1).replace("AH>F", "AH>1"))
    with pytest.raises(EasthavenError, match="damaged"):
        evaluate(Counted(), DEALS, resume=path)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"rules": "kings"}, "rules"),
        ({"deals": "1-40"}, "deals"),
        ({"reveal": True}, "reveal"),
    ],
)
def test_other_games_are_not_resumed(whole, tmp_path, change, cause):
    evaluate(Counted(), DEALS, resume=tmp_path / "journal")
    before = (tmp_path / "journal").read_bytes()
    for resume in whole, tmp_path / "journal":
        with pytest.raises(EasthavenError, match=f"{cause}.*cannot be resumed"):
            evaluate(Counted(), **{"deals": DEALS} | change, resume=resume)
    assert (tmp_path / "journal").read_bytes() == before


def without_times(path):
    data = json.loads(Path(path).read_text())
    return data | {"reports": [report | {"seconds": 0} for report in data["reports"]]}


def test_the_command_resumes_to_the_report_of_an_unbroken_run(run, monkeypatch):
    Path("paid.py").write_text(POLICY)
    Path("weights.npz").write_bytes((SHIPPED / "network.npz").read_bytes())
    monkeypatch.delitem(sys.modules, "paid", raising=False)
    monkeypatch.setenv("CALLS", "60")
    words = ["evaluate", "weights.npz", "paid:policy", "--deals", DEALS, "--out", "r.json"]
    with pytest.raises(RuntimeError, match="out of credit"):
        run(*words)
    monkeypatch.delenv("CALLS")
    assert not Path("r.json").exists() and "--resume" in run(*words, fails=True)
    for more in ["--rules", "kings"], ["--allow-repeats"], ["greedy"]:
        assert "cannot be resumed" in run(*words, *more, "--resume", fails=True)
    Path("weights.npz").write_bytes((SHIPPED / "value.npz").read_bytes())
    assert "cannot be resumed" in run(*words, "--resume", fails=True)
    Path("weights.npz").write_bytes((SHIPPED / "network.npz").read_bytes())

    calls = sys.modules["paid"].calls
    calls.clear()
    run(*words, "--resume")
    assert 0 < calls[-1] < 30 and not list(Path().glob("*journal*"))
    run(*words[:-1], "unbroken.json")
    assert without_times("r.json") == without_times("unbroken.json")
    calls.clear()
    run(*words, "--resume")
    assert max(calls) <= 16 and without_times("r.json") == without_times("unbroken.json")
    assert "cannot be resumed" in run(*words, "--rules", "kings", "--resume", fails=True)
    assert "needs --out" in run(*words[:-2], "--resume", fails=True)


@pytest.mark.skipif(sys.platform == "win32", reason="it has no SIGTERM")
@pytest.mark.parametrize("everyone", [False, True], ids=["the command", "its workers too"])
def test_sigterm_under_jobs_keeps_the_finished_games(run, tmp_path, whole, everyone):
    Path("paid.py").write_text(POLICY)
    words = ["evaluate", "paid:policy", "--deals", DEALS, "--out", "r.csv"]
    options = {"env": os.environ | {"CALLS": "250", "HANG": "600"}, "stderr": subprocess.PIPE}
    journal = tmp_path / "r.csv.journal"
    with running(
        [*COMMAND, *words, "--jobs", "2"], text=True, start_new_session=True, **options
    ) as process:
        wait_for(lambda: journal.exists() and journal.read_text().count("\n") > 1, "a game")
        (os.killpg if everyone else os.kill)(process.pid, signal.SIGTERM)
        note, error = process.communicate(timeout=PATIENCE)[1].splitlines()
    assert (process.returncode, error) == (143, "error: terminated") and "--resume" in note
    run(*words, "--resume")
    assert load_reports("r.csv")[0].rows == whole.rows


def test_an_agent_that_needs_open_cards_is_refused_before_any_game(run):
    words = "evaluate", "greedy", "solver", "--no-reveal", "--out", "r.json"
    assert "--reveal" in run(*words, fails=True)
    assert not Path("r.json.journal").exists()
