"""Each pruning rule against a search without it, and the search against the referee's."""

from collections import Counter

import pytest

from easthaven_agents import load
from easthaven_env import Game, evaluate
from easthaven_env.engine.pruning import ALL_RULES as EVERY_PRUNING
from easthaven_env.engine.pruning import DEADLOCK, SETTLED, SYMMETRY, TWINS
from easthaven_env.solver.solving import Limits, search, solve, solve_many
from helpers import ALL_RULES, build, referee_for
from referee import winnable

RULE_NAMES = [rules.name for rules in ALL_RULES]


def late_positions(rules, deals):
    """Greedy's positions just after each of its last three deals: small, and often borderline."""
    for row in evaluate(load("greedy"), deals, rules).rows:
        game = Game(row.deal, rules)
        for move in row.moves:
            game.play(move)
            if move == "deal" and game.moves.count("deal") >= 3:
                yield game.position(reveal=True)


@pytest.mark.parametrize("rules", ALL_RULES, ids=RULE_NAMES)
def test_no_pruning_rule_changes_a_verdict(rules):
    verdicts, cut = Counter(), Counter()
    for position in late_positions(rules, "0-39"):
        start = Game(position, rules).tables()
        expected, _, nodes = search(start, Limits(nodes=25_000), pruning=0)
        if expected == "unknown":
            continue
        verdicts[expected, len(position.stock)] += 1
        for pruning in (SYMMETRY, SETTLED, DEADLOCK, TWINS, EVERY_PRUNING | TWINS):
            verdict, _, fewer = search(start, Limits(nodes=10**6), pruning)
            assert verdict == expected, (pruning, position)
            cut[pruning] += fewer < nodes
    assert {stock for verdict, stock in verdicts if verdict == "unwinnable"} == {0, 3, 10}
    assert any(verdict == "winnable" for verdict, _ in verdicts)
    assert min(cut.values()) > 0, "a rule never applied"


@pytest.mark.parametrize("rules", ALL_RULES, ids=RULE_NAMES)
def test_no_position_on_the_way_to_a_win_is_called_lost(rules):
    wins = [row for row in evaluate(load("greedy"), "0-199", rules).rows if row.won][:8]
    assert wins
    for row in wins:
        game = Game(row.deal, rules)
        for move in row.moves[:-1]:
            game.play(move)
            assert search(game.tables(), Limits(nodes=300))[0] != "unwinnable"


def near_wins(rules):
    for solution in solve_many("0-3", rules, nodes=5000):
        game = Game(solution.deal, rules)
        for move in solution.moves[:-3]:
            game.play(move)
        yield game.position(reveal=True)


@pytest.mark.parametrize("rules", ALL_RULES, ids=RULE_NAMES)
def test_the_solver_agrees_with_the_referees_search(rules):
    verdicts = Counter()
    for position in [*late_positions(rules, "100-107"), *near_wins(rules)]:
        expected = winnable(referee_for(position, rules, True), 200)
        if expected is not None:
            verdicts[expected] += 1
            assert solve(position, rules).verdict == ("winnable" if expected else "unwinnable")
    assert len(verdicts) == 2


def test_a_win_that_takes_a_card_straight_back_from_its_foundation():
    columns = "[7S] [8D] 9D/[QS] [QH] KD/[9S] [9H] JD/[KC] [KS] TD/[QC] [TS] JH/[8S] [QD] JC"
    position = build(*columns.split("/"), "[TH] [JS] KH", foundations=(10, 7, 8, 6))
    assert solve(position).moves[:2] == ["JC>F", "JC>6"]
    assert solve(position, "strict").verdict == "unwinnable"
