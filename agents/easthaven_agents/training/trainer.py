"""MaskablePPO on the compiled env, one update at a time, with a state that saves and restores."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

import numpy as np
import torch
from sb3_contrib import MaskablePPO
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.vec_env import VecEnvWrapper

from easthaven_agents.checkpoint import Checkpoint
from easthaven_agents.ppo import MLP_WIDTH
from easthaven_agents.training.policy import CardPolicy, SmallMaskBuffer
from easthaven_agents.training.settings import Settings
from easthaven_env import EasthavenError, views
from easthaven_env.sb3 import EasthavenVecEnv

METRICS = (
    "steps", "seconds", "games", "wins", "foundation_cards", "game_length", "truncations",
    "entropy", "value_loss", "approx_kl",
)  # fmt: skip
_MOMENTS = "exp_avg", "exp_avg_sq"


def training_seed(seed: int, progress: int) -> int:
    """A first deal number of at least 2**62, far from any that people evaluate on."""
    return (
        int(np.random.SeedSequence([seed, progress]).generate_state(1, np.uint64)[0]) >> 2 | 2**62
    )


@contextmanager
def torch_tuned(threads: int) -> Iterator[None]:
    """Set torch up for a small network, and leave it as it was."""
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)  # The optimiser's moments for idle units decay into them.
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(before)


class _Tally(VecEnvWrapper):
    """Charges the step cost, and counts how games end."""

    def __init__(self, env: EasthavenVecEnv) -> None:
        super().__init__(env)
        self.step_cost = 0.0
        self._clear()

    def _clear(self) -> None:
        self._steps = self._truncations = 0
        self._endings: list[Any] = []

    def reset(self) -> Any:
        return self.venv.reset()

    def step_wait(self) -> Any:
        obs, rewards, dones, infos = self.venv.step_wait()
        self._steps += len(dones)
        for game in np.flatnonzero(dones).tolist():
            self._endings.append(int(views(infos[game]["terminal_observation"]).foundations.sum()))
            self._truncations += infos[game]["TimeLimit.truncated"]
        return obs, rewards - np.float32(self.step_cost), dones, infos

    def take(self) -> dict[str, float]:
        """The figures since the last call."""
        games = len(self._endings)
        figures = {
            "games": games,
            "wins": self._endings.count(52),
            "foundation_cards": round(sum(self._endings) / max(games, 1), 2),
            "game_length": round(self._steps / max(games, 1), 1),
            "truncations": self._truncations,
        }
        self._clear()
        return figures


class Trainer:
    def __init__(self, settings: Settings) -> None:
        self.settings = s = settings
        self.seconds = self.cpu_seconds = self._scheduled = 0.0
        self.metrics: list[dict[str, float]] = []
        env = EasthavenVecEnv(
            s.num_envs,
            full_infos=False,
            rules=s.rules,
            reward=s.reward,
            allow_repeats=s.allow_repeats,
            reveal=s.reveal,
        )
        self._env = _Tally(env)
        shared = s.network == "cards"
        options: dict[str, Any] = {"reveal": s.reveal} if shared else {"net_arch": [MLP_WIDTH] * 2}
        self.model = MaskablePPO(
            CardPolicy if shared else "MlpPolicy",
            self._env,
            learning_rate=lambda _: s.learning_rate * (1 - self._scheduled),
            n_steps=s.rollout_steps,
            batch_size=s.batch_size,
            n_epochs=s.epochs,
            gamma=s.gamma,
            gae_lambda=s.gae_lambda,
            vf_coef=s.value_weight,
            rollout_buffer_class=SmallMaskBuffer,
            policy_kwargs=options | {"optimizer_kwargs": {"eps": 1e-5, "fused": True}},
            seed=s.seed,
            device="cpu",  # The facts are worked out on the CPU, and the network is small.
        )
        self.model.set_logger(Logger(None, []))
        self._env.seed(training_seed(s.seed, 0))

    @property
    def share_done(self) -> float:
        return self.settings.share_done(self.model.num_timesteps, self.seconds)

    def update(self) -> None:
        """Collect one rollout and learn from it."""
        start, cpu_start = time.perf_counter(), time.process_time()
        self._scheduled = self.share_done
        self.model.ent_coef = self.settings.entropy * (1 - self._scheduled)
        self._env.step_cost = self.settings.step_cost * self._scheduled
        self.model.learn(1, log_interval=None, reset_num_timesteps=False)  # type: ignore[arg-type]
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
        policy = self.model.policy
        header: dict[str, Any] = {
            "network": self.settings.network,
            "settings": asdict(self.settings),
        }
        header |= {"steps": self.model.num_timesteps, "seconds": self.seconds}
        header["cpu_seconds"] = self.cpu_seconds
        arrays = {name: weight.detach().numpy() for name, weight in policy.named_parameters()}
        header["metrics"] = self.metrics
        for name, weight in policy.named_parameters():
            for part, values in policy.optimizer.state.get(weight, {}).items():
                arrays[f"adam.{part}.{name}"] = values.numpy()
        return Checkpoint(header, arrays)

    @classmethod
    def restore(cls, checkpoint: Checkpoint, settings: Settings) -> "Trainer":
        """Go on from a checkpoint, with new deals: games in progress are not saved."""
        trainer, header = cls(settings), checkpoint.header
        try:
            steps, trainer.seconds = int(header["steps"]), float(header["seconds"])
            trainer.cpu_seconds = float(header["cpu_seconds"])
            trainer.metrics = [
                {name: row[name] + 0 for name in METRICS} for row in header["metrics"]
            ]
        except (KeyError, TypeError, ValueError) as error:
            raise EasthavenError(
                f"{checkpoint.source} lacks what resuming needs: {error}"
            ) from error
        policy = trainer.model.policy
        for name, weight in policy.named_parameters():
            shape = tuple(weight.shape)
            weight.data = torch.tensor(checkpoint.array(name, shape))
            if steps:
                parts = {"step": ()} | dict.fromkeys(_MOMENTS, shape)
                policy.optimizer.state[weight] = {
                    part: torch.tensor(checkpoint.array(f"adam.{part}.{name}", size))
                    for part, size in parts.items()
                }
        trainer.model.num_timesteps = steps
        torch.manual_seed(training_seed(settings.seed, steps))
        trainer._env.seed(training_seed(settings.seed, steps))
        return trainer
