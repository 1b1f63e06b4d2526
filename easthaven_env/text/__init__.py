"""Easthaven in words, for language models: an env, and a model as a policy for `evaluate`."""

from easthaven_env.text.env import EasthavenTextEnv
from easthaven_env.text.replies import as_policy

__all__ = ["EasthavenTextEnv", "as_policy"]
