"""Easthaven in words, for language models: an env, a tool to train with, and a policy."""

from easthaven_env.text.env import EasthavenTextEnv
from easthaven_env.text.replies import as_policy
from easthaven_env.text.tools import GameTools

__all__ = ["EasthavenTextEnv", "GameTools", "as_policy"]
