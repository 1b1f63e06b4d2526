"""What the training studies share: short runs, scored on validation deals."""

import tempfile
from dataclasses import asdict
from typing import Any

import numpy as np

import easthaven_agents
from easthaven_agents.methods.results import Played
from easthaven_agents.players.sb3 import ModelPolicy
from easthaven_env import evaluate
from easthaven_experiments.studies import pack_wins, unpack_wins

HELD_OUT = "2000000-2001999"
# For studies that set networks side by side, since only `cards` can use SOAP.
ADAM: dict[str, Any] = {"optimizer": "adam", "batch_size": 512, "gae_lambda": 0.92}


def train_and_score(deals: str, **settings: Any) -> dict[str, Any]:
    from easthaven_agents.checkpoint import Checkpoint
    from easthaven_agents.training.folder import Standing
    from easthaven_agents.training.run import train
    from easthaven_agents.training.settings import Settings

    chosen = Settings(**settings)
    with tempfile.TemporaryDirectory() as folder:
        train(folder, chosen)
        agent, checkpoint = easthaven_agents.load(folder), Checkpoint.load(folder)
    run = Standing.of(checkpoint)
    report = evaluate(agent, deals, allow_repeats=chosen.allow_repeats, reveal=chosen.reveal)
    return report.summary() | {
        "name": f"seed {chosen.seed}",  # Not that of the temporary folder.
        "settings": asdict(chosen),
        "trained_steps": run.steps,
        "trained_seconds": run.seconds,
        "scoring_seconds": sum(row["seconds"] for row in checkpoint.header["held_out"]),
        "curve": run.training,
        "won": pack_wins(report),
    }


def played(run: dict[str, Any]) -> Played:
    """A stored run as a seed to compare."""
    name = f"seed {run['settings']['seed']}"
    return Played(
        name, np.array(unpack_wins(run), float), run["foundation_cards"], run["truncations"]
    )


def score_model(model: Any, deals: str = HELD_OUT) -> dict[str, Any]:
    """Score a stock MaskablePPO model by its most probable actions."""
    return evaluate(ModelPolicy(model), deals).summary() | {"trained_steps": model.num_timesteps}
