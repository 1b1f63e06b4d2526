"""`evaluate` plays each deal once, whatever the batches."""

from collections import Counter

import numpy as np
import pytest

import easthaven_agents
from easthaven_env import DEAL, EasthavenError, Game, Rules, evaluate, text_to_action
from helpers import ONE_FROM_WINNING, ROOMY, WON, referee_for, scribble_on


@pytest.fixture(scope="module")
def greedy():
    return easthaven_agents.load("greedy")


def always(move):
    return lambda obs, masks: np.full(len(obs), text_to_action(move))


@pytest.mark.parametrize("agent", ["greedy", "random"])
def test_results_do_not_depend_on_batch_size_or_order(agent):
    policy, deals = easthaven_agents.load(agent), [*range(15), "pysol:1", "pysol:2"]
    rows = evaluate(policy, deals, batch_size=256).rows
    assert [row.deal for row in rows] == deals
    for size in (1, 7):
        assert evaluate(policy, deals, batch_size=size).rows == rows
    assert evaluate(policy, deals[::-1], batch_size=7).rows == rows[::-1]


def test_worker_processes_give_the_same_rows(greedy):
    finished = []
    report = evaluate(greedy, "0-29", batch_size=7, jobs=2, progress=finished.append)
    assert report.rows == evaluate(greedy, "0-29").rows
    assert sum(finished) == 30 and max(finished) <= 7


@pytest.mark.parametrize("rules", ["standard", "strict", "kings"])
def test_every_row_replays_under_the_referee(greedy, rules):
    report = evaluate(greedy, "0-24", rules)
    for row in report.rows:
        referee = referee_for(Game(row.deal).position(reveal=True), Rules.of(rules), False)
        for move in row.moves:
            referee.play(move)
        assert referee.over and not row.truncated
        assert (row.won, row.foundation_cards) == (referee.won, sum(referee.foundations))
        assert (row.steps, row.illegal_moves) == (len(row.moves), 0)
    assert 0 < report.wins < report.games == 25


@pytest.mark.parametrize("reveal", [False, True])
def test_a_policy_is_shown_each_opening_once_and_nothing_but_observations_and_masks(greedy, reveal):
    shown = Counter()

    def spy(*arguments, **keywords):
        obs, masks = arguments
        assert not keywords and (obs.dtype, masks.dtype) == (np.uint8, np.bool_)
        assert obs.shape == (len(masks), 438) and masks.any(axis=1).all()
        shown.update(row.tobytes() for row in obs)
        actions = greedy(obs, masks)
        scribble_on(arguments)
        return actions

    report = evaluate(spy, "0-9", batch_size=4, reveal=reveal)
    assert [shown[Game(deal).observation(reveal).tobytes()] for deal in range(10)] == [1] * 10
    assert report.rows == evaluate(greedy, "0-9").rows


def test_an_unmasked_policy_has_its_illegal_moves_counted():
    report = evaluate(always("deal"), "0-2", max_episode_steps=20)
    assert (report.illegal_moves, report.truncations, report.wins) == (45, 3, 0)
    assert {(row.steps, row.moves) for row in report.rows} == {(20, ("deal",) * 5)}


def test_oscillating_is_a_loss():
    there, back = text_to_action("KC>7"), text_to_action("KC>1")
    report = evaluate(lambda _, m: np.where(m[:, there], there, back), ROOMY, allow_repeats=True)
    (row,) = report.rows
    assert (row.won, row.truncated, row.steps, row.illegal_moves) == (False, True, 500, 0)


def test_a_win_on_the_last_allowed_step_is_a_win(greedy):
    report = evaluate(greedy, [ONE_FROM_WINNING, WON], max_episode_steps=1)
    assert (report.wins, report.truncations) == (2, 0)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"policy": "greedy"}, "callable"),
        ({"policy": lambda obs, masks: DEAL}, "shape"),
        ({"policy": lambda obs, masks: (np.full(len(obs), DEAL), None)}, "array"),
        ({"policy": lambda obs, masks: np.full(len(obs), 416.0)}, "whole numbers"),
        ({"policy": lambda obs, masks: np.full(len(obs), 418)}, "from 0 to 417"),
        ({"deals": "0-5, 3"}, "deal 3 is listed twice"),
        ({"deals": []}, "empty"),
        ({"deals": "0-9999999999"}, "limit"),
        ({"deals": str(Game(0))}, "unknown"),
        ({"rules": "klondike"}, "preset"),
        ({"batch_size": 0}, "batch_size"),
        ({"jobs": 0}, "jobs"),
        ({"max_episode_steps": None}, "max_episode_steps"),
    ],
)
def test_bad_input(greedy, arguments, cause):
    with pytest.raises(EasthavenError, match=cause):
        evaluate(**{"policy": greedy, "deals": "0-2"} | arguments)


def test_a_position_with_unknown_cards_is_refused_before_any_game_is_played():
    def policy(observations, masks):
        pytest.fail("a game was started")

    with pytest.raises(EasthavenError, match="unknown"):
        evaluate(policy, [0, Game(1).position()], batch_size=1)
