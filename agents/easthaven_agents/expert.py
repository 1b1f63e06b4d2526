"""`expert`: the planner's search with a learned value, and a look beyond its best exits."""

from typing import Any

import numpy as np

from easthaven_agents.agent import Actions, Agent, check_budget
from easthaven_agents.checkpoint import SHIPPED, Checkpoint
from easthaven_agents.kernels.choices import deliberate
from easthaven_agents.kernels.exits import workspace
from easthaven_agents.kernels.network import VALUE_SHAPES
from easthaven_agents.kernels.rivals import MAX_RIVALS, RACE, RIVAL
from easthaven_env import EasthavenError
from easthaven_env._plumbing.files import PathLike
from easthaven_env.game.observation import Observation
from easthaven_env.game.position import Tables


def load_value_weights(path: PathLike = SHIPPED / "value.npz") -> Any:
    checkpoint = Checkpoint.load(path)
    if checkpoint.header.get("network") != "value":
        raise EasthavenError(f"{path} does not hold a value network")
    return checkpoint.card_weights(VALUE_SHAPES)


class ExpertAgent(Agent):
    """`budget` multiplies the time spent."""

    name = "expert"

    def __init__(
        self, seed: int = 0, budget: float = 1.0, path: PathLike = SHIPPED / "value.npz"
    ) -> None:
        super().__init__(seed)
        budget = check_budget(budget)
        self._weights = load_value_weights(path)
        self._race = race = np.zeros(1, RACE)
        race["seed"] = self.seed
        race["search"] = max(2000, 5000 * budget**0.35)
        race["rivals"] = max(1, 64 * budget**0.55)
        race["draw_search"] = 700 * max(budget, 1) ** 0.2
        race["price"] = 2e-5 / budget
        race["further"] = (budget >= 0.5) + (budget >= 5)

    def choose(self, observations: Any, tables: Tables, masks: Observation, out: Actions) -> None:
        # Other threads may be using this agent.
        race, rivals = self._race.copy(), np.empty(MAX_RIVALS, RIVAL)
        for row in range(0, len(out), 8):  # A few at a time, so that Ctrl-C is heard.
            few = slice(row, row + 8)
            deliberate(tables[few], masks[few], race, rivals, self._weights, workspace(), out[few])
