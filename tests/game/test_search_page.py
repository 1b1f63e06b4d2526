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


def test_the_curriculum_example_goes_on_with_the_deals_that_it_lost():
    contrib = pytest.importorskip("sb3_contrib")
    from curriculum import ReplayLosses
    from easthaven_env.sb3 import EasthavenVecEnv

    env = EasthavenVecEnv(4, deals="train", report_deal=True, max_episode_steps=5)
    callback = ReplayLosses(switch_at=40)
    contrib.MaskablePPO("MlpPolicy", env, n_steps=16, n_epochs=1).learn(64, callback)
    assert env.deals == tuple(callback.weights) and len(env.deals) == 8
    assert env.deal_weights.tolist() == list(callback.weights.values())
