"""`foundation`, `open`, `solver`, and luck and training at the lower levels."""

import numpy as np
import pytest

from easthaven_agents import compare_methods, load, review
from easthaven_agents.core.draws import draw, undealt
from easthaven_agents.core.network import load_value_weights
from easthaven_agents.core.playouts import beam_search
from easthaven_env import PRESETS, EasthavenError, EasthavenVectorEnv, Game, Games, evaluate, solve
from easthaven_env.solver import solve_many
from helpers import DEAD_END, WON
from runs_helpers import SMALL_WORDS


def test_foundation_plays_to_a_foundation_if_it_can_and_never_resigns():
    for row in evaluate(load("foundation"), "level3:0-19").rows:
        game = Game(row.deal, allow_repeats=False)
        for move in row.moves:
            assert move.endswith(">F") == any(m.endswith(">F") for m in game.legal_moves())
            assert move != "resign"
            game.play(move)


@pytest.mark.parametrize("rules", PRESETS)
def test_solver_wins_what_can_be_won_and_plays_the_rest_as_the_planner_does(rules):
    report = evaluate(load("solver", budget=0.1), "0-24", rules, reveal=True)
    planned = evaluate(load("planner"), "0-24", rules).rows
    verdicts = [solution.verdict for solution in solve_many("0-24", rules, nodes=100_000)]
    assert report.illegal_moves == report.truncations == 0 and "unwinnable" in verdicts
    for row, plain, verdict in zip(report.rows, planned, verdicts, strict=True):
        assert verdict == "unknown" or (row.won if verdict == "winnable" else row == plain)


@pytest.mark.parametrize("rules", PRESETS)
def test_open_wins_far_more_than_the_planner_without_the_solver(rules, monkeypatch):
    monkeypatch.delattr("easthaven_env.solver.solving.search")
    report = evaluate(load("open", budget=0.5), "0-39", rules, reveal=True)
    assert report.illegal_moves == report.truncations == 0
    assert report.wins >= evaluate(load("planner"), "0-39", rules).wins + 5
    with pytest.raises(EasthavenError, match="open plays only open games"):
        evaluate(load("open"), 0, reveal=False)


@pytest.mark.parametrize("rules", PRESETS)
def test_a_line_from_the_beam_wins_without_repeating_a_position(rules):
    games = [Game(deal, rules, allow_repeats=False) for deal in range(20)]
    lines = [beam_search(game.tables(), load_value_weights(), 8) for game in games]
    for game, line in zip(games, lines, strict=True):
        for action in line:
            game.play(action)
        assert game.won == bool(line)
    assert any(lines)


# At that budget the solver solves some games only after a flip.
@pytest.mark.parametrize("name", ["solver,budget=0.002", "open,budget=0.05"])
def test_open_games_are_the_same_at_any_batch_size_and_in_a_loop_of_ones_own(name):
    agent = load(name)
    rows = evaluate(agent, "0-11", reveal=True).rows
    assert evaluate(agent, "0-11", reveal=True, batch_size=1).rows == rows
    envs = EasthavenVectorEnv(
        2, deals="0-11", share_deals=True, reveal=True, report_deal=True, on_illegal="raise"
    )
    agent.begin_games(2)
    (obs, info), won = envs.reset(seed=0), {}
    while len(won) < 12:
        obs, _, ended, _, info = envs.step(agent(obs, info["action_mask"]))
        won |= {info["deal"][game]: info["is_success"][game] for game in np.flatnonzero(ended)}
    assert won == {row.deal: row.won for row in rows}


@pytest.mark.parametrize("name", ["open", "solver"])
def test_an_agent_with_memory_refuses_games_that_were_not_begun(name):
    agent, games = load(name, budget=0.01), Games("0-3", reveal=True)
    for _ in range(2):
        with pytest.raises(EasthavenError, match=r"needs begin_games\(4\)"):
            agent(games.observations(), games.masks())
        agent.begin_games(5)


def test_solver_keeps_to_any_mask_and_refuses_hidden_cards():
    agent, game = load("solver"), Game("pysol:56")
    first = game.legal_actions()[game.legal_moves().index(solve(game).moves[0])]
    obs, masks = game.observation(reveal=True)[None], game.action_mask()[None]
    agent.begin_games(1)
    assert agent(obs, masks)[0] == first
    masks[0, first] = False
    assert masks[0, agent(obs, masks)[0]]
    assert evaluate(agent, [WON, DEAD_END], "strict", reveal=True).illegal_moves == 0
    with pytest.raises(EasthavenError, match="only open games"):
        evaluate(agent, 0, reveal=False)
    assert (
        compare_methods(["greedy", "solver"], deals="0-19", reveal=True).differences[0].difference
        > 0.2
    )


@pytest.mark.parametrize("level", range(1, 6))
def test_an_opening_is_set_against_other_openings_of_its_level(level):
    opening, cards = Game(f"level{level}:3").tables(), 52 - 7 * (5 - level)
    drawn, _ = draw(undealt(opening), 0, cards)
    assert {(t["stock"], t["foundation"]) for t in drawn} == {
        (opening["stock"][0], opening["foundation"][0])
    }
    assert sorted(drawn["top"][:, 0]) == list(range(52 - cards, 52))


@pytest.mark.parametrize("level", [2, 4])
def test_adjusted_rates_cover_a_large_plain_run(level):
    greedy = load("greedy")
    low, high = review(evaluate(greedy, f"level{level}:0-199"), budget=0.1, mistakes=False).interval
    assert low < evaluate(greedy, f"level{level}:1000-5999").win_rate < high


def test_only_deals_picked_as_winnable_are_refused_at_a_level():
    greedy = load("greedy")
    assert (
        review(evaluate(greedy, "level1:benchmark[:80]"), budget=0.01, mistakes=False).win_rate
        > 0.9
    )
    with pytest.raises(EasthavenError, match="benchmark-winnable"):
        review(evaluate(greedy, "level4:benchmark-winnable[:100]"))


def test_a_run_trains_is_scored_and_is_compared_at_its_level(run):
    pytest.importorskip("sb3_contrib")
    words = "--steps", 128, "--start", "network", "--set", "learning_rate=0", *SMALL_WORDS
    printed = run("train", "--out", "a", "--level", 1, *words)
    wins = evaluate(load("network"), "level1:validation[:100]").wins
    assert f"wins {wins}.0%" in printed
    assert "from 1 to 5" in run("train", "--level", 6, fails=True)
