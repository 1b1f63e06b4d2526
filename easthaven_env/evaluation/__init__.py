"""Play deals with a policy, and say what the results show."""

from easthaven_env.evaluation.evaluator import Policy, evaluate

__all__ = ["Policy", "evaluate"]
