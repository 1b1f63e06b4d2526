"""The solver's verdicts on the benchmark deals, shipped with the package."""

from functools import cache
from pathlib import Path

from easthaven_env.deals import Deal
from easthaven_env.rules import PRESETS, Rules

PATH = Path(__file__).with_name("benchmark_verdicts.txt")
LETTERS = {"W": "winnable", "U": "unwinnable", "?": "unknown"}


@cache
def _verdicts() -> dict[Deal, str]:
    letters = "".join(line for line in PATH.read_text().splitlines() if not line.startswith("#"))
    return {f"pysol:{number}": LETTERS[letter] for number, letter in enumerate(letters, 1)}


def shipped_verdict(deal: Deal, rules: Rules) -> str | None:
    """The verdict on a benchmark deal under standard rules; None for anything else."""
    return _verdicts().get(deal) if rules == PRESETS["standard"] else None


def winnable_benchmark_deals() -> list[Deal]:
    return [deal for deal, verdict in _verdicts().items() if verdict == "winnable"]
