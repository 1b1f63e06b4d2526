"""The shared checks take the values that users really pass."""

import numpy as np
import pytest

from easthaven_env import EasthavenError
from easthaven_env._util.checks import brief, real_number, seed_number


@pytest.mark.parametrize("value", [2, 2.0, np.int8(2), np.float32(2), np.array(2.0)])
def test_a_real_number_of_any_type(value):
    assert repr(real_number("x", value, 0, 5)) == "2.0"


@pytest.mark.parametrize("value", [True, "2", None, 2j, np.nan, np.inf, -1, [2], np.ones(1)])
def test_what_is_no_number_in_bounds(value):
    with pytest.raises(EasthavenError, match="x must be a number from 0 to 5"):
        real_number("x", value, 0, 5)


def test_a_number_too_long_to_print():
    with pytest.raises(EasthavenError, match="over 40 digits"):
        real_number("x", 10**5000, 0, 5)
    assert len(brief([10**5000])) < 80


def test_seeds_that_fit_are_kept_and_larger_ones_folded_apart():
    assert [seed_number(seed) for seed in (0, np.uint64(2**64 - 1))] == [0, 2**64 - 1]
    folded = {seed_number(seed) for seed in (0, 1, 2**64, 2**64 + 1, 2**127, 2**128, 10**5000)}
    assert len(folded) == 7 and max(folded) < 2**64
    with pytest.raises(EasthavenError, match="seed must be 0 or more"):
        seed_number(-1)
