"""The plain-torch network after a million steps, and its export to ONNX."""

import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import easthaven_agents
from easthaven_env import evaluate
from easthaven_env._util.checks import require
from easthaven_experiments.formatting import Table, rate
from easthaven_experiments.studies import Parts
from easthaven_experiments.studies.learning import ADAM

STEPS = 1_000_000
SEEDS = (0, 1, 2)
EXPORT_DEALS = "2000000-2000199"


def _agreement(folder: Path) -> dict[str, int]:
    """Count the positions of whole games at which onnxruntime chooses as torch does."""
    from easthaven_agents.torch_network import TorchNetwork

    network = TorchNetwork.load(folder)
    network.export_onnx(folder / "network.onnx")
    session = require("onnxruntime", "onnx").InferenceSession(folder / "network.onnx")
    counts = {"positions": 0, "same": 0}

    def policy(obs: Any, masks: Any) -> Any:
        (logits,) = session.run(["logits"], {"observations": obs, "masks": masks})
        actions = logits.argmax(1)
        counts["positions"] += len(actions)
        counts["same"] += int((actions == network.act(obs, masks)).sum())
        return actions

    evaluate(policy, EXPORT_DEALS)
    return counts


def _run(seed: int, jobs: int) -> dict[str, Any]:
    from easthaven_agents.training.run import train
    from easthaven_agents.training.settings import Settings

    require("onnxruntime", "onnx")  # Fail now, not after training.
    with tempfile.TemporaryDirectory() as folder:
        trainer = train(folder, Settings(STEPS, seed=seed, network="torch", threads=1, **ADAM))
        report = evaluate(easthaven_agents.load(folder), "validation", jobs=jobs)
        costs = {"trained_steps": trainer.model.num_timesteps, "cpu_seconds": trainer.cpu_seconds}
        return report.summary() | costs | {"onnx": _agreement(Path(folder))}


PARTS: Parts = {f"seed {seed}": partial(_run, seed) for seed in SEEDS}


def tables(results: dict[str, Any]) -> dict[str, Table]:
    rows = [
        [name.capitalize(), rate(run), f"{run['onnx']['same'] / run['onnx']['positions']:.2%}"]
        for name, run in results.items()
    ]
    return {"network": (["Run", "Wins", "Same action from ONNX"], rows)}
