"""`Game`: play, undo, copies, text and redraws."""

import copy
import pickle
import random
import tracemalloc
from collections import Counter

import numpy as np
import pytest

from easthaven_env import (
    EasthavenError,
    EasthavenVectorEnv,
    Game,
    IllegalMoveError,
    Rules,
    action_to_text,
    text_to_action,
)
from helpers import (
    ALL_RULES,
    DECK,
    ROOMY,
    WINNING_DEAL,
    WINNING_LINE,
    moves_in,
    random_position,
    wander,
)


def state(game):
    return game.to_text(), game.legal_moves(), game.moves, game.won, game.over


def played(count, **options):
    game = Game(WINNING_DEAL, **options)
    for move in WINNING_LINE[:count]:
        game.play(move)
    return game


def test_action_numbers():
    names = [f"{card}>{to}" for card in DECK for to in "1234567F"] + ["deal", "resign"]
    assert [action_to_text(action) for action in range(418)] == names
    assert [text_to_action(name) for name in names] == list(range(418))


@pytest.mark.parametrize("allow_repeats", [False, True])
def test_undo_retraces_a_whole_game(allow_repeats):
    game, states = Game(WINNING_DEAL, allow_repeats=allow_repeats), []
    for move in [*WINNING_LINE, "resign"]:
        states.append(state(game))
        assert moves_in(game.action_mask()) == set(game.legal_moves())
        game.play(text_to_action(move))
    assert game.won and game.over and game.legal_moves() == []
    for move in reversed([*WINNING_LINE, "resign"]):
        assert game.undo() == move
        assert state(game) == states.pop()
    with pytest.raises(EasthavenError, match="no move to undo"):
        game.undo()


@pytest.mark.parametrize(
    "clone", [Game.copy, copy.copy, copy.deepcopy, lambda game: pickle.loads(pickle.dumps(game))]
)
def test_copies_are_independent(clone):
    game = played(40, allow_repeats=False)
    before, twin = state(game), clone(game)
    assert state(twin) == before
    twin.undo()
    for move in WINNING_LINE[39:]:
        twin.play(move)
    assert twin.won and state(game) == before


def test_what_a_game_hands_out_cannot_change_it():
    game = played(10)
    before = state(game)
    game.tables()["stock"] = 0
    game.moves.clear()
    game.legal_actions().clear()
    assert game.position().stock and state(game) == before


def test_text_round_trip():
    rng = random.Random(0)
    for _ in range(50):
        position = random_position(rng)
        game = Game(position, "kings")
        again = Game.from_text(game.to_text(), "kings")
        assert again.position(reveal=True) == position
        assert again.legal_moves() == game.legal_moves()


def test_unknown_cards_need_a_seed():
    text = played(10).to_text(reveal=False)
    with pytest.raises(EasthavenError, match="unknown"):
        Game.from_text(text)
    first, again, other = (Game.from_text(text, seed=seed) for seed in (1, 1, 2))
    assert first.to_text() == again.to_text() != other.to_text()
    assert str(first) == str(other) == text


@pytest.mark.parametrize("rules", ALL_RULES, ids=lambda rules: rules.name)
def test_from_observation(rules):
    game = Game(3, rules)
    game.play("deal")
    guess = Game.from_observation(game.observation(), seed=0)
    assert (guess.rules, str(guess)) == (rules, str(game))
    assert guess.to_text() != game.to_text()
    assert Game.from_observation(game.observation(reveal=True), seed=0).to_text() == game.to_text()


def test_a_redraw_keeps_what_is_seen_and_all_52_cards():
    rng = random.Random(1)
    for seed in range(100):
        game = Game(random_position(rng))
        twin = game.redraw(seed)
        assert twin.position() == game.position()
        assert twin.position(reveal=True).is_complete


def test_a_redraw_is_uniform():
    game = Game(0)
    for pick in (lambda p: p.stock[0], lambda p: p.stock[-1], lambda p: p.columns[0][0]):
        counts = Counter(pick(game.redraw(seed).position(reveal=True)) for seed in range(900))
        # Chi-squared with 44 degrees of freedom exceeds 88 once in 10,000 times.
        assert len(counts) == 45 and sum((n - 20) ** 2 / 20 for n in counts.values()) < 88


def test_a_redraw_keeps_the_ban_on_repeats_but_no_way_back():
    game = Game(ROOMY, allow_repeats=False)
    game.play("KC>7")
    twin = game.redraw(0)
    assert "KC>1" not in twin.legal_moves() and twin.legal_moves() == game.legal_moves()
    with pytest.raises(EasthavenError, match="no move to undo"):
        twin.undo()
    game.play("resign")
    assert game.redraw(0).over


@pytest.mark.parametrize(
    ("move", "error", "cause"),
    [
        ("KS>F", IllegalMoveError, "KS>F is not legal"),
        ("resign", IllegalMoveError, "resign is not legal"),
        ("KS>9", EasthavenError, "not a move"),
        (418, EasthavenError, "from 0 to 417"),
        (-1, EasthavenError, "from 0 to 417"),
        (416.0, EasthavenError, "whole number"),
        (None, EasthavenError, "whole number"),
        (np.array([416]), EasthavenError, "whole number"),
    ],
)
def test_a_bad_move_changes_nothing(move, error, cause):
    game = played(5)
    before = state(game)
    with pytest.raises(error, match=cause):
        game.play(move)
    assert state(game) == before


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: Game(0, "klondike"), "unknown rules preset 'klondike'"),
        (lambda: Game(0, allow_repeats="no"), "allow_repeats"),
        (lambda: Game(0, seed="1"), "seed"),
        (lambda: Game().redraw(-1), "seed"),
        (lambda: Game().position("no"), "reveal"),
        (lambda: Game().to_text("no"), "reveal"),
        (lambda: Game().observation("no"), "reveal"),
    ],
)
def test_bad_arguments(call, cause):
    with pytest.raises(EasthavenError, match=cause):
        call()


def test_undo_brings_back_the_ban_on_repeats_that_a_deal_lifted():
    game, masks = Game(WINNING_DEAL, allow_repeats=False), []
    for move in WINNING_LINE:
        masks.append(game.legal_moves())
        game.play(move)
    while masks:
        game.undo()
        twin = game.copy()
        twin.play(masks[-1][0])
        assert game.legal_moves() == masks.pop()


def test_memory_grows_in_step_with_the_moves():
    line = [actions[0] for actions, _ in wander(EasthavenVectorEnv(1, max_episode_steps=-1), 1200)]
    game = Game(ROOMY, allow_repeats=False)
    game.copy().play(line[0])
    tracemalloc.start()
    for action in line:
        game.play(action)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 1000 * len(line)


def test_repr_says_how_the_game_stands_and_shows_no_hidden_card():
    assert repr(played(1)) == (
        "<Game, standard, in play: 1 move, 1 on the foundations, 31 in the stock>"
    )


def test_every_mix_opens_by_its_switches_whatever_the_presets_are():
    names = {
        "strict": 0,  # No switch is on, and an empty name would be a slip.
        "foundation_returns": 1,
        "deal_with_empty_column": 2,
        "foundation_returns+deal_with_empty_column": 3,
        "kings_only": 4,
        "foundation_returns+kings_only": 5,
        "deal_with_empty_column+kings_only": 6,
        "foundation_returns+deal_with_empty_column+kings_only": 7,
    }
    assert {name: Rules.of(name).bits for name in names} == names


@pytest.mark.parametrize("rules", ALL_RULES, ids=lambda rules: rules.name)
def test_every_forbidden_move_gets_a_true_reason(rules):
    rng = random.Random(rules.bits)
    for _ in range(4):
        game = Game(random_position(rng), rules, allow_repeats=False)
        while not game.over and len(game.moves) < 3:
            game.play(rng.choice(game.legal_moves()))
        by_rules = Game(game.position(reveal=True), rules).action_mask()
        for action in np.flatnonzero(~game.action_mask()) if not game.over else ():
            with pytest.raises(IllegalMoveError) as caught:
                game.play(action)
            assert "do not allow it" not in str(caught.value)
            assert ("repeat" in str(caught.value)) == by_rules[action]
