"""Everything that decides a training run."""

import math
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields, replace
from itertools import islice
from typing import Any

from easthaven_agents.checkpoint import MIXED
from easthaven_env import EasthavenError, Rules
from easthaven_env._util.checks import brief, one_of, real_number, switch, whole_number
from easthaven_env.game.settings import RewardLike, reward_weights

__all__ = ["Settings"]

_WHOLE_NUMBERS = {
    "steps": (1, 10**13),
    "seed": (0, math.inf),
    "num_envs": (1, 2**14),
    "rollout_steps": (2, 2**10),
    "batch_size": (2, 2**20),
    "epochs": (1, 100),
    "threads": (1, 256),
    "luck_draws": (0, 256),
    "level": (1, 5),
}
_HIGHEST = dict.fromkeys(("step_cost", "learning_rate", "entropy", "gamma", "gae_lambda"), 1)
_HIGHEST |= {"value_weight": 100, "minutes": 10**6}
MAX_SEEDS = 200
SeedsLike = str | Iterable[int]


@dataclass(frozen=True)
class Settings:
    """Training ends at `steps` or `minutes`, whichever is first. Schedules follow the nearer.

    docs/training.md describes each setting. A bad value raises `EasthavenError`.
    """

    steps: int | None = None
    minutes: float | None = None
    seed: int = 0
    network: str = "cards"
    """`cards` and `torch` share weights between cards; `mlp` is SB3's flat network, 128 by 128."""
    rules: str = "standard"
    """Any rules, or `mixed` for games under all three presets."""
    reward: RewardLike = "shaped"
    allow_repeats: bool = False
    reveal: bool = False
    step_cost: float = 0.001
    """Taken from every reward: without it an idle move is free, and the policy dithers. It rises
    from zero, or the policy learns to end games quickly before it learns to win them."""
    num_envs: int = None  # type: ignore[assignment]
    """By default 256, or 512 in a long run: `cards` for over two million steps or half a minute."""
    rollout_steps: int = 32
    batch_size: int = None  # type: ignore[assignment]
    """It must divide the steps of a rollout. The default, 1,024 or 2,048 in a long run, is lowered
    as far as 512 if that makes it do so."""
    epochs: int = 1
    learning_rate: float = None  # type: ignore[assignment]
    """By default 0.007 for `soap` and 0.005 for `adam`. It and `entropy` fall linearly to zero."""
    entropy: float = 0.02
    gamma: float = 0.995
    gae_lambda: float = 0.85
    value_weight: float = 2.0
    threads: int = 2
    luck_draws: int = 8
    """Samples for a control variate: the luck of each flip and stock deal. For `cards` only."""
    start: str | None = None
    """Begin from these weights: `network`, a run folder or a checkpoint."""
    device: str = "cpu"
    optimizer: str = "auto"
    """`adam`, or for `cards` also `soap`, which learns more from each step. `auto` picks it."""
    level: int = 5
    """From 1, the easiest, to 5, the whole game. The run trains and is scored at this level."""

    def __post_init__(self) -> None:
        if self.steps is None and self.minutes is None:
            raise EasthavenError("give steps or minutes")
        if self.learning_rate is None:
            vars(self)["learning_rate"] = 0.007 if _optimizer(self) == "soap" else 0.005
        given = {name: value for name, value in vars(self).items() if value is not None}
        optional = {"steps", "minutes", "num_envs", "batch_size"} - given.keys()
        plain: dict[str, Any] = {}  # As JSON can store them.
        for name in _WHOLE_NUMBERS.keys() - optional:
            plain[name] = whole_number(name, given.get(name), *_WHOLE_NUMBERS[name])
        for name in _HIGHEST.keys() - optional:
            plain[name] = real_number(name, given.get(name), 0, _HIGHEST[name])
        plain |= {name: switch(name, given.get(name)) for name in ("allow_repeats", "reveal")}
        one_of("network", self.network, ("cards", "torch", "mlp"))
        one_of("optimizer", self.optimizer, ("auto", "adam", "soap"))
        if self.optimizer == "soap" and self.network != "cards":
            raise EasthavenError("the soap optimizer is for the cards network only")
        weights = reward_weights(self.reward)
        if self.reward not in ("shaped", "sparse"):
            plain["reward"] = weights._asdict()
        if self.rules != MIXED:
            plain["rules"] = Rules.of(self.rules).name
        for name in ("start", "device") if "start" in given else ("device",):
            value = given.get(name)
            if not isinstance(value, str | os.PathLike) and type(value).__name__ != "device":
                raise EasthavenError(f"{name} must be a name, not {brief(value)}")
            plain[name] = str(value)
        vars(self).update(plain)
        # Large batches are quicker and less noisy, but a short run needs the updates.
        is_long = self.network == "cards" and self.share_done(2_000_000, 30) < 1
        envs, batch = (512, 2048) if is_long else (256, 1024)
        vars(self)["num_envs"] = self.num_envs or envs
        rollout = self.num_envs * self.rollout_steps
        vars(self)["batch_size"] = self.batch_size or max(math.gcd(batch, rollout), 512)
        if rollout % self.batch_size:
            raise EasthavenError("batch_size must divide num_envs times rollout_steps")
        if self.minutes == 0:
            raise EasthavenError("minutes must be more than 0")

    @property
    def scored_rules(self) -> str:
        """The rules that the run is scored under."""
        return "standard" if self.rules == MIXED else self.rules

    @property
    def scored_deals(self) -> str:
        """The set whose first deals the run is scored on."""
        return f"level{self.level}:" * (self.level != 5) + "validation"

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> "Settings":
        """Settings from names and values. An unknown name is refused."""
        for name in values:
            one_of("setting", name, [field.name for field in fields(cls)])
        return cls(**values)

    @classmethod
    def stored(cls, values: Mapping[str, Any]) -> "Settings":
        """The settings in a run's files. A run from 0.1.0 used Adam, and measured no luck."""
        renamed = {"start": "network"} if values.get("start") == "ppo" else {}  # Up to 0.3.0.
        return cls.from_dict({"luck_draws": 0, "optimizer": "adam", **values, **renamed})

    def share_done(self, steps: int, seconds: float) -> float:
        """From 0 at the start of training to 1 at its end."""
        by_time = seconds / 60 / (self.minutes or math.inf)
        return min(1.0, max(steps / (self.steps or math.inf), by_time))


def resolved(settings: Settings) -> Settings:
    """The same settings with the optimiser that they lead to."""
    return replace(settings, optimizer=_optimizer(settings))


def _optimizer(settings: Settings) -> str:
    best = "soap" if settings.network == "cards" else "adam"
    return best if settings.optimizer == "auto" else settings.optimizer


def _typed_seeds(text: str) -> Iterable[int]:
    for word in re.sub(r"\s*-\s*", "-", text).replace(",", " ").split():
        match = re.fullmatch(r"(0|[1-9][0-9]{0,19})(?:-(0|[1-9][0-9]{0,19}))?", word)
        if not match or int(match[2] or match[1]) < int(match[1]):
            raise EasthavenError(f"{brief(text)} is not a list of seeds; write 0-4, or 0,1,7")
        yield from range(int(match[1]), int(match[2] or match[1]) + 1)


def parse_seeds(seeds: SeedsLike) -> list[int]:
    if not isinstance(seeds, Iterable):
        raise EasthavenError(f"seeds are a list, or text such as '0-4', not {brief(seeds)}")
    listed = islice(_typed_seeds(seeds) if isinstance(seeds, str) else seeds, MAX_SEEDS + 1)
    numbers = [whole_number("a seed", seed, 0, 2**64 - 1) for seed in listed]
    if not 1 <= len(numbers) <= MAX_SEEDS:
        raise EasthavenError(f"give from 1 to {MAX_SEEDS} seeds")
    if len(set(numbers)) < len(numbers):
        raise EasthavenError(f"seed {max(numbers, key=numbers.count)} is listed twice")
    return numbers
