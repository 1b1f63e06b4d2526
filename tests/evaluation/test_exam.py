import csv
import json
from pathlib import Path

import numpy as np
import pytest

from easthaven_agents import load
from easthaven_env import (
    DEAL,
    RESIGN,
    EasthavenError,
    Game,
    evaluate,
    exam,
    exam_questions,
    load_reports,
    solve,
    views,
)
from easthaven_env.solver import action_values
from easthaven_env.text import as_policy


def shuffler(observations, masks):
    """Moves cards between columns and turns none up, for as long as it may."""
    idle = np.repeat(views(observations).cards[:, :, 7] == 0, 8, axis=1)
    idle[:, 7::8] = False
    return (masks * (1 + np.pad(idle, ((0, 0), (0, 2))))).argmax(axis=1)


@pytest.mark.parametrize("part", ["validation", "test"])
def test_the_shipped_questions(part):
    questions, first = exam_questions(part=part), exam_questions(40, part)
    assert len(questions) == len(set(questions.deals)) == 2000
    assert questions.deals.min() > 3_000_000 and questions.deals.max() < 2**32
    assert set(questions.deals // 10**6) == {4 if part == "validation" else 5}
    assert (questions.values == 1).any(axis=1).all()
    assert (questions.values[:, :RESIGN] == 0).any(axis=1).all()
    assert len(set(questions.levels[:200])) == len(set(questions.sources[:200])) == 5
    assert set(views(first.games().observations()).stock) >= {3, 10, 17, 24}
    np.testing.assert_array_equal(action_values(first.games()), first.values)


def test_the_scores_rank_the_agents():
    names = "random", "foundation", "greedy", "solver"
    random, foundation, greedy, solver = (exam(load(name), 100) for name in names)
    assert solver.score == 1 and solver.passed.shape == (100,) and solver.passed.dtype == bool
    assert max(random.score, exam(shuffler, 100).score) < 0.3
    assert greedy.compare(foundation).interval[0] > 0 and greedy.interval[0] < greedy.score


def test_an_answer_ends_at_the_first_new_card_and_passes_if_solve_then_wins():
    result = exam(load("greedy"), 30, batch_size=7)
    for number, (row, passed) in enumerate(zip(result.answers.rows, result.passed, strict=True)):
        game, hidden = Game(result.questions.positions[number]), []
        for move in row.moves:
            hidden.append(str(game).count("??") + len(game.position().stock))
            game.play(move)
        is_answer = game.won or str(game).count("??") + len(game.position().stock) < hidden[0]
        assert len(set(hidden)) == 1 and (is_answer or game.over)
        assert passed == (is_answer and solve(game, nodes=10**7).verdict == "winnable")
        assert ("would have won" in result.explain(number)) != passed
    assert 0 < result.score < 1


def test_a_policy_that_makes_no_move_fails():
    stubborn = exam(lambda observations, masks: masks.argmin(axis=1), 3)
    assert stubborn.score == 0 and "1,500 illegal moves" in repr(stubborn)
    mute = exam(as_policy(lambda prompts: ["Hello."] * len(prompts)), 3)
    assert mute.score == 0 and mute.answers.illegal_moves == 9


def test_a_policy_is_shown_what_it_was_made_for():
    def dealer(observations, masks):
        shown.append(views(observations).cards[:, :, 0].all())
        return np.where(masks[:, DEAL], DEAL, masks.argmax(axis=1))

    for task, named, is_open in [
        ({}, {}, True),
        ({"reveal": False, "level": 1}, {}, False),
        ({"reveal": False}, {"reveal": True}, True),
        ({"rules": "kings"}, {"rules": "standard"}, True),
    ]:
        shown, dealer.task = [], task
        assert ("revealed" in repr(exam(dealer, 5, **named))) == shown[0] == is_open
    with pytest.raises(EasthavenError, match="made for kings rules"):
        exam(dealer, 5)


def test_a_stopped_exam_goes_on_from_its_journal_and_whole_games_do_not(tmp_path):
    def stop(count):
        raise KeyboardInterrupt

    greedy, journal, counts = load("greedy"), tmp_path / "journal", []
    with pytest.raises(KeyboardInterrupt):
        exam(greedy, 20, resume=journal, progress=stop)
    with pytest.raises(EasthavenError, match="until_new_card"):
        evaluate(greedy, exam_questions(20).positions.tolist(), reveal=True, resume=journal)
    resumed = exam(greedy, 20, resume=journal, progress=counts.append)
    assert resumed.answers.rows == exam(greedy, 20).answers.rows and sum(counts) == 20


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"questions": 0}, "from 1 to 2000"),
        ({"questions": 2001}, "from 1 to 2000"),
        ({"part": "benchmark"}, "validation, test"),
        ({"rules": "kings"}, "only standard"),
        ({"policy": "greedy"}, "callable"),
    ],
)
def test_bad_input(arguments, cause):
    with pytest.raises(EasthavenError, match=cause):
        exam(**{"policy": shuffler, "questions": 2} | arguments)


def test_the_command(run):
    words = "exam", "foundation", "greedy", "--questions", 30, "--out", "e.csv", "--out", "e.json"
    printed, expected = run(*words), exam(load("greedy"), 30)
    assert "greedy vs foundation" in printed and "Hardest" in printed and "Stock deal" in printed
    assert printed.count("would have won") == 2 and max(map(len, printed.splitlines())) <= 100
    saved = json.loads(Path("e.json").read_text())["results"][1]
    assert [row["passed"] for row in saved["rows"]] == expected.passed.tolist()
    rows = [*csv.DictReader(Path("e.csv").read_text().splitlines())][30:]
    assert [row["moves"] for row in rows] == [row["moves"] for row in saved["rows"]]
    assert "exists" in run(*words, fails=True) and run(*words, "--resume") == printed
    assert "part" in run(*words, "--resume", "--part", "test", fails=True)
    with pytest.raises(EasthavenError, match="an exam's results"):
        load_reports("e.json")
    with pytest.raises(EasthavenError, match="30 validation questions"):
        expected.compare(exam(load("greedy"), 2))


def test_the_review_of_open_games(run):
    report = evaluate(load("greedy"), "level4:0-19", reveal=True, max_episode_steps=60)
    report.save("open.json")
    (entry,) = json.loads(run("review", "open.json", "--json"))["reports"]
    assert sum(cause["games"] for cause in entry["causes"].values()) == 20
    assert entry["causes"]["step limit"]["games"] > 0
    lost = next(row for row in entry["rows"] if row["played"])
    game = Game(lost["deal"], allow_repeats=False)
    (moves,) = [row.moves for row in report.rows if row.deal == lost["deal"]]
    for move in (*moves[: lost["before"]], *lost["better"]):
        game.play(move)
    assert game.won and lost["sentence"] in run("review", "open.json", "--top", 20)
    assert lost["sentence"] in run("review", "open.json", "--deal", lost["deal"], "--budget", 0.01)
