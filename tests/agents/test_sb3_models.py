"""Models saved by Stable-Baselines3 and sb3-contrib, as agents."""

import base64
import json
import pickle
import zipfile
from pathlib import Path

import gymnasium
import numpy as np
import pytest

from easthaven_agents import load
from easthaven_env import ENV_ID, EasthavenError, Game, action_to_text, evaluate
from easthaven_env.evaluation.policies import begin_games
from easthaven_env.wrappers import DictMask

contrib = pytest.importorskip("sb3_contrib")
sb3 = pytest.importorskip("stable_baselines3")

SMALL = {"net_arch": [8]}
ALGORITHMS = {
    "MaskablePPO": (contrib.MaskablePPO, "MlpPolicy", SMALL),
    "PPO": (sb3.PPO, "MlpPolicy", SMALL),
    "A2C": (sb3.A2C, "MlpPolicy", SMALL),
    "TRPO": (contrib.TRPO, "MlpPolicy", SMALL),
    "DQN": (sb3.DQN, "MlpPolicy", SMALL),
    "QRDQN": (contrib.QRDQN, "MlpPolicy", SMALL | {"n_quantiles": 3}),
    "RecurrentPPO": (contrib.RecurrentPPO, "MlpLstmPolicy", SMALL | {"lstm_hidden_size": 8}),
    "Dict": (contrib.MaskablePPO, "MultiInputPolicy", SMALL),
}


def saved(name, folder, env=None):
    algorithm, policy, options = ALGORITHMS[name]
    env = env or gymnasium.make(ENV_ID)
    env = DictMask(env, "rllib") if name == "Dict" else env
    buffer = {"buffer_size": 8} if "DQN" in name else {"n_steps": 128}
    model = algorithm(policy, env, policy_kwargs=dict(options), seed=0, device="cpu", **buffer)
    model.save(folder / "model.zip")
    return model, folder / "model.zip"


@pytest.mark.parametrize("name", ALGORITHMS)
def test_a_saved_model_chooses_as_its_own_predict_does(name, tmp_path):
    model, path = saved(name, tmp_path)
    policy, game, state = load(path, trust_pickle=True), Game(1), None
    begin_games(policy, 1)
    for move in ["deal"] * 5:
        obs, masks = game.observation()[None], game.action_mask()[None]
        given = {"action_masks": masks} if isinstance(model, contrib.MaskablePPO) else {}
        seen = {"observations": obs, "action_mask": masks} if name == "Dict" else obs
        wanted, state = model.predict(seen, state, deterministic=True, **given)
        assert policy(obs, masks).tolist() == wanted.tolist()
        game.play(move)
    masked = evaluate(load(path, trust_pickle=True, mask=True), "0-2", max_episode_steps=12)
    assert masked.illegal_moves == 0


def test_a_recurrent_model_keeps_each_games_memory(tmp_path):
    _, path = saved("RecurrentPPO", tmp_path)
    policy = load(path, trust_pickle=True, mask=True)
    together = evaluate(policy, "0-4", max_episode_steps=30).rows
    assert evaluate(policy, "0-4", max_episode_steps=30, batch_size=1).rows == together

    with pytest.raises(EasthavenError, match="needs begin_games"):
        load(path, trust_pickle=True)(Game(1).observation()[None], Game(1).action_mask()[None])

    def forgetful(observations, masks):
        policy.begin_games(len(masks))
        return policy(observations, masks)

    assert evaluate(forgetful, "0-4", max_episode_steps=30).rows != together


def test_the_commands_take_a_model_only_on_trust(run, tmp_path):
    model, _ = saved("MaskablePPO", tmp_path)
    game = Game(2_000_000)
    first, _ = model.predict(game.observation(), None, None, True, game.action_mask())
    assert f"last move: {action_to_text(first)}" in run("watch", "model.zip", "--trust-pickle")
    summary = run("evaluate", "model.zip", "--deals", "0-1", "--trust-pickle", "--json")
    assert json.loads(summary)["reports"][0]["illegal_moves"] == 0
    for words in (["watch"], ["evaluate"], ["play", "--text", "--save", "s.json", "--agent"]):
        assert "can run any code" in run(*words, "model.zip", fails=True)
    assert "did you mean model.zip" in run("watch", "model", fails=True)
    saved("PPO", tmp_path)
    assert "mask=true" in run("watch", "model.zip", "--trust-pickle", fails=True)


class Marker:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_nothing_is_unpickled_without_trust(tmp_path):
    pickled = base64.b64encode(pickle.dumps(Marker(tmp_path / "ran"))).decode()
    with zipfile.ZipFile(path := tmp_path / "model.zip", "w") as archive:
        archive.writestr("data", json.dumps({"policy_class": {":serialized:": pickled}}))
        archive.writestr("policy.pth", "")
    for name in (path, f"{path},trust_pickle=true"):
        with pytest.raises(EasthavenError, match="--trust-pickle"):
            load(name)
    assert not (tmp_path / "ran").exists()
    with pytest.raises(EasthavenError, match="damaged"):
        load(path, trust_pickle=True)
    assert (tmp_path / "ran").exists()


def test_a_model_that_expects_other_observations_is_refused(tmp_path):
    from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

    def refusal(env, steps=0):
        model, path = saved("A2C", tmp_path, env)
        model.learn(steps).save(path)
        with pytest.raises(EasthavenError) as caught:
            load(path, trust_pickle=True)
        return str(caught.value)

    floats = gymnasium.wrappers.DtypeObservation(gymnasium.make(ENV_ID), np.float32)
    assert "not made for Easthaven-v0" in refusal(gymnasium.make("CartPole-v1"))
    assert "as they are" in refusal(gymnasium.wrappers.RescaleObservation(floats, 0, 1))
    assert "VecNormalize" in refusal(VecNormalize(DummyVecEnv([lambda: gymnasium.make(ENV_ID)])), 1)
