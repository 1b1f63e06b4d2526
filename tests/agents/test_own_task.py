"""Whatever was trained knows its task, and every agent knows what it is made of."""

import json

import pytest

pytest.importorskip("sb3_contrib")

from sb3_contrib import MaskablePPO
from stable_baselines3.common.vec_env import VecNormalize

from easthaven_agents import load
from easthaven_agents.torch_network import TorchNetwork
from easthaven_agents.training.policy import CardPolicy
from easthaven_agents.training.run import Trainer
from easthaven_agents.training.settings import Settings
from easthaven_agents.training.torch_policy import TorchPolicy
from easthaven_env import EasthavenError, evaluate
from easthaven_env.evaluation.identity import identity
from easthaven_env.sb3 import EasthavenVecEnv
from runs_helpers import SMALL

GAME = {"rules": "kings", "level": 2, "reveal": True, "allow_repeats": True}
USUAL = {"rules": "standard", "level": 5, "reveal": False, "allow_repeats": False}


def played(policy, **named):
    report = evaluate(policy, "0-1", max_episode_steps=2, **named)
    return {key: getattr(report, key) for key in GAME} | {"rules": report.rules.name}


def model_of(**game):
    env = EasthavenVecEnv(4, **game)
    return MaskablePPO("MlpPolicy", env, n_steps=4, batch_size=16, policy_kwargs={"net_arch": [4]})


def reloaded(model, folder):
    model.save(folder / "model.zip")
    return load(folder / "model.zip", trust_pickle=True)


def test_a_run_is_scored_on_its_own_task_however_it_is_loaded(tmp_path):
    trainer = Trainer(Settings(steps=1, network="torch", **GAME, **SMALL))
    trainer.checkpoint().save(tmp_path / "checkpoint.npz")
    networks = TorchNetwork.load(tmp_path), trainer.model.policy.network
    agents = trainer.agent(), load(tmp_path), load(trainer.model), reloaded(trainer.model, tmp_path)
    for policy in *agents, *(network.act for network in networks):
        assert played(policy) == GAME
    assert played(load(tmp_path), level=3) == GAME | {"level": 3}


def test_mixed_rules_and_built_in_agents_leave_the_choice_open(tmp_path):
    trainer = Trainer(Settings(steps=1, rules="mixed", **SMALL))
    trainer.update()
    for policy in trainer.agent(), load(trainer.model), reloaded(trainer.model, tmp_path):
        assert policy.task == {"level": 5, "reveal": False, "allow_repeats": False}
    assert load("network").task == {} and played(load("open")) == USUAL | {"reveal": True}


def test_a_model_of_an_earlier_release_is_known_by_its_last_observations(tmp_path):
    model = model_of(rules="strict", reveal=True).learn(16)
    del model.observation_space.easthaven_task
    assert reloaded(model, tmp_path).task == {"rules": "strict", "reveal": True}


def test_a_model_that_trained_on_in_another_env_has_that_task(tmp_path):
    model_of(level=1, reveal=True).save(tmp_path / "first.zip")
    model = MaskablePPO.load(tmp_path / "first.zip", EasthavenVecEnv(4, rules="kings")).learn(16)
    assert played(load(model)) == played(reloaded(model, tmp_path)) == USUAL | {"rules": "kings"}


def test_identities_differ_just_where_results_can():
    def of(*names):
        return {json.dumps(identity(load(name))) for name in names}

    for name in "greedy", "planner", "network", "open", "solver":
        assert len(of(name, f"{name},seed=1")) == 1
    for name in "random", "foundation", "expert", "network,sample=true":
        assert len(of(name, f"{name},seed=1")) == 2
    for name in "planner", "expert", "open", "solver":
        assert len(of(name, f"{name},budget=2")) == 2
    assert len(of("random", "foundation", "greedy", "network", "network,sample=true")) == 5


def test_an_identity_follows_the_weights():
    trainer = Trainer(Settings(steps=1000, **SMALL))
    live, before = load(trainer.model), identity(trainer.agent())
    live_before = identity(live)
    assert identity(trainer.agent()) == before
    trainer.update()
    assert identity(trainer.agent()) != before and identity(live) != live_before


@pytest.mark.parametrize("network", [CardPolicy, TorchPolicy])
def test_our_networks_refuse_normalised_observations(network):
    model = MaskablePPO(network, VecNormalize(EasthavenVecEnv(4)), n_steps=4, batch_size=16)
    with pytest.raises(EasthavenError, match="observations"):
        model.learn(16)
