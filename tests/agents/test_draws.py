from collections import Counter
from itertools import permutations

import pytest

from easthaven_agents.core.draws import draw, survey
from easthaven_env import Game
from helpers import build


def dealt(game, count, seed=0):
    """The top cards after each of the first draws of a deal, and how many outcomes it has."""
    return draw(game.tables(), seed, count)[0]["top"].tolist(), survey(game.tables())["outcomes"][0]


def test_each_round_puts_every_unseen_card_in_every_place():
    tops, _ = dealt(Game(3), 3 * 45)
    assert len({tuple(top) for top in tops}) == 3 * 45 and {len(set(top)) for top in tops} == {7}
    for first in range(0, len(tops), 45):
        assert [len(set(column)) for column in zip(*tops[first : first + 45], strict=True)] == [
            45
        ] * 7


LAST_DEAL = Game(
    build("[TC] [TD] KC", "KD", "KH", "KS", "QC", "QD", "JC JD", foundations=(9, 9, 11, 10),
          stock="QH JS QS")
)  # fmt: skip


@pytest.mark.parametrize("seed", range(3))
def test_no_outcome_comes_twice_before_all_have_come(seed):
    tops, outcomes = dealt(LAST_DEAL, 60, seed)
    cards = {top[0] for top in tops}
    assert outcomes == 60 and {tuple(top[:3]) for top in tops} == set(permutations(cards, 3))


def test_the_first_draw_is_any_outcome_with_equal_chances():
    counts = Counter(tuple(dealt(LAST_DEAL, 1, seed)[0][0]) for seed in range(6000))
    assert len(counts) == 60 and 60 < min(counts.values()) <= max(counts.values()) < 140


def test_the_true_order_of_the_unseen_cards_has_no_effect():
    assert dealt(Game(3), 50) == dealt(Game(3).redraw(1), 50) != dealt(Game(3), 50, seed=1)
