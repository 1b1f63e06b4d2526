"""Intervals and the paired test, against their definitions and exact sums."""

import itertools
import math
from statistics import NormalDist

import numpy as np
import pytest

from easthaven_env import EasthavenError
from easthaven_env.evaluation.intervals import mcnemar, paired_interval, wilson

Z = NormalDist().inv_cdf(0.975)


@pytest.mark.parametrize(
    ("wins", "games", "expected"),
    [
        (81, 263, (0.2553, 0.3662)),
        (15, 148, (0.0624, 0.1605)),
        (0, 20, (0, 0.1611)),
        (1, 29, (0.0061, 0.1718)),
    ],
)
def test_wilson_known_values(wins, games, expected):
    assert wilson(wins, games) == pytest.approx(expected, abs=5e-5)


@pytest.mark.parametrize(("wins", "games"), [(1, 2), (3, 10), (2500, 10_000), (1, 10**6)])
def test_wilsons_ends_are_where_the_score_test_starts_to_reject(wins, games):
    scores = [(wins / games - p) / math.sqrt(p * (1 - p) / games) for p in wilson(wins, games)]
    assert scores == pytest.approx([Z, -Z])


def test_wilson_reaches_exactly_0_and_1():
    assert all(wilson(0, n)[0] == 0 and wilson(n, n)[1] == 1 for n in range(1, 200))


@pytest.mark.parametrize(
    ("table", "expected"),
    [((36, 12, 2, 0), (0.0569, 0.3404)), ((20, 12, 2, 16), (0.0562, 0.3292))],
)
def test_paired_interval_known_values(table, expected):
    assert paired_interval(*table) == pytest.approx(expected, abs=1e-4)


def test_the_paired_interval_is_symmetric_and_holds_the_difference():
    for both, first, second, neither in itertools.product([0, 1, 7, 500], repeat=4):
        if games := both + first + second + neither:
            low, high = paired_interval(both, first, second, neither)
            assert -1 <= low <= (first - second) / games <= high <= 1 and low < high
            assert paired_interval(both, second, first, neither) == pytest.approx((-high, -low))


@pytest.mark.parametrize("chances", [(0.2, 0.15, 0.05, 0.6), (0.02, 0.3, 0.03, 0.65)])
def test_the_paired_interval_covers_the_truth_95_times_in_100(chances):
    tables = np.random.default_rng(0).multinomial(300, chances, 4000)
    intervals = np.array([paired_interval(*table) for table in tables])
    truth = chances[1] - chances[2]
    assert 0.935 < ((intervals[:, 0] <= truth) & (truth <= intervals[:, 1])).mean() < 0.965


def test_large_numpy_counts_do_not_overflow():
    table = [300_000, 200_000, 100_000, 400_000]
    assert paired_interval(*np.array(table)) == paired_interval(*table)


@pytest.mark.parametrize(
    ("first", "second"), [(0, 0), (0, 1), (0, 6), (12, 2), (5, 5), (700, 600), (100, 900)]
)
def test_mcnemar_equals_the_exact_binomial_sum(first, second):
    n = first + second
    as_extreme = (k for k in range(n + 1) if abs(2 * k - n) >= abs(first - second))
    exact = sum(math.comb(n, k) for k in as_extreme) / 2**n
    assert mcnemar(first, second) == pytest.approx(exact, rel=1e-9, abs=0)


@pytest.mark.parametrize(
    ("function", "counts"),
    [
        (wilson, (0, 0)),
        (wilson, (3, 2)),
        (wilson, (0.5, 2)),
        (paired_interval, (0, 0, 0, 0)),
        (paired_interval, (5, -1, 1, 1)),
        (mcnemar, (-1, 3)),
    ],
)
def test_impossible_counts(function, counts):
    with pytest.raises(EasthavenError):
        function(*counts)
