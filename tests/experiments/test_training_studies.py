import json

import pytest

pytest.importorskip("torch")

from easthaven_experiments.studies import learning, training
from runs_helpers import SMALL


def test_the_training_study_gives_the_mean_of_seeds_limited_by_time(monkeypatch):
    def small(deals, **settings):
        return learning.train_and_score(deals, start="ppo", learning_rate=0, **SMALL, **settings)

    for name, value in {"SECONDS": 0.02, "DEALS": "0-19", "train_and_score": small}.items():
        monkeypatch.setattr(training, name, value)
    result = json.loads(json.dumps(training.PARTS["easthaven train"](1)))
    assert [run["settings"]["seed"] for run in result["seeds"]] == [0, 1, 2]
    for run in result["seeds"]:
        assert learning.played(run).outcomes.sum() == run["wins"] > 0
        assert result["win_rate"] == pytest.approx(run["win_rate"])
        assert run["trained_seconds"] > run["scoring_seconds"] > 0
