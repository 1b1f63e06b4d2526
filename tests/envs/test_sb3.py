"""Stable-Baselines3: the batched adapter, and the plain environment under MaskablePPO."""

import copy
import gc
import multiprocessing
import pickle
import warnings
import weakref
from collections import Counter

import gymnasium as gym
import numpy as np
import pytest

from helpers import share_streams

pytest.importorskip("sb3_contrib")

import torch
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.distributions import MaskableCategorical
from sb3_contrib.common.maskable.evaluation import evaluate_policy
from sb3_contrib.common.maskable.utils import get_action_masks, is_masking_supported
from stable_baselines3.common.env_checker import check_env
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import DummyVecEnv, VecMonitor

from easthaven_env import DEAL, EasthavenEnv, EasthavenError, Game, evaluate, text_to_action, views
from easthaven_env.sb3 import EasthavenVecEnv
from helpers import (
    ENV,
    ONE_FROM_WINNING,
    ROOMY,
    WON,
    assert_same,
    mixed_actions,
    run_python,
    scribble_on,
)

TINY = {"n_steps": 32, "n_epochs": 1, "policy_kwargs": {"net_arch": [8]}, "seed": 0}


@pytest.fixture(autouse=True)
def one_torch_thread():
    """On a busy machine, torch's threads spend most of their time waiting for each other."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


def adapter_and_dummy(size, **arguments):
    dummy = DummyVecEnv([lambda: gym.make(ENV, **arguments)] * size)
    envs = EasthavenVecEnv(size, **arguments), dummy
    for env in envs:
        env.seed(20)
    return envs


def test_the_checker_has_no_complaint():
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        check_env(gym.make(ENV))


@pytest.mark.parametrize(
    "arguments", [{}, {"rules": "kings", "deals": [WON, ROOMY, "0-5"], "share_deals": False}]
)
def test_equals_dummy_vec_env(arguments):
    ours, dummy = adapter_and_dummy(8, max_episode_steps=100, **arguments)
    rng, endings = np.random.default_rng(0), Counter()
    obs = ours.reset()
    assert_same(obs, dummy.reset())
    share_streams(ours, dummy.envs)
    for _ in range(400):
        assert_same(get_action_masks(ours), get_action_masks(dummy))
        assert_same(ours.reset_infos, dummy.reset_infos)
        actions = mixed_actions(obs, ours.action_masks(), rng)
        obs, _, dones, infos = result = ours.step(actions)
        assert_same(result, dummy.step(actions))
        for game in np.flatnonzero(dones):
            endings[infos[game]["is_success"], infos[game]["TimeLimit.truncated"]] += 1
    assert endings[True, False] and endings[False, False] and (endings[False, True] or arguments)


def test_a_win_on_the_last_allowed_step_is_not_a_truncation():
    results = []
    for env in adapter_and_dummy(2, max_episode_steps=1, deals=ONE_FROM_WINNING):
        env.reset()
        results.append(env.step(np.array([text_to_action("KS>F"), text_to_action("KS>2")])))
    assert_same(*results)
    assert [info["TimeLimit.truncated"] for info in results[0][3]] == [False, True]


def test_seeds_and_options_apply_to_the_next_reset_only():
    ours, dummy = adapter_and_dummy(2)
    for env in (ours, dummy):
        env.set_options([{"deal": "pysol:3"}, {}])
    assert_same(first := ours.reset(), dummy.reset())
    share_streams(ours, dummy.envs)
    assert_same(second := ours.reset(), dummy.reset())
    assert np.array_equal(first, [Game("pysol:3").observation(), Game(21).observation()])
    assert (first != second).any(axis=1).all()


def test_lean_infos_keep_the_endings():
    full, lean = (EasthavenVecEnv(4, full_infos=f, max_episode_steps=50) for f in (True, False))
    for env in (full, lean):
        env.seed(0)
    obs, rng = full.reset(), np.random.default_rng(0)
    assert_same(lean.reset(), obs)
    for _ in range(100):
        actions = mixed_actions(obs, full.action_masks(), rng)
        obs, rewards, dones, infos = full.step(actions)
        infos = [info if done else {} for info, done in zip(infos, dones, strict=True)]
        assert_same(lean.step(actions), (obs, rewards, dones, infos))


def test_attributes_methods_and_indices():
    ours, dummy = adapter_and_dummy(3, render_mode="ansi")
    assert_same(ours.reset(), dummy.reset())
    for indices in (None, 1, [2, 0], [-1], []):
        for method in ("action_masks", "position", "render"):
            assert_same(*(env.env_method(method, indices=indices) for env in (ours, dummy)))
        assert_same(*(env.get_attr("rules", indices) for env in (ours, dummy)))
        assert_same(*(env.env_is_wrapped(gym.RewardWrapper, indices) for env in (ours, dummy)))
    assert is_masking_supported(ours) and not ours.has_attr("no_such_thing")
    ours.set_attr("label", "a")
    ours.set_attr("label", "b", indices=1)
    assert ours.get_attr("label") == ["a", "b", "a"]
    with pytest.raises(EasthavenError, match="rules is fixed"):
        ours.set_attr("rules", "kings")


def test_results_are_never_reused_and_cannot_change_the_games():
    env, rng, kept = EasthavenVecEnv(4, max_episode_steps=9), np.random.default_rng(0), []
    result = (env.reset(),)
    twin = pickle.loads(pickle.dumps(env))
    for _ in range(100):
        masks = env.env_method("action_masks")
        kept.append(((result, masks), copy.deepcopy((result, masks))))
        actions = mixed_actions(result[0], np.array(masks), rng)
        result, other = env.step(actions), twin.step(actions)
        assert_same(other, result)
        scribble_on([other, twin.env_method("action_masks"), twin.reset_infos])
    for pair in kept:
        assert_same(*pair)


@pytest.mark.parametrize(
    "part",
    [lambda row: row, lambda row: row[1:], lambda row: row.base, memoryview, torch.from_numpy],
    ids=["row", "slice", "base", "memoryview", "tensor"],
)
@pytest.mark.parametrize("game", [0, 17])
def test_any_hold_on_one_mask_keeps_it_from_later_steps(part, game):
    env, kept = EasthavenVecEnv(20), []
    env.reset()
    for _ in range(4):
        held = [part(env.env_method("action_masks")[game])]
        held.append(part(env.step([DEAL] * 20)[3][game]["action_mask"]))
        kept += [(one, np.asarray(one).copy()) for one in held]
    for _ in range(3):
        env.reset()
        env.env_method("action_masks")
        env.step([DEAL] * 20)
    assert all(np.array_equal(*pair) for pair in kept)


def test_masks_that_nobody_holds_are_filled_afresh_even_in_a_copy():
    ours, dummy = adapter_and_dummy(20)
    assert_same(ours.reset(), dummy.reset())
    for step in range(4):
        if step == 2:
            ours = copy.deepcopy(ours)
        assert np.array_equal(ours.env_method("action_masks"), get_action_masks(dummy))
        infos = ours.step([DEAL] * 20)[3]
        assert_same(infos, dummy.step([DEAL] * 20)[3])
        scribble_on(infos)
        infos[0]["mine"] = infos[0].pop("is_success")
        assert list(infos[1]) == list(dummy.buf_infos[1])


def test_a_learners_loop_makes_no_new_masks():
    env, seen = VecMonitor(EasthavenVecEnv(20)), []
    env.reset()
    for _ in range(3):
        seen.append(weakref.ref(env.env_method("action_masks")[1]))
        infos = env.step([DEAL] * 20)[3]
        seen.append(weakref.ref(infos[1]["action_mask"]))
    assert seen[0]() is seen[4]() is not None and seen[1]() is seen[5]() is not None


def test_infos_give_the_garbage_collector_no_more_work_than_plain_dicts():
    env = EasthavenVecEnv(2)
    env.reset()
    info = env.step([DEAL] * 2)[3][1]
    assert type(info) is dict and gc.is_tracked(info) == gc.is_tracked(dict(info.items()))


def test_reset_infos_wait_to_be_read():
    envs = adapter_and_dummy(3, deals=[WON, ROOMY, 1], max_episode_steps=2, share_deals=False)
    for env in envs:
        env.seed(0)
        env.reset()
    share_streams(envs[0], envs[1].envs)
    for _ in range(4):
        for env in envs * 3:
            env.step([DEAL] * 3)
        assert_same(*(env.reset_infos for env in envs))
        for env in envs:
            env.reset_infos[0]["mine"] = 1
        assert_same(*(env.reset_infos for env in envs))


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda env: env.step([DEAL]), "shape"),
        (lambda env: env.step([DEAL, 418]), "from 0 to 417"),
        (lambda env: env.step([1.0, 2.0]), "whole numbers"),
        (lambda env: env.step_wait(), "step_async"),
        (lambda env: env.seed(-1), "seed"),
        (lambda env: (env.set_options([{}]), env.reset()), "options must have 2 entries"),
        (lambda env: (env.set_options([{}, {"deal": -1}]), env.reset()), "deal number"),
    ],
)
def test_bad_input_names_its_cause_and_changes_no_game(call, cause):
    ours, dummy = adapter_and_dummy(2)
    assert_same(ours.reset(), dummy.reset())
    with pytest.raises(EasthavenError, match=cause):
        call(ours)
    assert_same(ours.step([DEAL, DEAL]), dummy.step([DEAL, DEAL]))


def test_a_step_before_reset():
    with pytest.raises(gym.error.ResetNeeded):
        EasthavenVecEnv(1).step([DEAL])


def test_tensors_as_actions_and_observations():
    env = EasthavenEnv()
    env.reset(seed=0)
    assert views(torch.as_tensor(env.step(torch.tensor(DEAL))[0])).stock == 24
    with pytest.raises(EasthavenError, match="whole number"):
        env.step(torch.tensor(416.0))


def test_maskable_ppo_trains_evaluates_saves_and_reloads(tmp_path):
    # A masked action anywhere would raise.
    env = VecMonitor(EasthavenVecEnv(4, on_illegal="raise", max_episode_steps=40))
    model = MaskablePPO("MlpPolicy", env, **TINY).learn(256)
    assert len(model.ep_info_buffer) == len(model.ep_success_buffer) >= 4
    assert len(evaluate_policy(model, env, 4, return_episode_rewards=True)[0]) == 4
    model.save(tmp_path / "model")

    def rows(player):
        def policy(obs, masks):
            return player.predict(obs, action_masks=masks, deterministic=True)[0]

        report = evaluate(policy, "0-3", max_episode_steps=40)
        assert report.illegal_moves == 0
        return report.rows

    assert rows(MaskablePPO.load(tmp_path / "model")) == rows(model)


def test_the_plain_env_needs_no_action_masker():
    for env in (gym.make(ENV, on_illegal="raise"), make_vec_env(ENV, 2)):
        model = MaskablePPO("MlpPolicy", env, batch_size=32, **TINY).learn(64)
        assert model.rollout_buffer.action_masks.mean() < 0.2


def test_one_dominant_logit_passes_the_simplex_check():
    logits = torch.zeros(2001, 418)
    logits[:, 0] = torch.linspace(10, 20, 2001)
    distribution = MaskableCategorical(logits=logits, validate_args=True)
    assert distribution.probs.shape == logits.shape
    distribution.apply_masking(np.tile(np.arange(418) < 3, (2001, 1)))
    assert not distribution.probs[:, 3:].any()


SUBPROCESSES = """
import sys
from functools import partial
import gymnasium as gym
import numpy as np

if __name__ == "__main__":
    import torch
    from sb3_contrib import MaskablePPO
    from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv

    torch.set_num_threads(1)
    make = partial(gym.make, "easthaven_env:Easthaven-v0", on_illegal="raise")
    masks = []
    for env in [*(SubprocVecEnv([make], way) for way in sys.argv[1:]), DummyVecEnv([make])]:
        model = MaskablePPO("MlpPolicy", env, n_steps=64, n_epochs=1, seed=0).learn(64)
        masks.append(model.rollout_buffer.action_masks)
        env.close()
    assert 0 < masks[-1].mean() < 0.2 and all(np.array_equal(m, masks[-1]) for m in masks)

    env = gym.make_vec("easthaven_env:Easthaven-v0", 1024, num_threads=2)
    env.reset(seed=0)
    env.step(np.full(1024, 416))
    assert torch.get_num_threads() == 1
"""


def test_subprocess_workers_train_and_our_threads_leave_torchs_alone(tmp_path):
    (tmp_path / "train.py").write_text(SUBPROCESSES)
    ways = {"spawn", "forkserver"} & set(multiprocessing.get_all_start_methods())
    run_python(tmp_path / "train.py", *sorted(ways))


def test_a_large_list_of_masks_stacks_like_any_other_list():
    env = EasthavenVecEnv(100)
    env.reset()
    whole, rows = env.action_masks(), env.env_method("action_masks")
    stacked = np.stack(rows)
    assert type(stacked) is np.ndarray and np.array_equal(stacked, whole)
    assert not np.shares_memory(stacked, rows[1])
    assert np.array_equal(np.stack(rows, axis=1), whole.T)
    assert np.array_equal(np.stack(rows[::-1]), whole[::-1])
    assert np.array_equal(np.stack(rows[:7]), whole[:7])
    rows[3][:], whole[3] = True, True
    assert np.array_equal(np.stack(rows), whole)
    assert np.array_equal(np.stack([~rows[0]]), ~whole[:1])


def test_members_that_reach_each_game_equal_dummy_vec_envs():
    envs = adapter_and_dummy(3, max_episode_steps=2, report_deal=True, share_deals=False)
    calls = [
        lambda e: e.env_method("reset", seed=5),
        lambda e: e.env_method("reset", options={"deal": "pysol:2"}, indices=[2, 0]),
        lambda e: e.env_method("reset", options={"deal": "pysol:3"}, indices=1),
        lambda e: e.env_method("get_wrapper_attr", "reveal"),
        lambda e: [game.position(True) for game in e.get_attr("unwrapped")],
        lambda e: e.env_method("set_wrapper_attr", "reward", {"step": 1}),
        lambda e: e.env_method("set_deals", "pysol:7-9"),
        *[lambda e: e.step(np.full(3, DEAL))] * 4,
    ]
    for call in calls:
        assert_same(*map(call, envs))


def test_a_curriculum_and_a_state_reach_through_wrappers():
    env = VecMonitor(EasthavenVecEnv(2, max_episode_steps=1, report_deal=True, full_infos=False))
    env.seed(3)
    obs, state = env.reset(), env.get_state()
    env.set_attr("deals", [8])
    assert [[info["deal"] for info in env.step([DEAL] * 2)[3]] for _ in "12"] == [[3, 4], [8, 8]]
    assert_same(env.set_state(state), obs)
    with pytest.raises(EasthavenError, match="all of them at once"):
        env.set_attr("deals", [9], indices=0)
    with pytest.raises(EasthavenError, match="full_infos"):
        env.set_attr("full_infos", True)


def test_train_gives_the_vector_envs_deals_for_a_seed_of_any_size():
    for seed in (0, 2**100):
        env = EasthavenVecEnv(4, deals="train")
        env.seed(seed)
        assert_same(env.reset(), gym.make_vec(ENV, 4, deals="train").reset(seed=seed)[0])
