"""The intervals over seeds and deals, against tables and a seeded simulation."""

import numpy as np
import pytest

from easthaven_agents.results.statistics import Method, Noise, difference_noise, mean_rate
from easthaven_env.evaluation.intervals import mcnemar, wilson

TRIALS, DEALS = 1000, 400


def simulate(rng, seeds, ease, spread, skill=0.0):
    """Wins that depend on the deal, on the seed and on neither. The mean rate is 50% at skill 0.

    A spread of 0.5 moves a seed's rate by about 10 points.
    """
    strength = skill + rng.normal(0, spread, (seeds, 1))
    return (strength + ease + rng.normal(size=(seeds, len(ease))) > 0).astype(float)


def called_different(first, second):
    return abs(first.mean() - second.mean()) > difference_noise(first, second).reach()


@pytest.mark.parametrize(
    ("degrees", "quantile"), [(1, 12.706), (2, 4.303), (4, 2.776), (30, 2.042), (1000, 1.962)]
)
def test_students_t_matches_its_tables(degrees, quantile):
    assert Noise(1, degrees, 0).reach() == pytest.approx(quantile, abs=1e-3)
    assert Noise(1, degrees, 0).p_value(quantile) == pytest.approx(0.05, abs=1e-4)


@pytest.mark.parametrize("seeds", [3, 5])
@pytest.mark.parametrize("spread", [0.0, 0.5])
def test_identical_methods_are_called_different_at_most_one_time_in_twenty(seeds, spread):
    rng, by_methods, by_weights = np.random.default_rng(seeds), 0, 0
    for _ in range(TRIALS):
        ease = rng.normal(0, 1.7, DEALS)
        first, second = (simulate(rng, seeds, ease, spread) for _ in range(2))
        by_methods += called_different(first, second)
        alone = first[0] - second[0]
        by_weights += mcnemar(int((alone > 0).sum()), int((alone < 0).sum())) < 0.05
    assert by_methods / TRIALS <= 0.06  # 5%, and the noise of this many trials.
    # So the simulation can tell: one seed's paired test fails in it.
    assert not spread or by_weights / TRIALS > 0.5


def test_a_real_difference_is_found():
    rng, ease = np.random.default_rng(0), np.random.default_rng(1).normal(0, 1.7, 2000)
    pairs = ((simulate(rng, 5, ease, 0.05, s) for s in (0, 0.25)) for _ in range(50))
    assert sum(called_different(*pair) for pair in pairs) >= 45


@pytest.mark.parametrize("spread", [0.0, 0.1, 0.5])
def test_a_means_interval_covers_both_seeds_and_deals(spread):
    rng, covered = np.random.default_rng(0), 0
    for _ in range(200):
        outcomes = simulate(rng, 3, rng.normal(0, 1.7, DEALS), spread)
        low, high = mean_rate(outcomes)[1]
        covered += low < 0.5 < high
    assert covered >= 185


def test_the_p_value_and_the_interval_agree():
    rng, verdicts = np.random.default_rng(0), set()
    for skill in np.linspace(0, 0.8, 25):
        ease = rng.normal(0, 1.7, DEALS)
        first, second = (Method("", simulate(rng, 4, ease, 0.1, s)) for s in (-0.01, skill))
        found = second.minus(first)
        assert found.different == (found.p_value < 0.05) == (found.interval[0] > 0)
        verdicts.add(found.different)
    assert verdicts == {True, False}


def test_methods_that_never_win_still_get_intervals():
    none = Method("", np.zeros((3, 100)))
    assert mean_rate(none.outcomes)[1] == pytest.approx(wilson(0, 100), abs=0.002)
    found = none.minus(none)
    assert found.p_value == 1 and found.interval == pytest.approx((-0.038, 0.038), abs=1e-3)
