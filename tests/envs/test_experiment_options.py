"""Train and validation deals, curricula, reported deals, reward weights and the mask warning."""

import warnings
from collections import Counter

import gymnasium as gym
import numpy as np
import pytest

from easthaven_env import (
    DEAL,
    EasthavenEnv,
    EasthavenError,
    EasthavenVectorEnv,
    Game,
    Games,
    decode,
    evaluate,
    parse_deals,
    sample_actions,
    text_to_action,
)
from easthaven_env.engine.chance import GAMMA
from helpers import ENV, ROOMY, WINNING_DEAL, WINNING_LINE, assert_same, mixed_actions


def quick(size, **arguments):
    """Games that last one step, and say which deal they were."""
    return EasthavenVectorEnv(
        size, autoreset_mode="SameStep", max_episode_steps=1, report_deal=True, **arguments
    )


def rounds(env, count):
    steps = (env.step([DEAL] * env.num_envs) for _ in range(count))
    return [step[4]["final_info"]["deal"].tolist() for step in steps]


def drawn(seed, size=64, count=5, **arguments):
    env = quick(size, **arguments)
    env.reset(seed=seed)
    return [deal for deals in rounds(env, count) for deal in deals]


def test_validation_is_its_own_ten_thousand_deals():
    assert parse_deals(" Validation") == list(range(2_000_000, 2_010_000))


def test_train_gives_every_seed_and_game_deals_of_its_own():
    runs = [drawn(seed, deals="train") for seed in (0, 1, 2, 64, 2_000_000, 2**64 - 1, 2**100)]
    every = [deal for run in runs for deal in run]
    assert len(set(every)) == len(every) and min(every) >= 2**32
    assert runs[0] == drawn(0, deals="TRAIN") and runs[0][:8] == drawn(0, 8, 1, deals="train")


def test_neighbouring_seeds_share_only_their_first_deals():
    first, second = drawn(0), drawn(1)
    assert (first[:64], second[:64]) == ([*range(64)], [*range(1, 65)])
    assert set(first) & set(second) == set(range(1, 64))


@pytest.mark.parametrize("seed", [None, 0, 1, 2**70])
def test_a_batch_plays_a_listed_set_once_before_it_repeats(seed):
    played = drawn(seed, 64, 10, deals="0-639")
    assert sorted(played) == [*range(640)] and (played[0] == 0) == (not seed)
    assert played == drawn(seed, 64, 10, deals="0-639")


@pytest.mark.parametrize("env_id", ["Easthaven-v0", "Easthaven-Text-v0"])
def test_seeds_start_a_listed_set_at_unrelated_places(env_id):
    def opening(env, seed=None):
        return str(np.asarray(env.reset(seed=seed)[0]).tolist())

    env = gym.make(env_id, deals="validation")
    unseeded = opening(env)
    openings = [opening(env, seed) for seed in range(100)]
    assert openings[0] == unseeded == opening(gym.make(env_id), 2_000_000)
    assert len(set(openings)) > 95 and opening(env, 1) and opening(env) not in openings
    small = gym.make(env_id, deals="0-9")
    assert len({opening(small, 5), *(opening(small) for _ in range(9))}) == 10


@pytest.mark.parametrize("report_deal", [False, True])
def test_reporting_the_deal_changes_no_step(report_deal):
    env = gym.make("Easthaven-v0", max_episode_steps=2, report_deal=report_deal)
    env.reset(seed=7)
    steps = [env.step(DEAL) for _ in range(3)]
    assert [step[3] for step in steps] == [False, True, True]
    assert [step[4].get("deal") for step in steps] == [None, 7 if report_deal else None, None]


def test_train_skips_a_low_number():
    env = quick(1, deals="train")
    env.reset(seed=0)
    env._batch._lanes["own_stream"] = 2**64 - int(GAMMA)  # The next number would be 0.
    assert rounds(env, 2)[1][0] >= 2**32


def test_a_switch_to_train_leaves_neighbouring_seeds_apart():
    deals = []
    for seed in (0, 1):
        env = quick(16)
        env.reset(seed=seed)
        env.set_deals("train")
        deals += np.ravel(np.array(rounds(env, 4)[1:], object)).tolist()
    assert len(set(deals)) == len(deals)


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
@pytest.mark.parametrize(
    "arguments",
    [
        {"deals": "train"},
        {"deals": [3, "pysol:4", 2**64 - 1, ROOMY], "deal_order": "random"},
        {"deals": "0-4", "deal_order": "random", "deal_weights": [1, 0, 2, 0, 3]},
    ],
)
def test_a_list_of_seeds_gives_the_games_of_sync_vector_env(mode, arguments):
    arguments |= {"report_deal": True, "max_episode_steps": 25, "reward": {"step": -1, "flip": 2}}
    native = gym.make_vec(ENV, 3, autoreset_mode=mode, **arguments)
    sync = gym.make_vec(ENV, 3, "sync", {"autoreset_mode": mode}, **arguments)
    assert_same(native.reset(seed=[5, 0, 9]), sync.reset(seed=[5, 0, 9]))
    rng, endings = np.random.default_rng(0), 0
    for _ in range(120):
        actions = sample_actions(native.action_masks(), rng)
        results = native.step(actions), sync.step(actions)
        ours, theirs = (list(r[4].get("final_info", r[4]).pop("deal", [])) for r in results)
        assert ours == theirs
        assert_same(*results)
        endings += bool(ours)
    assert endings > 4


def test_random_order_follows_the_weights():
    weights = np.array([0, 1, 5, 0, 2, 1e-300, 0])
    arguments = {"deals": "0-6", "deal_order": "random"}
    counts = Counter(drawn(0, 1000, 8, deal_weights=weights * 1e307, **arguments))
    assert counts.keys() == {1, 2, 4}
    assert all(abs(counts[deal] - 1000 * weights[deal]) < 180 for deal in counts)
    even = Counter(drawn(0, 1000, 7, **arguments))
    assert len(even) == 7 and all(abs(count - 1000) < 130 for count in even.values())


def test_random_order_is_unrelated_between_seeds():
    first, second = (drawn(seed, deals="validation", deal_order="random") for seed in (0, 1))
    assert len(set(first) & set(second)) < 30


def test_new_deals_start_at_each_games_next_reset():
    env = quick(2, deals="10-19", share_deals=True)
    env.reset()
    env.set_deals(["pysol:1", 7, 8])
    assert rounds(env, 3) == [[10, 11], ["pysol:1", 7], [8, "pysol:1"]]
    env.set_deals([4, 5], "random", [0, 1], share_deals=False)
    assert rounds(env, 2) == [[7, 8], [5, 5]]
    env.deal_weights = [1, 0]
    assert rounds(env, 2) == [[5, 5], [4, 4]]
    env.set_attr("deals", "9")
    assert rounds(env, 2) == [[4, 4], [9, 9]] and env.deal_order == "random"


def test_new_deals_leave_the_single_envs_game_as_it_is():
    env = gym.make(ENV, reveal=True)
    env.reset(seed=3)
    env.get_wrapper_attr("set_deals")("pysol:2")
    game = Game(3)
    game.play(DEAL)
    assert decode(env.step(DEAL)[0]) == game.position(reveal=True)
    assert decode(env.reset()[0]) == Game("pysol:2").position(reveal=True)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (([],), "empty"),
        (("train, 5",), "endless"),
        (("1-2,000",), "one number or two"),
        ((str(Game()),), "unknown"),
        (("0-1", "shuffled"), "listed, random"),
        (("0-1", "listed", [1, 1]), "deal_order='random'"),
        (("train", "random", [1]), "set of deals"),
        (("0-1", "random", [1]), r"shape \(2,\)"),
        (("0-1", "random", [1, -1]), "number 1 is -1"),
        (("0-1", "random", [np.nan, 1]), "finite"),
        (("0-1", "random", [np.inf, 1]), "finite"),
        (("0-1", "random", [0, 0]), "all 0"),
        (("0-1", "random", ["1", "2"]), "numbers"),
        (("0-1", "random", {0: 1, 1: 1}), "numbers"),
        (("0-1", "listed", None, "yes"), "share_deals"),
    ],
)
def test_bad_deals_are_refused_and_change_nothing(arguments, cause):
    env = quick(1, deals="5-9")
    env.reset()
    with pytest.raises(EasthavenError, match=cause):
        env.set_deals(*arguments)
    assert rounds(env, 3) == [[5], [6], [7]]


@pytest.mark.parametrize("limit", [None, 3, 700])
def test_the_deal_is_in_the_last_info_alone_even_when_a_wrapper_truncates(limit):
    env = gym.make(ENV, report_deal=True, max_episode_steps=limit)
    for start, deal in (({"seed": 4}, 4), ({"options": {"deal": "pysol:9"}}, "pysol:9")):
        infos = [env.reset(**start)[1], *(env.step(0)[4] for _ in range(limit or 500))]
        assert [info.get("deal") for info in infos] == [None] * (limit or 500) + [deal]


def test_the_reported_deal_is_the_one_that_was_played():
    env, rng = EasthavenVectorEnv(8, reveal=True, report_deal=True), np.random.default_rng(0)
    obs, info = env.reset(seed=0)
    openings, ended, checked = obs.copy(), np.zeros(8, bool), 0
    for _ in range(150):
        obs, _, terminated, _, info = env.step(mixed_actions(obs, info["action_mask"], rng))
        openings[ended], ended = obs[ended], terminated
        assert_same(info.get("_deal", np.zeros(8, bool)), ended)
        if ended.any():
            assert set(info["deal"][~ended]) <= {None}
            assert_same(Games(info["deal"][ended], reveal=True).observations(), openings[ended])
            checked += ended.sum()
    assert checked > 8


@pytest.mark.parametrize(
    ("reward", "total"),
    [
        ({"flip": 1}, 14),
        ({"foundation": np.float32(1)}, 52),
        ({"step": -1}, -94),
        ('{"win": 3, "step": -0.5, "flip": 0.25, "foundation": 2}', 3 - 47 + 3.5 + 104),
    ],
)
def test_each_reward_weight_counts_its_event(reward, total):
    env = EasthavenEnv(reward=reward)
    env.reset(seed=WINNING_DEAL)
    assert sum(env.step(text_to_action(move))[1] for move in WINNING_LINE) == total


def test_a_masked_action_costs_a_step_and_an_autoreset_does_not():
    env = EasthavenVectorEnv(1, reward={"step": -1}, max_episode_steps=2)
    env.reset(seed=0)
    assert [env.step([0])[1].item() for _ in range(4)] == [-1, -1, 0, -1]


@pytest.mark.parametrize(
    "reward",
    [
        {},
        {"flips": 1},
        {"win": "1"},
        {"win": True},
        {"win": np.nan},
        {"win": 10**400},
        "{win: 1}",
        1,
    ],
)
def test_bad_rewards(reward):
    with pytest.raises(EasthavenError, match="reward"):
        EasthavenEnv(reward=reward)


def test_a_learner_without_masks_is_warned_once():
    env, rng = EasthavenVectorEnv(64), np.random.default_rng(0)
    env.reset(seed=0)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for _ in range(100):  # Half masked.
            env.step(sample_actions(env.action_masks(), rng) * (rng.random(64) < 0.5))
        evaluate(lambda obs, masks: np.zeros(len(obs), int), "0-9")
        assert not caught
        for _ in range(200):
            env.step(rng.integers(418, size=64))
    assert len(caught) == 1 and "docs/integrations.md" in str(caught[0].message)


@pytest.mark.parametrize(
    "saved_with",
    [{}, {"deals": "0-11", "share_deals": False}, {"deals": "5-40", "share_deals": True}],
)
def test_a_state_from_another_env_leaves_each_game_its_share_of_the_deals(saved_with):
    options = {"max_episode_steps": 1, "report_deal": True, "autoreset_mode": "SameStep"}
    shared, other = (
        EasthavenVectorEnv(3, deals="0-11", share_deals=True, **options),
        EasthavenVectorEnv(3, **saved_with),
    )
    shared.reset(seed=0)
    other.reset(seed=0)
    other.reset()
    shared.set_state(other.get_state())
    deals = [shared.step([416] * 3)[4]["final_info"]["deal"].tolist() for _ in range(3)]
    assert deals[1:] == [[3, 4, 5], [6, 7, 8]]
