"""The compiled rules against PySolFC's recorded games and the independent referee."""

import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import easthaven_agents
from easthaven_env import EasthavenEnv, Game, Rules, evaluate, text_to_action
from helpers import (
    ALL_RULES,
    CHECKING_BOUNDS,
    DEAD_END,
    ROOMY,
    WON,
    build,
    moves_in,
    play_against_referee,
    player,
    random_position,
    run_python,
)
from referee import read_reference

every_rule_mix = pytest.mark.parametrize("rules", ALL_RULES, ids=lambda rules: rules.name)
with_and_without_repeats = pytest.mark.parametrize("allow_repeats", [False, True])
seeded = settings(max_examples=12, derandomize=True, deadline=None, database=None)
numbers = st.integers(0, 2**64 - 1)
styles = st.sampled_from(["sloppy", "wanderer", "random"])


def test_every_legal_move_set_of_pysolfc_games():
    for record in read_reference("pysolfc_games"):
        deal = f"pysol:{record['number']}"
        game, env = Game(deal), EasthavenEnv(allow_repeats=True)
        _, info = env.reset(options={"deal": deal})
        for step in record["steps"]:
            assert set(game.legal_moves()) - {"resign"} == set(step["legal"]), deal
            assert moves_in(info["action_mask"]) - {"resign"} == set(step["legal"]), deal
            if step["move"]:
                game.play(step["move"])
                info = env.step(text_to_action(step["move"]))[-1]
        assert game.won == info["is_success"] == record["won"], deal


@every_rule_mix
@with_and_without_repeats
@seeded
@given(deal=numbers, seed=numbers, style=styles, reveal=st.booleans())
def test_games_from_a_deal(rules, allow_repeats, deal, seed, style, reveal):
    choose = player(style, random.Random(seed))
    play_against_referee(deal, rules, allow_repeats, choose, reveal=reveal)


@every_rule_mix
@with_and_without_repeats
@seeded
@given(seed=numbers, style=styles, reveal=st.booleans())
def test_games_from_any_position(rules, allow_repeats, seed, style, reveal):
    rng = random.Random(seed)
    start, choose = random_position(rng), player(style, rng)
    play_against_referee(start, rules, allow_repeats, choose, reveal=reveal, steps=40)


@every_rule_mix
@with_and_without_repeats
def test_games_played_to_a_win(rules, allow_repeats):
    report = evaluate(easthaven_agents.load("greedy"), "0-499", rules, allow_repeats=allow_repeats)
    first, second, *_ = (row.deal for row in report.rows if row.won)
    for deal in (first, second):
        assert play_against_referee(
            deal, rules, allow_repeats, player("greedy", None), steps=501
        ).won


@every_rule_mix
def test_repeats_stay_masked_in_long_histories(rules):
    players = (player("wanderer", random.Random(seed)) for seed in range(50))
    outcomes = (play_against_referee(ROOMY, rules, False, p, steps=140) for p in players)
    assert any(outcome.longest_history > 128 for outcome in outcomes)


@every_rule_mix
@pytest.mark.parametrize("start", [WON, DEAD_END], ids=["won", "dead end"])
def test_starts_at_or_near_the_end(rules, start):
    play_against_referee(start, rules, False, player("greedy", None))


def test_a_card_can_come_straight_back_from_a_foundation_after_a_flip():
    start = build("[QC] JD", "[TC] QD", "KC", "KD", "JC", foundations=(9, 10, 13, 13))
    for allow_repeats in (False, True):
        game = Game(start, allow_repeats=allow_repeats)
        game.play("JD>F")
        assert "JD>1" in game.legal_moves()


def test_strict_rules_refuse_a_deal_even_when_the_empty_column_would_get_no_card():
    start = build(
        "KC", "KD", "KH", "KS", "QC", "QD", foundations=(10, 11, 11, 11), stock="JC QH QS"
    )
    assert "deal" not in Game(start, "strict").legal_moves()
    game = Game(start, "standard")
    game.play("deal")
    assert [len(column) for column in game.position().columns] == [2, 2, 2, 1, 1, 1, 0]


def test_presets():
    assert Rules.of("standard") == Rules(True, True, False)
    assert Rules.of("strict") == Rules(False, False, False)
    assert Rules.of("kings") == Rules(False, True, True)
    assert [Rules.of(rules.name) for rules in ALL_RULES] == ALL_RULES


BOUNDS_CHECKED = """
import random
from contextlib import suppress
import numpy as np
import pytest
from easthaven_env import EasthavenError, EasthavenVectorEnv, Game, Games, decode, sample_actions
from easthaven_env.engine import single
from easthaven_env.solver import action_values
from helpers import *

with pytest.raises(IndexError):  # Shows that the checks are on.
    single.lay_out_decks(Game().tables(), np.ones(1, np.int64), np.full(2, 5))

rng = random.Random(0)
tall = build(" ".join(DECK))
for rules in ALL_RULES:
    for repeats in (False, True):
        starts = [WON, ROOMY, tall, 0, 25, *(random_position(rng) for _ in range(4))]
        for start, style in zip(starts, ["greedy", "wanderer", "sloppy"] * 3):
            play_against_referee(start, rules, repeats, player(style, rng), reveal=repeats)
            Game(start).redraw(0)

generator = np.random.default_rng(0)
for mode in ("NextStep", "SameStep"):
    for deals in (None, "0-4"):
        env = EasthavenVectorEnv(9, autoreset_mode=mode, deals=deals, share_deals=True)
        list(wander(env, 270))
        env.reset(seed=0)
        for _ in range(300):
            obs = env.step(sample_actions(env.action_masks(), generator))[0]
sample_actions(np.ones((99, 418), bool), generator)

for _ in range(3000):
    damaged = obs[rng.randrange(9)].copy()
    damaged[rng.randrange(rng.choice([0, 416]), 438)] = rng.choice([0, 1, 3, 8, 9, 52, 53, 255])
    for read in (decode, lambda row: Games.from_observations(row[None], 0).children()):
        with suppress(EasthavenError):
            read(damaged)

shown = Games([0, 25, tall, ROOMY], reveal=True).observations()
for _ in range(3000):
    damaged = shown.copy()
    damaged[rng.randrange(4), rng.randrange(438)] = rng.choice([0, 1, 2, 7, 9, 30, 31, 255])
    masks = generator.random((4, 418)) < rng.choice([0, 0.005, 1])
    with suppress(EasthavenError):
        Games.from_observations(damaged, 0, rng.choice([None, masks])).children()

games = Games([WON, ROOMY, tall, ROOMY, str(Game(0))], seed=0, max_episode_steps=-1)
for _ in range(120):
    masks = games.masks()
    between_columns = masks & (np.arange(418) % 8 != 7) & (np.arange(418) < 416)
    masks = np.where(between_columns.any(1)[:, None], between_columns, masks)
    games.step(sample_actions(masks, generator))
    children = games.children()[0]
    Games.concatenate([games, children[::-1], games[[]]]).redraw(1).children()[0].keys()
for mode in ("NextStep", "Disabled"):
    env = EasthavenVectorEnv(
        5, autoreset_mode=mode, max_episode_steps=2, report_deal=True, copy=False
    )
    env.set_state(games)
    for weights in ([1], [0, 0, 1], [1, 0, 0, 0, 0]):
        state = env.get_state()
        env.set_deals(range(len(weights)), "random", weights)
        for _ in range(20):
            env.reset(options={"reset_mask": env.get_state().over})
            env.step(sample_actions(env.action_masks(), generator))
        env.set_state(state)
env = EasthavenVectorEnv(1025, num_threads=2)
env.step(sample_actions(env.reset(seed=0)[1]["action_mask"], generator))
action_values(Games([WON, ROOMY, tall, 4, 25]), nodes=30_000, memory=10**6)
take = games.__getitem__
for call, bad in ((take, [5]), (take, [-6]), (games.step, [418] * 5), (env.set_state, games[:4])):
    with pytest.raises(EasthavenError):
        call(bad)
"""


def test_no_kernel_reads_or_writes_out_of_bounds():
    run_python("-c", BOUNDS_CHECKED, **CHECKING_BOUNDS)
