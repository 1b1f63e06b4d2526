"""The recipe for the shipped weights, at a tiny scale."""

from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("sb3_contrib")

from easthaven_agents import load
from easthaven_agents.checkpoint import SHIPPED, Checkpoint
from easthaven_agents.core.network import load_value_weights
from easthaven_agents.core.playouts import mark
from easthaven_agents.players.network import NetworkAgent
from easthaven_agents.training import recipe
from easthaven_agents.training.recipe import TeachingSettings, teach
from easthaven_agents.training.settings import resolved
from easthaven_env import RESIGN, Games, evaluate
from easthaven_env.game.observation import read_tables

FILES = "value.npz", "network.npz"


@pytest.fixture
def small_stages(monkeypatch):
    """Two stages of each phase."""
    whole = recipe.phases

    def halved(*arguments):
        value, taught, network = whole(*arguments)
        network.train.args[0].__dict__.update(num_envs=16, batch_size=64)
        return [phase._replace(stage=-(-phase.work // 2)) for phase in (value, taught, network)]

    monkeypatch.setattr(recipe, "phases", halved)


def test_a_recipe_that_was_killed_at_every_stage_gives_the_same_weights(run, small_stages):
    printed = run("train-baselines", "--out", "whole", "--scale", 0.0001, "--seed", 3)
    assert printed.count("stage 2 of 2") == 3 and "evaluate whole/value.npz" in printed

    for kills in range(7):
        announced = []

        def kill_at_the_second(stage, announced=announced):
            announced.append(stage)
            if len(announced) == 2:
                raise KeyboardInterrupt

        try:
            recipe.follow_recipe(Path("broken"), 3, 0.0001, kill_at_the_second)
        except KeyboardInterrupt:
            continue
        assert kills == 5
        break
    for name in FILES:
        whole, broken = (Checkpoint.load(f"{folder}/{name}") for folder in ("whole", "broken"))
        assert all(key.startswith("network.") for key in whole.arrays)
        assert all(np.array_equal(whole.arrays[key], broken.arrays[key]) for key in whole.arrays)
        assert whole.header["command"] == "easthaven train-baselines --seed 3 --scale 0.0001"
        assert whole.header["seed"] == 3 and "commit" in whole.header
    assert evaluate(load("whole/network.npz"), "0-3").illegal_moves == 0
    assert "stage" not in run("train-baselines", "--out", "whole", "--scale", 0.0001, "--seed", 3)
    assert "--seed 3" in run("train-baselines", "--out", "whole", "--scale", 0.0001, fails=True)


def test_a_lesson_names_the_searchs_move_and_what_another_costs():
    games, expert = Games("level1:0-63"), load("expert", budget=0.001)
    games.step(np.full(64, 416))
    games = games[~games.over]
    obs, masks = games.observations(), games.masks().view(np.uint8)
    best = expert(obs, masks)

    def lessons(played):
        return mark(read_tables(obs), masks, played, load_value_weights(), 2000)

    agreed, resigned = lessons(best), lessons(np.full(len(games), RESIGN))
    assert np.array_equal(agreed["best"], best) and not agreed["regret"].any()
    assert np.array_equal(resigned["regret"], resigned["chance"]) and agreed["chance"].mean() > 0.5


def test_a_little_teaching_wins_games():
    settings = TeachingSettings(12_800, num_envs=128, batch_size=256, learning_rate=0.01)
    taught = teach(settings, SHIPPED / "value.npz")
    assert evaluate(NetworkAgent(path=taught), "0-199").win_rate > 0.1


@pytest.mark.parametrize("name", FILES)
def test_a_shipped_file_is_the_recipes(name, tmp_path):
    shipped = Checkpoint.load(SHIPPED / name)
    header, (phase,) = shipped.header, [p for p in recipe.phases(tmp_path, 0, 1) if p.name in name]
    assert sorted(path.name for path in SHIPPED.iterdir()) == sorted(FILES)
    assert header["command"] == "easthaven train-baselines --seed 0 --scale 1"
    assert len(header["commit"]) == 40 and len(header["stage_commits"]) == phase.stages
    assert all(key.startswith("network.") for key in shipped.arrays)
    settings = phase.train.args[0]
    wanted = resolved(settings) if name == "network.npz" else settings
    assert type(settings)(**header["settings"]) == wanted
