"""What the training studies share: short runs, scored on deals outside the benchmark."""

import tempfile
from dataclasses import asdict
from typing import Any

import easthaven_agents
from easthaven_env import evaluate

HELD_OUT = "2000000-2001999"


def train_and_score(**settings: Any) -> dict[str, Any]:
    from easthaven_agents.training.run import train
    from easthaven_agents.training.settings import Settings

    chosen = Settings(**settings)
    with tempfile.TemporaryDirectory() as folder:
        trainer = train(folder, chosen)
        agent = easthaven_agents.load(folder)
    report = evaluate(agent, HELD_OUT, allow_repeats=chosen.allow_repeats, reveal=chosen.reveal)
    return report.summary() | {
        "settings": asdict(chosen),
        "trained_steps": trainer.model.num_timesteps,
        "curve": [[row["steps"], row["games"], row["wins"]] for row in trainer.metrics],
    }


def score_model(model: Any) -> dict[str, Any]:
    """Score a stock MaskablePPO model by its likeliest actions."""

    def policy(obs: Any, masks: Any) -> Any:
        return model.predict(obs, action_masks=masks, deterministic=True)[0]

    return evaluate(policy, HELD_OUT).summary() | {"trained_steps": model.num_timesteps}
