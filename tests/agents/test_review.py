"""Reviews: luck has mean zero, rates are honest, and decisions are judged by what was visible."""

from collections import Counter
from dataclasses import replace
from itertools import pairwise, permutations

import numpy as np
import pytest

from easthaven_agents import load, review, review_game
from easthaven_agents.core.draws import draw, joined, survey, undealt
from easthaven_agents.core.network import SHAPES, load_value_weights, pack_weights
from easthaven_agents.luck import reports as estimates
from easthaven_agents.luck.appraiser import Appraiser, cut, measure
from easthaven_env import EasthavenError, Game, Position, Report, Rules, evaluate, parse_deals
from easthaven_env.evaluation.report import Row
from helpers import WINNING_DEAL, WINNING_LINE, with_unseen_shuffled

QUICK = {"budget": 0.1}


@pytest.fixture(scope="module")
def planner():
    return review(evaluate(load("planner"), "0-199"), **QUICK)


@pytest.fixture(scope="module")
def greedy():
    return review(evaluate(load("greedy"), "0-199"), **QUICK)


def played(deal, moves, rules="standard"):
    game = Game(deal, rules)
    for move in moves:
        game.play(move)
    return game


def cut_row(row, rules):
    return cut(Game(row.deal, rules), row.moves)


def wrong_weights():
    rng = np.random.default_rng(0)
    return pack_weights({name: rng.normal(0, 0.12, shape) for name, shape in SHAPES.items()})


def arrangements(position):
    """The position under every order of its unseen cards."""
    downs = list(zip(position.columns, position.face_down, strict=True))
    unseen = [card for cards, down in downs for card in cards[:down]] + list(position.stock)
    for order in map(iter, permutations(unseen)):
        columns = [(*(next(order) for _ in range(down)), *cards[down:]) for cards, down in downs]
        yield replace(position, columns=columns, stock=tuple(order))


def endgames(report, count):
    """Open positions from its games, with the last deal and two flips to come."""
    starts = joined([cut_row(row, report.rules).starts for row in report.rows])
    starts = starts[(starts["stock"] == 3) & (starts["face_down"].sum(axis=1) == 2)]
    chances = Appraiser(load_value_weights(), 0.1, 0).chances(starts)
    for index in np.argsort(abs(chances - 0.5))[:count]:
        yield Position.from_table(starts[index : index + 1], reveal=True)


@pytest.mark.parametrize("weights", [load_value_weights, wrong_weights])
@pytest.mark.parametrize(("agent", "limit"), [("greedy", 500), ("random", 12)])
def test_luck_has_mean_zero_exactly(planner, weights, agent, limit):
    appraiser = Appraiser(weights(), 100.0, 0)  # Enough to list every outcome.
    spread = 0.0
    for position in endgames(planner.report, 2):
        every = list(arrangements(position))
        rows = evaluate(load(agent), every, max_episode_steps=limit).rows
        games = [cut_row(row, Rules()) for row in rows]
        exits, results = joined([g.ends[:-1] for g in games]), joined([g.starts[1:] for g in games])
        # Equal events have equal luck, so each is measured once.
        keys = np.stack([exits["key"], results["key"]])
        _, firsts, times = np.unique(keys, axis=1, return_index=True, return_counts=True)
        luck = measure(appraiser, exits[firsts], results[firsts]).luck
        assert abs(luck @ times) / len(every) < 1e-12
        spread = max(spread, luck.std() if len(luck) else 0)
    assert spread > 0.02


def test_sampled_draws_put_each_unseen_card_in_each_place_equally_often():
    game = Game(3)
    for start, cards in ((game.tables(), 45), (undealt(game.tables()), 52)):
        drawn, _ = draw(start, np.array([7], np.uint64), np.array([2 * cards]))
        assert all(len(set(tops)) == 7 for tops in drawn["top"].tolist())
        for column in drawn["top"].T:
            assert list(Counter(column.tolist()).values()) == [2] * cards


def test_a_single_draw_is_any_outcome_with_equal_chances(planner):
    start = next(endgames(planner.report, 1)).to_table()
    outcomes = survey(start)["outcomes"][0]
    seeds = np.arange(100 * outcomes, dtype=np.uint64)
    drawn, _ = draw(start.repeat(len(seeds)), seeds, np.ones(len(seeds), np.int64))
    counts = np.unique(drawn["key"], return_counts=True)[1]
    assert len(counts) == outcomes and counts.min() > 60 and counts.max() < 140


def test_the_fitted_share_of_luck_adds_no_bias():
    # Three kinds of game, whose luck has mean zero and whose win rate is 0.3; every set of four.
    won, luck, odds = np.array([[1, 0, 0], [0.5, 0.1, -0.9], [0.3, 0.48, 0.22]])
    assert luck @ odds == pytest.approx(0)
    sets = np.indices([3] * 4).reshape(4, -1).T
    rates = np.array([estimates.adjusted(won[games], luck[games]).mean() for games in sets])
    assert rates @ odds[sets].prod(axis=1) == pytest.approx(0.3, abs=1e-12)
    assert not np.allclose(rates, won[sets].mean(axis=1))


def test_the_interval_is_narrower_and_covers_a_large_plain_run(planner, greedy):
    assert planner.variance_ratio > 3
    assert np.ptp(planner.interval) < np.ptp(planner.report.interval) / 1.7
    low, high = greedy.interval
    assert low < evaluate(load("greedy"), "1000-10999").win_rate < high
    assert planner.win_rate == planner.outcomes.mean() and "with luck taken out" in repr(planner)


def test_few_games_or_no_wins_still_get_an_honest_interval(planner):
    hopeless = review(evaluate(load("greedy"), "0-29", max_episode_steps=20), **QUICK)
    assert (hopeless.win_rate, hopeless.interval) == (0, (0, 0.1))
    assert {row.decisions[0].kind for row in hopeless.rows if row.decisions} > {
        "gave up or got stuck"
    }
    assert review(replace(planner.report, rows=planner.report.rows[:1]), **QUICK).interval == (0, 1)


def test_a_game_gets_the_same_review_in_any_company_and_process(planner):
    few = replace(planner.report, rows=planner.report.rows[11::-1])
    steps = []
    assert review(few, jobs=2, progress=steps.append, **QUICK).rows == planner.rows[11::-1]
    assert sum(steps) == 12 and len(steps) > 1
    lucks = [row.luck for row in planner.rows[11::-1]]
    assert [row.luck for row in review(few, mistakes=False, **QUICK).rows] == lucks
    assert [row.luck for row in review(few, seed=1, **QUICK).rows] != lucks


def test_paired_differences_match_deals_by_name(planner, greedy):
    backwards = replace(greedy.report, rows=greedy.report.rows[::-1])
    found = planner.compare(replace(greedy, report=backwards, rows=greedy.rows[::-1]))
    assert found.interval == pytest.approx(planner.compare(greedy).interval)
    assert found.difference == pytest.approx(planner.win_rate - greedy.win_rate)
    assert found.interval[0] > 0 and found.p_value < 0.05
    assert planner.compare(planner).p_value == 1
    with pytest.raises(EasthavenError, match="same deals"):
        planner.compare(replace(greedy, report=replace(backwards, rows=backwards.rows[1:])))


@pytest.mark.parametrize(
    ("deals", "options", "cause"),
    [
        ("0-3", {"reveal": True}, "reveal"),
        ([1, Game(2).position(reveal=True)], {}, "given positions"),
        (parse_deals("benchmark-winnable")[:40], {"rules": "kings"}, "benchmark-winnable"),
        (parse_deals("benchmark-winnable")[::100], {}, "benchmark-winnable"),
    ],
)
def test_games_with_no_fair_draws_are_refused(deals, options, cause):
    with pytest.raises(EasthavenError, match=cause):
        review(evaluate(load("greedy"), deals, **options))


@pytest.mark.parametrize("won", [True, False])
def test_deals_picked_by_outcome_are_refused(greedy, won):
    picked = [row for row in greedy.report.rows if row.won == won]
    for rows in picked, picked[:8]:
        with pytest.raises(EasthavenError, match="picked by outcome"):
            review(replace(greedy.report, rows=tuple(rows)))


@pytest.mark.parametrize("deals", ["0-9, 50-59", "level1:0-2, level2:7-9", range(0, 30, 7)])
def test_ranges_are_reviewed(deals):
    report = evaluate(load("greedy"), deals)
    assert len(review(report, budget=0.001, mistakes=False).rows) == report.games


def test_a_mean_luck_that_no_fair_player_has_gets_a_warning(planner):
    with pytest.warns(UserWarning, match="knows the hidden cards"):
        estimates.warn_of_odd_luck("seer", np.array([r.luck for r in planner.rows if r.won]))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"moves": tuple(WINNING_LINE[1:])}, "is not legal"),
        ({"moves": ("resign", *WINNING_LINE[1:])}, "move . of .* is not legal"),
        ({"moves": ("deal",) * 30}, "move 6 of .* deal, is not legal"),
        ({"moves": ("undo",)}, "not a move"),
        ({"moves": tuple(WINNING_LINE[:-1])}, "bring 51 cards"),
        ({"moves": (), "won": False, "foundation_cards": 0}, "0 moves"),
    ],
)
def test_moves_that_do_not_replay_are_refused(change, cause):
    row = Row(WINNING_DEAL, True, 52, len(WINNING_LINE), False, 0, tuple(WINNING_LINE))
    report = Report("mine", Rules(), True, False, 500, 0.0, (replace(row, **change),))
    with pytest.raises(EasthavenError, match=cause):
        review(report)


@pytest.mark.parametrize("bad", [{"budget": 0}, {"budget": np.nan}, {"seed": -1}, {"jobs": 0}])
def test_bad_arguments_are_named(greedy, bad):
    with pytest.raises(EasthavenError, match=next(iter(bad))):
        review(greedy.report, **bad)


@pytest.mark.parametrize("rules", ["standard", "strict", "kings"])
def test_suggested_lines_are_allowed_and_end_at_the_first_new_card(rules):
    found = review(evaluate(load("greedy"), "0-19", rules), **QUICK)
    for decision in found.costliest(12):
        before = played(decision.deal, decision.before, rules)
        assert len(cut(before, decision.better[:-1]).ends) == 1
        game = Game(decision.position, rules, allow_repeats=False, seed=0)
        for move in decision.better:
            game.play(move)
        after = game.position()
        assert game.won or (after.face_down, after.stock) != (
            decision.position.face_down,
            decision.position.stock,
        )


def test_playing_out_favours_the_suggested_lines(greedy):
    open_games = [d for d in greedy.costliest(200) if d.deals_left][:8]
    assert sum(d.play_out(60).difference > 0 for d in open_games) >= 7
    turned_round = replace(open_games[0], played=open_games[0].better, better=open_games[0].played)
    assert turned_round.play_out(60).difference == -open_games[0].play_out(60).difference


def test_the_points_lost_explain_the_gap_between_players(planner, greedy):
    lost = [sum(sum(row.values()) for row in r.points_lost().values()) for r in (greedy, planner)]
    low, high = planner.compare(greedy).interval
    assert 100 * low < lost[0] - lost[1] < 100 * high


def test_a_decision_is_judged_by_the_visible_cards_alone(greedy):
    decision = next(d for d in greedy.costliest(200) if d.deals_left > 1)
    position = played(decision.deal, decision.before).position(reveal=True)
    twin = with_unseen_shuffled(position, np.random.default_rng(0))
    ours, theirs = (review_game(played(p, decision.played), **QUICK) for p in (position, twin))
    assert [(t.cost, t.better) for t in ours] == [(t.cost, t.better) for t in theirs]
    assert sum(t.cost for t in ours) > 0.05 and ours[-1].luck != theirs[-1].luck


def test_a_game_adds_up_move_by_move(greedy):
    for row in greedy.report.rows[:6]:
        game = played(row.deal, row.moves)
        turns = review_game(game, **QUICK)
        assert [turn.move for turn in turns] == ["start", *row.moves] == ["start", *game.moves]
        assert turns[-1].chance == row.won and 0.3 < turns[0].chance - turns[0].luck < 0.6
        for before, turn in pairwise(turns):
            assert turn.chance == pytest.approx(before.chance - turn.cost + turn.luck)
            assert turn.cost >= 0 and bool(turn.better) == (turn.cost > 0)
