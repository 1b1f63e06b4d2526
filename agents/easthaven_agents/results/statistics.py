"""Rates and differences, with 95% intervals over both seeds and deals. See docs/methods.md.

A method's outcomes are an array of seeds by deals. An outcome is taken as the method's rate, plus
an effect of the seed, plus an effect of the deal, plus what is left: two crossed random effects.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from easthaven_agents.tables import Table, p_value, points
from easthaven_env.evaluation.intervals import Z, wilson

Outcomes = NDArray[np.float64]
Interval = tuple[float, float]
_SUREST = 8  # Standard errors. The p-value is then 1e-15.


@dataclass(frozen=True)
class SeedResult:
    """One seed's games.

    Attributes:
        name: Its folder, or its report's file and name.
        win_rate: The share of the deals that it won.
        interval: The rate's 95% interval, for these weights: it covers only the deals.
        foundation_cards: The mean number of cards on the foundations at the end of a game.
        truncations: The games that reached the step limit.
    """

    name: str
    win_rate: float
    interval: Interval
    foundation_cards: float
    truncations: int


@dataclass(frozen=True)
class MethodResult:
    """One method's seeds.

    Attributes:
        name: The method's name.
        seeds: Each seed's result.
        win_rate: The mean of the seeds' rates.
        interval: The mean's 95% interval, over seeds and deals. With one seed, over deals alone.
    """

    name: str
    seeds: tuple[SeedResult, ...]
    win_rate: float
    interval: Interval


@dataclass(frozen=True)
class Difference:
    """Two methods on the same deals.

    Attributes:
        first: One method's name.
        second: The other's.
        difference: The first's mean win rate less the second's.
        interval: Its 95% interval. It leaves out the seed noise of a method with one seed.
        p_value: Two-sided. None if a trained method has only one seed, since no test is possible.
            A built-in agent, or a `module:callable` with no weights, needs no seeds.
        different: Whether `p_value` is below 0.05. False does not show that they are equal.
    """

    first: str
    second: str
    difference: float
    interval: Interval
    p_value: float | None
    different: bool


class Noise(NamedTuple):
    """An estimate's variance, in the part that few seeds tell and the part that many deals do."""

    seeds: float
    degrees: float
    deals: float

    def reach(self, z: float = Z) -> float:
        """Half the width of the interval whose level is that of `z` standard errors."""
        from scipy.special import ndtr, stdtrit

        # Each part has its own quantile (Banerjee, 1961). Pooled degrees of freedom would be too
        # sure whenever a few seeds happen to agree.
        return math.sqrt(stdtrit(self.degrees, ndtr(-z)) ** 2 * self.seeds + z**2 * self.deals)

    def p_value(self, estimate: float) -> float:
        """The level at which the interval around `estimate` would just touch zero."""
        from scipy.optimize import brentq

        def beyond(z: float) -> float:
            return (z and self.reach(z)) - abs(estimate)

        z = brentq(beyond, 0, _SUREST) if beyond(_SUREST) > 0 else _SUREST
        return math.erfc(z / math.sqrt(2))


class Method(NamedTuple):
    """A method's games: a row of outcomes for each seed that is a sample of its own."""

    name: str
    outcomes: Outcomes
    fixed: bool = False
    """Whether no seed of training made it, so that it needs no others."""
    floor: float = 0.0
    """The least that its seeds are known to add to the variance of its mean."""

    def _seed_noise(self) -> tuple[float, float]:
        """What the seeds add to the variance of the mean, and the part of it that is only play."""
        seeds, deals = self.outcomes.shape
        if seeds == 1:
            return 0.0, 0.0
        rates = self.outcomes.mean(axis=1)
        left = self.outcomes - rates[:, None] - self.outcomes.mean(axis=0) + rates.mean()
        play = float((left**2).sum()) / ((seeds - 1) * (deals - 1) * seeds * deals)
        return max(_variance_of_mean(rates), play, self.floor), play

    def noise(self, other: "Method") -> Noise:
        """The noise in the difference of two means on the same deals, whose shared luck cancels."""
        (a, a_play), (b, b_play) = self._seed_noise(), other._seed_noise()
        a_degrees, b_degrees = (max(len(method.outcomes) - 1, 1) for method in (self, other))
        welch = (a + b) ** 2 / (a**2 / a_degrees + b**2 / b_degrees) if a + b else 1
        # Welch's rule is too sure when one method has far fewer seeds than the other.
        degrees = min(welch, 2 * min(a_degrees, b_degrees)) if a and b else welch
        by_deal = self.outcomes.mean(axis=0) - other.outcomes.mean(axis=0)
        # The floor keeps an interval from vanishing when no deal is won, or none is won alone.
        deals = max(_variance_of_mean(by_deal) - a_play - b_play, (Z / len(by_deal)) ** 2)
        return Noise(a + b, degrees, deals)

    def rate(self) -> tuple[float, Interval]:
        """The mean, and its interval."""
        rate, (seeds, deals) = float(self.outcomes.mean()), self.outcomes.shape
        low, high = _around(rate, self.noise(Method("", np.zeros((1, deals)))).reach(), 0)
        if not ((self.outcomes == 0) | (self.outcomes == 1)).all():
            return rate, (low, high)
        # Few wins or few losses are skewed, which Wilson's interval knows.
        least, most = wilson(round(rate * deals), deals)
        return rate, (least, most) if seeds == 1 else (min(low, least), max(high, most))

    def minus(self, other: "Method") -> Difference:
        ahead, noise = float(self.outcomes.mean() - other.outcomes.mean()), self.noise(other)
        testable = all(len(method.outcomes) > 1 or method.fixed for method in (self, other))
        p = noise.p_value(ahead) if testable else None
        interval = _around(ahead, noise.reach(), -1)
        return Difference(self.name, other.name, ahead, interval, p, p is not None and p < 0.05)


def _variance_of_mean(values: Outcomes) -> float:
    return float(values.var(ddof=1)) / len(values) if len(values) > 1 else 0.0


def _around(middle: float, reach: float, lowest: float) -> Interval:
    low, high = np.clip([middle - reach, middle + reach], lowest, 1).tolist()
    return min(low, middle), max(high, middle)  # A rate adjusted for luck can be just below 0.


def over_tasks(
    name: str, won: Sequence[Outcomes], counted: Sequence[NDArray[np.bool_]], trim: bool = False
) -> Method:
    """A method whose mean is the mean over tasks of the share won of each task's counted deals.

    Tasks share their deals and their seeds, so their noise is not independent. Adding them seed by
    seed and deal by deal keeps that. With `trim`, the mean is that of the middle half of the runs.
    """
    scores = [own[:, deals].mean(axis=1) for own, deals in zip(won, counted, strict=True)]
    seeds, any_task = min(map(len, scores)), np.any(counted, axis=0)
    rates = np.array([own[:seeds] for own in scores])[..., None]
    scale = np.array([deals[any_task] / deals[any_task].mean() for deals in counted])[:, None]
    parts = rates + (np.array([own[:seeds, any_task] for own in won]) - rates) * scale
    weights, mean = np.full(rates.shape, 1 / len(won)), np.mean([own.mean() for own in scores])
    if trim:
        by_rank = 2 * np.diff(np.linspace(0, 1, len(won) + 1).clip(0.25, 0.75))
        weights = by_rank[rates.argsort(axis=0).argsort(axis=0)]
        every = np.sort(np.concatenate(scores))
        mean = every[len(every) // 4 : len(every) - len(every) // 4].mean()
    outcomes = (parts * weights).sum(axis=0)
    # Among few seeds, the tasks' errors can cancel by chance.
    apart = sum(_variance_of_mean(w.mean() * own) for w, own in zip(weights, scores, strict=True))
    return Method(name, (outcomes + mean - outcomes.mean()).round(12), floor=apart)


def _verdict(difference: Difference) -> str:
    if difference.p_value is None:
        return "one seed cannot tell"
    if not difference.different:
        return "no difference shown"
    return "better" if difference.difference > 0 else "worse"


def differences_table(played: str, named: Sequence[tuple[str, Difference]]) -> Table:
    header = ["Methods", "Points ahead (95% interval)", "Verdict", "p"]
    rows = [[name, points(vars(d)), _verdict(d), p_value(vars(d))] for name, d in named]
    return Table(f"Paired differences. {played}", header, rows)
