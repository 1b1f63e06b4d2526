"""Two minutes of training on two cores: `easthaven train` against stock MaskablePPO."""

import time
from typing import Any

from easthaven_experiments.formatting import Table, rate
from easthaven_experiments.studies import Parts
from easthaven_experiments.studies.learning import score_model, train_and_score

MINUTES = 2


def _stock(jobs: int) -> dict[str, Any]:
    from sb3_contrib import MaskablePPO
    from stable_baselines3.common.env_util import make_vec_env

    from easthaven_agents.training.trainer import training_seed

    env = make_vec_env("easthaven_env:Easthaven-v0", n_envs=8)
    model = MaskablePPO("MlpPolicy", env, seed=0, device="cpu")
    env.seed(training_seed(0, 0))
    deadline = time.monotonic() + 60 * MINUTES
    return score_model(model.learn(10**9, callback=lambda *_: time.monotonic() < deadline))


PARTS: Parts = {
    "easthaven train": lambda jobs: train_and_score(minutes=MINUTES),
    "stock MlpPolicy on make_vec_env": _stock,
}


def tables(results: dict[str, Any]) -> dict[str, Table]:
    rows = [
        [name, f"{run['trained_steps']:,}", rate(run), f"{run['foundation_cards']:.1f}"]
        for name, run in results.items()
    ]
    return {"training": (["Trainer", "Steps", "Wins (95% interval)", "Foundation cards"], rows)}
