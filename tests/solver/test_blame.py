from collections import Counter

import pytest

from easthaven_agents import load
from easthaven_env import Game, evaluate, solve, text_to_action
from easthaven_env.solver.blame import MOVE_KINDS, Blame, blame, move_kind
from easthaven_env.solver.values import Prover
from helpers import WINNING_DEAL, WINNING_LINE, build, referee_for


def blamed(deal, moves, rules="standard", allow_repeats=False, nodes=50_000, truncated=True):
    return blame(Game(deal, rules, allow_repeats=allow_repeats), moves, Prover(nodes), truncated)


@pytest.mark.parametrize("rules", ["standard", "kings"])
def test_the_blamed_move_loses_and_the_referee_wins_with_the_other(rules):
    causes = Counter()
    for row in evaluate(load("foundation"), "level4:0-11", rules).rows:
        found = blamed(row.deal, row.moves, rules)
        causes[found.cause] += 1
        assert (found.cause == "won") == row.won
        if found.played:
            game = Game(row.deal, rules)
            referee = referee_for(game.position(reveal=True), game.rules, allow_repeats=False)
            for move in (*row.moves[: found.before], *found.better):
                referee.play(move)
            for move in row.moves[: found.before + 1]:
                game.play(move)
            assert referee.won and game.moves[-1] == found.played != found.better[0]
            assert found.played == "resign" or solve(game, nodes=10**6).verdict == "unwinnable"
    assert len(causes.keys() & set(MOVE_KINDS)) > 1


def test_games_that_no_move_lost():
    assert blamed(4, ["deal"]) == Blame("unwinnable deal")
    assert blamed(4, [], nodes=1) == Blame("undecided")
    assert blamed(WINNING_DEAL, WINNING_LINE[:9]) == Blame("stopped", 9)
    assert blamed(WINNING_DEAL, [*WINNING_LINE[:-1], "resign"]).better == ("KS>F",)


def test_the_ban_on_repeats_is_blamed_only_where_it_bars_every_win():
    deal, moves = "level2:284", ["9D>6", "TC>7", "8S>7", "8S>2", "deal"]
    assert blamed(deal, moves, "kings") == Blame("ban on repeats", 4)
    assert blamed(deal, moves[:-1], "kings", truncated=False) == Blame("ban on repeats", 4)
    assert blamed(deal, moves, "kings", allow_repeats=True).better[0] == "8S>7"


def test_the_kinds_of_move():
    position = build(
        "[KS] 9H", "TS 9D", "[QS] JS KH QH JH TH", "KD QD JD TD", foundations=(13, 8, 8, 9)
    )
    moves = {"9H>F": "flip", "9D>F": "to a foundation", "9S>4": "from a foundation"}
    moves |= {"9D>5": "to an empty column", "resign": "resign", "deal": "stock deal"}
    table = Game(position).tables()
    assert {move: move_kind(table, text_to_action(move)) for move in moves} == moves
