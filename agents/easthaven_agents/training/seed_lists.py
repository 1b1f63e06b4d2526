"""Seeds as a user lists them."""

import re
from collections.abc import Iterable
from itertools import islice

from easthaven_env import EasthavenError
from easthaven_env._util.checks import brief, whole_number

MAX_SEEDS = 200
SeedsLike = str | Iterable[int]


def _typed_seeds(text: str) -> Iterable[int]:
    for word in re.sub(r"\s*-\s*", "-", text).replace(",", " ").split():
        match = re.fullmatch(r"(0|[1-9][0-9]{0,19})(?:-(0|[1-9][0-9]{0,19}))?", word)
        if not match or int(match[2] or match[1]) < int(match[1]):
            raise EasthavenError(f"{brief(text)} is not a list of seeds; write 0-4, or 0,1,7")
        yield from range(int(match[1]), int(match[2] or match[1]) + 1)


def parse_seeds(seeds: SeedsLike) -> list[int]:
    if not isinstance(seeds, Iterable):
        raise EasthavenError(f"seeds are a list, or text such as '0-4', not {brief(seeds)}")
    listed = islice(_typed_seeds(seeds) if isinstance(seeds, str) else seeds, MAX_SEEDS + 1)
    numbers = [whole_number("a seed", seed, 0, 2**64 - 1) for seed in listed]
    if not 1 <= len(numbers) <= MAX_SEEDS:
        raise EasthavenError(f"give from 1 to {MAX_SEEDS} seeds")
    if len(set(numbers)) < len(numbers):
        raise EasthavenError(f"seed {max(numbers, key=numbers.count)} is listed twice")
    return numbers
