"""Attributes, seeds, specs and saved state, as Gymnasium's users expect them."""

import copy
import pickle
import threading

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import AutoresetMode

from easthaven_env import (
    DEAL,
    RESIGN,
    EasthavenEnv,
    EasthavenError,
    EasthavenVectorEnv,
    Game,
    Games,
    IllegalMoveError,
    Rules,
    sample_actions,
)
from easthaven_env.engine import lanes
from helpers import ENV, ROOMY, assert_same, wander


def play(env, steps, seed=0):
    rng = np.random.default_rng(seed)
    return [copy.deepcopy(env.step(sample_actions(env.action_masks(), rng))) for _ in range(steps)]


FIXED = {"rules": "kings", "allow_repeats": True, "reveal": True, "report_deal": True}
FIXED_IN_BATCHES = {"num_envs": 3, "num_threads": 2, "copy": False, "autoreset_mode": "Disabled"}


@pytest.mark.parametrize(
    ("make", "fixed"),
    [(EasthavenEnv, {"max_episode_steps": 5}), (EasthavenVectorEnv, FIXED_IN_BATCHES)],
)
def test_fixed_arguments_are_refused_by_name(make, fixed):
    env = make()
    for name, value in (FIXED | fixed).items():
        with pytest.raises(EasthavenError, match=f"{name} is fixed"):
            setattr(env, name, value)
    env.rules = "standard"
    assert (env.rules, env.allow_repeats, env.reveal) == (Rules(), False, False)


def test_the_other_arguments_can_be_assigned():
    env = gym.make(ENV)
    env.reset(seed=0)
    for name, value in {
        "reward": {"step": 3},
        "on_illegal": "raise",
        "render_mode": "ansi",
    }.items():
        env.unwrapped.set_wrapper_attr(name, value)
        with pytest.raises(EasthavenError):
            env.unwrapped.set_wrapper_attr(name, "nonsense")
        assert env.get_wrapper_attr(name) == value
    assert env.step(DEAL)[1] == 3 and "stock" in env.render()
    with pytest.raises(IllegalMoveError):
        env.step(0)
    env.unwrapped.deals = [8]
    assert_same(env.reset()[0], Game(8).observation())

    envs = EasthavenVectorEnv(1, max_episode_steps=1)
    envs.max_episode_steps = 40
    assert not any(info["illegal_action"][0] for _, info in wander(envs, 39))
    assert envs.step([0])[3][0]


def test_call_and_attributes_equal_sync_vector_envs():
    envs = [
        gym.make_vec(ENV, 3, mode, render_mode="ansi", share_deals=False) for mode in (None, "sync")
    ]
    calls = [
        lambda e: e.reset(seed=4),
        lambda e: e.call("action_masks"),
        lambda e: e.call("position", reveal=True),
        lambda e: e.call("render"),
        lambda e: e.call("get_wrapper_attr", "rules"),
        lambda e: e.set_attr("label", ["a", "b", "c"]),
        lambda e: e.get_attr("label"),
        lambda e: e.set_attr("reward", {"step": 2}),
        lambda e: e.step(np.full(3, DEAL)),
        lambda e: e.call("reset", seed=9),
        lambda e: e.call("set_deals", "5-6"),
        lambda e: e.get_attr("deals"),
        lambda e: e.reset(),
    ]
    for call in calls:
        assert_same(*map(call, envs))


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda e: e.set_attr("deals", [1, 2]), "share one deals.*set_deals"),
        (lambda e: e.set_attr("deals", [1, 2, 3]), "2 entries.*set_deals"),
        (lambda e: e.set_attr("reveal", True), "reveal is fixed"),
        (lambda e: e.set_attr("observation_space", None), "observation_space is fixed"),
        (lambda e: e.set_attr("autoreset_mode", "Disabled"), "autoreset_mode is fixed"),
        (lambda e: e.set_attr("np_random", np.random.default_rng()), "seed the batch"),
        (lambda e: e.call("step", DEAL), "the batch's own step"),
        (lambda e: setattr(e, "np_random", 5), "default_rng"),
    ],
)
def test_what_a_batch_cannot_do_names_the_way_that_works(call, cause):
    with pytest.raises(EasthavenError, match=cause):
        call(EasthavenVectorEnv(2))


@pytest.mark.parametrize("deals", [None, "train"])
@pytest.mark.parametrize("make", [gym.make, lambda id, **given: gym.make_vec(id, 2, **given)])
def test_an_assigned_generator_decides_the_deals_until_the_next_seed(make, deals):
    def openings(seed, generator_seed):
        env = make(ENV, deals=deals)
        env.reset(seed=seed)
        env.np_random = np.random.default_rng(generator_seed)
        return [env.reset(seed=seed)[0].tobytes() for seed in (None, None, 3, None)]

    first, second, other = openings(0, 5), openings(1, 5), openings(0, 6)
    assert first == second and first[0] != first[1] != other[1] and first[2:] == other[2:]


def test_an_unseeded_env_can_be_repeated_from_its_np_random_seed():
    env, twin = EasthavenEnv(), EasthavenEnv()
    assert_same([env.reset(), env.reset()], [twin.reset(seed=env.np_random_seed), twin.reset()])


@pytest.mark.parametrize("seed", [2**64 - 2, np.random.SeedSequence(2**127 + 5).entropy])
def test_seeds_past_64_bits(seed):
    native, sync = (gym.make_vec(ENV, 4, mode) for mode in (None, "sync"))
    obs, _ = result = native.reset(seed=seed)
    assert_same(result, sync.reset(seed=seed))
    assert native.np_random_seed == seed and len(np.unique(obs, axis=0)) == 4
    assert not np.array_equal(obs[3], Game((seed + 3) % 2**64).observation())


LAYOUT = Game(3).position(reveal=True)
ARGUMENTS = [
    {"rules": Rules(kings_only=True), "reveal": np.True_, "allow_repeats": np.False_},
    {"deals": range(3, 9), "reward": {"step": np.float32(-0.5), "win": 2}},
    {"deals": ROOMY},
    {"deals": [np.int64(4), "pysol:2", ROOMY, {"position": ROOMY}]},
    {"deals": {"layout": {"columns": LAYOUT.columns, "stock": LAYOUT.stock}}},
    {"deals": np.arange(3), "deal_order": "random", "deal_weights": np.array([1, 0, 2.0])},
    {"deals": "train", "report_deal": True, "on_illegal": "raise", "max_episode_steps": 3},
]


@pytest.mark.parametrize("arguments", ARGUMENTS)
def test_a_single_envs_spec_survives_json(arguments):
    env = gym.make(ENV, **arguments)
    again = gym.make(EnvSpec.from_json(env.spec.to_json()))
    for seed in (0, None, None):
        assert_same(again.reset(seed=seed), env.reset(seed=seed))
        action = env.unwrapped.action_masks().argmax()
        assert_same(again.step(action), env.step(action))


@pytest.mark.parametrize(
    ("mode", "arguments"),
    [
        *((None, arguments) for arguments in ARGUMENTS),
        (None, {"autoreset_mode": AutoresetMode.SAME_STEP, "max_episode_steps": np.int64(3)}),
        (None, {"deals": {7}, "share_deals": True, "num_threads": np.int8(2), "copy": np.False_}),
        ("sync", {"rules": Rules(kings_only=True), "deals": [ROOMY, 4]}),
    ],
)
def test_a_vector_envs_spec_survives_json(mode, arguments):
    env = gym.make_vec(ENV, np.int64(2) if mode is None else 2, mode, **arguments)
    again = gym.make_vec(EnvSpec.from_json(env.spec.to_json()))
    assert_same(again.reset(seed=0), env.reset(seed=0))
    for _ in range(8):
        actions = np.argmax(env.call("action_masks"), axis=1)
        assert_same(again.step(actions), env.step(actions))


def test_no_step_limit_given_means_500():
    assert gym.make_vec(ENV, max_episode_steps=None).max_episode_steps == 500


def test_a_second_thread_is_refused_while_the_first_is_inside(monkeypatch):
    env, kernel, refusals = EasthavenVectorEnv(1), lanes.step_lanes, []
    env.reset(seed=0)
    state = env.get_state()

    def intrude():
        calls = env.reset, env.get_state, lambda: env.step([DEAL]), lambda: env.set_state(state)
        for call in (*calls, lambda: env.set_deals(1)):
            try:
                call()
            except EasthavenError as error:
                refusals.append(str(error))

    def interrupted(*arguments):
        thread = threading.Thread(target=intrude)
        thread.start()
        thread.join()
        return kernel(*arguments)

    monkeypatch.setattr(lanes, "step_lanes", interrupted)
    assert env.step([DEAL])[0][0, 434] == 24
    assert len(refusals) == 5 and all("another thread" in text for text in refusals)


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_without_copies_the_results_are_the_same(mode):
    env, twin = (EasthavenVectorEnv(5, autoreset_mode=mode, copy=on) for on in (False, True))
    assert_same(env.reset(seed=0), twin.reset(seed=0))
    assert_same(play(env, 60), play(twin, 60))
    env = pickle.loads(pickle.dumps(env))
    assert_same(play(env, 60), play(twin, 60))
    first, second = env.step([DEAL] * 5), env.step([DEAL] * 5)
    assert [np.shares_memory(first[i], second[i]) for i in range(4)] == [True, False, False, False]
    with pytest.raises(ValueError, match="read-only"):
        first[0][:] = 0


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
@pytest.mark.parametrize(
    "arguments", [{}, {"deals": "train"}, {"deals": [ROOMY, "pysol:1-6"], "share_deals": True}]
)
def test_play_goes_on_from_a_state_exactly_as_it_would_have(mode, arguments):
    arguments |= {"autoreset_mode": mode, "max_episode_steps": 12, "report_deal": True}
    env, fresh = (EasthavenVectorEnv(6, **arguments) for _ in range(2))
    env.reset(seed=0)
    last = play(env, 25 if mode == "NextStep" else 30)[-1]
    state = env.get_state()
    later = play(env, 60, seed=1)
    for target, games in ((env, state), (fresh, pickle.loads(pickle.dumps(state[:])))):
        obs, info = target.set_state(games)
        assert_same([obs, info["action_mask"]], [last[0], last[4]["action_mask"]])
        assert_same(play(target, 60, seed=1), later)


def test_a_long_history_fits_an_env_with_a_short_limit():
    env, short = EasthavenVectorEnv(2), EasthavenVectorEnv(2, max_episode_steps=3)
    list(wander(env, 90))
    short.set_state(env.get_state())
    ours, theirs = play(short, 1)[0], play(env, 1)[0]
    assert_same(ours[4], theirs[4])
    assert ours[3].all()


def test_copies_of_one_game_do_not_share_their_later_deals():
    env = EasthavenVectorEnv(4, autoreset_mode="SameStep", max_episode_steps=1, report_deal=True)
    env.reset(seed=7)
    for games, deal in ((env.get_state()[[1] * 4], 8), (Games([5] * 4), 5)):
        env.set_state(games)
        first, second = (env.step([DEAL] * 4)[4]["final_info"]["deal"] for _ in range(2))
        assert set(first) == {deal} and len(set(second)) == 4
    env.set_state(env.get_state().redraw(0))
    assert set(env.step([DEAL] * 4)[4]["final_info"]["deal"]) == {None}


def test_the_env_decides_what_a_state_shows():
    for reveal in (False, True):
        obs, _ = EasthavenVectorEnv(1, reveal=reveal).set_state(Games(3, reveal=not reveal))
        assert_same(obs[0], Game(3).observation(reveal))


def resigned():
    games = Games([0, ROOMY])
    games.step([DEAL, RESIGN])
    return games


@pytest.mark.parametrize(
    ("state", "cause"),
    [
        (lambda: Games("0-2"), "hold 2 games, not 3"),
        (lambda: Games("0-1", "kings"), "kings, not standard"),
        (lambda: Games("0-1", allow_repeats=True), "allow_repeats"),
        (lambda: [Game(0), Game(1)], "expected a Games"),
        (resigned, "game 1 of the state has ended"),
    ],
)
def test_a_state_that_does_not_fit_changes_no_game(state, cause):
    env, twin = (EasthavenVectorEnv(2, autoreset_mode="SameStep") for _ in range(2))
    assert_same(env.reset(seed=5), twin.reset(seed=5))
    with pytest.raises(EasthavenError, match=cause):
        env.set_state(state())
    assert_same(play(env, 40), play(twin, 40))


@pytest.mark.parametrize("when", ["in the class", "before", "after"])
@pytest.mark.parametrize("base", [EasthavenEnv, EasthavenVectorEnv])
def test_a_subclass_behaves_as_its_class_does(base, when):
    class Costly(base):
        if when == "in the class":
            reward, deals = {"step": -1}, [8]

        def __init__(self):
            if when == "before":
                self.reward, self.deals = {"step": -1}, [8]
            super().__init__()
            if when == "after":
                self.reward, self.deals = {"step": -1}, [8]

    env, action = Costly(), DEAL if base is EasthavenEnv else [DEAL]
    assert_same(env.reset()[0].ravel(), Game(8).observation())
    assert (env.reward, env.step(action)[1]) == ({"step": -1}, -1)
    with pytest.raises(EasthavenError, match="reveal is fixed"):
        env.reveal = True
    with pytest.raises(TypeError):
        env.reward["step"] = 5


def test_the_space_that_a_model_is_saved_with_holds_the_task():
    env = EasthavenVectorEnv(2, rules="kings", reveal=True, deals="level1:train, level2:train")
    task = {"rules": "kings", "level": 2, "reveal": True, "allow_repeats": False}
    assert pickle.loads(pickle.dumps(env.single_observation_space)).easthaven_task == task
    env.set_deals("level4:0-9")
    assert env.single_observation_space.easthaven_task == task | {"level": 4}
