"""Agents by name, and those that need no engine: networks, open games, SB3 models and chat."""
