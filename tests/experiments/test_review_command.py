"""`evaluate --luck`, `review`, and the study behind docs/luck.md."""

import json

import pytest

from easthaven_agents import review
from easthaven_env import load_reports
from helpers import WINNING_DEAL, WINNING_LINE, run_python

PNG = b"\x89PNG"


def test_evaluate_gives_the_same_adjusted_rates_as_a_later_review(run, tmp_path):
    words = "evaluate", "greedy", "planner", "--deals", "0-19", "--luck-budget", 0.05
    printed = json.loads(run(*words, "--out", "r.json", "--json"))
    first, second = (review(report, budget=0.05) for report in load_reports(tmp_path / "r.json"))
    assert printed["reports"][1]["adjusted"]["interval"] == list(second.interval)
    assert printed["adjusted_comparisons"][0]["difference"] == second.compare(first).difference
    table = run(*words)
    assert f"{second.win_rate:.1%}" in table and "Adjusted p" in table
    assert max(map(len, table.splitlines())) <= 100


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--reveal"], "reveal"),
        (["--deals", "benchmark-winnable"], "picked by outcome"),
        (["--luck-budget", 0], "budget"),
    ],
)
def test_luck_is_refused_before_any_game(run, tmp_path, words, cause):
    assert cause in run("evaluate", "greedy", "--luck", "--out", "r.json", *words, fails=True)
    assert not list(tmp_path.iterdir())


def test_a_report_gets_a_table_a_plot_and_checked_decisions(run, tmp_path):
    run("evaluate", "greedy", "random", "--deals", "0-19", "--out", "r.json", "--out", "r.csv")
    options = "--budget", 0.05, "--top", 2, "--redraws", 20
    shown = run("review", "r.json", *options, "--plot", "lost.png")
    assert shown.count("Better: ") == shown.count("Played out") == 4
    assert (
        "Dealt too soon" in shown and " of 2 of greedy's" in shown and "random vs greedy" in shown
    )
    assert (tmp_path / "lost.png").read_bytes().startswith(PNG)
    (entry,) = json.loads(run("review", "r.csv", "--agent", "greedy", *options, "--json"))[
        "reports"
    ]
    assert entry["costliest"][0]["cost"] >= entry["costliest"][1]["cost"] > 0
    assert "greedy, deal 3" in run("review", "r.json", "--agent", "greedy", "--deal", 3, *options)
    assert "has greedy under" in run("review", "r.json", "--agent", "network", fails=True)
    assert "--overwrite" in run("review", "r.json", "--plot", "lost.png", fails=True)


def test_a_saved_game_and_its_move_list_get_the_same_review(run, tmp_path):
    moves = " ".join([*WINNING_LINE[:-9], "resign"])
    save = {"format": "easthaven-save", "version": 1, "deal": WINNING_DEAL, "rules": "standard"}
    (tmp_path / "save.json").write_text(json.dumps(save | {"moves": moves, "undone": ""}))
    (tmp_path / "moves.txt").write_text(moves.lower())
    saved = json.loads(run("review", "save.json", "--budget", 0.05, "--json"))
    words = "review", "moves.txt", "--deal", WINNING_DEAL, "--budget", 0.05
    assert json.loads(run(*words, "--json"))["turns"] == saved["turns"]
    worst = saved["costliest"][0]
    assert (saved["result"], worst["played"], worst["cost"]) == ("lost", ["resign"], 1)
    assert "from 100% to 0%" in run(*words, "--plot", "game.png")
    assert (tmp_path / "game.png").read_bytes().startswith(PNG)
    assert "--deal" in run("review", "moves.txt", fails=True)


def test_a_review_needs_no_torch():
    script = """
import sys, easthaven_agents as agents, easthaven_env as env
agents.review(env.evaluate(agents.load("greedy"), "0-1"), budget=0.01)
print({"torch", "matplotlib"} & sys.modules.keys())
"""
    assert run_python("-c", script) == "set()"
