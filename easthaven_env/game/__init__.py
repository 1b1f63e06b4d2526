"""Easthaven without Gymnasium: rules, notation, deals, positions, and games one or many at once."""

from easthaven_env.game.game import Game

__all__ = ["Game"]
