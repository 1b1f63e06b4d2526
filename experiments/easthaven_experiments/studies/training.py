"""100 seconds of training on two cores: `easthaven train` against stock MaskablePPO."""

import time
from statistics import fmean
from typing import Any

from easthaven_agents.methods.results import method_result
from easthaven_experiments.formatting import Table, rate
from easthaven_experiments.studies import Parts
from easthaven_experiments.studies.learning import played, score_model, train_and_score

SECONDS = 100
SEEDS = (0, 1, 2)
DEALS = "validation"


def _ours(jobs: int) -> dict[str, Any]:
    runs = [train_and_score(DEALS, minutes=SECONDS / 60, threads=2, seed=n) for n in SEEDS]
    result = method_result("", [played(run) for run in runs])
    return {
        "win_rate": result.win_rate,
        "interval": result.interval,
        "foundation_cards": fmean(run["foundation_cards"] for run in runs),
        "trained_steps": round(fmean(run["trained_steps"] for run in runs)),
        "seeds": runs,
    }


def _stock(jobs: int) -> dict[str, Any]:
    from sb3_contrib import MaskablePPO
    from stable_baselines3.common.env_util import make_vec_env

    env = make_vec_env("easthaven_env:Easthaven-v0", n_envs=8, env_kwargs={"deals": "train"})
    model = MaskablePPO("MlpPolicy", env, seed=0, device="cpu")
    deadline = time.monotonic() + SECONDS
    model.learn(10**9, callback=lambda *_: time.monotonic() < deadline)
    return score_model(model, DEALS)


PARTS: Parts = {"easthaven train": _ours, "default MlpPolicy on make_vec_env": _stock}


def tables(results: dict[str, Any]) -> dict[str, Table]:
    rows = [
        [name, f"{run['trained_steps']:,}", rate(run), f"{run['foundation_cards']:.1f}"]
        for name, run in results.items()
    ]
    return {"training": (["Trainer", "Steps", "Wins (95% interval)", "Foundation cards"], rows)}
