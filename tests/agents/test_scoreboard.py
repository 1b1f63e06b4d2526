import ast
import importlib
import json
from pathlib import Path

import pytest

from easthaven_agents import load, scoreboard
from easthaven_agents.learners import LEARNERS
from easthaven_agents.results import runs as files
from easthaven_env import TASKS, EasthavenError, evaluate
from easthaven_experiments.cli import common

SMALL = {"tasks": "level3", "seeds": [0, 1], "steps": 100, "games": 40}


def improver(task, seed, steps):
    yield 0, load("random", seed)
    yield steps, load("foundation", seed)


def test_a_run_is_scored_on_the_winnable_deals_of_its_level(tmp_path):
    result = scoreboard(improver, out=tmp_path, **SMALL).learners["improver"]
    for seed, run in enumerate(files.read_folder(tmp_path)["improver"]):
        final = evaluate(load("foundation", seed), "level3:benchmark[:40]")
        curve = evaluate(load("foundation", seed), "level3:validation[:40]")
        assert run.foundation_cards == [row.foundation_cards for row in final.rows]
        assert [(point.steps, point.wins) for point in run.curve] == [(0, 0), (100, curve.wins)]
        assert result.tasks[TASKS[2]].seeds[seed].win_rate == final.among_winnable["win_rate"]
        assert {"easthaven-env", "python", "numpy"} <= run.versions.keys()
    assert result.off_protocol == (
        "100 steps, not 1,000,000",
        "40 games, not 2,000",
        "1 of the 6 tasks",
        "seeds 0, 1, not 0 to 4",
    )


def test_a_policy_with_memory_plays_open_games(tmp_path):
    def solving(task, seed, steps):
        yield 1, load("solver")

    board = scoreboard(solving, out=tmp_path, tasks="OPEN", seeds="0", games=8)
    assert board.learners["solving"].iqm == 1 and board.learners["solving"].interval is None


def test_only_what_is_missing_is_run_again(tmp_path):
    calls = []

    def counted(task, seed, steps):
        calls.append(seed)
        yield from improver(task, seed, steps)

    first = scoreboard(counted, out=tmp_path, **SMALL)
    files.run_path(tmp_path, "counted", TASKS[2], 1).unlink()
    assert scoreboard(counted, out=tmp_path, **SMALL) == first == scoreboard(tmp_path)
    assert calls == [0, 1, 1]
    with pytest.raises(EasthavenError, match="holds runs of counted with 100 steps"):
        scoreboard(counted, out=tmp_path, **SMALL | {"steps": 200})


def test_workers_give_the_same_runs(tmp_path):
    def own(task, seed, steps):
        yield steps, load("foundation", seed)

    apart = scoreboard(own, out=tmp_path / "two", jobs=2, **SMALL)
    assert apart == scoreboard(own, out=tmp_path / "one", **SMALL)


def raising():
    yield 1, load("random")
    raise ZeroDivisionError("oh")


@pytest.mark.parametrize(
    ("items", "cause"),
    [
        (raising, "ZeroDivisionError: oh"),
        (list, "yielded nothing"),
        (lambda: None, "but returned None"),
        (lambda: [load("random")], r"must yield \(steps, policy\)"),
        (lambda: [(101, load("random"))], "101 steps, over its budget of 100"),
        (lambda: [(9, load("random")), (8, load("random"))], "back from 9 steps to 8"),
        (lambda: [(0.5, load("random"))], "whole number"),
        (lambda: [(1, "greedy")], "a policy must be callable"),
    ],
)
def test_a_faulty_run_is_named_and_the_others_finish(items, cause, tmp_path):
    def faulty(task, seed, steps):
        return improver(task, seed, steps) if seed else items()

    with pytest.raises(EasthavenError, match=f"1 of 2 runs.*{TASKS[2]} with seed 0: .*{cause}"):
        scoreboard(faulty, out=tmp_path, **SMALL)
    assert [run.seed for run in files.read_folder(tmp_path)["faulty"]] == [1]


@pytest.mark.parametrize(
    ("source", "options", "cause"),
    [
        (improver, {"out": None}, "need a folder"),
        (improver, {"tasks": "level9"}, "unknown task 'level9'"),
        (improver, {"games": 2001}, "games must be from"),
        (improver, {"steps": 0}, "steps must be from"),
        (improver, {"seeds": "1,1"}, "listed twice"),
        (lambda task, seed, steps: [], {}, "give this one name="),
        (lambda task: [], {"name": "mine"}, r"callable as learn\(task, seed, steps\)"),
        ("card_ppo", {}, "neither a folder of runs nor a learner"),
        ("no_such_module:learn", {}, "cannot load no_such_module:learn"),
    ],
)
def test_bad_input_is_refused_before_anything_is_made(source, options, cause, tmp_path):
    with pytest.raises(EasthavenError, match=cause):
        scoreboard(source, **{"out": tmp_path / "out"} | options)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"version": 3}, "upgrade easthaven-env"),
        ({"foundation_cards": [52]}, "1 outcomes for 40 games"),
        ({"curve": []}, "length >= 1"),
        ({"curve": 7}, "damaged"),
        ({"task": TASKS[0]}, "not those of its task"),
        ({"seed": 1}, "the same run"),
    ],
)
def test_a_damaged_run_is_named(change, cause, tmp_path):
    scoreboard(improver, out=tmp_path, **SMALL)
    path = files.run_path(tmp_path, "improver", TASKS[2], 0)
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(EasthavenError, match=f"seed-0.json.*{cause}"):
        scoreboard(tmp_path)


def test_the_command_marks_a_run_off_the_protocol_in_every_table(run, tmp_path):
    (tmp_path / "my_learner.py").write_text(
        "import easthaven_agents\n"
        "def learn(task, seed, steps):\n"
        "    print('chatter')\n"
        "    yield steps, easthaven_agents.load('greedy')\n"
    )
    options = "--out mine --tasks level1,Easthaven-v0 --seeds 0-1 --steps 10 --games 20"
    shown = run("scoreboard", "my_learner:learn", *options.split(), "--name", "$x^$ [red]")
    assert shown.count("$x^$ [red] [off protocol]") >= 2
    assert "trainer [uses knowledge]" in shown and "chatter" not in shown
    assert (tmp_path / "mine/scoreboard.png").read_bytes().startswith(b"\x89PNG")
    assert [axes.get_title() for axes in scoreboard("mine")._figure().axes[:2]] == [
        "Level 1",
        "Level 5",
    ]
    data = json.loads(run("scoreboard", "mine", "--json"))
    assert list(data["learners"]) == [*LEARNERS, "$x^$ [red]"]


def test_every_reference_learner_ships_the_whole_protocol():
    learners = scoreboard().learners
    assert ", ".join(learners) == ", ".join(LEARNERS) == common.LEARNERS
    assert not any(result.off_protocol for result in learners.values())
    runs = [run for own in files.read_folder(files.REFERENCES).values() for run in own]
    assert len(runs) == 120 and all(run.curve[-1].steps > 990_000 for run in runs)


@pytest.mark.parametrize("name", LEARNERS)
def test_a_reference_learner_learns_and_uses_only_public_names(name, tmp_path):
    pytest.importorskip("sb3_contrib")
    module = importlib.import_module(LEARNERS[name])
    for line in ast.walk(ast.parse(Path(module.__file__).read_text("utf-8"))):
        if isinstance(line, ast.ImportFrom) and line.module.startswith("easthaven"):
            public = importlib.import_module(line.module).__all__
            assert {alias.name for alias in line.names} <= set(public)
    steps = 70_000 if name == "trainer" else 25_000  # It takes larger batches, so it starts later.
    scoreboard(name, out=tmp_path, tasks="level1", seeds="0", steps=steps, games=30)
    (run,) = files.read_folder(tmp_path)[name]
    chance = evaluate(load("random"), "level1:validation[:30]").foundation_cards
    assert run.curve[-1].foundation_cards > chance + 2 and not run.illegal_moves
    assert [steps for steps, _ in module.learn(TASKS[0], 0, 10)] == [0]
