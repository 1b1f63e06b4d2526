import copy
from typing import Any

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import AutoresetMode, SyncVectorEnv

from easthaven_agents import load
from easthaven_env import ENV_ID, EasthavenError, action_to_text, evaluate, sample_actions, solve
from easthaven_env.wrappers import DictMask, EndWhenLost, VectorDictMask
from helpers import ENV

LAYOUTS = {
    "tianshou": (("obs", np.uint8), ("mask", np.bool_)),
    "torchrl": (("observation", np.uint8), ("action_mask", np.bool_)),
    "rllib": (("observations", np.float32), ("action_mask", np.float32)),
}


@pytest.mark.parametrize("library", LAYOUTS)
def test_each_library_gets_its_keys_and_types(library: str) -> None:
    (obs_key, obs_type), (mask_key, mask_type) = LAYOUTS[library]
    env, plain = DictMask(gymnasium.make(ENV_ID), library), gymnasium.make(ENV_ID)
    rng = np.random.default_rng(0)
    (shown, _), (obs, info) = env.reset(seed=3), plain.reset(seed=3)
    for _ in range(5):
        wanted = {obs_key: obs.astype(obs_type), mask_key: info["action_mask"].astype(mask_type)}
        assert data_equivalence(shown, wanted, exact=True)
        assert shown in env.observation_space
        action = sample_actions(info["action_mask"], rng)
        (shown, *_), (obs, *_, info) = env.step(action), plain.step(action)


def test_the_wrapper_is_rebuilt_from_its_spec() -> None:
    env = DictMask(gymnasium.make(ENV_ID), "rllib")
    assert env.spec is not None
    assert gymnasium.make(env.spec).observation_space == env.observation_space


@pytest.mark.parametrize("library", LAYOUTS)
@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("inner", ["vector_entry_point", "sync"])
def test_the_vector_wrapper_equals_wrapped_single_envs(
    library: str, mode: AutoresetMode, inner: str
) -> None:
    setting: Any = {"autoreset_mode": mode}
    if inner == "sync":
        setting = {"vector_kwargs": setting}
    ours = VectorDictMask(
        gymnasium.make_vec(ENV_ID, 4, inner, max_episode_steps=25, **setting), library
    )
    theirs = SyncVectorEnv(
        [lambda: DictMask(gymnasium.make(ENV_ID, max_episode_steps=25), library)] * 4,
        autoreset_mode=mode,
    )
    assert ours.observation_space == theirs.observation_space
    assert ours.autoreset_mode == mode
    rng = np.random.default_rng(0)
    history = [(ours.reset(seed=[5, 6, 7, 8])[0], theirs.reset(seed=5)[0])]
    partial_endings = 0
    for _ in range(80):
        actions = sample_actions(history[-1][0][LAYOUTS[library][1][0]], rng)
        obs, _, terminated, truncated, infos = ours.step(actions)
        their_obs, *_, their_infos = theirs.step(actions)
        history.append((obs, their_obs))
        ended = terminated | truncated
        partial_endings += 0 < ended.sum() < 4
        if mode == AutoresetMode.SAME_STEP and ended.any():
            history[-1:-1] = zip(infos["final_obs"], their_infos["final_obs"], strict=True)
        if mode == AutoresetMode.DISABLED and ended.any():
            obs, _ = ours.reset(options={"reset_mask": ended})
            history.append((obs, theirs.reset(options={"reset_mask": ended})[0]))
    assert partial_endings
    # Compared only now, which also shows that no later step wrote into an earlier result.
    assert all(data_equivalence(a, b, exact=True) for a, b in history)


def test_wrong_arguments_are_named() -> None:
    one: Any = gymnasium.make(ENV_ID)
    many: Any = gymnasium.make_vec(ENV_ID, 2)
    with pytest.raises(EasthavenError, match="choose from tianshou, torchrl, rllib"):
        DictMask(one, "sb3")
    with pytest.raises(EasthavenError, match="VectorDictMask wraps a batch"):
        DictMask(many, "rllib")
    with pytest.raises(EasthavenError, match="DictMask wraps one"):
        VectorDictMask(one, "rllib")
    with pytest.raises(EasthavenError, match="not to a Dict"):
        DictMask(DictMask(one, "rllib"), "rllib")


def test_a_wrapper_that_writes_in_place_needs_copies_as_the_docs_say():
    def step(copy):
        envs = gymnasium.wrappers.vector.FlattenObservation(gymnasium.make_vec(ENV, 2, copy=copy))
        envs.reset(seed=0)
        return envs.step([416, 416])[0]

    assert step(copy=True).shape == (2, 438)
    with pytest.raises(ValueError, match="read-only"):
        step(copy=False)


def play_greedily(env, deal):
    """Each step's position, action and `info`."""
    greedy, steps, ended = load("greedy"), [], False
    obs, info = env.reset(options={"deal": deal})
    while not ended:
        (action,) = greedy(obs[None], info["action_mask"][None])
        obs, _, ended, _, info = env.step(action)
        steps.append((env.unwrapped.position(reveal=True), action, info))
    return steps


def test_ending_lost_games_changes_no_win_and_ends_at_the_losing_move():
    env, saved = EndWhenLost(gymnasium.make(ENV_ID, report_deal=True), nodes=20_000), 0
    report = evaluate(load("greedy"), "level4:0-11")
    for row in report.rows:
        *earlier, (position, _, info) = steps = play_greedily(env, row.deal)
        assert [action_to_text(step[1]) for step in steps] == list(row.moves[: len(steps)])
        assert info["is_success"] == info["winnable"] == row.won and info["deal"] == row.deal
        if len(steps) < len(row.moves):
            saved += 1
            assert solve(position, nodes=10**6).verdict == "unwinnable"
            assert all(solve(p, nodes=10**6).verdict == "winnable" for p, _, _ in earlier[-1:])
    assert saved and report.wins


def test_an_undecided_position_ends_no_game():
    lost = 4
    hasty = play_greedily(EndWhenLost(gymnasium.make(ENV_ID), nodes=1), lost)
    assert hasty[0][2]["undecided"] and hasty[0][2]["winnable"] and len(hasty) > 1
    ((_, _, info),) = play_greedily(copy.deepcopy(EndWhenLost(gymnasium.make(ENV_ID))), lost)
    assert info["winnable"] is info["undecided"] is False


def test_the_text_env_says_that_its_game_is_lost():
    env = EndWhenLost(gymnasium.make("Easthaven-Text-v0"))
    assert not env.reset(options={"deal": 4})[1]["winnable"]
    text, _, terminated, truncated, _ = env.step("deal")
    assert terminated and not truncated and "is lost" in text and text in env.observation_space
    assert env.reset(options={"deal": 25})[1]["winnable"]


def test_ending_lost_games_needs_one_of_our_envs():
    for other in gymnasium.make("CartPole-v1"), gymnasium.make_vec(ENV_ID, 2), None:
        with pytest.raises(EasthavenError, match="wraps one numeric or text"):
            EndWhenLost(other)
    batch = gymnasium.make_vec(ENV_ID, 2, "sync", wrappers=[EndWhenLost])
    assert batch.reset(seed=[25, 25])[1]["winnable"].tolist() == [True, True]
