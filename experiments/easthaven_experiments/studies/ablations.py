"""Learning curves on a short budget, each a small change from the defaults."""

from functools import partial
from typing import Any

from easthaven_experiments.formatting import Table, rate
from easthaven_experiments.studies import Parts
from easthaven_experiments.studies.learning import HELD_OUT, train_and_score

STEPS = 1_000_000
SEEDS = (0, 1, 2)
VARIANTS: dict[str, dict[str, Any]] = {
    "default": {},
    "flat MLP": {"network": "mlp", "learning_rate": 0.002},
    "sparse reward": {"reward": "sparse"},
    "sparse, no step cost": {"reward": "sparse", "step_cost": 0.0},
    "repeats allowed": {"allow_repeats": True},
    "cards revealed": {"reveal": True},
    "no time pressure": {"step_cost": 0.0, "gamma": 1.0},
}


def _run(settings: dict[str, Any], jobs: int) -> dict[str, Any]:
    return train_and_score(HELD_OUT, steps=STEPS, **settings)


PARTS: Parts = {
    f"{variant}/{seed}": partial(_run, changes | {"seed": seed})
    for seed in SEEDS
    for variant, changes in VARIANTS.items()
}


def runs_of(results: dict[str, Any], variant: str) -> list[dict[str, Any]]:
    return [results[f"{variant}/{seed}"] for seed in SEEDS]


def tables(results: dict[str, Any]) -> dict[str, Table]:
    rows = []
    for variant in VARIANTS:
        runs = runs_of(results, variant)
        cards = sum(run["foundation_cards"] for run in runs) / len(runs)
        cut = sum(run["truncations"] for run in runs) / sum(run["games"] for run in runs)
        rows.append([variant, *map(rate, runs), f"{cards:.1f}", f"{cut:.1%}"])
    seeds = [f"Seed {seed}" for seed in SEEDS]
    return {"ablations": (["Variant", *seeds, "Foundation cards", "Truncated"], rows)}
