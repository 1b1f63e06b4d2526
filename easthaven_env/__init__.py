"""Easthaven solitaire as a reinforcement-learning environment. Importing it registers the envs."""

import sys

import gymnasium

from easthaven_env._version import __version__ as __version__
from easthaven_env.engine.table import ACTIONS, DEAL, RESIGN
from easthaven_env.env import EasthavenEnv
from easthaven_env.errors import EasthavenError, IllegalMoveError
from easthaven_env.evaluation.evaluator import Policy, evaluate
from easthaven_env.evaluation.exams import ExamResult, Questions, exam, exam_questions
from easthaven_env.evaluation.report import Comparison, Report, Row, compare
from easthaven_env.evaluation.report_files import load_reports, save_reports
from easthaven_env.game.deals import parse_deals
from easthaven_env.game.game import Game
from easthaven_env.game.games import Games
from easthaven_env.game.notation import action_to_text, text_to_action
from easthaven_env.game.observation import (
    CARD_FEATURES,
    OBSERVATION_SIZE,
    decode,
    sample_actions,
    views,
)
from easthaven_env.game.position import Position
from easthaven_env.game.rules import PRESETS, Rules
from easthaven_env.game.settings import MAX_EPISODE_STEPS
from easthaven_env.game.tasks import ENV_ID, TASKS
from easthaven_env.game.tasks import TASK_ARGUMENTS as _TASK_ARGUMENTS
from easthaven_env.solver import Solution, solve
from easthaven_env.vector import EasthavenVectorEnv

__all__ = [
    "ACTIONS",
    "CARD_FEATURES",
    "DEAL",
    "ENV_ID",
    "MAX_EPISODE_STEPS",
    "OBSERVATION_SIZE",
    "PRESETS",
    "RESIGN",
    "TASKS",
    "Comparison",
    "EasthavenEnv",
    "EasthavenError",
    "EasthavenVectorEnv",
    "ExamResult",
    "Game",
    "Games",
    "IllegalMoveError",
    "Policy",
    "Position",
    "Questions",
    "Report",
    "Row",
    "Rules",
    "Solution",
    "action_to_text",
    "compare",
    "decode",
    "evaluate",
    "exam",
    "exam_questions",
    "load_reports",
    "parse_deals",
    "sample_actions",
    "save_reports",
    "solve",
    "text_to_action",
    "views",
]

# Pickles that release 0.1.0 stored name these three modules.
for _stored in Rules, Position, Report:
    sys.modules[f"{__name__}.{_stored.__name__.lower()}"] = sys.modules[_stored.__module__]

for _task, _arguments in _TASK_ARGUMENTS.items():
    gymnasium.register(
        _task,
        entry_point="easthaven_env.env:EasthavenEnv",
        vector_entry_point="easthaven_env.vector:EasthavenVectorEnv",
        max_episode_steps=MAX_EPISODE_STEPS,
        kwargs=dict(_arguments),
        # The passive checker breaks after a refused first reset; the tests run the full checker.
        disable_env_checker=True,
    )
gymnasium.register(
    "Easthaven-Text-v0",
    entry_point="easthaven_env.text:EasthavenTextEnv",
    max_episode_steps=MAX_EPISODE_STEPS,
    disable_env_checker=True,
)
