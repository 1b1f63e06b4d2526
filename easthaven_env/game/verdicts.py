"""The solver's verdicts on the benchmark deals, shipped with the package."""

import textwrap
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from easthaven_env._util.files import write_atomically
from easthaven_env.engine.table import LEVELS
from easthaven_env.game.levels import split_level
from easthaven_env.game.rules import PRESETS, Rules

PATH = Path(__file__).with_name("benchmark_verdicts.txt")
LETTERS = {"W": "winnable", "U": "unwinnable", "?": "unknown"}
_HEADER = """# easthaven-verdicts 1
# {prefix}pysol:1-{count} under standard rules, 100 to a line: W winnable, U unwinnable, ? unknown.
# Made by: easthaven study winnability --only {part}
"""


def _part(level: int) -> str:
    return "benchmark" if level == LEVELS else f"level{level}"


def _path(level: int) -> Path:
    return PATH.with_name(f"{_part(level)}_verdicts.txt")


@cache
def verdicts_at(level: int) -> dict[int | str, str]:
    """By whole deal: all the benchmark's at the last level, and its first 2,000 at the others."""
    lines = _path(level).read_text().splitlines()
    letters = "".join(line for line in lines if not line.startswith("#"))
    return {f"pysol:{number}": LETTERS[letter] for number, letter in enumerate(letters, 1)}


def write_verdicts(checkout: Path, level: int, verdicts: Sequence[str]) -> None:
    """Replace a level's file in a checkout, given the verdict of each benchmark deal in order."""
    letter_of = {verdict: letter for letter, verdict in LETTERS.items()}
    lines = textwrap.wrap("".join(letter_of[verdict] for verdict in verdicts), 100)
    prefix = f"level{level}:" * (level != LEVELS)
    header = _HEADER.format(prefix=prefix, count=len(verdicts), part=_part(level))
    write_atomically(checkout.joinpath(*_path(level).parts[-3:]), header + "\n".join(lines) + "\n")
    verdicts_at.cache_clear()


def shipped_verdict(deal: int | str, rules: Rules) -> str | None:
    """The verdict on a benchmark deal under standard rules; None for anything else."""
    level, whole = split_level(deal)
    return verdicts_at(level).get(whole) if rules == PRESETS["standard"] else None


def winnable_benchmark_deals(level: int = LEVELS) -> list[int | str]:
    """As whole deals, without their level."""
    return [deal for deal, verdict in verdicts_at(level).items() if verdict == "winnable"]
