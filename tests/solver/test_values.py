"""Action values against the referee's plain search, and against themselves.

To check 300 positions under each mix of rules, run this file with PYTHONPATH=tests and that number.
"""

import random
import sys
from collections import Counter

import numpy as np
import pytest

from easthaven_agents import load
from easthaven_env import (
    DEAL,
    PRESETS,
    RESIGN,
    EasthavenError,
    Game,
    Games,
    Position,
    action_to_text,
    solve,
)
from easthaven_env.engine.pruning import DEADLOCK, SETTLED, SYMMETRY, TWINS
from easthaven_env.solver import action_values
from easthaven_env.solver.solving import Limits, search
from helpers import ALL_RULES, DECK, WON, referee_for
from referee import fits, rank, suit, winnable

PRUNING = {"symmetry": SYMMETRY, "settled": SETTLED, "deadlock": DEADLOCK, "twins": TWINS}
EVERY_RULE = sum(PRUNING.values())


def small_position(rng):
    heights = [rng.randint(5, 9) for _ in range(4)]
    cards = [card for card in DECK if rank(card) > heights[suit(card)]]
    rng.shuffle(cards)
    stock = [cards.pop() for _ in range(rng.choice([0, 0, 3, 10]) if len(cards) > 20 else 0)]
    columns = [[cards.pop()] for _ in range(7)]
    while cards:
        column = rng.choice(columns)
        fitting = [card for card in cards if fits(card, column[-1])]
        column.append(fitting[0] if fitting and rng.random() < 0.3 else cards[0])
        cards.remove(column[-1])
    return Position(columns, [rng.randint(0, min(2, len(c) - 1)) for c in columns], heights, stock)


def wins_by_the_solvers_line(referee, rules):
    """A win needs no search to confirm it, and the referee's is slow to find one."""
    for move in solve(Position(*referee.position()), rules, nodes=10**6).moves:
        referee.play(move)
    return referee.won


def check_against_the_referee(rules, positions, limit=300):
    """Count the values that were confirmed, and the positions in which each pruning rule cut."""
    rng, counts = random.Random(rules.bits), Counter()
    while counts["positions"] < positions:
        position = small_position(rng)
        table = position.to_table()
        table["rules"] = rules.bits
        # The referee is slow. It gets, in turn, positions in which the choice matters, and those
        # that a search with no pruning finds small but not tiny.
        if counts["positions"] % 2:
            if not 15 < search(table, Limits(nodes=limit), pruning=0)[2] < limit:
                continue
        elif not {0, 1} <= set(action_values(Game(position, rules), nodes=limit)[:RESIGN]):
            continue
        game = Game(position, rules)
        values = action_values(game)
        referee = referee_for(position, rules, True)
        for action in set(game.legal_actions()) - {RESIGN}:
            child = referee._after(action_to_text(action))
            expected = (
                wins_by_the_solvers_line(child, rules) if values[action] else winnable(child, limit)
            )
            assert expected is None or values[action] == expected, (game.to_text(), action)
            counts[expected] += 1
        counts["positions"] += 1
        fewest = search(table, Limits(nodes=10**4), EVERY_RULE)[2]
        for name, bit in PRUNING.items():
            counts[name] += fewest < search(table, Limits(nodes=10**4), EVERY_RULE ^ bit)[2]
    return counts


def test_the_values_are_the_referees():
    counts = sum((check_against_the_referee(rules, 4) for rules in ALL_RULES), Counter())
    assert min(counts[key] for key in (True, False, *PRUNING)) > 0


def real_positions(rules, level):
    """One position from each of twelve games of a weak player, at all stages."""
    games, player, kept = Games(f"level{level}:0-11", rules, True), load("foundation"), []
    for game in range(len(games)):
        kept.append(games[game])
        for _ in range(level // 2 + 1):
            games.step(player(games.observations(), games.masks()))
    return Games.concatenate(kept)


@pytest.mark.parametrize("rules", PRESETS)
def test_a_move_is_worth_the_best_move_after_it(rules):
    games = Games.concatenate(real_positions(rules, level)[level::5] for level in range(1, 6))
    values = action_values(games, nodes=20_000)
    children, parents, actions = games.children()
    later = action_values(children, nodes=20_000)
    best = np.where((later == 1).any(axis=1), 1, 0)
    decided = ~np.isnan(values[parents, actions])
    decided &= (best == 1) | ~(np.isnan(later) & children.masks()).any(axis=1)
    assert decided.mean() > 0.9 and set(best[decided]) == {0, 1}
    assert (values[parents, actions] == best)[decided].all()


def test_a_batch_gives_each_games_own_values_and_solve_agrees():
    games = real_positions("standard", 5)
    before, values = games.observations(), action_values(games, nodes=5000)
    assert values.shape == (12, 418) and values.dtype == np.float32
    assert np.isnan(values[~games.masks()]).all() and (games.observations() == before).all()
    np.testing.assert_array_equal(values[::-1], action_values(games[::-1], nodes=5000, jobs=2))
    for index in np.flatnonzero(~games.over):
        row = values[index]
        game = Game(games.position(index, reveal=True))
        np.testing.assert_array_equal(action_values(game, nodes=5000), row)
        if row[DEAL] in (0, 1):
            game.play(DEAL)
            assert solve(game, nodes=20_000).verdict != ("unwinnable" if row[DEAL] else "winnable")


def test_a_limit_gives_nan_and_never_a_guess():
    games = real_positions("standard", 5)
    full, hasty = action_values(games, nodes=50_000), action_values(games, nodes=200)
    decided = ~np.isnan(hasty)
    assert 0 < decided.sum() < (~np.isnan(full)).sum()
    assert (hasty == full)[decided].all()


def test_games_that_are_over():
    assert action_values(Game(WON))[RESIGN] == 1
    game, games = Game(25), Games([25])
    for action in [DEAL] * 5 + [RESIGN]:
        game.play(action)
        games.step([action])
    assert np.isnan(action_values(game)).all() and np.nanmax(action_values(games)) == 0
    assert action_values(games[:0]).shape == (0, 418)
    cut_short = Games([25], max_episode_steps=1)
    cut_short.step([np.nanargmax(action_values(cut_short))])
    assert np.nanmax(action_values(cut_short)) == 1


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"game": 7}, "Game or Games"),
        ({"game": Game(0).observation()}, "from_observations"),
        ({"nodes": None}, "nodes"),
        ({"nodes": 0}, "nodes"),
        ({"memory": 5}, "memory"),
        ({"jobs": 0}, "jobs"),
    ],
)
def test_bad_input(arguments, cause):
    with pytest.raises(EasthavenError, match=cause):
        action_values(**{"game": Game(0)} | arguments)


if __name__ == "__main__":
    for rules in ALL_RULES:
        print(rules.name, dict(check_against_the_referee(rules, int(sys.argv[1]))), flush=True)
