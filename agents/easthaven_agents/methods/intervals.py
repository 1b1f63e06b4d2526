"""95% intervals that cover both seeds and deals. The method is in docs/methods.md.

A method's outcomes are an array of seeds by deals. An outcome is taken as the method's rate, plus
an effect of the seed, plus an effect of the deal, plus what is left: two crossed random effects.
"""

import math
from collections.abc import Callable
from functools import cache
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from easthaven_env.evaluation.intervals import Z

Outcomes = NDArray[np.float64]
LEVEL = 0.05
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(96)


def t_tails(t: float, degrees: float) -> float:
    """The chance that Student's t lies beyond ±t."""

    def area(end: float) -> float:  # Over the angle atan(√degrees / t), the density is a sine.
        return end * float(_WEIGHTS @ np.sin(end * (_NODES + 1) / 2) ** (degrees - 1))

    return area(math.atan2(math.sqrt(degrees), t)) / area(math.pi / 2)


def _solve(too_small: Callable[[float], bool], high: float) -> float:
    low = 0.0
    for _ in range(50):
        middle = (low + high) / 2
        low, high = (middle, high) if too_small(middle) else (low, middle)
    return high


@cache
def t_quantile(degrees: float) -> float:
    """How many standard errors a 95% interval reaches."""
    return _solve(lambda t: t_tails(t, degrees) > LEVEL, 13)


class Noise(NamedTuple):
    """An estimate's variance, in the part that few seeds tell and the part that many deals do."""

    seeds: float
    degrees: float
    deals: float

    def reach(self) -> float:
        # Each part has its own quantile (Banerjee, 1961). Pooled degrees of freedom would be too
        # sure whenever a few seeds happen to agree.
        return math.sqrt(t_quantile(self.degrees) ** 2 * self.seeds + Z**2 * self.deals)

    def p_value(self, estimate: float) -> float:
        """The level at which the interval around `estimate` would just touch zero."""

        def too_short(t: float) -> bool:
            z = NormalDist().inv_cdf(max(t_tails(t, self.degrees) / 2, 1e-300))
            return t * t * self.seeds + z * z * self.deals < estimate**2

        return t_tails(_solve(too_short, 1e9), self.degrees) if estimate else 1.0


def _variance_of_mean(values: Outcomes) -> float:
    return float(values.var(ddof=1)) / len(values)


def _seed_noise(outcomes: Outcomes) -> tuple[float, float]:
    """What the seeds add to the variance of the mean, and the part of it that is only play."""
    seeds, deals = outcomes.shape
    if seeds == 1:
        return 0.0, 0.0
    rates = outcomes.mean(axis=1)
    left = outcomes - rates[:, None] - outcomes.mean(axis=0) + rates.mean()
    play = float((left**2).sum()) / ((seeds - 1) * (deals - 1) * seeds * deals)
    return max(_variance_of_mean(rates), play), play


def _deal_noise(by_deal: Outcomes, play: float) -> float:
    # The floor keeps an interval from vanishing when no deal is won, or none is won alone.
    return max(_variance_of_mean(by_deal) - play, (Z / len(by_deal)) ** 2)


def mean_noise(outcomes: Outcomes) -> Noise:
    """The noise in one method's mean."""
    seeds, play = _seed_noise(outcomes)
    return Noise(seeds, max(len(outcomes) - 1, 1), _deal_noise(outcomes.mean(axis=0), play))


def difference_noise(first: Outcomes, second: Outcomes) -> Noise:
    """The noise in the difference of two means on the same deals, whose shared luck cancels."""
    (a, a_play), (b, b_play) = _seed_noise(first), _seed_noise(second)
    a_degrees, b_degrees = max(len(first) - 1, 1), max(len(second) - 1, 1)
    welch = (a + b) ** 2 / (a**2 / a_degrees + b**2 / b_degrees) if a + b else 1
    # Welch's rule is too sure when one method has far fewer seeds than the other.
    degrees = min(welch, 2 * min(a_degrees, b_degrees)) if a and b else welch
    by_deal = first.mean(axis=0) - second.mean(axis=0)
    return Noise(
        a + b, max(math.floor(10 * degrees) / 10, 1), _deal_noise(by_deal, a_play + b_play)
    )
