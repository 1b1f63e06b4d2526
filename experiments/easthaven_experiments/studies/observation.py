"""Which features of a card a flat network needs."""

from functools import partial
from typing import Any

from easthaven_env import CARD_FEATURES, OBSERVATION_SIZE, views
from easthaven_experiments.formatting import Table, rate
from easthaven_experiments.studies import Parts
from easthaven_experiments.studies.learning import score_model

STEPS = 1_000_000
VARIANTS = ("place and height only", "as shipped", "plus one-hot columns")


def _features(variant: str, obs: Any) -> Any:
    import torch

    cards, counts = views(obs).cards, obs[:, 52 * len(CARD_FEATURES) :]
    if variant == "place and height only":
        cards = cards[:, :, :2]
    elif variant == "plus one-hot columns":
        cards = torch.cat([cards, cards[:, :, :1] == torch.arange(1, 8)], dim=2)
    return torch.cat([cards.flatten(1), counts], dim=1)


def _run(variant: str, jobs: int) -> dict[str, Any]:
    import torch
    from sb3_contrib import MaskablePPO
    from stable_baselines3.common.torch_layers import BaseFeaturesExtractor

    from easthaven_agents.training.optimizer import OwnState
    from easthaven_agents.training.trainer import training_seed
    from easthaven_env.sb3 import EasthavenVecEnv

    width = _features(variant, torch.zeros(1, OBSERVATION_SIZE)).shape[1]

    class Extractor(BaseFeaturesExtractor):
        def __init__(self, space: Any) -> None:
            super().__init__(space, width)

        def forward(self, obs: Any) -> Any:
            return _features(variant, obs)

    env = EasthavenVecEnv(256, full_infos=False)
    options = {"features_extractor_class": Extractor, "net_arch": [128, 128]}
    model = MaskablePPO(
        "MlpPolicy", env, 1e-3, 32, 512, 1, policy_kwargs=options, seed=0, device="cpu"
    )
    env.seed(training_seed(0, 0))
    with OwnState().in_force():
        return score_model(model.learn(STEPS)) | {"inputs": width}


PARTS: Parts = {variant: partial(_run, variant) for variant in VARIANTS}


def tables(results: dict[str, Any]) -> dict[str, Table]:
    rows = [
        [variant, str(run["inputs"]), f"{run['foundation_cards']:.1f}", rate(run)]
        for variant, run in results.items()
    ]
    return {
        "observation": (
            ["Card features", "Inputs", "Foundation cards", "Wins (95% interval)"],
            rows,
        )
    }
