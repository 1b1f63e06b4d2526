"""The native vector environment."""

import copy
import pickle
import platform
import tracemalloc
from collections import Counter

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode

from easthaven_env import (
    DEAL,
    MAX_EPISODE_STEPS,
    EasthavenError,
    EasthavenVectorEnv,
    Game,
    Rules,
    action_to_text,
    decode,
    sample_actions,
    text_to_action,
)
from easthaven_env.engine import lanes
from helpers import (
    DEAD_END,
    ENV,
    ONE_FROM_WINNING,
    ROOMY,
    WON,
    assert_same,
    expected_observation,
    mixed_actions,
    moves_in,
    referee_for,
    run_python,
    scribble_on,
    share_streams,
    wander,
)

every_mode = pytest.mark.parametrize("mode", AutoresetMode, ids=lambda mode: mode.value)


def native_and_sync(size, mode, **arguments):
    native = gym.make_vec(ENV, size, autoreset_mode=mode, **arguments)
    sync = gym.make_vec(ENV, size, "sync", {"autoreset_mode": mode}, **arguments)
    assert type(native) is EasthavenVectorEnv
    return native, sync


def run_together(first, second, steps, **start):
    """Compare two vector envs step for step, and count the endings seen."""
    rng, seen = np.random.default_rng(0), Counter()
    result = first.reset(**start)
    assert_same(result, second.reset(**start))
    if hasattr(second, "envs") and not isinstance(start.get("seed"), list):
        share_streams(first, second.envs)
    for _ in range(steps):
        actions = mixed_actions(result[0], first.unwrapped.action_masks(), rng)
        result = first.step(actions)
        assert_same(result, second.step(actions))
        _, rewards, terminated, truncated, info = result
        seen.update(
            wins=(rewards >= 1).sum(),
            losses=(terminated & (rewards < 1)).sum(),
            cuts=truncated.sum(),
            masked=info["illegal_action"].sum(),
        )
        ended = terminated | truncated
        if first.metadata["autoreset_mode"] == AutoresetMode.DISABLED and ended.any():
            result = first.reset(options={"reset_mask": ended})
            assert_same(result, second.reset(options={"reset_mask": ended}))
    return seen


@every_mode
@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"rules": "kings", "reveal": True, "allow_repeats": True, "reward": "sparse"},
        {"rules": "strict", "deals": [WON, ROOMY, DEAD_END, "0-5"], "share_deals": False},
    ],
    ids=["default", "switched", "listed"],
)
def test_equals_sync_vector_env(mode, arguments):
    native, sync = native_and_sync(8, mode, max_episode_steps=100, **arguments)
    seen = run_together(native, sync, 500, seed=20)
    assert seen["wins"] and seen["losses"] and seen["masked"]
    assert seen["cuts"] or arguments


@every_mode
@pytest.mark.parametrize(
    "start", [{"seed": [9, 2**64 - 1, 9]}, {"seed": 4, "options": {"position": str(Game(1))}}]
)
def test_seed_lists_and_options_equal_sync_vector_env(mode, start):
    native, sync = native_and_sync(3, mode, max_episode_steps=7, reveal=True)
    assert run_together(native, sync, 30, **start)["cuts"]


@every_mode
def test_a_win_on_the_last_allowed_step(mode):
    native, sync = native_and_sync(2, mode, max_episode_steps=1)
    actions = np.array([text_to_action("KS>F"), text_to_action("KS>2")])
    for env in (native, sync):
        env.reset(seed=[0, 1], options={"position": ONE_FROM_WINNING})
    _, _, terminated, truncated, info = result = native.step(actions)
    assert_same(result, sync.step(actions))
    assert terminated.tolist() == info.get("final_info", info)["is_success"].tolist()
    assert terminated.tolist() == [True, False] and truncated.all()


@every_mode
def test_spaces_and_metadata(mode):
    native, sync = native_and_sync(3, mode)
    other = EasthavenVectorEnv(1, autoreset_mode="SameStep")
    for name in ("observation", "action", "single_observation", "single_action"):
        assert getattr(native, f"{name}_space") == getattr(sync, f"{name}_space")
    assert native.metadata["autoreset_mode"] is native.autoreset_mode is mode
    assert other.autoreset_mode is AutoresetMode.SAME_STEP


def test_masks_and_observations_after_autoresets_equal_the_referees():
    env, rng = (
        gym.make_vec(ENV, 4, autoreset_mode="SameStep", reveal=True),
        np.random.default_rng(0),
    )
    obs, info = env.reset(seed=0)
    referees, episodes = [referee_for(decode(row), Rules(), False) for row in obs], 0
    for _ in range(150):
        actions = sample_actions(info["action_mask"], rng)
        obs, _, terminated, _, info = env.step(actions)
        for lane, referee in enumerate(referees):
            referee.play(action_to_text(actions[lane]))
            assert terminated[lane] == referee.over
            if referee.over:
                assert info["final_obs"][lane].tolist() == expected_observation(referee, True)
                referee = referees[lane] = referee_for(decode(obs[lane]), Rules(), False)
                episodes += 1
            assert moves_in(info["action_mask"][lane]) == referee.legal_moves()
            assert obs[lane].tolist() == expected_observation(referee, True)
    assert episodes > 4


def test_long_histories_of_neighbouring_games_stay_apart():
    env, games = EasthavenVectorEnv(3), [Game(ROOMY, allow_repeats=False) for _ in range(3)]
    for actions, info in wander(env, 140):
        for game, action, mask in zip(games, actions, info["action_mask"], strict=True):
            game.play(action)
            assert moves_in(mask) == set(game.legal_moves())


def test_ctrl_c_just_after_the_kernel_leaves_room_for_the_next_step(monkeypatch):
    env, kernel = EasthavenVectorEnv(1), lanes.step_lanes
    line = [actions for actions, _ in wander(EasthavenVectorEnv(1), 70)]

    def interrupted(states, settings, listed, histories, *rest):
        assert states["remembered"].max() < len(histories)
        kernel(states, settings, listed, histories, *rest)
        raise KeyboardInterrupt

    env.reset(options={"position": ROOMY})
    monkeypatch.setattr(lanes, "step_lanes", interrupted)
    for actions in line:
        with pytest.raises(KeyboardInterrupt):
            env.step(actions)


def test_shared_deals_are_dealt_out_in_turn():
    env = EasthavenVectorEnv(
        3, deals="10-16", share_deals=True, max_episode_steps=1, autoreset_mode="SameStep"
    )
    rounds = [
        env.reset()[0],
        env.step([DEAL] * 3)[0],
        env.step([DEAL] * 3)[0],
        env.reset(seed=0)[0],
    ]
    deals = [10, 11, 12, 13, 14, 15, 16, 10, 11, 10, 11, 12]
    assert np.array_equal(np.concatenate(rounds), [Game(deal).observation() for deal in deals])


@pytest.mark.parametrize(("arguments", "cuts"), [({}, [499]), ({"max_episode_steps": -1}, [])])
def test_the_step_limit(arguments, cuts):
    env = gym.make_vec(ENV, 1, **arguments)
    env.reset(seed=0)
    assert [step for step in range(600) if env.step([0])[3][0]] == cuts


def test_episode_statistics_survive_a_partial_reset():
    env = gym.wrappers.vector.RecordEpisodeStatistics(
        EasthavenVectorEnv(2, autoreset_mode="Disabled")
    )
    env.reset(seed=0)
    env.step([DEAL, DEAL])
    env.reset(options={"reset_mask": np.array([True, False])})
    assert env.episode_lengths.tolist() == [0, 1]


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_results_are_never_reused_and_cannot_change_the_games(mode):
    env, twin = (EasthavenVectorEnv(4, autoreset_mode=mode, max_episode_steps=9) for _ in range(2))
    rng, kept = np.random.default_rng(0), []
    scribble_on(twin.reset(seed=0))
    result = env.reset(seed=0)
    for _ in range(100):
        kept.append((result, copy.deepcopy(result)))
        actions = sample_actions(env.action_masks(), rng)
        result, other = env.step(actions), twin.step(actions)
        assert_same(other, result)
        scribble_on([other, twin.action_masks(), actions])
    for pair in kept:
        assert_same(*pair)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_plays_on_like_the_original(clone):
    env, rng = gym.make_vec(ENV, 1024, num_threads=2), np.random.default_rng(0)
    env.reset(seed=0)
    env.step(sample_actions(env.action_masks(), rng))
    twin = clone(env)
    for _ in range(40):
        actions = sample_actions(env.action_masks(), rng)
        assert_same(twin.step(actions), env.step(actions))


def test_actions_of_any_integer_type_and_layout():
    env = EasthavenVectorEnv(2)
    forms = [DEAL, DEAL], np.full(2, DEAL, ">u2"), np.broadcast_to(DEAL, 2), np.full(4, DEAL)[::2]
    env.reset(seed=0)
    assert [len(decode(env.step(form)[0][1]).stock) for form in forms] == [24, 17, 10, 3]


BAD_CALLS = [
    (lambda e: e.step([DEAL, 418]), "action in env 1 must be from 0 to 417, not 418"),
    (lambda e: e.step([DEAL, -1]), "from 0 to 417"),
    (lambda e: e.step(np.array([DEAL, 2**63 + DEAL], np.uint64)), "from 0 to 417"),
    (lambda e: e.step([DEAL, 0]), "AC>1 is masked in env 1"),
    (lambda e: e.step([DEAL]), "shape"),
    (lambda e: e.step(DEAL), "shape"),
    (lambda e: e.step([[DEAL], [DEAL]]), "shape"),
    (lambda e: e.step([[DEAL], DEAL]), "array"),
    (lambda e: e.step([416.0, 416.0]), "whole numbers"),
    (lambda e: e.step([True, True]), "whole numbers"),
    (lambda e: e.step([DEAL, None]), "whole numbers"),
    (lambda e: e.reset(seed=[1]), "2 entries"),
    (lambda e: e.reset(seed=[1, -1]), "seed"),
    (lambda e: e.reset(seed="12"), "seed"),
    (lambda e: e.reset(seed=b"12"), "seed"),
    (lambda e: e.reset(seed={1, 2}), "seed"),
    (lambda e: e.reset(seed=iter([1, 2])), "seed"),
    (lambda e: e.reset(seed=1, options={"deal": "x"}), "not a deal"),
    (lambda e: e.reset(options={"reset_mask": np.ones(2, int)}), "reset_mask"),
    (lambda e: e.reset(options={"reset_mask": np.ones(3, bool)}), "reset_mask"),
    (lambda e: e.reset(options={"reset_mask": [[True], True]}), "reset_mask"),
]


@pytest.mark.parametrize(("call", "cause"), BAD_CALLS)
def test_bad_input_names_its_cause_and_changes_no_game(call, cause):
    env, twin = (EasthavenVectorEnv(2, on_illegal="raise") for _ in range(2))
    assert_same(env.reset(seed=0), twin.reset(seed=0))
    with pytest.raises(EasthavenError, match=cause):
        call(env)
    assert_same(env.step([DEAL, DEAL]), twin.step([DEAL, DEAL]))
    assert_same(env.reset(), twin.reset())


def test_reset_is_needed_first_and_after_an_ending_without_autoreset():
    env = EasthavenVectorEnv(2, autoreset_mode="Disabled", max_episode_steps=1)
    partial = {"reset_mask": np.array([True, False])}
    for call in (lambda: env.step([0, 0]), env.action_masks, lambda: env.reset(options=partial)):
        with pytest.raises(gym.error.ResetNeeded):
            call()
    env.reset(seed=0)
    env.step([0, 0])
    env.reset(options=partial)
    with pytest.raises(gym.error.ResetNeeded, match="env 1"):
        env.step([0, 0])


def test_the_action_after_an_ending_is_ignored_even_when_masked_ones_raise():
    env = EasthavenVectorEnv(1, on_illegal="raise", deals=[ONE_FROM_WINNING, 3])
    env.reset()
    env.step([text_to_action("KS>F")])
    assert np.array_equal(env.step([0])[0][0], Game(3).observation())


@pytest.mark.parametrize(
    "arguments",
    [
        {"num_envs": 0},
        {"num_envs": 2.0},
        {"autoreset_mode": "sometimes"},
        {"max_episode_steps": 0},
        {"num_threads": 0},
        {"share_deals": "yes"},
    ],
)
def test_bad_arguments(arguments):
    with pytest.raises(EasthavenError, match=next(iter(arguments))):
        EasthavenVectorEnv(**arguments)


@pytest.fixture
def memory():
    """`() -> (bytes held, peak)`, with every kernel loaded beforehand."""
    list(wander(EasthavenVectorEnv(1), 1))
    sample_actions(np.ones(418), np.random.default_rng(0))
    tracemalloc.start()
    yield tracemalloc.get_traced_memory
    tracemalloc.stop()


@pytest.mark.parametrize("size", [2**20 + 1, 10**12, 10**100])
def test_an_absurd_num_envs_is_refused_before_anything_is_allocated(memory, size):
    with pytest.raises(EasthavenError, match="num_envs"):
        EasthavenVectorEnv(size)
    assert memory()[1] < 200_000


def test_a_game_takes_at_most_8_kb_even_at_the_step_limit(memory):
    line = list(wander(EasthavenVectorEnv(1), MAX_EPISODE_STEPS))
    assert not any(info["illegal_action"][0] for _, info in line)
    before = memory()[0]
    env = EasthavenVectorEnv(256)
    env.reset(options={"position": ROOMY})
    for actions, _ in line:
        truncated = env.step(actions * 256)[3].all()
    assert truncated and memory()[0] - before <= 256 * 8000


def test_memory_does_not_grow(memory):
    env, rng = EasthavenVectorEnv(64, autoreset_mode="SameStep"), np.random.default_rng(0)
    env.reset(seed=0)
    held = []
    for _ in range(2):
        for _ in range(1000):
            env.step(sample_actions(env.action_masks(), rng))
        held.append(memory()[0])
    assert held[1] - held[0] < 8000


STEADY = """
import resource
from easthaven_env.vector import EasthavenVectorEnv

env = EasthavenVectorEnv(1024)
env.reset(seed=0)
for step in range(110):
    if step == 10:
        before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    kept = env.step([416] * 1024)
print(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before)
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="the allocator is not glibc's")
def test_steps_reuse_the_pages_of_earlier_outputs():
    assert int(run_python("-c", STEADY)) < 1000
