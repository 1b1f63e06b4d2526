"""Short runs with Adam, each a small change from the same settings."""

from functools import partial
from typing import Any

from easthaven_agents.methods.results import method_result
from easthaven_experiments.formatting import Table, columns
from easthaven_experiments.method_tables import methods_table
from easthaven_experiments.studies import Parts
from easthaven_experiments.studies.learning import ADAM, HELD_OUT, played, train_and_score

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
    f"{variant}/{seed}": partial(_run, ADAM | changes | {"seed": seed})
    for seed in SEEDS
    for variant, changes in VARIANTS.items()
}


def _runs(results: dict[str, Any]) -> dict[str, list[dict[str, Any]]]:
    return {variant: [results[f"{variant}/{seed}"] for seed in SEEDS] for variant in VARIANTS}


def tables(results: dict[str, Any]) -> dict[str, Table]:
    methods = {variant: list(map(played, runs)) for variant, runs in _runs(results).items()}
    means = [method_result(variant, seeds) for variant, seeds in methods.items()]
    table = methods_table(means, results["default/0"]["games"])
    return {"ablations": columns(table, "Mean wins (95% interval)", "Truncated")}
