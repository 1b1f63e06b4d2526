"""The project's errors."""

import gymnasium

__all__ = ["EasthavenError", "IllegalMoveError", "MissingExtraError", "ResetNeededError"]


class EasthavenError(ValueError):
    """Bad input. The message names the cause, and nothing has changed."""


class IllegalMoveError(EasthavenError):
    """A move that the rules, or the ban on repeats, do not allow."""


class ResetNeededError(EasthavenError, gymnasium.error.ResetNeeded):
    """A step before the first reset or after an episode's end."""


class MissingExtraError(EasthavenError, ImportError):
    """A feature whose optional libraries are not installed."""
