"""docs/search.md, and the search and curriculum examples."""

import re

import numpy as np
import pytest

import easthaven_agents
from easthaven_env import Games, evaluate
from helpers import ROOT


@pytest.fixture(autouse=True)
def examples(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples")


def test_the_page_runs():
    page, names = (ROOT / "docs" / "search.md").read_text(encoding="utf-8"), {}
    for example in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(example, names)
    targets = names["policy_targets"]
    assert np.allclose(targets.sum(axis=1), 1) and not targets[~names["masks"]].any()
    assert np.array_equal(names["obs"], Games("0-255").observations())


def test_the_search_example_keeps_to_its_masks_whatever_its_batch():
    from search import Rollouts

    guide = easthaven_agents.load("greedy")
    search, options = Rollouts(guide, worlds=3, stock=31), {"deals": "0-2", "max_episode_steps": 25}
    together, alone = (evaluate(search, batch_size=size, **options) for size in (3, 1))
    assert together.rows == alone.rows != evaluate(guide, **options).rows
    assert together.illegal_moves == 0


def test_the_curriculum_example_trains_at_each_level_in_turn(monkeypatch):
    pytest.importorskip("sb3_contrib")
    import curriculum

    stocks = []

    class Watched(curriculum.EasthavenVecEnv):
        def step_wait(self):
            obs, rewards, dones, infos = super().step_wait()
            stocks.extend(obs[dones, 434].tolist())
            return obs, rewards, dones, infos

    monkeypatch.setattr(curriculum, "EasthavenVecEnv", Watched)
    assert curriculum.train([1, 3], 8192, 0, "0-1").level == 5
    assert stocks == sorted(stocks) and set(stocks) == {3, 17}
