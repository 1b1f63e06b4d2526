"""The intervals over seeds and deals, against tables and a seeded simulation."""

import numpy as np
import pytest
from scipy.stats import trim_mean

from easthaven_agents.results import board, runs
from easthaven_agents.results.statistics import Method, Noise, over_tasks
from easthaven_env import TASKS
from easthaven_env.evaluation.intervals import mcnemar, wilson

TRIALS, DEALS, SIMULATED = 1000, 400, 40


def simulate(rng, seeds, ease, spread, skill=0.0):
    """Wins that depend on the deal, on the seed and on neither. The mean rate is 50% at skill 0.

    A spread of 0.5 moves a seed's rate by about 10 points.
    """
    strength = skill + rng.normal(0, spread, (seeds, 1))
    return (strength + ease + rng.normal(size=(seeds, len(ease))) > 0).astype(float)


def called_different(first, second):
    noise = Method("", first).noise(Method("", second))
    return abs(first.mean() - second.mean()) > noise.reach()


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
        low, high = Method("", outcomes).rate()[1]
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
    assert none.rate()[1] == pytest.approx(wilson(0, 100), abs=0.002)
    found = none.minus(none)
    assert found.p_value == 1 and found.interval == pytest.approx((-0.038, 0.038), abs=1e-3)


@pytest.fixture(scope="module", params=[3, 5, 10])
def simulated(request):
    """For learners whose runs are drawn from a reference's, on deals drawn from the benchmark:
    whether each interval covers the truth, and whether each differs from an equal learner."""
    rng, covered, called = np.random.default_rng(request.param), [], []
    winnable = np.array([runs.winnable(task, "benchmark") for task in TASKS])
    for own in runs.read_folder(runs.REFERENCES).values():
        won = np.array([[r.foundation_cards for r in own if r.task == t] for t in TASKS]) == 52
        scores = np.array([task[:, w].mean(axis=1) for task, w in zip(won, winnable, strict=True)])
        truths = scores.mean(), trim_mean(scores.repeat(2), 0.25), *scores.mean(axis=1)
        for _ in range(SIMULATED):
            deals = rng.integers(runs.GAMES, size=runs.GAMES)
            pair = [drawn(rng, request.param, won.take(deals, 2), winnable[:, deals]) for _ in "ab"]
            for methods in pair:
                intervals = (method.rate()[1] for method in methods)
                covered.append([a <= t <= b for (a, b), t in zip(intervals, truths, strict=True)])
            called.append([pair[0][n].minus(pair[1][n]).different for n in (0, 6)])
    assert len(called) == 4 * SIMULATED
    return np.mean(covered, axis=0), np.mean(called, axis=0)


def drawn(rng, seeds, won, counted):
    """A learner's mean, its IQM and each of its tasks."""
    tasks = [task[rng.integers(len(task), size=seeds)].astype(float) for task in won]
    each = (Method("", task.compress(w, 1)) for task, w in zip(tasks, counted, strict=True))
    return over_tasks("", tasks, counted), over_tasks("", tasks, counted, trim=True), *each


def test_the_scoreboards_intervals_cover_the_truth(simulated):
    mean, iqm, *by_task = simulated[0]
    assert min(mean, iqm, np.mean(by_task)) >= 0.93


def test_equal_learners_are_seldom_called_different(simulated):
    on_all_tasks, on_level_5 = simulated[1]
    assert max(on_all_tasks, on_level_5) <= 0.07


def test_the_mean_and_the_iqm_over_tasks_of_unequal_seeds():
    def wins(*counts):
        return (np.arange(11) < np.array(counts)[:, None]).astype(float)

    won, counted = [wins(0, 1, 2, 3, 4), wins(6, 9, 11)], [np.arange(11) < 10] * 2
    assert over_tasks("", won, counted).rate()[0] == pytest.approx((0.2 + 2.5 / 3) / 2)
    assert over_tasks("", won, counted, trim=True).rate()[0] == pytest.approx(1.5 / 4)


def test_a_probability_of_improvement_claims_no_more_than_its_seeds_show():
    def method(*rates):
        return Method("", np.array(rates)[:, None])

    never = board.improvement([[method(0, 1, 2), method(3, 4, 5)]] * 6)
    assert never.probability == 0 and never.interval == pytest.approx((0, 1 - 0.025 ** (1 / 3)))
    mixed = board.improvement([[method(1, 2), method(0, 1)], [method(0, 0), method(3, 4, 5)]])
    assert mixed.probability == (7 / 8 + 0) / 2
