"""What a comparison of methods found."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from easthaven_agents.methods.curves import methods_figure, scores_figure
from easthaven_agents.methods.intervals import LEVEL, Outcomes, difference_noise, mean_noise
from easthaven_agents.plots import picture
from easthaven_agents.training.curves import Curves
from easthaven_env import EasthavenError
from easthaven_env._util.files import PathLike, as_path, write_atomically
from easthaven_env.evaluation.intervals import wilson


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
    interval: tuple[float, float]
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
    interval: tuple[float, float]


@dataclass(frozen=True)
class Difference:
    """Two methods on the same deals.

    Attributes:
        first: One method's name.
        second: The other's.
        difference: The first's mean win rate less the second's.
        interval: Its 95% interval. It leaves out the seed noise of a method with one seed.
        p_value: Two-sided. None if a trained method has only one seed, since no test is possible.
            A built-in agent or a `module:callable` needs no seeds.
        different: Whether `p_value` is below 0.05. False does not show that they are equal.
    """

    first: str
    second: str
    difference: float
    interval: tuple[float, float]
    p_value: float | None
    different: bool


@dataclass(frozen=True, repr=False)
class MethodComparison:
    """What `compare_methods` returns. Printing it gives a line for each method and difference.

    Attributes:
        deals: A label for the deals that every seed played.
        games: How many deals those are.
        rules: The name of the rules that they were played under.
        luck: Whether all rates are adjusted for luck.
        methods: A result for each method, in the order given.
        differences: One for each pair, the later method less the earlier.
        notes: Sentences on what limits the answer, such as one seed or an unfinished run.
    """

    deals: str
    games: int
    rules: str
    luck: bool
    methods: tuple[MethodResult, ...]
    differences: tuple[Difference, ...]
    notes: tuple[str, ...]
    _curves: Mapping[str, Sequence[Curves]] = field(default_factory=dict, compare=False)

    def summary(self) -> dict[str, Any]:
        """Return every attribute as data that is ready for JSON."""
        return {name: value for name, value in asdict(self).items() if name != "_curves"}

    def plot(self, path: PathLike) -> None:
        """Draw each method's learning curve: the mean of its seeds, in a band of their range.

        Where no method has a run folder, it draws the final scores.

        Args:
            path: A `.png`, `.svg` or `.pdf` file, which is replaced if it exists.

        Raises:
            EasthavenError: If the name has another ending, or the `plot` extra is missing.
        """
        kind, finals = picture_kind(path), {method.name: method for method in self.methods}
        if any(seed.training for seeds in self._curves.values() for seed in seeds):
            figure = methods_figure(self._curves, {n: m.win_rate for n, m in finals.items()})
        else:
            figure = scores_figure(finals, f"Deals {self.deals}, {self.rules} rules")
        write_atomically(path, picture(figure, kind))

    def __repr__(self) -> str:
        lines = [f"Deals {self.deals}, {self.rules} rules" + ", adjusted for luck" * self.luck]
        lines += [
            f"{m.name}: {m.win_rate:.1%} (95% interval {m.interval[0]:.1%} to "
            f"{m.interval[1]:.1%}) from {', '.join(f'{s.win_rate:.1%}' for s in m.seeds)}"
            for m in self.methods
        ]
        lines += [f"{d.first} vs {d.second}: {points(d)}, {verdict(d)}" for d in self.differences]
        return "\n".join([*lines, *self.notes])


def points(difference: Difference) -> str:
    figures = (100 * x for x in (difference.difference, *difference.interval))
    return "{:+.1f} ({:+.1f} to {:+.1f})".format(*figures)


def verdict(difference: Difference) -> str:
    if difference.p_value is None:
        return "one seed cannot tell"
    if not difference.different:
        return "no difference shown"
    return "better" if difference.difference > 0 else "worse"


def picture_kind(path: PathLike) -> str:
    kind = as_path(path).suffix.lower().removeprefix(".")
    if kind not in ("png", "svg", "pdf"):
        raise EasthavenError(f"a plot's name must end in .png, .svg or .pdf, not {path}")
    return kind


class Played(NamedTuple):
    """A seed's outcome on each deal, in the order that all seeds share."""

    name: str
    outcomes: Outcomes
    foundation_cards: float
    truncations: int
    fixed: bool = False


def _around(middle: float, reach: float, lowest: float) -> tuple[float, float]:
    low, high = np.clip([middle - reach, middle + reach], lowest, 1).tolist()
    return min(low, middle), max(high, middle)  # A rate adjusted for luck can be just below 0.


def _rate(outcomes: Outcomes) -> tuple[float, tuple[float, float]]:
    rate, (seeds, deals) = float(outcomes.mean()), outcomes.shape
    low, high = _around(rate, mean_noise(outcomes).reach(), 0)
    if not np.isin(outcomes, (0, 1)).all():
        return rate, (low, high)
    # Few wins or few losses are skewed, which Wilson's interval knows.
    least, most = wilson(round(rate * deals), deals)
    return rate, (least, most) if seeds == 1 else (min(low, least), max(high, most))


def _outcomes(seeds: Sequence[Played]) -> Outcomes:
    return np.array([seed.outcomes for seed in seeds], np.float64)


def method_result(name: str, seeds: Sequence[Played]) -> MethodResult:
    results = tuple(
        SeedResult(s.name, *_rate(_outcomes([s])), s.foundation_cards, s.truncations) for s in seeds
    )
    return MethodResult(name, results, *_rate(_outcomes(seeds)))


def differences(methods: Mapping[str, Sequence[Played]]) -> tuple[Difference, ...]:
    found = []
    for earlier, later in combinations(methods, 2):
        first, second = _outcomes(methods[later]), _outcomes(methods[earlier])
        ahead, noise = float(first.mean() - second.mean()), difference_noise(first, second)
        testable = all(len(methods[n]) > 1 or methods[n][0].fixed for n in (earlier, later))
        p_value = noise.p_value(ahead) if testable else None
        different = p_value is not None and p_value < LEVEL
        interval = _around(ahead, noise.reach(), -1)
        found.append(Difference(later, earlier, ahead, interval, p_value, different))
    return tuple(found)
