"""Compare training methods across seeds."""

from easthaven_agents.methods.comparing import compare_methods
from easthaven_agents.methods.results import Difference, MethodComparison, MethodResult, SeedResult

__all__ = ["Difference", "MethodComparison", "MethodResult", "SeedResult", "compare_methods"]
