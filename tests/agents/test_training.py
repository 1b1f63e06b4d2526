import csv
import errno
import json
import os
import signal
import subprocess

import numpy as np
import pytest

torch = pytest.importorskip("torch")

from sb3_contrib import MaskablePPO

from easthaven_agents import load
from easthaven_agents.checkpoint import Checkpoint
from easthaven_agents.expert import load_value_weights
from easthaven_agents.training import run as runs
from easthaven_agents.training.policy import CardPolicy
from easthaven_agents.training.settings import Settings
from easthaven_agents.training.trainer import Trainer, training_seed
from easthaven_agents.training.value import ValueSettings, play_round, train_value
from easthaven_env import EasthavenError, EasthavenVectorEnv, evaluate
from easthaven_env.game.observation import read_tables
from easthaven_env.sb3 import EasthavenVecEnv
from helpers import mixed_actions
from tabletop import COMMAND, PATIENCE, running, wait_for

SMALL = {"num_envs": 16, "rollout_steps": 8, "batch_size": 64}
SMALL_WORDS = [word for item in SMALL.items() for word in ("--set", "{}={}".format(*item))]


def midgames(**arguments):
    env, rng = EasthavenVectorEnv(64, **arguments), np.random.default_rng(0)
    obs, _ = env.reset(seed=0)
    for _ in range(45):
        obs = env.step(mixed_actions(obs, env.action_masks(), rng))[0]
    return obs, env.action_masks()


@pytest.mark.parametrize("changes", [{}, {"reveal": True}, {"network": "mlp"}], ids=str)
def test_the_agent_without_torch_computes_what_the_model_does(tmp_path, changes):
    trainer = runs.train(tmp_path, Settings(steps=512, **SMALL, **changes))
    assert type(trainer.model) is MaskablePPO
    obs, masks = midgames(reveal=trainer.settings.reveal)
    logits = load(tmp_path).logits(obs, read_tables(obs), masks.view(np.uint8))
    with torch.no_grad():
        theirs = trainer.model.policy.get_distribution(torch.tensor(obs), masks).distribution.probs
    assert np.allclose(torch.tensor(logits).softmax(1), theirs, atol=1e-5)
    assert np.ptp(logits[masks]) > 0.01


def test_the_compiled_value_is_torchs():
    from easthaven_agents.kernels.network import VALUE_SHAPES
    from easthaven_agents.training.network import CardNetwork

    weights, network = load_value_weights(), CardNetwork(VALUE_SHAPES)
    network.load_state_dict({name: torch.tensor(weights[name][0]) for name in VALUE_SHAPES})
    # With no decay an exit's target is the next exit's chance.
    exits, targets, _ = play_round(0, 1, 1000, weights, True, 0.0)
    with torch.no_grad():
        chances = network.value(network.encode(exits)).sigmoid().flatten()
    assert len(exits) > 5 and np.allclose(targets[:-1], chances[1:], atol=1e-4)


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


def test_a_run_repeats_exactly_and_fills_its_folder(run, tmp_path):
    threads = torch.get_num_threads()
    for name in "ab":
        printed = json.loads(
            run("train", "--out", name, "--steps", 1024, "--seed", 5, "--json", *SMALL_WORDS)
        )
    assert printed["steps"] == 1024 and torch.get_num_threads() == threads
    first, second = (Checkpoint.load(tmp_path / name).arrays for name in "ab")
    assert all(np.array_equal(first[name], second[name]) for name in first)
    record = json.loads((tmp_path / "a/settings.json").read_text())
    assert record["settings"]["seed"] == 5 and record["versions"]["torch"] == torch.__version__
    rows = list(csv.DictReader((tmp_path / "a/metrics.csv").read_text().splitlines()))
    assert [int(row["steps"]) for row in rows] == list(range(128, 1025, 128))
    assert (tmp_path / "a/curve.png").read_bytes().startswith(b"\x89PNG")
    assert (
        json.loads(run("evaluate", "a", "--deals", "0-9", "--json"))["reports"][0]["illegal_moves"]
        == 0
    )


def test_a_run_is_never_overwritten_unasked(run, tmp_path):
    words = "train", "--out", "a", "--steps", 128, *SMALL_WORDS
    run(*words)
    (tmp_path / "a/notes.txt").write_text("mine")
    before = (tmp_path / "a/checkpoint.npz").read_bytes()
    assert "--overwrite" in run(*words, "--seed", 1, fails=True)
    assert (tmp_path / "a/checkpoint.npz").read_bytes() == before
    run(*words, "--seed", 1, "--overwrite")
    assert Checkpoint.load(tmp_path / "a").header["settings"]["seed"] == 1
    assert (tmp_path / "a/notes.txt").read_text() == "mine"


def test_a_checkpoint_restores_weights_optimiser_and_metrics(tmp_path):
    trainer = runs.train(tmp_path, Settings(steps=256, **SMALL))
    saved = Checkpoint.load(tmp_path)
    restored = Trainer.restore(saved, trainer.settings).checkpoint()
    assert restored.header.items() <= saved.header.items()
    assert restored.arrays.keys() == saved.arrays.keys() > {"adam.exp_avg.network.card_facts"}
    assert all(np.array_equal(restored.arrays[name], array) for name, array in saved.arrays.items())
    assert [row["steps"] for row in runs.resume(tmp_path, steps=512).metrics] == [
        128,
        256,
        384,
        512,
    ]


def test_a_full_disk_keeps_the_last_checkpoint(tmp_path, monkeypatch):
    trainer = runs.train(tmp_path, Settings(steps=128, **SMALL))
    before = {file: file.read_bytes() for file in tmp_path.iterdir() if file.is_file()}
    trainer.update()

    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(EasthavenError, match="No space left"):
        trainer.checkpoint().save(tmp_path / "checkpoint.npz")
    assert {file: file.read_bytes() for file in tmp_path.iterdir() if file.is_file()} == before


def test_resuming_a_complete_run_says_so(run):
    assert "Trained" in run("train", "--out", "a", "--steps", 128, *SMALL_WORDS)
    assert "already complete" in run("train", "--out", "a", "--resume")
    assert "Trained" in run("train", "--out", "a", "--resume", "--steps", 1024)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_run_resumes(tmp_path, stop):
    command = [*COMMAND, "train", "--out", tmp_path, "--minutes", "30", *SMALL_WORDS]
    with running(command, stderr=subprocess.PIPE, text=True) as process:
        wait_for((tmp_path / "curve.png").exists, "the first checkpoint")
        with pytest.raises(EasthavenError, match="another run"):
            runs.resume(tmp_path)
        process.send_signal(stop)
        assert "Traceback" not in process.communicate(timeout=PATIENCE)[1]
    assert process.returncode != 0
    steps = Checkpoint.load(tmp_path).header["steps"] + 128
    assert runs.resume(tmp_path, steps=steps).model.num_timesteps == steps


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--minutes", "nan"], "minutes"),
        (["--steps", "0"], "steps"),
        (["--rules", "vegas"], "vegas"),
        (["--set", "colour=red"], "unknown setting"),
        (["--set", "gamma=2"], "gamma"),
        (["--set", "batch_size=7"], "divide"),
        (["--resume"], "--out"),
        (["--resume", "--out", "nowhere"], "no checkpoint"),
    ],
)
def test_bad_settings_leave_no_folder(run, tmp_path, words, cause):
    assert cause in run("train", *words, fails=True)
    assert not any(tmp_path.iterdir())


def test_training_never_starts_from_deals_that_people_evaluate_on():
    assert min(training_seed(seed, steps) for seed in range(50) for steps in (0, 8192)) >= 2**62


def test_value_training_makes_weights_that_the_expert_plays_with(tmp_path):
    settings = ValueSettings(
        games=48, planner_games=24, round_games=24, batches_per_round=2, memory=500
    )
    train_value(settings).save(tmp_path / "value.npz")
    agent = load(tmp_path / "value.npz", budget=0.01)
    assert agent.name == "expert" and evaluate(agent, "0-3").illegal_moves == 0
