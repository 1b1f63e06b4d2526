"""What every built-in agent shares: checked input, and choices that depend on nothing else."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from easthaven_env import ACTIONS, EasthavenError
from easthaven_env._util.checks import real_number, seed_number
from easthaven_env.evaluation.policies import BuiltInPolicy
from easthaven_env.game.observation import Observation, byte_rows, read_tables
from easthaven_env.game.position import Tables

Actions = NDArray[np.int64]


def check_budget(budget: Any) -> float:
    return real_number("budget", budget, 0.001, 1000)


def needs_reveal(policy: Any) -> bool:
    return isinstance(policy, Agent) and policy.open_games_only


class Agent(BuiltInPolicy, ABC):
    """A policy whose choice is a function of one observation, its mask and the seed.

    That makes results the same at any batch size and in any order, and from any thread.
    """

    name: str
    open_games_only = False

    def __init__(self, seed: int = 0) -> None:
        self.seed = np.uint64(seed_number(seed))

    def __call__(self, observations: Any, masks: Any) -> Actions:
        tables = read_tables(observations)
        rows = byte_rows("masks", masks, ACTIONS)
        if len(rows) != len(tables):
            raise EasthavenError(f"got {len(tables)} observations but {len(rows)} masks")
        if not (allowed := rows.any(axis=1)).all():
            raise EasthavenError(f"mask {allowed.argmin()} allows no action")
        actions = np.empty(len(tables), np.int64)
        self.choose(observations, tables, rows, actions)
        return actions

    @abstractmethod
    def choose(self, observations: Any, tables: Tables, masks: Observation, out: Actions) -> None:
        """Fill `out`. The tables hold no hidden card; the masks may not fit them, so check."""
