"""The solver's verdicts on the benchmark deals, shipped with the package."""

import textwrap
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from easthaven_env._plumbing.files import write_atomically
from easthaven_env.game.rules import PRESETS, Rules

PATH = Path(__file__).with_name("benchmark_verdicts.txt")
LETTERS = {"W": "winnable", "U": "unwinnable", "?": "unknown"}
_HEADER = """# easthaven-verdicts 1
# pysol:1-10000 under standard rules, 100 to a line: W winnable, U unwinnable, ? unknown.
# Made by: easthaven study winnability --only benchmark
"""


@cache
def _verdicts() -> dict[int | str, str]:
    letters = "".join(line for line in PATH.read_text().splitlines() if not line.startswith("#"))
    return {f"pysol:{number}": LETTERS[letter] for number, letter in enumerate(letters, 1)}


def write_verdicts(checkout: Path, verdicts: Sequence[str]) -> None:
    """Replace the file in a checkout, given the verdict of each benchmark deal in order."""
    letter_of = {verdict: letter for letter, verdict in LETTERS.items()}
    lines = textwrap.wrap("".join(letter_of[verdict] for verdict in verdicts), 100)
    write_atomically(checkout.joinpath(*PATH.parts[-3:]), _HEADER + "\n".join(lines) + "\n")
    _verdicts.cache_clear()


def shipped_verdict(deal: int | str, rules: Rules) -> str | None:
    """The verdict on a benchmark deal under standard rules; None for anything else."""
    return _verdicts().get(deal) if rules == PRESETS["standard"] else None


def winnable_benchmark_deals() -> list[int | str]:
    return [deal for deal, verdict in _verdicts().items() if verdict == "winnable"]
