"""MaskablePPO on the compiled env, one update at a time, with a state that saves and restores."""

import time
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import torch
from sb3_contrib import MaskablePPO
from stable_baselines3.common.logger import Logger

from easthaven_agents.checkpoint import Checkpoint
from easthaven_agents.players.catalogue import first_weights
from easthaven_agents.players.network import MLP_WIDTH, NetworkAgent
from easthaven_agents.training.folder import METRICS
from easthaven_agents.training.games import TrainingGames
from easthaven_agents.training.optimizer import (
    OwnState,
    Soap,
    flush_denormals_in,
    restore_state,
    restore_weights,
    stored_arrays,
)
from easthaven_agents.training.policy import CardPolicy, SmallMaskBuffer
from easthaven_agents.training.settings import Settings, resolved
from easthaven_agents.training.torch_policy import TorchPolicy
from easthaven_env import EasthavenError, Policy
from easthaven_env._util.checks import brief, real_number, whole_number

_OPTIMIZERS: dict[str, dict[str, Any]] = {
    "adam": {"optimizer_kwargs": {"eps": 1e-5, "fused": True}},
    "soap": {"optimizer_class": Soap},
}


def training_seed(seed: int, progress: int) -> int:
    """A seed for each point of a run. As a deal number it is far from any that people use."""
    return (
        int(np.random.SeedSequence([seed, progress]).generate_state(1, np.uint64)[0]) >> 2 | 2**62
    )


@dataclass
class _Rate:
    """A learning rate that the trainer sets. A closure over the trainer could not be saved."""

    now: float

    def __call__(self, progress_left: float) -> float:
        return self.now


class Trainer:
    """A run in memory, as `train` and `resume` return it.

    Args:
        settings: Everything that decides the run.
        from_start: Whether to take the weights that `settings.start` names.

    Attributes:
        model: Its `MaskablePPO`.
        settings: Its `Settings`.
        metrics: The rows of `metrics.csv`, as dicts.
        seconds: The time that it has trained for.
    """

    def __init__(self, settings: Settings, from_start: bool = True) -> None:
        self.settings = s = resolved(settings)
        self.seconds = self.cpu_seconds = 0.0
        self._rate = _Rate(s.learning_rate)
        self.metrics: list[dict[str, float]] = []
        device = check_device(s.device, s.network)
        kinds: dict[str, tuple[Any, dict[str, Any]]] = {
            "cards": (CardPolicy, {"reveal": s.reveal, "threads": s.threads}),
            "torch": (TorchPolicy, {}),
            "mlp": ("MlpPolicy", {"net_arch": [MLP_WIDTH] * 2}),
        }
        policy, options = kinds[s.network]
        self._env = TrainingGames(s)
        self._state = OwnState(device)
        with self._state.in_force():  # First weights can depend on the number of threads.
            self.model = MaskablePPO(
                policy,
                self._env,
                learning_rate=self._rate,
                n_steps=s.rollout_steps,
                batch_size=s.batch_size,
                n_epochs=s.epochs,
                gamma=s.gamma,
                gae_lambda=s.gae_lambda,
                vf_coef=s.value_weight,
                rollout_buffer_class=SmallMaskBuffer,
                policy_kwargs=options | _OPTIMIZERS[s.optimizer],
                seed=s.seed if s.seed < 2**32 else training_seed(s.seed, 0) % 2**32,
                device=device,
            )
        if self.model.device.type != device.type:
            raise EasthavenError(
                f"torch cannot train on {s.device}, and would use {self.model.device}"
            )
        flush_denormals_in(self.model.policy.optimizer)
        self.model.set_logger(Logger(None, []))
        self._reseed()
        if from_start and s.start is not None:
            self._take_weights(first_weights(s.start))

    def _reseed(self) -> None:
        seed = training_seed(self.settings.seed, self.model.num_timesteps)
        with self._state.in_force():
            torch.manual_seed(seed)
        self._env.seed(seed)

    def _take_weights(self, checkpoint: Checkpoint) -> None:
        found = checkpoint.header.get("network")
        if found != self.settings.network:
            raise EasthavenError(
                f"{checkpoint.source} holds a {brief(found)} network, "
                f"but this run trains {self.settings.network}"
            )
        restore_weights(checkpoint, dict(self.model.policy.named_parameters()))

    @property
    def share_done(self) -> float:
        """From 0 at the start of the run to 1 at its end."""
        return self.settings.share_done(self.model.num_timesteps, self.seconds)

    def update(self) -> None:
        """Collect one rollout and learn from it."""
        # The card network's kernels bring their own thread, which torch's would only fight.
        with self._state.in_force(1 if self.settings.network == "cards" else self.settings.threads):
            self._update()

    def _update(self) -> None:
        start, cpu_start = time.perf_counter(), time.process_time()
        s, policy, done = self.settings, self.model.policy, self.share_done
        self._rate.now = s.learning_rate * (1 - done)
        self.model.ent_coef = s.entropy * (1 - done)
        self._env.step_cost = s.step_cost * done
        if isinstance(policy, CardPolicy) and s.luck_draws and not s.reveal:
            self._env.critic = policy.network.packed()
        self.model.learn(1, log_interval=None, reset_num_timesteps=False)  # type: ignore[arg-type]
        if not all(weight.isfinite().all() for weight in policy.parameters()):
            raise EasthavenError("training diverged; lower learning_rate or the rewards' weights")
        self.seconds += time.perf_counter() - start
        self.cpu_seconds += time.process_time() - cpu_start

    def record(self) -> dict[str, float]:
        """Add a row of metrics that covers the updates since the last one."""
        logged = self.model.logger.name_to_value
        row = {
            "steps": self.model.num_timesteps,
            "seconds": round(self.seconds, 1),
        } | self._env.take()
        row["entropy"] = round(-float(logged["train/entropy_loss"]), 4)
        row |= {
            name: round(float(logged[f"train/{name}"]), 5) for name in ("value_loss", "approx_kl")
        }
        self.metrics.append(row)
        return row

    def checkpoint(self) -> Checkpoint:
        """A copy of the weights, the optimiser's state and the metrics."""
        policy = self.model.policy
        header = {
            "network": self.settings.network,
            "settings": asdict(self.settings),
            "steps": self.model.num_timesteps,
            "seconds": self.seconds,
            "cpu_seconds": self.cpu_seconds,
            "metrics": [dict(row) for row in self.metrics],
        }
        weights, kind = dict(policy.named_parameters()), self.settings.optimizer
        return Checkpoint(header, stored_arrays(weights, policy.optimizer, kind))

    def agent(self) -> Policy:
        """A player with the weights as they are now."""
        agent = NetworkAgent(path=self.checkpoint())
        agent.name = f"trainer, seed {self.settings.seed}"
        return agent

    @classmethod
    def restore(cls, checkpoint: Checkpoint, settings: Settings) -> "Trainer":
        """Go on from a checkpoint, with new deals: games in progress are not saved."""
        trainer, header = cls(settings, from_start=False), checkpoint.header
        try:
            steps = whole_number("steps", header["steps"], 0, 2**62)
            trainer.seconds = real_number("seconds", header["seconds"], 0, 1e12)
            trainer.cpu_seconds = real_number("cpu_seconds", header["cpu_seconds"], 0, 1e12)
            trainer.metrics = [
                {name: row[name] + 0 for name in METRICS} for row in header["metrics"]
            ]
        except (KeyError, TypeError, ValueError) as error:
            raise EasthavenError(
                f"{checkpoint.source} lacks what resuming needs: {error}"
            ) from error
        trainer._take_weights(checkpoint)
        policy = trainer.model.policy
        if steps:
            weights = dict(policy.named_parameters())
            restore_state(checkpoint, weights, policy.optimizer, trainer.settings.optimizer)
        trainer.model.num_timesteps = steps
        trainer._reseed()
        return trainer


def check_device(name: str, network: str) -> torch.device:
    """The device of that name, if this machine has it and the network can train on it."""
    try:
        device = torch.device(name.strip().lower())
    except (AttributeError, RuntimeError) as error:
        raise EasthavenError(
            f"unknown device {brief(name)}; give one such as cpu, cuda, cuda:1 or mps"
        ) from error
    if device.type == "cpu":
        return device
    if network == "cards":
        raise EasthavenError(
            f"network=cards (CardPolicy) trains on the CPU only; for {device}, set network=torch"
        )
    backend = getattr(torch, device.type, None)
    count = backend.device_count() if hasattr(backend, "device_count") else 0  # type: ignore[union-attr]
    if not 0 <= (device.index or 0) < count:
        raise EasthavenError(
            f"this machine has no device {name}: torch {torch.__version__} finds {count} of the "
            f"type {device.type}"
        )
    if not backend.is_available():  # type: ignore[union-attr]
        raise EasthavenError(
            f"torch {torch.__version__} counts the device {name} but cannot use it; "
            "its driver may be too old for this torch"
        )
    return device
