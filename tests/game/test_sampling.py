"""The compiled sampler of legal actions."""

import numpy as np
import pytest

from easthaven_env import EasthavenError, sample_actions


def mask_of(*actions):
    mask = np.zeros(418, np.int8)
    mask[list(actions)] = 1
    return mask


def test_each_action_is_found_when_it_alone_is_allowed():
    assert sample_actions(np.eye(418), np.random.default_rng(0)).tolist() == list(range(418))


@pytest.mark.parametrize("allowed", [[0, 1, 2, 7, 200, 415, 416, 417], list(range(418))])
def test_allowed_actions_are_equally_likely(allowed):
    masks = np.tile(mask_of(*allowed), (200 * len(allowed), 1))
    actions, counts = np.unique(sample_actions(masks, np.random.default_rng(0)), return_counts=True)
    freedom = len(allowed) - 1
    assert actions.tolist() == allowed
    assert ((counts - 200) ** 2 / 200).sum() < freedom + 5 * (2 * freedom) ** 0.5


def test_the_generator_decides_and_moves_on():
    masks, rng = np.ones((50, 418), bool), np.random.default_rng(1)
    first, second = sample_actions(masks, rng).tolist(), sample_actions(masks, rng).tolist()
    assert sample_actions(masks, np.random.default_rng(1)).tolist() == first != second


def test_any_form_of_mask():
    rng, masks = np.random.default_rng(0), np.array([mask_of(5), mask_of(417)])
    for form in (masks, masks > 0, masks.astype("f4"), np.asfortranarray(masks), masks.tolist()):
        assert sample_actions(form, rng).tolist() == [5, 417]
        assert sample_actions(form[1], rng).tolist() == 417
    assert sample_actions(masks[:0], rng).shape == (0,)


@pytest.mark.parametrize(
    ("masks", "cause"),
    [
        ([mask_of(1), mask_of()], "mask 1 allows no action"),
        (np.ones((2, 417)), "shape"),
        (np.ones((2, 2, 418)), "shape"),
        (None, "shape"),
        ([[1], 1], "array"),
        (np.full((1, 418), -np.inf), "whole numbers"),
    ],
)
def test_bad_masks(masks, cause):
    with pytest.raises(EasthavenError, match=cause):
        sample_actions(masks, np.random.default_rng(0))


def test_a_seed_is_not_a_generator():
    with pytest.raises(EasthavenError, match="default_rng"):
        sample_actions(mask_of(1), 0)
