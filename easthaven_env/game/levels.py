"""A level as part of a deal's name: `level2:7`. The whole game, level 5, needs no prefix."""

import re
from typing import Any

from easthaven_env._util.checks import brief, whole_number
from easthaven_env.engine.table import LEVELS
from easthaven_env.errors import EasthavenError

_PREFIX = re.compile(r"\s*level\s*([^:\s]{0,20})\s*:\s*", re.I)


def check_level(level: Any) -> int:
    try:
        return whole_number("level", level, 1, LEVELS)
    except EasthavenError:
        raise EasthavenError(
            f"level must be a whole number from 1 to {LEVELS}, not {brief(level)}"
        ) from None


def typed_level(text: str, default: int) -> tuple[int, str]:
    """The level that some text starts with, or else the default, and the rest of the text."""
    if not (prefix := _PREFIX.match(text)):
        return default, text
    level = int(prefix[1]) if re.fullmatch("-?[0-9]+", prefix[1]) else prefix[1]
    return check_level(level), text[prefix.end() :]


def at_level(deal: int | str, level: int) -> int | str:
    """The standard name of a whole deal's game at a level."""
    return deal if level == LEVELS else f"level{level}:{deal}"


def split_level(deal: int | str) -> tuple[int, int | str]:
    """The level and the whole deal of a standard name."""
    if isinstance(deal, int) or not deal.startswith("level"):
        return LEVELS, deal
    return int(deal[5]), int(deal[7:]) if deal[7].isdigit() else deal[7:]
