import csv
from functools import partial

import gymnasium
import pytest
from gymnasium.wrappers import DtypeObservation

pytest.importorskip("torch")

from sb3_contrib import ARS, QRDQN, TRPO, MaskablePPO, RecurrentPPO
from stable_baselines3 import A2C, DQN, PPO
from stable_baselines3.common.logger import configure
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecNormalize

from easthaven_agents import load
from easthaven_agents.training.callback import HeldOutCallback
from easthaven_env import ENV_ID, EasthavenError, evaluate
from easthaven_env.sb3 import EasthavenVecEnv

DEALS = "2000000-2000019"
TINY = {"policy_kwargs": {"net_arch": [8]}, "seed": 0, "device": "cpu"}


def maskable(env=None):
    env = env or EasthavenVecEnv(4, deals="train")
    return MaskablePPO("MlpPolicy", env, n_steps=8, batch_size=8, n_epochs=1, **TINY)


def test_it_logs_the_rate_with_its_interval_and_keeps_the_best_model(tmp_path):
    model, saved = maskable(), {}
    model.set_logger(configure(str(tmp_path), ["csv"]))
    players = iter(["random", "random", "greedy", "random"])  # The first is its trial.

    def player(model):
        saved[model.num_timesteps] = model.policy.parameters_to_vector()
        return load(next(players))

    callback = HeldOutCallback(64, DEALS, best_path=tmp_path / "best.zip", policy=player)
    model.learn(192, callback=callback)
    greedy = evaluate(load("greedy"), DEALS)
    assert [(row["steps"], row["wins"]) for row in callback.history] == [
        (64, 0), (128, greedy.wins), (192, 0),
    ]  # fmt: skip
    assert callback.best is callback.history[1]
    best = MaskablePPO.load(tmp_path / "best.zip").policy.parameters_to_vector()
    assert (best == saved[128]).all() and (best != saved[192]).any()
    rows = csv.DictReader((tmp_path / "progress.csv").read_text().splitlines())
    logged = [row for row in rows if row["held_out/win_rate"]][1]
    figures = [float(logged[f"held_out/{name}"]) for name in ("win_rate", "low", "high")]
    assert figures == [greedy.win_rate, *greedy.interval]


def test_training_goes_as_it_would_without_it():
    callback = HeldOutCallback(1, DEALS, max_episode_steps=5)
    first, second = (
        maskable().learn(96, c).policy.parameters_to_vector() for c in (callback, None)
    )
    assert len(callback.history) == 3 and (first == second).all()


@pytest.mark.parametrize(
    "make",
    [
        lambda env: maskable(VecNormalize(env)),
        lambda env: PPO("MlpPolicy", env, n_steps=8, batch_size=8, n_epochs=1, **TINY),
        lambda env: A2C("MlpPolicy", env, **TINY),
        lambda env: TRPO("MlpPolicy", env, n_steps=8, batch_size=8, **TINY),
        lambda env: DQN("MlpPolicy", env, buffer_size=64, learning_starts=4, **TINY),
        lambda env: QRDQN("MlpPolicy", env, buffer_size=64, **TINY),
        lambda env: RecurrentPPO("MlpLstmPolicy", env, n_steps=8, n_epochs=1, batch_size=8, **TINY),
        lambda env: ARS("LinearPolicy", env, n_delta=1, seed=0, device="cpu"),
    ],
    ids="normalised PPO A2C TRPO DQN QRDQN RecurrentPPO ARS".split(),  # noqa: SIM905
)
def test_it_scores_any_model(tmp_path, make):
    model = make(EasthavenVecEnv(1, deals="train", max_episode_steps=6))
    callback = HeldOutCallback(8, "0-2", max_episode_steps=4, best_path=tmp_path / "best.zip")
    model.learn(16, callback)
    assert callback.history[-1]["steps"] == model.num_timesteps
    assert (callback.history[-1]["illegal_moves"] == 0) == isinstance(model, MaskablePPO)
    assert type(model).load(tmp_path / "best.zip").num_timesteps == callback.best["steps"]
    assert (tmp_path / "best.vecnormalize.pkl").exists() == isinstance(model.env, VecNormalize)


@pytest.mark.parametrize("make", [EasthavenVecEnv, lambda **given: gymnasium.make(ENV_ID, **given)])
def test_it_plays_the_training_envs_game(make):
    callback = HeldOutCallback(deals="0-1", max_episode_steps=2)
    callback.init_callback(model := maskable(make(rules="kings", reveal=True, allow_repeats=True)))
    model.set_logger(configure(None, []))
    report = callback.score()
    assert (report.rules.name, report.reveal, report.allow_repeats) == ("kings", True, True)


def test_a_model_that_cannot_be_played_is_refused_before_it_trains():
    model = maskable(VecFrameStack(EasthavenVecEnv(4), 2))
    with pytest.raises(EasthavenError, match="write a policy"):
        model.learn(32, HeldOutCallback())
    assert model.num_timesteps == 0


@pytest.mark.parametrize(
    "given",
    [{"every": 0}, {"deals": "train"}, {"rules": "vegas"}, {"reveal": 1}, {"best_path": "best"},
     {"best_path": f"{__file__}/best.zip"}, {"policy": "greedy"}],
    ids=lambda given: next(iter(given)),
)  # fmt: skip
def test_bad_arguments_are_refused_at_once(given):
    with pytest.raises(EasthavenError):
        HeldOutCallback(**given)


@pytest.mark.parametrize(
    ("game", "deals", "level"),
    [
        ({"level": 1, "deals": "train"}, DEALS, 1),
        ({"deals": "level1:train"}, DEALS, 1),
        ({"deals": "level1:train, level3:train"}, DEALS, 3),
        ({"level": 1, "deals": "train"}, f"level5:{DEALS}", 5),
    ],
)
def test_it_scores_at_the_level_of_the_training_env(game, deals, level):
    callback = HeldOutCallback(64, deals, max_episode_steps=2)
    maskable(EasthavenVecEnv(2, **game)).learn(16, callback=callback)
    assert callback.score().level == level


def test_it_follows_a_model_to_another_task_and_starts_a_new_best_there():
    callback = HeldOutCallback(64, DEALS, policy=lambda model: load("greedy"))
    model = maskable(EasthavenVecEnv(2, level=1)).learn(16, callback)
    kings = [gymnasium.make(ENV_ID, rules="kings") for _ in range(2)]
    model.set_env(DummyVecEnv([partial(DtypeObservation, env, "uint8") for env in kings]))
    model.learn(16, callback)
    assert callback.best["wins"] == evaluate(load("greedy"), DEALS, "kings").wins
    assert callback.best["wins"] < callback.history[0]["wins"]
