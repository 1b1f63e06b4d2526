"""A training run in memory. `Trainer.update` collects one rollout and learns from it.

`games.py` gives the rewards, `policy.py` the network, and `optimizer.py` the step. The card network
learns by `ppo.py`, and the others by sb3-contrib's own loop.
"""

import time
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import torch
from sb3_contrib import MaskablePPO
from stable_baselines3.common.logger import Logger

from easthaven_agents.checkpoint import SHIPPED, Checkpoint
from easthaven_agents.players.network import MLP_WIDTH, NetworkAgent
from easthaven_agents.training import optimizer as optim
from easthaven_agents.training import ppo
from easthaven_agents.training.folder import Standing
from easthaven_agents.training.games import TrainingGames
from easthaven_agents.training.policy import CardPolicy, SmallMaskBuffer
from easthaven_agents.training.settings import Settings, resolved
from easthaven_agents.training.torch_policy import TorchPolicy
from easthaven_env import EasthavenError, Policy
from easthaven_env._util.checks import brief

_OPTIMIZERS: dict[str, dict[str, Any]] = {
    "adam": {"optimizer_kwargs": {"eps": 1e-5, "fused": True}},
    "soap": {"optimizer_class": optim.Soap},
}


def training_seed(seed: int, progress: int) -> int:
    """A seed for each point of a run. As a deal number it is far from any that people use."""
    (bits,) = np.random.SeedSequence([seed, progress]).generate_state(1, np.uint64)
    return int(bits) >> 2 | 2**62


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
        held_out: The rows of `held_out.csv`.
        seconds: The time that it has trained for.
    """

    def __init__(self, settings: Settings, from_start: bool = True) -> None:
        self.settings = s = resolved(settings)
        self.seconds = self.cpu_seconds = 0.0
        self._rate = _Rate(s.learning_rate)
        self.metrics: list[dict[str, float]] = []
        self.held_out: list[dict[str, float]] = []
        device = check_device(s.device, s.network)
        kinds: dict[str, tuple[Any, dict[str, Any]]] = {
            "cards": (CardPolicy, {"reveal": s.reveal, "threads": s.threads}),
            "torch": (TorchPolicy, {}),
            "mlp": ("MlpPolicy", {"net_arch": [MLP_WIDTH] * 2}),
        }
        policy, options = kinds[s.network]
        self._env = TrainingGames(s)
        self._state = optim.OwnState(device)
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
        optim.flush_denormals_in(self.model.policy.optimizer)
        self.model.set_logger(Logger(None, []))
        if isinstance(self.model.policy, CardPolicy):
            # A critic that starts out hopeful teaches the policy to put off every ending.
            self.model.policy.network["value_out"].data *= 0.1
        self._reseed()
        if from_start and s.start is not None:
            start = SHIPPED / "network.npz" if s.start == "network" else s.start
            self._take_weights(Checkpoint.load(start))

    @property
    def share_done(self) -> float:
        """From 0 at the start of the run to 1 at its end."""
        return self.settings.share_done(self.model.num_timesteps, self.seconds)

    def update(self) -> None:
        """Collect one rollout and learn from it."""
        s, policy, done = self.settings, self.model.policy, self.share_done
        self._rate.now = s.learning_rate * (1 - done)
        self.model.ent_coef = s.entropy * (1 - done)
        self._env.step_cost = s.step_cost * done
        # The card network's kernels bring their own thread, which torch's would only fight.
        with self._state.in_force(1 if s.network == "cards" else s.threads):
            start, cpu_start = time.perf_counter(), time.process_time()
            if isinstance(policy, CardPolicy):
                self._update_cards(policy)
            else:
                self.model.learn(1, log_interval=None, reset_num_timesteps=False)  # type: ignore[arg-type]
            self.seconds += time.perf_counter() - start
            self.cpu_seconds += time.process_time() - cpu_start
        if not all(weight.isfinite().all() for weight in policy.parameters()):
            raise EasthavenError("training diverged; lower learning_rate or the rewards' weights")

    def _update_cards(self, policy: CardPolicy) -> None:
        s, model = self.settings, self.model
        policy.optimizer.param_groups[0]["lr"] = self._rate.now
        rollout = ppo.roll_out(self._env, policy.network.packed(), s, self._rng)
        for name, loss in ppo.learn(policy, rollout, model.ent_coef, s, self._rng).items():
            model.logger.record(f"train/{name}", loss)
        model.num_timesteps += len(rollout.actions)

    def record(self) -> dict[str, float]:
        """Add a row of metrics that covers the updates since the last one."""
        logged = self.model.logger.name_to_value
        row = {"steps": self.model.num_timesteps, "seconds": round(self.seconds, 1)}
        row |= self._env.take() | {"entropy": round(-float(logged["train/entropy_loss"]), 4)}
        for name in "value_loss", "approx_kl":
            row[name] = round(float(logged[f"train/{name}"]), 5)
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
            "held_out": [dict(row) for row in self.held_out],
        }
        weights = dict(policy.named_parameters())
        return Checkpoint(header, optim.stored_arrays(weights, policy.optimizer))

    def agent(self) -> Policy:
        """A player with the weights as they are now. It knows the run's task."""
        agent = NetworkAgent(path=self.checkpoint())
        agent.name = f"trainer, seed {self.settings.seed}"
        return agent

    @classmethod
    def restore(cls, checkpoint: Checkpoint, settings: Settings) -> "Trainer":
        """Go on from a checkpoint, with new deals: games in progress are not saved."""
        steps, header = Standing.of(checkpoint).steps, checkpoint.header
        trainer = cls(settings, from_start=False)
        trainer.seconds, trainer.cpu_seconds = header["seconds"], header.get("cpu_seconds", 0.0)
        trainer.metrics, trainer.held_out = [*header["metrics"]], [*header.get("held_out", ())]
        trainer._take_weights(checkpoint, with_optimizer=steps > 0)
        trainer.model.num_timesteps = steps
        trainer._reseed()
        return trainer

    def _reseed(self) -> None:
        seed = training_seed(self.settings.seed, self.model.num_timesteps)
        with self._state.in_force():
            torch.manual_seed(seed)
        self._rng = np.random.default_rng([seed, 1])
        self._env.seed(seed)
        if self.settings.network == "cards":  # Stable-Baselines3's loop does so for the others.
            self._env.reset()

    def _take_weights(self, checkpoint: Checkpoint, with_optimizer: bool = False) -> None:
        policy, found = self.model.policy, checkpoint.header.get("network")
        if found != self.settings.network:
            raise EasthavenError(
                f"{checkpoint.source} holds a {brief(found)} network, "
                f"but this run trains {self.settings.network}"
            )
        optimizer = policy.optimizer if with_optimizer else None
        optim.restore(checkpoint, dict(policy.named_parameters()), optimizer)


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
    backend: Any = getattr(torch, device.type, None)
    count = backend.device_count() if hasattr(backend, "device_count") else 0
    if not 0 <= (device.index or 0) < count:
        raise EasthavenError(f"this machine has no device {name}: torch finds {count} of its type")
    if not backend.is_available():  # Stable-Baselines3 would use the CPU without a word.
        raise EasthavenError(f"torch counts {name} but cannot use it; its driver may be too old")
    return device
