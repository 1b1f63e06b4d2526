"""Learning curves on a short budget, each a small change from the defaults."""

from functools import partial
from typing import Any

from easthaven_agents.methods.curves import methods_figure
from easthaven_agents.methods.results import differences, method_result
from easthaven_agents.training.curves import Curves
from easthaven_env._plumbing import figures
from easthaven_experiments.formatting import Table
from easthaven_experiments.method_tables import differences_table, methods_table
from easthaven_experiments.studies import Parts
from easthaven_experiments.studies.learning import HELD_OUT, played, train_and_score

STEPS = 350_000
SEEDS = (0, 1, 2)
VARIANTS: dict[str, dict[str, Any]] = {
    "default": {},
    "flat MLP": {"network": "mlp", "learning_rate": 0.002},
    "sparse reward": {"reward": "sparse"},
    "repeats allowed": {"allow_repeats": True},
    "no time pressure": {"step_cost": 0.0, "gamma": 1.0},
}


def _run(settings: dict[str, Any], jobs: int) -> dict[str, Any]:
    return train_and_score(HELD_OUT, steps=STEPS, threads=jobs, **settings)


PARTS: Parts = {
    f"{variant}/{seed}": partial(_run, changes | {"seed": seed})
    for seed in SEEDS
    for variant, changes in VARIANTS.items()
}


def _runs(results: dict[str, Any]) -> dict[str, list[dict[str, Any]]]:
    return {variant: [results[f"{variant}/{seed}"] for seed in SEEDS] for variant in VARIANTS}


def tables(results: dict[str, Any]) -> dict[str, Table]:
    methods = {variant: list(map(played, runs)) for variant, runs in _runs(results).items()}
    means = [method_result(variant, seeds) for variant, seeds in methods.items()]
    from_default = [found for found in differences(methods) if found.second == "default"]
    return {
        "ablations": methods_table(means, results["default/0"]["games"]),
        "ablation-differences": differences_table(from_default),
    }


def picture(results: dict[str, Any]) -> bytes:
    methods = {
        variant: [Curves(run["curve"]) for run in runs] for variant, runs in _runs(results).items()
    }
    return figures.picture(methods_figure(methods))
