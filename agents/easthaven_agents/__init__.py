"""Baseline players. Each is a policy: `(observations, masks) -> actions`."""

from easthaven_agents.catalogue import BUILT_IN, load

__all__ = ["BUILT_IN", "load"]
