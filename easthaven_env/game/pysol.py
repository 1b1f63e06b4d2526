"""The decks of PySolFC's numbered games."""

import random
from collections.abc import Iterator
from functools import lru_cache

from easthaven_env.engine.table import CARDS

FIRST_MERSENNE_GAME = 32000
# Before its shuffle, the Microsoft deck is in our own order. The other goes suit by suit: clubs,
# spades, hearts, diamonds.
_BY_SUIT = [4 * rank + suit for suit in (0, 3, 2, 1) for rank in range(13)]


def _microsoft_draws(number: int) -> Iterator[int]:
    """The C library's `rand`, as FreeCell Pro widened it for numbers of 32 and 33 bits."""
    state = number
    while True:
        state = (214013 * state + 2531011) % 2**32
        bits = state >> 16
        yield bits + 1 if number >= 2**32 else bits % 2**15 + 2**15 * (number >= 2**31)


@lru_cache(maxsize=2**14)
def pysol_deck(number: int, microsoft: bool) -> bytes:
    """A game's cards in dealing order. Each is drawn from those left, whose last fills the gap."""
    sizes = range(CARDS, 0, -1)
    if microsoft or number < FIRST_MERSENNE_GAME:
        left = list(range(CARDS))
        places = [draw % size for size, draw in zip(sizes, _microsoft_draws(number), strict=False)]
    else:
        left, twister = _BY_SUIT.copy(), random.Random(number)
        places = [int(twister.random() * size) for size in sizes]
    dealt = []
    for place in places:
        dealt.append(left[place])
        left[place] = left[-1]
        left.pop()
    return bytes(dealt)
