"""Baseline players, each a policy `(observations, masks) -> actions`, and reviews of any player."""

from easthaven_agents.luck.decisions import Decision, Turn, review_game
from easthaven_agents.luck.reports import Review, ReviewRow, review
from easthaven_agents.methods import compare_methods
from easthaven_agents.players.catalogue import BUILT_IN, load
from easthaven_agents.results.board import Improvement, LearnerResult, Scoreboard
from easthaven_agents.results.running import scoreboard

__all__ = [
    "BUILT_IN",
    "Decision",
    "Improvement",
    "LearnerResult",
    "Review",
    "ReviewRow",
    "Scoreboard",
    "Turn",
    "compare_methods",
    "load",
    "review",
    "review_game",
    "scoreboard",
]
