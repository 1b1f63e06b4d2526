"""The two held-out sets of deals, and the solver's verdicts on them that the package ships."""

import textwrap
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from easthaven_env._util.files import write_atomically

SETS = {"validation": ("", range(2_000_000, 2_010_000)), "benchmark": ("pysol:", range(1, 10_001))}
"""Each set's shuffle and numbers."""
_PATH = Path(__file__).with_name("verdicts.txt")
_LETTERS = {"W": "winnable", "U": "unwinnable", "?": "unknown"}
_HEADER = """# easthaven-verdicts 2
# A set's first deals under standard rules: W winnable, U unwinnable, ? unknown."""


def _sections() -> dict[str, str]:
    _, *sections = _PATH.read_text().split("\n\n")
    return {title: "".join(lines) for title, *lines in map(str.split, sections)}


@cache
def verdicts(name: str, level: int) -> tuple[str, ...]:
    """In order, for all of a set at the last level, and for its first 2,000 deals at the others."""
    return tuple(_LETTERS[letter] for letter in _sections()[f"level{level}:{name}"])


def write_verdicts(name: str, level: int, found: Sequence[str]) -> None:
    """Replace the shipped verdicts of a set at a level."""
    letter_of = {verdict: letter for letter, verdict in _LETTERS.items()}
    sections = _sections() | {f"level{level}:{name}": "".join(map(letter_of.__getitem__, found))}
    texts = ("\n".join([title, *textwrap.wrap(text, 100)]) for title, text in sections.items())
    write_atomically(_PATH, "\n\n".join([_HEADER, *texts]) + "\n")
    verdicts.cache_clear()
