"""The six graded tasks."""

from typing import Any

from easthaven_env.engine.table import LEVELS
from easthaven_env.game.batch import ENV_ID

TASK_ARGUMENTS: dict[str, dict[str, Any]] = {
    **{f"Easthaven-Level{level}-v0": {"level": level} for level in range(1, LEVELS)},
    ENV_ID: {},
    "Easthaven-Open-v0": {"reveal": True},
}
TASKS = tuple(TASK_ARGUMENTS)
"""The env ids of the six tasks: levels 1 to 4, the whole game, and the game with open cards."""
