import ast
import importlib
import json
import random
import shutil
import sys
from contextlib import suppress
from pathlib import Path

import gymnasium
import numpy as np
import pytest

from easthaven_agents import compare_methods, load, scoreboard
from easthaven_agents.learners import LEARNERS
from easthaven_agents.results import running, runs
from easthaven_env import TASKS, EasthavenError, Game, Games, evaluate, sample_actions
from easthaven_experiments.cli import common

SMALL = {"tasks": "level3", "seeds": [0, 1], "steps": 100, "games": 40}
ONE = SMALL | {"seeds": [0], "games": 5}
OLD = Path(__file__).parent.parent / "releases" / "0.3.0" / "board"
LEARNER = """
import easthaven_agents
def learn(task, seed, steps, agent="greedy"):
    print("chatter")
    yield steps // 2, easthaven_agents.load("random", seed)
    yield steps, easthaven_agents.load(agent, seed)
"""


@pytest.fixture
def alone(monkeypatch):
    """Leave out the references, which take most of a small call's time."""
    read = runs.read_folder
    monkeypatch.setattr(runs, "read_folder", lambda at: {} if at == runs.REFERENCES else read(at))


def improver(task, seed, steps):
    yield 0, load("random", seed)
    yield steps, load("foundation", seed)


def only_run(folder):
    ((run,),) = runs.read_folder(folder).values()
    return run


def test_a_trial_is_scored_on_the_winnable_validation_deals_of_its_level(tmp_path):
    board = scoreboard(improver, out=tmp_path, **SMALL | {"tasks": iter(["level3"])})
    result = board.learners["improver"]
    for seed, run in enumerate(runs.read_folder(tmp_path)["improver"]):
        final = evaluate(load("foundation", seed), "level3:validation[:40]")
        assert run.foundation_cards == [row.foundation_cards for row in final.rows]
        assert [(point.steps, point.wins) for point in run.curve] == [(0, 0), (100, final.wins)]
        assert result.tasks[TASKS[2]].seeds[seed].win_rate == final.among_winnable["win_rate"]
        assert {"easthaven-env", "python", "numpy"} <= run.versions.keys()
    assert result.off_protocol == (
        "100 steps, not 1,000,000",
        "40 games, not 2,000",
        "1 of the 6 tasks",
        "seeds 0, 1, not 0 to 4",
        "scored on validation, not benchmark",
    )
    assert all(pair.first in LEARNERS for pair in board.differences + board.improvements)


@pytest.mark.parametrize("last", [5, 100])
def test_only_the_last_policy_plays_benchmark_and_its_steps_are_all_counted(monkeypatch, last):
    def learn(task, seed, steps):
        yield 1, load("random")
        yield last, load("foundation")
        Games("train[:7]").step([416] * 7)

    sets, play = [], runs.play
    monkeypatch.setattr(runs, "play", lambda *given: sets.append(given[2]) or play(*given))
    run = runs.run_once(learn, runs.Entry("a", False), runs.Terms(100, 9, "benchmark"), TASKS[1], 0)
    final = evaluate(load("foundation"), "level2:benchmark[:9]")
    assert run.foundation_cards == [row.foundation_cards for row in final.rows]
    assert sets.count("benchmark") == 1 and run.curve[-1].steps == max(last, 7)


def test_only_the_whole_protocol_plays_benchmark(tmp_path, monkeypatch, alone):
    def quitter(task, seed, steps):
        yield 1, load("foundation", seed)

    monkeypatch.setattr(running, "GAMES", 12)
    monkeypatch.setattr(running, "SEEDS", range(2))
    trial = scoreboard(quitter, out=tmp_path / "trial", seeds="0", games=12)
    whole = scoreboard(quitter, out=tmp_path / "whole", seeds="1, 0")
    assert [b.learners["quitter"].deals for b in (trial, whole)] == ["validation", "benchmark"]
    final = evaluate(load("foundation", 1), "level2:benchmark[:12]").among_winnable
    assert whole.learners["quitter"].tasks[TASKS[1]].seeds[1].win_rate == final["win_rate"]
    with pytest.raises(EasthavenError, match="12 games of validation, which cannot be pooled"):
        scoreboard(quitter, out=tmp_path / "trial", seeds="0-1")
    with pytest.raises(EasthavenError, match="cannot mix sets of deals"):
        compare_methods([tmp_path / "trial", tmp_path / "whole"])


def test_a_policy_with_memory_plays_open_games(tmp_path, alone):
    def solving(task, seed, steps):
        yield 1, load("solver")

    board = scoreboard(solving, out=tmp_path, tasks="OPEN", seeds="0", games=4)
    assert board.learners["solving"].iqm == 1 and board.learners["solving"].interval is None


def test_only_what_is_missing_is_run_again(tmp_path, capsys, alone):
    def loud(task, seed, steps):
        print(seed)
        yield from improver(task, seed, steps)

    first = scoreboard(loud, out=tmp_path, **SMALL)
    runs.run_path(tmp_path, "loud", TASKS[2], 1).unlink()
    assert scoreboard(loud, out=tmp_path, **SMALL) == first == scoreboard(tmp_path)
    assert capsys.readouterr().out.split() == ["0", "1", "1"]
    with pytest.raises(EasthavenError, match="holds runs of loud with 100 steps"):
        scoreboard(loud, out=tmp_path, **SMALL | {"steps": 200})


def test_runs_of_other_code_are_never_pooled(run, monkeypatch, alone):
    words = "scoreboard edited:learn --tasks level1 --steps 10 --games 5 --plot a.svg --overwrite"
    monkeypatch.setattr("easthaven_agents.Scoreboard.plot", lambda *_: None)
    Path("edited.py").write_text(LEARNER)
    run(*words.split(), "--seeds", "0", "--out", "a")
    Path("edited.py").write_text(LEARNER.replace("greedy", "foundation"))
    del sys.modules["edited"]
    refusal = run(*words.split(), "--seeds", "0-1", "--out", "a", fails=True)
    assert "from other code" in refusal and "another --name" in refusal
    run(*words.split(), "--seeds", "1", "--out", "b")
    shutil.copytree("b", "a", dirs_exist_ok=True)
    assert "keep them in two folders" in run("scoreboard", "a", fails=True)


def test_runs_of_an_earlier_release_are_shown_and_left_alone(tmp_path):
    shutil.copytree(OLD, tmp_path, dirs_exist_ok=True)
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.json")}
    with pytest.raises(EasthavenError, match=r"from release 0\.3\.0"):
        scoreboard(improver, name="card-ppo", out=tmp_path, **SMALL)
    assert before == {path: path.read_bytes() for path in tmp_path.rglob("*.json")}
    old = scoreboard(tmp_path).learners[f"card-ppo in {tmp_path}"]
    assert old.self_counted and old.deals == "benchmark"


def test_workers_give_the_same_runs(tmp_path, alone):
    def own(task, seed, steps):
        Game(0).play("deal")
        yield 1, load("foundation", seed)

    apart = scoreboard(own, out=tmp_path / "two", jobs=2, **SMALL)
    assert apart == scoreboard(own, out=tmp_path / "one", **SMALL)
    assert not apart.learners["own"].self_counted


def in_vector(count, **options):
    envs = gymnasium.make_vec(TASKS[2], 10, **{"deals": "train"} | options)
    envs.reset(seed=0)
    for _ in range(count // 10):
        envs.step(sample_actions(envs.action_masks(), np.random.default_rng(0)))


def in_single(count, seed=0, options=None, **arguments):
    env = gymnasium.make(TASKS[2], **arguments)
    env.reset(seed=seed, options=options)
    for _ in range(count):
        env.step(0)


def in_games(count, deals="0-9"):
    games = Games(deals)
    for _ in range(count // 10):
        games.step(np.zeros(len(games), int))


def in_game(count):
    for deal in range(count):
        Game(deal).play("deal")


def in_evaluate(count):
    evaluate(load("random"), "0-9", max_episode_steps=count // 10)


@pytest.mark.parametrize("take", [in_vector, in_single, in_games, in_game, in_evaluate])
def test_steps_are_counted_wherever_they_are_taken(take, tmp_path, alone):
    def modest(task, seed, steps, taken):
        take(taken)
        evaluate(load("greedy"), "validation[:20]")  # This is free.
        yield 7, load("random")

    scoreboard(modest, out=tmp_path, settings={"taken": 30}, **ONE | {"steps": 30})
    run = only_run(tmp_path)
    assert (run.curve[-1].steps, run.counted_steps, run.self_counted) == (30, 30, False)
    with pytest.raises(EasthavenError, match="over its budget of 30"):
        scoreboard(modest, out=tmp_path, settings={"taken": 40}, **ONE | {"steps": 30})
    take(200)  # Nothing counts outside a run.


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        (lambda: in_vector(10, deals="benchmark"), "benchmark"),
        (lambda: in_vector(10, deals="level1:validation"), "validation"),
        (lambda: in_single(1, deals="pysol:ms7"), "benchmark"),
        (lambda: in_single(1, options={"deal": "pysol:7"}), "benchmark"),
        (lambda: in_single(1, seed=2_000_005), "validation"),
        (lambda: in_games(10, "2000000-2000009"), "validation"),
        (lambda: Game("pysol:1"), "benchmark"),
        (lambda: evaluate(load("random"), "benchmark[:2]"), "benchmark"),
        (lambda: in_vector(110), "budget"),
    ],
)
def test_a_mistake_fails_the_run_even_if_the_learner_catches_it(mistake, cause, tmp_path):
    def stubborn(task, seed, steps):
        yield 1, load("random")
        with suppress(EasthavenError):
            mistake()

    with pytest.raises(EasthavenError, match=f"1 of 1 runs failed.*{cause}"):
        scoreboard(stubborn, out=tmp_path, **ONE)
    mistake()  # It is none outside a run.


def test_scoring_neither_disturbs_a_learner_nor_sees_its_later_changes(tmp_path, alone):
    torch = pytest.importorskip("torch")

    def draw():
        return random.random(), np.random.random(), torch.rand(1).item()  # noqa: NPY002

    def start():
        random.seed(0), np.random.seed(0), torch.manual_seed(0)  # noqa: NPY002

    def fickle(task, seed, steps):
        start()
        agent = [load("greedy")]
        yield 1, lambda *seen: draw() and agent[0](*seen)
        drawn.append(draw())
        agent[0] = load("random")

    drawn = []
    scoreboard(fickle, out=tmp_path, **ONE)
    start()
    assert drawn == [draw()]
    rows = evaluate(load("greedy"), "level3:validation[:5]").rows
    assert only_run(tmp_path).foundation_cards == [row.foundation_cards for row in rows]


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
def test_a_faulty_run_is_named_and_the_others_finish(items, cause, tmp_path, alone):
    def faulty(task, seed, steps):
        return improver(task, seed, steps) if seed else items()

    with pytest.raises(EasthavenError, match=f"1 of 2 runs.*{TASKS[2]} with seed 0: .*{cause}"):
        scoreboard(faulty, out=tmp_path, **SMALL)
    assert only_run(tmp_path).seed == 1


@pytest.mark.parametrize(
    ("source", "options", "cause"),
    [
        (improver, {"out": None}, "need a folder"),
        (improver, {"tasks": "level9"}, "unknown task 'level9'"),
        (improver, {"games": 2001}, "games must be from"),
        (improver, {"steps": 0}, "steps must be from"),
        (improver, {"seeds": "1,1"}, "listed twice"),
        (improver, {"settings": {"gama": 1}}, "unexpected keyword argument 'gama'"),
        (improver, {"settings": {"seed": 1}}, "multiple values for argument 'seed'"),
        (lambda *_, **__: [], {"name": "mine", "settings": {"act": abs}}, "as JSON"),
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
        ({"foundation_cards": [53] * 40}, "<= 52"),
        ({"curve": []}, "length >= 1"),
        ({"curve": [{"steps": 101, "wins": 0, "foundation_cards": 0}]}, "beyond its steps"),
        ({"protocol": {"games": "many"}}, "damaged"),
        ({"task": TASKS[0]}, "not those of its task"),
        ({"seed": 1}, "the same run"),
    ],
)
def test_a_damaged_run_is_named(change, cause, tmp_path, alone):
    scoreboard(improver, out=tmp_path, **SMALL)
    path = runs.run_path(tmp_path, "improver", TASKS[2], 0)
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(EasthavenError, match=f"seed-0.json.*{cause}"):
        scoreboard(tmp_path)


def test_a_setting_is_a_method_of_its_own_with_a_paired_difference(run):
    Path("mine.py").write_text(LEARNER)
    words = "scoreboard mine:learn --tasks level2,Easthaven-v0 --seeds 0-1 --steps 10 --games 30"
    words = *words.split(), "--name", "$x^$ [red]"
    run(*words, "--json")
    shown = run(*words, "--set", "agent=random")
    assert "$x^$ [red],agent=random [off protocol, self-counted]" in shown and "worse" in shown
    assert "chatter" not in shown and max(map(len, shown.splitlines())) <= 100
    assert Path("runs/scoreboard/scoreboard.png").read_bytes().startswith(b"\x89PNG")
    assert "each name once" in run(*words, "--set", "agent=a", "--set", "agent=b", fails=True)

    board = scoreboard("runs/scoreboard")
    *_, first, second = board.learners.values()
    assert first.mean == pytest.approx(np.mean([task.win_rate for task in first.tasks.values()]))
    assert board.differences[-1].difference == pytest.approx(second.mean - first.mean)
    assert board.tables()[-3].header == ["Learner", "Mean", "Level 2", "Level 5"]
    for level, theirs in (None, board.differences), (2, board.task_differences[TASKS[1]]):
        (ours,) = compare_methods(["runs/scoreboard"], level=level).differences
        assert (ours.interval, ours.p_value) == (theirs[-1].interval, theirs[-1].p_value)
    assert "only with others" in run("compare", "runs/scoreboard", "greedy", fails=True)
    axes = board._figure().axes
    assert [own.get_title() for own in axes[:2]] == ["Level 2", "Level 5"]
    assert axes[0].get_xlim()[1] < 11


def test_every_reference_learner_ships_the_whole_protocol():
    learners = scoreboard().learners
    assert ", ".join(learners) == ", ".join(LEARNERS) == common.LEARNERS
    assert not any(result.off_protocol for result in learners.values())
    shipped = [run for own in runs.read_folder(runs.REFERENCES).values() for run in own]
    assert len(shipped) == 120 and all(run.curve[-1].steps > 990_000 for run in shipped)
    assert all(run.counted_steps == run.curve[-1].steps for run in shipped)


@pytest.mark.parametrize("name", LEARNERS)
def test_a_reference_learner_learns_and_uses_only_public_names(name, tmp_path, alone):
    pytest.importorskip("sb3_contrib")
    module = importlib.import_module(LEARNERS[name])
    for line in ast.walk(ast.parse(Path(module.__file__).read_text("utf-8"))):
        if isinstance(line, ast.ImportFrom) and line.module.startswith("easthaven"):
            public = importlib.import_module(line.module).__all__
            assert {alias.name for alias in line.names} <= set(public)
    steps = 8192 * {"trainer": 8, "mlp-ppo": 3}.get(name, 2)  # Those two start later.
    scoreboard(name, out=tmp_path, tasks="level1", seeds="0", steps=steps, games=30)
    run = only_run(tmp_path)
    chance = evaluate(load("random"), "level1:validation[:30]").foundation_cards
    assert run.curve[-1].foundation_cards > chance + 2 and not run.illegal_moves
    assert [point.steps for point in run.curve[:2]] == [8192, 16384] and run.counted_steps == steps
    assert [steps for steps, _ in module.learn(TASKS[0], 0, 10)] == [0]
