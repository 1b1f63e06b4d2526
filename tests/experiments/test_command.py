"""`evaluate`, `hint`, `bench` and the studies, as the command runs them."""

import json
import re
import sys

import pytest

from easthaven_agents.advice import advise
from easthaven_agents.players.catalogue import AGENTS
from easthaven_env import PRESETS, Game, __version__, load_reports
from easthaven_experiments.bench import speed_table
from easthaven_experiments.cli import common
from easthaven_experiments.compiling import TRAINING, every_kernel
from helpers import ROOMY, WINNING_DEAL, WINNING_LINE, run_python
from tabletop import STUCK
from tools.studies import load_results, run_study

CHATTY = """
print("importing")

def policy(observations, masks):
    print("thinking")
    return masks.argmax(axis=1)
"""


def test_help_loads_no_heavy_library():
    script = "import sys, easthaven_experiments.cli; print({'numpy', 'torch'} & sys.modules.keys())"
    assert run_python("-c", script) == "set()"


def test_the_version_and_the_groups_of_commands(run):
    assert run("--version") == f"easthaven {__version__}\n"
    shown = run("--help")
    assert shown.index("evaluate ") < shown.index("Set up and measure") < shown.index("bench")


def test_json_output_stays_clean_beside_a_users_chatty_policy(run, tmp_path):
    (tmp_path / "chatty.py").write_text(CHATTY)
    words = "evaluate", "chatty:policy", "greedy", "--deals", "0-19", "--out", "r.json"
    printed = json.loads(run(*words, "--out", "r.csv", "--json"))
    saved = load_reports(tmp_path / "r.json")
    assert [entry["wins"] for entry in printed["reports"]] == [report.wins for report in saved]
    assert printed["comparisons"][0]["difference"] == pytest.approx(
        saved[1].win_rate - saved[0].win_rate
    )
    assert len((tmp_path / "r.csv").read_text().splitlines()) == 41
    assert "--overwrite" in run(*words, fails=True)


def test_the_table_names_deals_rules_and_interval(run):
    table = run("evaluate", "random", "greedy", "--deals", "pysol:1-20", "--rules", "kings")
    assert all(
        part in table for part in ("benchmark[:20]", "kings", "95% interval", "greedy vs random")
    )


@pytest.mark.parametrize("columns", [50, 80, 200])
def test_a_narrow_terminal_breaks_no_figure(run, monkeypatch, columns):
    words = "evaluate", "random", "greedy", "--deals", "pysol:1-20"
    figures = re.findall(r"\S+ \([^)]*\)", run(*words))
    monkeypatch.setenv("COLUMNS", str(columns))
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    shown = re.sub(r"\x1b\[[\d;]*m", "", run(*words))
    assert len(figures) >= 5 and all(figure in shown for figure in figures)
    assert max(map(len, shown.splitlines())) <= columns and "…" not in shown


def test_a_set_of_deals_in_place_of_one_is_pointed_out(run):
    assert "write --deals 0-9" in run("solve", "0-9", fails=True)
    assert "0-999" not in run("watch", "greedy", "--deal", "benchmark", fails=True)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["genius"], "unknown agent"),
        (["runs/first"], "no such file or folder"),
        (["mine.py"], "module:callable"),
        (["os:getcwd"], "policy(observations, masks)"),
        (["operator:is_"], "policy's actions must have shape"),
        (["greedy", "--rules", "vegas"], "vegas"),
        (["greedy", "--deals", "9-1"], "backwards"),
        (["greedy", "--deals", "0-99999999999"], "limit"),
        (["greedy", "--batch-size", "0"], "batch_size"),
        (["greedy", "--seed", "-1"], "seed"),
        (["greedy", "--out", "r.xlsx"], ".json or .csv"),
        (["greedy", "--colour"], "No such option"),
        (["greedy", "--deals", "1", "--deals=2"], "--deals is given more than once"),
        ([], "Missing argument"),
    ],
)
def test_mistakes_get_one_line(run, words, cause):
    assert cause in run("evaluate", *words, fails=True)


def test_a_hint_is_legal_and_stops_at_the_first_new_card(run, tmp_path):
    game = Game(WINNING_DEAL)
    for move in WINNING_LINE[:19]:
        game.play(move)
    (tmp_path / "mine.txt").write_text(game.to_text(reveal=False).lower())
    advice = json.loads(run("hint", "mine.txt", "--samples", 30, "--budget", 0.1, "--json"))
    for move in advice["line"]:
        unseen = (sum(game.position().face_down), len(game.position().stock))
        game.play(move)
        revealed = unseen != (sum(game.position().face_down), len(game.position().stock))
        assert revealed == (move == advice["line"][-1])
    low, high = advice["interval"]
    assert low <= advice["chance"] == advice["wins"] / 30 <= high
    assert "95% interval" in run("hint", "mine.txt", "--samples", 5, "--budget", 0.1)


def test_naming_the_hidden_cards_changes_no_advice():
    game = Game(1)
    named, unnamed = (advise(game.position(r), samples=30, budget=0.1) for r in (True, False))
    assert named == unnamed and 0 < named.wins < 30


def test_hints_on_decided_positions():
    won, lost = advise(ROOMY), advise(STUCK, "strict")
    assert (won.ending, won.chance, len(won.line)) == ("win", 1, 8)
    assert (lost.ending, lost.chance, lost.line) == ("loss", 0, [])


def test_a_hint_on_a_fully_named_position_that_looks_lost_points_to_the_solver(run, tmp_path):
    (tmp_path / "stuck.txt").write_text(Game(STUCK).to_text())
    assert "easthaven solve" in run("hint", "stuck.txt", "--rules", "strict")


def test_the_benchmark_runs(run):
    results = json.loads(run("bench", "--quick", "--repeats", 1, "--json"))
    assert {case["env"].split()[0] for case in results["cases"]} == {"Easthaven", "CartPole"}
    assert all(case["steps_per_second"] > 0 for case in results["cases"])
    rows = speed_table(results).rows
    assert len(rows) == 6 and all(row[-1].endswith(("k", "M")) for row in rows)


def test_a_study_keeps_the_parts_that_it_did_not_run(tmp_path, monkeypatch):
    from tools import leaderboard

    monkeypatch.setattr(leaderboard, "PARTS", {"a": lambda jobs: 1, "b": lambda jobs: jobs})
    run_study(tmp_path, "leaderboard", "*", 2)
    run_study(tmp_path, "leaderboard", "b", 3)
    assert load_results(tmp_path, "leaderboard") == {"a": 1, "b": 3}


def test_the_help_lists_the_real_agents_and_presets():
    assert common.AGENTS.split(", ") == list(AGENTS)
    assert common.PRESETS.replace(" or", ",").split(", ") == list(PRESETS)


def test_a_long_command_prints_its_progress_into_a_pipe(monkeypatch, capsys):
    monkeypatch.delenv("EASTHAVEN_QUIET")
    monkeypatch.setattr(common, "LOG_SECONDS", 0)
    with common.progress_bar("playing", 8) as advance:
        advance(2)
    assert capsys.readouterr() == ("", "playing: 25%\n")


def test_the_kernels_that_training_compiles_ahead_exist():
    assert set(TRAINING) <= {kernel.__name__ for kernel in every_kernel()}
