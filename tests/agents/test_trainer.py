# ruff: noqa: E402
import json
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace

import numpy as np
import pytest

torch = pytest.importorskip("torch")

from sb3_contrib import MaskablePPO

import runs_helpers
from easthaven_agents import load
from easthaven_agents.checkpoint import SHIPPED, Checkpoint
from easthaven_agents.core.expert import ExpertAgent
from easthaven_agents.core.network import (
    POLICY_SHAPES,
    VALUE_SHAPES,
    load_value_weights,
    stored_weights,
)
from easthaven_agents.core.passes import CardPass
from easthaven_agents.core.playouts import OTHER_CARDS, SAME_CARDS, self_play
from easthaven_agents.training.games import TrainingGames
from easthaven_agents.training.optimizer import Soap
from easthaven_agents.training.policy import CardNetwork, CardPolicy
from easthaven_agents.training.recipe import ValueSettings, play_round, train_value
from easthaven_agents.training.settings import Settings
from easthaven_agents.training.trainer import Trainer
from easthaven_env import PRESETS, EasthavenError, EasthavenVectorEnv, Rules, evaluate, views
from easthaven_env._util.workers import in_halves
from easthaven_env.game.observation import read_tables
from easthaven_env.sb3 import EasthavenVecEnv
from helpers import mixed_actions
from runs_helpers import logits_of

SMALL = runs_helpers.SMALL | {"steps": 512}


def midgames(**arguments):
    env, rng = EasthavenVectorEnv(64, **arguments), np.random.default_rng(0)
    obs, _ = env.reset(seed=0)
    for _ in range(45):
        obs = env.step(mixed_actions(obs, env.action_masks(), rng))[0]
    return obs, env.action_masks()


def trained(**changes):
    trainer = Trainer(Settings(**SMALL | changes))
    while trainer.share_done < 1:
        trainer.update()
        trainer.record()
    return trainer


def same_arrays(first, second):
    return first.keys() == second.keys() and all(np.array_equal(first[n], second[n]) for n in first)


@pytest.mark.parametrize("changes", [{}, {"reveal": True}, {"network": "mlp"}], ids=str)
def test_the_agent_without_torch_computes_what_the_model_does(changes):
    trainer = trained(**changes)
    assert type(trainer.model) is MaskablePPO
    obs, masks = midgames(reveal=trainer.settings.reveal)
    logits = logits_of(trainer.agent(), obs, masks)
    with torch.no_grad():
        theirs = trainer.model.policy.get_distribution(torch.tensor(obs), masks).distribution.probs
    assert np.allclose(torch.tensor(logits).softmax(1), theirs, atol=1e-5)
    assert np.ptp(logits[masks]) > 0.01


def test_the_compiled_gradients_are_the_slopes_of_the_outputs():
    torch.manual_seed(0)
    network, (obs, masks) = CardNetwork(POLICY_SHAPES), midgames()
    for weight in network.values():
        weight.data += 0.05 * torch.randn_like(weight)
    masks[:3] = True  # So that blocks are of a game each.

    for rows in slice(0, 5), slice(3, None):

        def output(rows=rows):
            values, actions, logits = network.run(read_tables(obs[rows]), masks[rows].view("u1"))
            return values.double().square().sum() + logits[actions >= 0].double().sin().sum()

        network.zero_grad()
        output().backward()
        with torch.no_grad():
            for name, weight in network.items():
                step = 0.002 * weight.grad / weight.grad.norm()
                weight += step
                above = output()
                weight -= 2 * step
                slope = (above - output()) / 0.004
                weight += step
                assert slope == pytest.approx(weight.grad.norm().item(), rel=0.02), name


def test_a_pass_keeps_its_layers_while_later_passes_come_and_go():
    weights = stored_weights(Checkpoint.load(SHIPPED / "network.npz"), POLICY_SHAPES)
    obs, masks = midgames()
    first = CardPass(weights, read_tables(obs[:32]), masks[:32], keep=True)
    slopes = np.ones_like(first.values), np.ones_like(first.logits) * (first.actions >= 0)
    before = first.gradients(*slopes)
    for _ in range(3):
        CardPass(weights, read_tables(obs[32:]), masks[32:], keep=True)
    assert same_arrays(first.gradients(*slopes), before)


def test_the_value_that_a_search_sees_is_the_one_that_is_trained():
    weights, network = load_value_weights(), CardNetwork(VALUE_SHAPES)
    network.load_state_dict({name: torch.tensor(weights[name][0]) for name in network})
    choices = play_round(0, 1, 1000, weights, 0.0)
    with torch.no_grad():
        chances = network.run(choices["exits"][:, 0].copy())[0].sigmoid()
    # With no decay an exit's target is the next exit's chance.
    assert len(choices) > 5 and np.allclose(choices["chances"][:-1, 0], chances[1:], atol=1e-4)


def test_luck_cancels_between_siblings_that_are_shown_the_same_cards():
    choices = play_round(0, 120, 1000, load_value_weights(), 0.5)
    gaps = np.diff(choices["chances"])[:, 0]
    same, other = (gaps[choices["sibling"] == kind] for kind in (SAME_CARDS, OTHER_CARDS))
    assert len(same) > len(other) > 50 and 0 < same.std() < other.std() / 2


def test_the_card_policy_agrees_with_itself_and_works_in_stock_maskable_ppo(tmp_path):
    model = MaskablePPO(CardPolicy, EasthavenVecEnv(8), n_steps=8, seed=0).learn(128)
    obs, masks = midgames()
    with torch.no_grad():
        actions, values, log_probs = model.policy(torch.tensor(obs), action_masks=masks)
        again = model.policy.evaluate_actions(
            torch.tensor(obs), actions, torch.tensor(masks).float()
        )
        dense = model.policy.get_distribution(torch.tensor(obs), masks)
    assert masks[np.arange(64), actions].all()
    for ours, theirs in zip(again, (values, dense.log_prob(actions), dense.entropy()), strict=True):
        assert torch.allclose(ours, theirs, atol=1e-5)
    assert torch.allclose(again[1], log_probs)
    model.save(tmp_path / "model")
    first, second = (
        m.predict(obs, action_masks=masks, deterministic=True)[0]
        for m in (model, MaskablePPO.load(tmp_path / "model"))
    )
    assert np.array_equal(first, second)


def test_actions_are_drawn_with_the_policys_chances():
    policy, (obs, masks) = Trainer(Settings(**SMALL)).model.policy, midgames()
    policy.network["score_out"].data *= 50
    row = [masks.sum(axis=1).argmax()] * 4000
    with torch.no_grad():
        drawn = policy(torch.tensor(obs[row]), action_masks=masks[row])[0]
        chances = policy.get_distribution(obs[row[:1]], masks[row[:1]]).distribution.probs[0]
    assert 0.1 < chances.max() < 0.9
    assert np.allclose(np.bincount(drawn, minlength=418) / 4000, chances, atol=0.03)


@pytest.mark.parametrize("export", [torch.jit.trace, torch.export.export])
def test_tracing_the_card_policy_is_refused(export):
    policy, (obs, _) = Trainer(Settings(**SMALL)).model.policy, midgames()
    with warnings.catch_warnings(action="ignore"), pytest.raises(EasthavenError, match="traced"):
        export(policy, (torch.tensor(obs),))


def test_a_run_does_not_depend_on_its_threads():
    wide = {"steps": 4096, "num_envs": 256, "batch_size": 512}
    one, two = (trained(threads=threads, **wide).checkpoint().arrays for threads in (1, 2))
    assert same_arrays(one, two)


@pytest.mark.parametrize("optimizer", ["adam", "soap"])
def test_a_checkpoint_is_a_copy_that_restores_weights_optimiser_and_metrics(optimizer):
    trainer = trained(optimizer=optimizer)
    saved = trainer.checkpoint()
    restored = Trainer.restore(saved, trainer.settings).checkpoint()
    assert any(name.startswith(optimizer) for name in saved.arrays)
    trainer.settings = replace(trainer.settings, steps=1024)
    trainer.update()
    trainer.record()
    assert restored.header == saved.header and same_arrays(restored.arrays, saved.arrays)
    assert not same_arrays(trainer.checkpoint().arrays, saved.arrays)


def test_the_defaults_suit_each_network_and_every_rollout_that_earlier_ones_did():
    cards, flat = Settings(steps=1, num_envs=48), Settings(steps=1, network="mlp")
    trainer = Trainer(cards)
    assert isinstance(trainer.model.policy.optimizer, Soap) and trainer.model.batch_size == 512
    assert (cards.learning_rate, flat.learning_rate) == (0.007, 0.005)
    lengths = {"steps": 10**6}, {"steps": 10**7, "minutes": 0.5}, {"steps": 10**7}, {"minutes": 2}
    sizes = [(s.num_envs, s.batch_size) for s in (Settings(**length) for length in lengths)]
    assert sizes == [(256, 1024)] * 2 + [(512, 2048)] * 2
    assert isinstance(
        Trainer(replace(cards, network="mlp")).model.policy.optimizer, torch.optim.Adam
    )
    assert Settings.stored({"steps": 1}).optimizer == "adam"
    stored = trainer.checkpoint().header["settings"]
    assert (stored["optimizer"], stored["batch_size"]) == ("soap", 512)


def test_a_trainers_model_can_be_saved_as_stable_baselines3_does(tmp_path):
    trainer = trained()
    trainer.model.save(tmp_path / "model.zip")
    saved = load(tmp_path / "model.zip", trust_pickle=True)
    assert evaluate(saved, "0-3").rows == evaluate(trainer.agent(), "0-3").rows


def test_soap_is_refused_for_other_networks():
    with pytest.raises(EasthavenError, match="cards network only"):
        Settings(optimizer="soap", network="mlp", **SMALL)


def test_a_run_starts_from_given_weights_of_its_own_kind():
    trainer = Trainer(Settings(start="network", rules="kings", **SMALL))
    assert evaluate(trainer.agent(), "0-9").rows == evaluate(load("network"), "0-9", "kings").rows
    with pytest.raises(EasthavenError, match="'value' network"):
        Trainer(Settings(start=SHIPPED / "value.npz", **SMALL))


def test_settings_take_numpy_numbers_and_long_seeds_and_stay_json():
    settings = Settings(np.int64(9), np.float32(1), 2**100, reveal=np.True_, reward={"win": 2})
    assert Settings.from_dict(json.loads(json.dumps(asdict(settings)))) == settings
    assert Trainer(settings).share_done == 0


def test_mixed_games_use_every_preset():
    obs = TrainingGames(Settings(rules="mixed", **SMALL)).reset()
    assert {Rules(*map(bool, row)) for row in views(obs).rules} == set(PRESETS.values())


def test_value_training_plays_the_games_asked_for_and_makes_weights_for_the_expert(
    tmp_path, monkeypatch
):
    rounds = []

    def counted(tables, weights, work):
        rounds.append((len(tables), weights is None))
        return self_play(tables, weights, work)

    monkeypatch.setattr("easthaven_agents.training.recipe.self_play", counted)
    settings = ValueSettings(
        games=50, planner_games=24, round_games=24, batches_per_round=2, memory=500
    )
    train_value(settings).save(tmp_path / "value.npz")
    assert sum(games for games, _ in rounds) == 50
    assert sum(games for games, by_planner in rounds if by_planner) == 24
    agent = load(tmp_path / "value.npz", budget=0.01)
    assert isinstance(agent, ExpertAgent) and evaluate(agent, "0-3").illegal_moves == 0


def test_runs_in_two_threads_are_those_of_each_alone_and_leave_the_process_as_it_was():
    def weights(seed):
        return trained(seed=seed, steps=1024, num_envs=64).checkpoint().arrays

    def state():
        legacy = np.random.get_state()[1].tolist()  # noqa: NPY002
        return legacy, torch.get_rng_state().tolist(), torch.get_num_threads()

    before = state()
    with ThreadPoolExecutor(2) as pool:
        together = list(pool.map(weights, [1, 2]))
    assert all(map(same_arrays, together, map(weights, [1, 2])))
    assert state() == before
    assert all(in_halves(lambda half, rows: sys.float_info.min / 2 > 0, 64, threads=2))


def test_a_device_that_is_counted_but_unusable_is_refused(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(EasthavenError, match="cuda but cannot use it"):
        Trainer(Settings(device="cuda", network="torch", **SMALL))
