"""The single environment."""

import copy
import hashlib
import pickle
import random
import warnings

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from easthaven_env import (
    DEAL,
    MAX_EPISODE_STEPS,
    RESIGN,
    EasthavenEnv,
    EasthavenError,
    Game,
    IllegalMoveError,
    Rules,
    decode,
    text_to_action,
)
from helpers import (
    CARD_REWARD,
    DEAD_END,
    ENV,
    ONE_FROM_WINNING,
    ROOMY,
    WINNING_DEAL,
    WINNING_LINE,
    WON,
    assert_same,
    player,
    scribble_on,
)

WINNING_ACTIONS = [text_to_action(move) for move in WINNING_LINE]


def play(env, *moves):
    return [env.step(text_to_action(move)) for move in moves]


@pytest.mark.parametrize(
    "arguments", [{}, {"rules": "strict", "reveal": True, "allow_repeats": True}]
)
def test_gymnasium_checker_has_no_complaint(arguments):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        env = gym.make(ENV, render_mode="ansi", **arguments)
        check_env(env.unwrapped, skip_render_check=True)
        env.reset(seed=0)
        env.step(DEAL)
        assert "stock" in env.render()
        env.close()
        env.close()


def test_golden_playthrough():
    """If this changes, so has the meaning of saved agents and results: raise the env's version."""
    env, digest = gym.make(ENV), hashlib.sha256()
    results = [env.reset(seed=WINNING_DEAL), *map(env.step, WINNING_ACTIONS), env.reset()]
    for obs, *figures, info in results:
        digest.update(obs.tobytes() + info["action_mask"].tobytes() + repr(figures).encode())
    assert (env.spec.id, digest.hexdigest()[:16]) == ("Easthaven-v0", "b4a34f988e3cd1ee")


def test_result_types():
    env = gym.make(ENV)
    env.reset(seed=0)
    obs, reward, terminated, truncated, info = env.step(DEAL)
    assert (obs.dtype, obs.shape, env.action_space.n) == (np.uint8, (438,), 418)
    flags = terminated, truncated, info["is_success"], info["illegal_action"]
    assert type(reward) is float and {type(flag) for flag in flags} == {bool}
    mask = env.get_wrapper_attr("action_masks")()
    assert mask.dtype == np.bool_ and np.array_equal(mask, info["action_mask"])
    assert mask[env.action_space.sample(info["action_mask"])]


@pytest.mark.parametrize(("reward", "total"), [("shaped", 1 + 66 * CARD_REWARD), ("sparse", 1)])
def test_the_return_of_a_win(reward, total):
    env = gym.make(ENV, reward=reward)
    env.reset(seed=WINNING_DEAL)
    _, rewards, terminated, _, infos = zip(*play(env, *WINNING_LINE), strict=True)
    assert sum(rewards) == total and rewards[-1] >= 1
    assert list(terminated) == [i["is_success"] for i in infos] == [False] * 93 + [True]


def test_no_cycle_earns_anything():
    env, rng = EasthavenEnv(allow_repeats=True), random.Random(0)
    obs, info = env.reset(options={"position": ROOMY})
    earned, total, cycles, rewards = {}, 0.0, 0, set()
    for _ in range(1500):
        action = rng.choice(np.flatnonzero(info["action_mask"][:DEAL]).tolist())
        obs, reward, terminated, _, info = env.step(action)
        total += reward
        rewards.add(reward)
        cycles += obs.tobytes() in earned
        assert earned.setdefault(obs.tobytes(), total) == total
        if terminated:
            break
    assert cycles > 20 and {CARD_REWARD, -CARD_REWARD} <= rewards


def test_oscillating_runs_into_the_step_limit():
    env = gym.make(ENV, allow_repeats=True)
    env.reset(options={"position": ROOMY})
    results = play(env, *["QH>F", "QH>5"] * (MAX_EPISODE_STEPS // 2))
    _, rewards, terminated, truncated, infos = zip(*results, strict=True)
    assert sum(rewards) == 0 and not any(terminated) and not infos[-1]["is_success"]
    assert truncated.index(True) == MAX_EPISODE_STEPS - 1
    assert infos[-1]["action_mask"][:DEAL].any()  # Bootstrapping needs the real mask.


def test_resigning_ends_the_game_as_a_loss():
    env = EasthavenEnv()
    before, _ = env.reset(options={"position": ROOMY})
    obs, reward, terminated, _, info = env.step(RESIGN)
    assert (reward, terminated, info["is_success"]) == (0, True, False)
    assert np.array_equal(obs, before)


def test_the_game_ends_when_only_resign_is_left():
    env = EasthavenEnv("kings")
    env.reset(options={"position": DEAD_END})
    results = play(env, "KH>F")
    assert [result[2] for result in results] == [True]
    assert np.flatnonzero(results[-1][4]["action_mask"]).tolist() == [RESIGN]


@pytest.mark.parametrize("action", [RESIGN, 0])
def test_a_start_that_is_already_won_ends_at_once_and_pays_nothing(action):
    env = EasthavenEnv()
    assert env.reset(options={"position": WON})[1]["is_success"]
    assert env.step(action)[1:3] == (0, True)


@pytest.mark.filterwarnings("ignore:nearly all")
def test_ten_thousand_unmasked_steps():
    env, rng = gym.make(ENV), random.Random(0)
    obs, info = env.reset(seed=0)
    episodes = legal_steps = 0
    for _ in range(10_000):
        action, before, mask = rng.randrange(418), obs, info["action_mask"]
        obs, reward, terminated, truncated, info = env.step(action)
        assert info["illegal_action"] == (not mask[action])
        legal_steps += int(mask[action])
        if not mask[action]:
            assert reward == 0 and not terminated
            assert np.array_equal(obs, before) and np.array_equal(info["action_mask"], mask)
        if terminated or truncated:
            episodes += 1
            obs, info = env.reset()
    assert episodes >= 10_000 // MAX_EPISODE_STEPS and legal_steps > 20


def test_every_way_to_give_a_start():
    game = Game("pysol:7")
    position = game.position(reveal=True)
    env = EasthavenEnv(reveal=True)
    for options in (
        {"deal": "pysol:7"},
        {"deal": "pysol:7", "minari_autoseed": False},
        {"layout": {"columns": position.columns, "stock": position.stock}},
        {"position": game.to_text()},
        {"position": position},
    ):
        assert decode(env.reset(seed=1, options=options)[0]) == position
    for arguments in ({"seed": np.int64(7)}, {"seed": 7, "options": {}}, {"options": {"deal": 7}}):
        assert decode(env.reset(**arguments)[0]) == Game(7).position(reveal=True)


def test_unknown_cards_are_drawn_from_the_seed_and_afresh_each_time():
    env, options = EasthavenEnv(reveal=True), {"position": str(Game(0))}
    first, second, again = (decode(env.reset(seed=s, options=options)[0]) for s in (1, None, 1))
    assert first == again != second
    assert str(Game(first)) == str(Game(second)) == options["position"]


def test_unseeded_envs_differ():
    assert not np.array_equal(*(EasthavenEnv(reveal=True).reset()[0] for _ in range(2)))


def test_listed_deals_come_in_order_and_a_seed_rewinds_them():
    env = EasthavenEnv(deals=[5, "pysol:2", ONE_FROM_WINNING], reveal=True)
    resets = [{}, {}, {"options": {"deal": 9}}, {}, {}, {"seed": 0}, {}]
    expected = [5, "pysol:2", 9, ONE_FROM_WINNING, 5, 5, "pysol:2"]
    for arguments, deal in zip(resets, expected, strict=True):
        assert decode(env.reset(**arguments)[0]) == Game(deal).position(reveal=True)


def test_results_are_never_reused_and_cannot_change_the_game():
    env, twin, kept = EasthavenEnv(), EasthavenEnv(), []
    scribble_on(twin.reset(seed=WINNING_DEAL))
    result = env.reset(seed=WINNING_DEAL)
    for action in [0] * 6 + WINNING_ACTIONS:
        kept.append((result, copy.deepcopy(result)))
        result, other = env.step(action), twin.step(action)
        assert_same(other, result)
        scribble_on([other, twin.action_masks()])
    for pair in kept:
        assert_same(*pair)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_keeps_the_game_its_repeats_and_the_deals_to_come(clone):
    env, choose = gym.make(ENV), player("wanderer", random.Random(0))
    obs, info = env.reset(seed=1, options={"position": ROOMY})
    for step in range(70):
        if step == 20:
            twin, later = clone(env), []
        action = text_to_action(choose(obs, info["action_mask"]))
        obs, *_, info = result = env.step(action)
        if step >= 20:
            later.append((action, result))
    for action, result in later:
        assert_same(twin.step(action), result)
    assert_same(twin.reset(), env.reset())


@pytest.mark.parametrize("action", [np.int16(DEAL), np.uint64(DEAL), np.array(DEAL)])
def test_numpy_actions(action):
    env = EasthavenEnv()
    env.reset(seed=0)
    assert len(decode(env.step(action)[0]).stock) == 24


BAD_CALLS = [
    *((lambda e, a=a: e.step(a), "from 0 to 417") for a in (-1, 418, np.int64(418), 2**64 + DEAL)),
    *(
        (lambda e, a=a: e.step(a), "whole number")
        for a in (416.0, np.float32(3), "deal", None, True, np.True_, [416], np.array([416]))
    ),
    (lambda e: e.step(0), "AC>1 is masked"),
    (lambda e: e.reset(seed=-1), "seed"),
    (lambda e: e.reset(seed=1.0), "seed"),
    (lambda e: e.reset(seed=1, options={"deal": -1}), "deal number"),
    (lambda e: e.reset(seed=1, options={"dael": 1}), "dael"),
    (lambda e: e.reset(seed=1, options=[1]), "dict"),
    (lambda e: e.reset(seed=1, options={"layout": {}}), "layout"),
    (lambda e: e.reset(seed=1, options={"position": 5}), "position"),
    (lambda e: e.position("no"), "reveal"),
]


@pytest.mark.parametrize(("call", "cause"), BAD_CALLS)
def test_bad_input_names_its_cause_and_changes_nothing(call, cause):
    env, twin = (gym.make(ENV, on_illegal="raise").unwrapped for _ in range(2))
    assert_same(env.reset(seed=0), twin.reset(seed=0))
    with pytest.raises(EasthavenError, match=cause):
        call(env)
    assert_same(env.step(DEAL), twin.step(DEAL))
    assert_same(env.reset(), twin.reset())
    assert env.np_random_seed == 0


def test_a_made_env_still_works_after_its_first_reset_was_refused():
    env = gym.make(ENV)
    with pytest.raises(EasthavenError):
        env.reset(options={"deal": -1})
    env.reset(seed=0)
    assert len(decode(env.step(DEAL)[0]).stock) == 24


def test_a_masked_repeat_raises_when_asked():
    env = EasthavenEnv(on_illegal="raise")
    env.reset(options={"position": ROOMY})
    with pytest.raises(IllegalMoveError, match="KC>1"):
        play(env, "KC>7", "KC>1")


def test_reset_is_needed_first_and_after_the_end():
    env = EasthavenEnv(render_mode="ansi")
    for call in (lambda: env.step(DEAL), env.action_masks, env.position, env.render):
        with pytest.raises(gym.error.ResetNeeded, match="reset"):
            call()
    env.reset(options={"position": ONE_FROM_WINNING})
    with pytest.raises(gym.error.ResetNeeded, match="ended"):
        play(env, "KS>F", "resign")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"rules": "klondike"}, "standard, strict, kings"),
        ({"rules": None}, "rules"),
        ({"allow_repeats": 1}, "allow_repeats"),
        ({"reveal": "false"}, "reveal"),
        ({"reward": "dense"}, "shaped, sparse"),
        ({"on_illegal": "punish"}, "ignore, raise"),
        ({"deals": "5-1"}, "backwards"),
        ({"deals": []}, "empty"),
        ({"render_mode": "video"}, "render_mode"),
    ],
)
def test_bad_arguments(arguments, cause):
    with pytest.raises(EasthavenError, match=cause):
        EasthavenEnv(**arguments)


def test_rule_switches_must_be_bools():
    with pytest.raises(EasthavenError, match="kings_only"):
        Rules(kings_only="no")
