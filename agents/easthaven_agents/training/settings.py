"""Everything that decides a MaskablePPO run."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from easthaven_env import EasthavenError, Rules
from easthaven_env._plumbing.checks import brief, one_of, switch, whole_number
from easthaven_env.game.batch import PROGRESS_REWARDS


@dataclass(frozen=True)
class Settings:
    """Training ends at `steps` or `minutes`, whichever is first. Schedules follow the nearer."""

    steps: int | None = None
    minutes: float | None = None
    seed: int = 0
    network: str = "cards"
    """`cards` shares weights between cards; `mlp` is SB3's flat network, 128 by 128."""
    rules: str = "standard"
    reward: str = "shaped"
    allow_repeats: bool = False
    reveal: bool = False
    step_cost: float = 0.001
    """Taken from every reward: without it an idle move is free, and the policy dithers. It rises
    from zero, or the policy learns to end games quickly before it learns to win them."""
    num_envs: int = 256
    rollout_steps: int = 32
    batch_size: int = 512
    epochs: int = 1
    learning_rate: float = 0.005
    """This and `entropy` fall to zero in a straight line."""
    entropy: float = 0.02
    gamma: float = 0.995
    gae_lambda: float = 0.92
    value_weight: float = 2.0
    threads: int = 1

    def __post_init__(self) -> None:
        if self.steps is None and self.minutes is None:
            raise EasthavenError("give steps or minutes")
        if self.steps is not None:
            whole_number("steps", self.steps, 1, 10**13)
        whole_number("seed", self.seed, 0, 2**32 - 1)
        one_of("network", self.network, ("cards", "mlp"))
        one_of("reward", self.reward, PROGRESS_REWARDS)
        object.__setattr__(self, "rules", Rules.of(self.rules).name)
        switch("allow_repeats", self.allow_repeats)
        switch("reveal", self.reveal)
        for name, low, high in (
            ("num_envs", 1, 2**14),
            ("rollout_steps", 2, 2**10),
            ("batch_size", 2, 2**20),
            ("epochs", 1, 100),
            ("threads", 1, 256),
        ):
            whole_number(name, getattr(self, name), low, high)
        if self.num_envs * self.rollout_steps % self.batch_size:
            raise EasthavenError("batch_size must divide num_envs times rollout_steps")
        limits = dict.fromkeys(("step_cost", "learning_rate", "entropy", "gamma", "gae_lambda"), 1)
        limits |= {"value_weight": 100} | ({} if self.minutes is None else {"minutes": 10**6})
        for name, high in limits.items():
            value = getattr(self, name)
            if (
                isinstance(value, bool)
                or not isinstance(value, int | float)
                or not 0 <= value <= high
            ):
                raise EasthavenError(
                    f"{name} must be a number from 0 to {high}, not {brief(value)}"
                )
        if self.minutes == 0:
            raise EasthavenError("minutes must be more than 0")

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> "Settings":
        for name in values:
            one_of("setting", name, [field.name for field in fields(cls)])
        return cls(**values)

    def share_done(self, steps: int, seconds: float) -> float:
        """From 0 at the start of training to 1 at its end."""
        by_steps, by_time = (
            steps / (self.steps or math.inf),
            seconds / 60 / (self.minutes or math.inf),
        )
        return min(1.0, max(by_steps, by_time))
