"""Each command plays an agent's own task, and goes on only with the agent that began the work."""

import json
import sys

import pytest

from easthaven_agents import load
from easthaven_env import Game, decode, evaluate, load_reports
from easthaven_experiments.play.saves import SaveFile

OWN = {"rules": "kings", "level": 2, "reveal": True, "allow_repeats": False}
GREEDY, SEEN = load("greedy"), []


def agent(observations, masks):
    SEEN.append(observations[0].copy())
    return GREEDY(observations, masks)


def rival(observations, masks):
    return GREEDY(observations, masks)


agent.task, rival.task = OWN, {"level": 3}
AGENT, RIVAL = f"{__name__}:agent", f"{__name__}:rival"


def scored(run, *words):
    run("evaluate", *words, "--out", "r.json", "--overwrite")
    return load_reports("r.json")[0]


def test_evaluate_plays_the_agents_task_on_validation(run):
    shown = run("evaluate", AGENT, "foundation", "--out", "r.json")
    expected = evaluate(GREEDY, "level2:validation[:1000]", "kings", reveal=True)
    assert load_reports("r.json")[0].rows == expected.rows
    said = "level2:validation[:1000] (1,000), level 2, kings rules, cards revealed"
    assert " ".join(shown.split()).count(said) == 2
    assert "Of winnable" not in shown and "Illegal" not in shown


def test_the_default_table_has_the_share_of_winnable_deals_and_fits(run):
    shown = run("evaluate", "greedy", "random")
    assert "validation[:1000]" in shown and "Of winnable deals" in shown
    assert max(map(len, shown.splitlines())) <= 100 and " - " not in shown


def test_what_the_user_names_comes_first(run):
    named = "--rules", "strict", "--level", 4, "--no-reveal", "--allow-repeats"
    report = scored(run, AGENT, "--deals", "7, level5:7", *named)
    assert (report.rules.name, report.reveal, report.allow_repeats) == ("strict", False, True)
    assert [row.deal for row in report.rows] == ["level4:7", 7]


def test_a_files_deals_take_the_agents_level_unless_they_name_one(run, tmp_path):
    (tmp_path / "deals.txt").write_text("7\nlevel5:8\nlevel1:9\n")
    rows = scored(run, AGENT, "--deals", "deals.txt").rows
    assert [row.deal for row in rows] == ["level2:7", 8, "level1:9"]


def test_agents_of_different_tasks_need_one_to_be_named(run):
    assert "level=2" in run("evaluate", AGENT, RIVAL, "--deals", 7, fails=True)
    assert scored(run, AGENT, RIVAL, "--deals", "level1:7").rows[0].deal == "level1:7"


def test_watch_replay_and_dataset_show_the_game_that_is_scored(run, tmp_path):
    (row,) = scored(run, AGENT, "--deals", "validation[:1]").rows
    SEEN.clear()
    watched = run("watch", AGENT)
    assert decode(SEEN[0]).is_complete and "to come:" not in watched
    for shown in watched, run("replay", "r.json", "--deal", 2_000_000):
        moves = [line[11:] for line in shown.splitlines() if line.startswith("last move: ")]
        assert tuple(moves) == row.moves and "deal level2:2000000, kings" in shown
    run("dataset", AGENT, "d.jsonl", "--deals", 2_000_000)
    lines = [json.loads(line) for line in (tmp_path / "d.jsonl").read_text().splitlines()]
    assert [line["messages"][1]["content"][7:-1] for line in lines] == list(row.moves)
    assert "?? ??" not in lines[0]["messages"][0]["content"] and lines[0]["deal"] == row.deal


def test_review_finds_a_deal_at_its_reports_level(run):
    scored(run, RIVAL, "--deals", "6-7")
    found = json.loads(run("review", "r.json", "--deal", 7, "--budget", 0.01, "--json"))
    assert found["deal"] == "level3:7"


@pytest.mark.parametrize("named", [[], ["--no-reveal"]])
def test_hints_are_for_the_agents_task(run, monkeypatch, named):
    typed = iter(["h", "q"])
    monkeypatch.setattr("builtins.input", lambda prompt: next(typed))
    run("play", "--text", "--agent", AGENT, "--deal", 7, "--save", "s.json", *named)
    saved = SaveFile("s.json").read()
    assert (saved.deal, saved.rules.name) == ("level2:7", "kings")
    assert decode(SEEN[-1]) == Game("level2:7").position(reveal=not named)


POLICY = """
import easthaven_agents

inner = easthaven_agents.load({!r})

def policy(observations, masks):
    return inner(observations, masks)
"""


@pytest.mark.parametrize("out", ["r.json", "r.csv"])
def test_a_finished_report_is_resumed_only_by_the_policy_that_made_it(run, tmp_path, out):
    def write(name):
        (tmp_path / "edited.py").write_text(POLICY.format(name))
        sys.modules.pop("edited", None)

    words = "evaluate", "edited:policy", "--out", out, "--resume", "--deals"
    write("greedy")
    run(*words, "0-19")
    rows = load_reports(out)[0].rows
    run(*words, "0-19")
    before = (tmp_path / out).read_bytes()
    assert load_reports(out)[0].rows == rows
    assert "other games" in run(*words, "0-29", fails=True)
    write("foundation")
    assert "cannot be resumed" in run(*words, "0-19", fails=True)
    assert (tmp_path / out).read_bytes() == before
    sys.modules.pop("edited")


def test_another_seed_is_another_policy(run):
    words = "evaluate", "random", "--deals", "0-9", "--out", "r.json", "--resume"
    run(*words)
    assert "cannot be resumed" in run(*words, "--seed", 1, fails=True)
