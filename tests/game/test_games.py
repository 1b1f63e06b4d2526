"""`Games`, the batch for search."""

import copy
import pickle
import random
import tracemalloc
from collections import Counter

import numpy as np
import pytest

from easthaven_env import (
    DEAL,
    RESIGN,
    EasthavenError,
    EasthavenVectorEnv,
    Game,
    Games,
    IllegalMoveError,
    action_to_text,
    sample_actions,
    text_to_action,
)
from easthaven_env.game import records
from helpers import (
    ALL_RULES,
    DEAD_END,
    ONE_FROM_WINNING,
    ROOMY,
    WON,
    assert_same,
    expected_observation,
    mixed_actions,
    moves_in,
    random_position,
    referee_for,
    scribble_on,
    wander,
    with_unseen_shuffled,
)


def whole(games):
    """All that the games hold, hidden cards included."""
    positions = [games.position(index, reveal=True) for index in range(len(games))]
    return games.observations(), games.masks(), games.keys(), games.over, positions


def played(deals, steps, **arguments):
    games, rng = Games(deals, **arguments), np.random.default_rng(0)
    for _ in range(steps):
        games.step(sample_actions(games.masks(), rng))
    return games


@pytest.mark.parametrize("allow_repeats", [False, True])
@pytest.mark.parametrize("rules", ALL_RULES, ids=lambda rules: rules.name)
def test_every_child_equals_the_referees(rules, allow_repeats):
    rng = random.Random(rules.bits)
    starts = [ROOMY, Game(rules.bits).position(reveal=True), random_position(rng)]
    games = Games(starts, rules, allow_repeats)
    referees = [referee_for(start, rules, allow_repeats) for start in starts]
    for _ in range(7):
        children, parents, actions = games.children()
        assert_same((parents, actions), np.nonzero(games.masks() & ~games.over[:, None]))
        twins = [copy.deepcopy(referees[parent]) for parent in parents]
        rows = twins, actions, children.observations(), children.masks(), children.over
        for twin, action, obs, mask, over in zip(*rows, strict=True):
            twin.play(action_to_text(action))
            assert obs.tolist() == expected_observation(twin)
            assert (moves_in(mask), over) == (twin.legal_moves(), twin.over)
        kept = [rng.choice(np.flatnonzero(parents == parent)) for parent in np.unique(parents)]
        games, referees = children[kept], [twins[child] for child in kept]


@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {
            "rules": "kings",
            "reveal": True,
            "reward": {"step": -1, "win": 5},
            "max_episode_steps": 60,
        },
    ],
)
def test_steps_equal_the_environments_until_each_game_ends(arguments):
    deals = [WON, ROOMY, DEAD_END, "20-40"]
    games, rng = Games(deals, **arguments), np.random.default_rng(0)
    env = EasthavenVectorEnv(len(games), deals=deals, share_deals=True, **arguments)
    env.reset()
    live = np.ones(len(games), bool)
    while live.any():
        before = games.observations()
        actions = mixed_actions(before, games.masks(), rng)
        obs, rewards, terminated, truncated, info = env.step(actions)
        ours, over = games.step(actions)
        assert_same(ours, np.where(live, rewards, 0))
        assert_same(games.observations(), np.where(live[:, None], obs, before))
        assert_same(games.masks()[live], info["action_mask"][live].astype(bool))
        assert_same(games.won[live], info["is_success"][live])
        live &= ~(terminated | truncated)
        assert_same([over, games.over], [~live, ~live])
    assert games.won.any() and not games.won.all()


def test_a_long_history_stays_with_its_game():
    games = Games([ROOMY] * 3)
    for actions, info in wander(EasthavenVectorEnv(3), 140):
        children, parents, taken = games.children()
        games.step(actions)
        chosen = children[taken == np.array(actions)[parents]]
        joined = Games.concatenate([games[0], games[1:]])
        for each in (games, chosen, joined, games.redraw(0)):
            assert np.array_equal(each.masks(), info["action_mask"])
        games = joined if info["action_mask"].sum() % 7 == 0 else games


def test_finished_games_have_no_children():
    games = Games([WON, ONE_FROM_WINNING, ROOMY, ROOMY], max_episode_steps=2)
    assert games.over.tolist() == [True, False, False, False] and 0 not in games.children()[1]
    games.step([0, text_to_action("KS>F"), RESIGN, text_to_action("KC>7")])
    assert set(games.children()[1]) == {3} and games.children()[0].over.all()
    none, parents, _ = games[:3].children()
    assert len(none) == len(parents) == len(none.children()[0]) == len(none.redraw(0).keys()) == 0
    assert none.observations().shape == (0, 438) and none.step([])[1].shape == (0,)


@pytest.mark.parametrize(
    "indices",
    [[3, 3, 0], -1, np.uint8(2), slice(None, None, -2), [True, False, True, False], [], (1, -4)],
)
def test_indexing_picks_as_numpy_does(indices):
    games = played("0-3", 3)
    rows = np.atleast_1d(np.arange(4)[list(indices) if isinstance(indices, tuple) else indices])
    assert_same(games[indices].observations(), games.observations()[rows])
    assert [len(game) for game in games] == [1] * 4


@pytest.mark.parametrize(
    "clone", [lambda g: g[:], copy.copy, copy.deepcopy, lambda g: pickle.loads(pickle.dumps(g))]
)
def test_copies_and_results_are_independent(clone):
    games = played([ROOMY, 1], 5)
    before, twin = whole(games), clone(games)
    assert_same(whole(twin), before)
    twin.step(sample_actions(twin.masks(), np.random.default_rng(0)))
    scribble_on([whole(games), games.won, games.children()[1:]])
    assert_same(whole(games), before)


def test_games_that_arrive_in_read_only_memory_can_step():
    buffers = []
    data = pickle.dumps(Games("0-1"), protocol=5, buffer_callback=buffers.append)
    games = pickle.loads(data, buffers=[bytes(buffer) for buffer in buffers])
    assert not games.step([DEAL, DEAL])[1].any()


def test_a_fair_search_cannot_tell_the_true_cards():
    rng = random.Random(0)
    positions = [random_position(rng) for _ in range(40)]
    first, second = Games(positions), Games([with_unseen_shuffled(p, rng) for p in positions])
    assert whole(first)[-1] != whole(second)[-1]
    assert_same(whole(first)[:-1], whole(second)[:-1])
    guess = whole(first.redraw(7))
    assert_same(whole(second.redraw(7)), guess)
    assert_same(whole(Games.from_observations(second.observations(), 7)), guess)
    assert_same(guess[:-1], whole(first)[:-1])


def test_one_seed_redraws_each_game_differently_and_uniformly():
    many = Games(0)[[0] * 900]
    stocks = [position.stock for position in whole(many.redraw(0))[-1]]
    assert len(set(stocks)) == 900 and stocks[1] != many.redraw(1).position(0, True).stock
    counts = Counter(stock[0] for stock in stocks)
    # Chi-squared with 44 degrees of freedom exceeds 88 once in 10,000 times.
    assert len(counts) == 45 and sum((n - 20) ** 2 / 20 for n in counts.values()) < 88


def test_a_seed_for_each_game_does_not_depend_on_its_row():
    games = played("0-4", 4)
    assert_same(whole(games.redraw(games.keys())[3]), whole(games[3].redraw(games.keys()[3:4])))
    text = str(Game(0))
    drawn = whole(Games([text, text], seed=[5, 2**100]))[-1]
    assert drawn == [Game(text, seed=seed).position(reveal=True) for seed in (5, 2**100)]


def test_keys_are_equal_exactly_when_observations_are():
    games = Games([ROOMY, "0-30"], allow_repeats=True)
    for _ in range(3):
        games = games.children()[0]
    rows, keys = [row.tobytes() for row in games.observations()], games.keys().tolist()
    assert len(set(rows)) == len(set(keys)) == len(set(zip(rows, keys, strict=True))) < len(keys)


def test_observations_bring_their_rules_and_any_cards_that_they_show():
    games = Games.concatenate([played(7, 5, rules=rules, reveal=True) for rules in ALL_RULES])
    again = Games.from_observations(games.observations().astype(np.float32), 0, games.masks())
    assert_same(whole(again), whole(games))


def test_a_given_mask_holds_for_the_first_move():
    games = Games(ROOMY)
    games.step([text_to_action("KC>7")])
    obs, masks, back = games.observations(), games.masks(), text_to_action("KC>1")
    assert Games.from_observations(obs, 0).masks()[0, back] and not masks[0, back]
    kept = Games.from_observations(obs, 0, masks)
    assert_same(kept.redraw(0).children()[2], games.children()[2])
    kept.step([back])
    assert_same(kept.masks(), masks)


def changed(obs, index, value):
    obs[1, index] = value
    return obs


BAD_CALLS = [
    (lambda g: g[2], "index 2 is out of range"),
    (lambda g: g[[0, -3]], "index -3"),
    (lambda g: g[np.array([2**63], np.uint64)], "out of range"),
    (lambda g: g[[0.0]], "whole numbers"),
    (lambda g: g[[[0]]], "flat"),
    (lambda g: g[None], "whole numbers"),
    (lambda g: g[[True]], "shape"),
    (lambda g: g[::0], "slice"),
    (lambda g: g[np.broadcast_to(0, 10**12)], "limit of 4,194,304"),
    (lambda g: g.position(2), "index"),
    (lambda g: g.step([DEAL, 418]), "game 1 must be from 0 to 417"),
    (lambda g: g.step([DEAL, -1]), "from 0 to 417"),
    (lambda g: g.step([DEAL]), "shape"),
    (lambda g: g.step([416.0, 416.0]), "whole numbers"),
    (lambda g: g.redraw(-1), "seed"),
    (lambda g: g.redraw(np.array([1, -1])), "seed"),
    (lambda g: g.redraw([1]), "2 entries"),
    (lambda g: g.redraw(None), "seed"),
    (lambda g: Games.from_observations(g.observations()[0], 0), "shape"),
    (lambda g: Games.from_observations(g.observations() / 52, 0), "normalised"),
    (lambda g: Games.from_observations(changed(g.observations(), 434, 5), 0), "1 does not"),
    (lambda g: Games.from_observations(changed(g.observations(), 435, 2), 0), "1 contradicts"),
    (lambda g: Games.from_observations(g.observations(), 0, g.masks()[:1]), "1 masks for 2"),
    (lambda g: Games.from_observations(g.observations(), 0, ~g.masks()), "mask 0 allows an"),
    (lambda g: Games.from_observations(g.observations(), 0, g.masks() * 0), "no action"),
    (lambda g: Games.from_observations(g.observations(), 0, rules="kings"), "standard, not kings"),
    (lambda g: Games.concatenate([]), "list of Games"),
    (lambda g: Games.concatenate([g, Game()]), "expected a Games"),
    (lambda g: Games.concatenate([g, Games(0, reward="sparse")]), "differ"),
    (lambda g: Games("train"), "endless"),
    (lambda g: Games(str(Game())), "unknown"),
]


@pytest.mark.parametrize(("call", "cause"), BAD_CALLS)
def test_bad_input_names_its_cause_and_changes_no_game(call, cause):
    games = Games("0-1")
    with pytest.raises(EasthavenError, match=cause):
        call(games)
    assert_same(whole(games), whole(Games("0-1")))


def test_a_masked_action_can_be_refused():
    games = Games("0-1", on_illegal="raise")
    with pytest.raises(IllegalMoveError, match="AC>1 is masked in game 1"):
        games.step([DEAL, 0])
    assert_same(whole(games), whole(Games("0-1")))


@pytest.mark.parametrize(
    ("limit", "cause"), [("MAX_GAMES", "part at a"), ("MAX_NOTES", "remember")]
)
def test_an_expansion_past_a_limit_is_refused(monkeypatch, limit, cause):
    games = Games([ROOMY] * 9)
    monkeypatch.setattr(records, limit, 100)
    with pytest.raises(EasthavenError, match=cause):
        games.children()


def test_a_game_takes_under_1_kb_even_beside_a_long_history():
    env = EasthavenVectorEnv(1)
    list(wander(env, 400))
    games = Games.concatenate([env.get_state(), played("0-999", 5)])
    games.children()
    tracemalloc.start()
    children = games.children()[0]
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 900 * len(children)
