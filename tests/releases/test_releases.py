"""What each release stored still opens.

The folders beside this file were written by `record_release.py` and are never edited.
"""

import csv
import io
import json
import pickle
import shutil
import sys
from dataclasses import asdict
from pathlib import Path

import gymnasium
import numpy as np
import pytest

import easthaven_agents
import easthaven_env as eh
from easthaven_env.game.deal_lists import read_deal_list
from easthaven_env.game.move_lists import read_moves
from easthaven_env.game.position_text import read_position
from easthaven_env.solver import load_solutions
from easthaven_experiments.bench import speed_table
from easthaven_experiments.play.saves import SaveFile
from tools.studies import RESULTS, load_results
from traces import choices, likeliest

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/report.json"))


@pytest.fixture(params=RELEASES, ids=lambda path: path.name, autouse=True)
def release(request, tmp_path, monkeypatch):
    """Work in a copy of a release's files."""
    shutil.copytree(request.param, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def stored(name):
    return json.loads(Path(name).read_text())


def played(deal, moves):
    game = eh.Game(deal)
    for move in moves:
        game.play(move)
    return game


def winning_line():
    return [typed.move for typed in read_moves("moves.txt")]


def assert_chooses_as_it_did(name, policy):
    """Another CPU may round a near tie the other way."""
    now = choices(policy, eh.load_reports("report.json")[1])
    assert np.mean(np.equal(now, stored("choices.json")[name])) > 0.98


def test_positions_and_move_lists(run):
    game = played("pysol:56", winning_line()[:12])
    assert read_position("position.txt") == game.position(reveal=True)
    assert read_position("position-unseen.txt") == game.position()
    assert played("pysol:56", winning_line()).won
    assert "won" in run("replay", "moves.txt", "--deal", "pysol:56", "--delay", 0).lower()


def test_deal_lists():
    *named, position = read_deal_list("deals.txt")
    assert named == [7, 12, "pysol:55", "pysol:56"]
    assert eh.Game(position).position(reveal=True) == read_position("position.txt")


def test_a_saved_game_opens_and_resumes(run, monkeypatch):
    line = tuple(winning_line())
    saved = SaveFile(Path("save.json")).read()
    assert (saved.deal, saved.moves, saved.undone) == ("pysol:56", line[:11], line[11:12])
    monkeypatch.setattr(sys, "stdin", io.StringIO("redo\nquit\n"))
    run("play", "--text", "--save", "save.json")
    assert SaveFile(Path("save.json")).read().moves == line[:12]


def test_a_report_keeps_every_figure_and_replays():
    data, reports = stored("report.json"), eh.load_reports("report.json")
    for entry, report in zip(data["reports"], reports, strict=True):
        rows = entry.pop("rows")
        summary = json.loads(json.dumps(report.summary())) | {"made_by": report.made_by}
        assert {key: summary[key] for key in entry} == entry
        for old, row in zip(rows, report.rows, strict=True):
            assert old.items() <= (asdict(row) | {"moves": " ".join(row.moves)}).items()
            assert played(row.deal, row.moves).won == row.won
    (old,), new = data["comparisons"], asdict(eh.compare(*reversed(reports)))
    assert all(new[key] == pytest.approx(value) for key, value in old.items())


@pytest.mark.parametrize("name", ["report.json", "report.csv"])
def test_a_reports_games_can_be_shown(run, name):
    with open("report.csv", newline="") as file:
        row = next(r for r in csv.DictReader(file) if (r["agent"], r["deal"]) == ("planner", "12"))
    Path("line.txt").write_text(row["moves"])
    shown = run("replay", name, "--agent", "planner", "--deal", 12, "--delay", 0)
    typed = run("replay", "line.txt", "--deal", 12, "--delay", 0)
    assert shown.replace("planner", "line.txt").split() == typed.split()


def test_solver_results_load_and_resume(run):
    before = Path("solutions.jsonl").read_text()
    lines = [json.loads(line) for line in before.splitlines()[1:]]
    solutions = load_solutions("solutions.jsonl")
    assert [(s.deal, s.verdict, s.nodes) for s in solutions] == [
        (line["deal"], line["verdict"], line["nodes"]) for line in lines
    ]
    wins = [played(s.deal, s.moves).won for s in solutions if s.verdict == "winnable"]
    assert wins and all(wins)
    run("solve", "--deals", "7-8", "--nodes", 20000, "--out", "solutions.jsonl")
    assert Path("solutions.jsonl").read_text().startswith(before)
    assert [s.deal for s in load_solutions("solutions.jsonl")[len(lines) :]] == [8]


def test_pickled_objects_equal_fresh_ones():
    objects = pickle.loads(Path("objects.pickle").read_bytes())
    first, second = eh.load_reports("report.json")
    assert objects["rules"] == eh.Rules(kings_only=True)
    assert objects["position"] == read_position("position.txt")
    assert objects["report"] == second
    assert objects["report"].summary() == second.summary()
    assert objects["comparison"] == eh.compare(objects["report"], first)
    assert list(objects["solution"].moves) == winning_line()


def test_an_env_is_rebuilt_from_its_spec():
    spec = gymnasium.envs.registration.EnvSpec.from_json(Path("env-spec.json").read_text())
    obs, _ = gymnasium.make(spec).reset(seed=7)
    assert obs["obs"].tolist() == eh.Game(7, "strict").observation().tolist()


@pytest.mark.parametrize("name", ["run", "run-mlp"])
def test_a_run_plays_as_it_did(name):
    assert_chooses_as_it_did(name, easthaven_agents.load(name))


@pytest.mark.parametrize("name", ["run", "run-mlp"])
def test_a_run_resumes_with_its_settings_weights_and_metrics(run, name):
    pytest.importorskip("sb3_contrib")

    def read():
        with open(f"{name}/metrics.csv", newline="") as file:
            rows = list(csv.DictReader(file))
        return stored(f"{name}/settings.json")["settings"], dict(np.load(checkpoint)), rows

    checkpoint = f"{name}/checkpoint.npz"
    settings, arrays, rows = read()
    steps = settings["steps"] + settings["num_envs"] * settings["rollout_steps"]
    run("train", "--out", name, "--resume", "--steps", steps)
    new_settings, new_arrays, new_rows = read()
    assert (settings | {"steps": steps}).items() <= new_settings.items()
    assert all(old.items() <= new.items() for old, new in zip(rows, new_rows[:-1], strict=True))
    assert int(new_rows[-1]["steps"]) == steps
    weights = [key for key in arrays if not key.startswith(("header", "adam.", "soap."))]
    moved = np.concatenate([np.abs(new_arrays[key] - arrays[key]).ravel() for key in weights])
    assert 0 < moved.mean() < 0.005  # One more update, not a fresh start.


def test_value_weights_play_as_well_as_they_did():
    report = eh.evaluate(easthaven_agents.load("value.npz", budget=0.001), "0-59")
    assert report.illegal_moves == 0
    assert report.wins >= 0.7 * stored("choices.json")["value.npz"] > 0


@pytest.mark.skipif(np.__version__ < "2", reason="SB3 pickled arrays that only NumPy 2 reads")
def test_an_sb3_model_with_our_policy_plays_and_learns():
    sb3_contrib = pytest.importorskip("sb3_contrib")
    from easthaven_env.sb3 import EasthavenVecEnv

    model = sb3_contrib.MaskablePPO.load("sb3-model.zip", EasthavenVecEnv(16))
    assert_chooses_as_it_did("sb3-model.zip", likeliest(model))
    assert model.learn(512, reset_num_timesteps=False).num_timesteps == 2048 + 512


def test_studies_and_benchmarks():
    RESULTS.mkdir(parents=True)
    shutil.copy("study.json", RESULTS / "observation.json")
    assert load_results(Path(), "observation") == stored("study.json")["parts"]
    bench = stored("bench.json")
    rows = speed_table(bench).rows
    assert {row[0] for row in rows} == {case["env"] for case in bench["cases"]}


def later_format(name):
    if not Path(name).exists():
        pytest.skip("this release had no such file")
    return name


def test_scoreboard_runs_are_shown_beside_the_shipped_ones():
    pytest.importorskip("scipy")
    result = easthaven_agents.scoreboard(later_format("board")).learners["card-ppo in board"]
    seeds = result.tasks["Easthaven-Level1-v0"].seeds
    cards = stored("board/card-ppo/Easthaven-Level1-v0-seed-1.json")["foundation_cards"]
    assert len(seeds) == 2 and seeds[1].foundation_cards == np.mean(cards)


def test_a_journal_resumes_for_the_agent_that_played_it_and_no_other():
    journal, greedy = later_format("greedy.journal"), easthaven_agents.load("greedy")
    with pytest.raises(eh.EasthavenError, match=r"does not play|not 'RandomAgent'"):
        eh.evaluate(easthaven_agents.load("random"), "0-4", resume=journal, name="greedy")
    before = Path(journal).read_bytes()
    assert eh.evaluate(greedy, "0-4", resume=journal).rows == eh.evaluate(greedy, "0-4").rows
    assert Path(journal).read_bytes() == before


@pytest.mark.parametrize("name", ["ppo.json", "ppo.csv"])
def test_reports_that_name_ppo_open_and_compare(run, name):
    ppo, _ = eh.load_reports(later_format(name))
    assert (ppo.name, ppo.rows) == (
        "ppo",
        eh.evaluate(easthaven_agents.load("network"), "0-5").rows,
    )
    assert "ppo" in run("compare", name)
    assert "ppo" in run("replay", name, "--agent", "ppo", "--deal", 3, "--delay", 0)


def test_a_commands_journal_that_names_ppo_resumes(run):
    later_format("stopped.json.journal")
    run("evaluate", "network", "greedy", "--deals", "0-5", "--out", "stopped.json", "--resume")
    rows = [[report.rows for report in eh.load_reports(n)] for n in ("stopped.json", "ppo.json")]
    assert rows[0] == rows[1]


def test_seeds_that_started_from_ppo_resume_and_can_be_added_to(run):
    pytest.importorskip("sb3_contrib")
    words = ["train", "--out", later_format("seeds"), "--resume", "--seeds", "0-1", "--steps", 1024]
    seeds = json.loads(run(*words, "--json"))["seeds"]
    assert [seed["steps"] for seed in seeds] == [1024, 1024]
    assert all(seed["held_out"]["win_rate"] > 0.25 for seed in seeds)  # Not from nothing.
