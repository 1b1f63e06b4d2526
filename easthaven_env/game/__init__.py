"""Easthaven without Gymnasium: rules, notation, deals, positions, and games one or many at once."""

from easthaven_env.game.game import Game
from easthaven_env.game.games import Games

__all__ = ["Game", "Games"]
