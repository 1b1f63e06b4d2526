"""Estimate the chance of winning from the visible cards, before and after chance acts."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from easthaven_agents.kernels import hindsight
from easthaven_agents.kernels.exits import MAX_NODES, workspace
from easthaven_agents.reviewing.lines import flipping_column
from easthaven_env._plumbing.checks import real_number
from easthaven_env.engine.table import CARDS, COLUMNS, TABLE
from easthaven_env.game.notation import MOVE_NAMES
from easthaven_env.game.position import Tables

Floats = NDArray[np.float64]
Counts = NDArray[np.int64]
Seeds = NDArray[np.uint64]

# Each is indexed by the deals left after chance has acted. Most luck, and most of the network's
# error, comes late in a game.
_SEARCH = np.array([2000, 1800, 1100, 900, 700, 700])
_DEAL_DRAWS = np.array([32, 48, 42, 46, 52, 156])
_FLIP_DRAWS = np.array([24, 24, 20, 20, 24, 28])
_FURTHER_DRAWS = np.array([48, 72, 0, 0, 0, 0])  # Shared among all the draws of an exit.
_FURTHER_SEARCH = 1200
_FURTHER_SHARE = 0.85  # The rest stays with the network, whose errors are partly other ones.
_ADVICE_SEARCH = 2500
_PLAYOUT_SEARCH = 2000
_DECIDED = 0.02  # So near to 0 or 1, a chance is not worth a further look.
_NO_LINES = np.empty((0, 0), np.int16)


class Effort(NamedTuple):
    """How closely to look at each of some exits. It depends only on what is visible there."""

    draws: Counts
    further: Counts
    """Draws at the next exit, in all."""


def check_budget(budget: Any) -> float:
    """The limit keeps one game's draws within about 100 MB."""
    return real_number("budget", budget, 0.001, 100)


def deals_left(tables: Tables) -> Counts:
    """How many deals each table's stock holds."""
    return (tables["stock"].astype(np.int64) + COLUMNS - 1) // COLUMNS


def count_outcomes(exits: Tables) -> Counts:
    """In how many ways chance can act on each exit."""
    outcomes = np.empty(len(exits), np.int64)
    hindsight.count_outcomes(exits, np.empty((2, CARDS), np.uint8), outcomes)
    return outcomes


def draw(exits: Tables, seeds: Seeds, counts: Counts) -> tuple[Tables, Seeds]:
    """The tables that chance could make of each exit, one exit after another, and their seeds."""
    drawn, drawn_seeds = np.empty(counts.sum(), TABLE), np.empty(counts.sum(), np.uint64)
    hindsight.draw(exits, seeds, counts, np.empty((2, CARDS), np.uint8), drawn, drawn_seeds)
    return drawn, drawn_seeds


def _means(values: Floats, counts: Counts) -> Floats:
    return np.bincount(np.repeat(np.arange(len(counts)), counts), values, len(counts)) / counts


@dataclass(frozen=True)
class Appraiser:
    """A table's chance is the value network's, at the best exit that a short search finds.

    With at most one deal left it is mostly the mean of that over what could come at this exit.
    Each result depends only on the visible cards of its own table, the budget and the seed.
    """

    weights: Any
    budget: float
    seed: int

    def _appraise(self, tables: Tables, work: Any, lines: Any = _NO_LINES) -> tuple[Floats, Tables]:
        best, chances = np.empty(len(tables), TABLE), np.empty(len(tables))
        budgets = np.full(len(tables), work, np.int64)
        hindsight.appraise(tables, budgets, self.weights, workspace(), best, chances, lines)
        return chances, best

    def _seeds(self, count: int) -> Seeds:
        return np.full(count, np.random.SeedSequence(self.seed).generate_state(1, np.uint64)[0])

    def glance(self, exits: Tables) -> Floats:
        """The network's opinion of each exit, with no search and no draw."""
        chances = np.full(len(exits), 0.5)
        dealt = exits["stock"] != hindsight.UNDEALT
        chances[dealt] = self._appraise(exits[dealt], 0)[0]
        return chances

    def advise(self, tables: Tables) -> tuple[Floats, Tables, list[tuple[str, ...]]]:
        """Each table's best exit: the network's opinion, the exit, and the line, empty if none."""
        lines = np.empty((len(tables), MAX_NODES), np.int16)
        chances, best = self._appraise(tables, _ADVICE_SEARCH, lines)
        ends_in_deal = (chances > 0) & (flipping_column(best) < 0) & (best["stock"] > 0)
        names = [
            (
                *(MOVE_NAMES[action] for action in line[: np.argmax(line < 0)][::-1]),
                *["deal"] * deal,
            )
            for line, deal in zip(lines, ends_in_deal.tolist(), strict=True)
        ]
        return chances, best, names

    def effort(self, exits: Tables, chances: Floats) -> Effort:
        """Spend draws where the game is open, given a rough chance of winning at each exit."""
        flips = flipping_column(exits) >= 0
        stage = deals_left(exits) - ~flips
        share = self.budget * np.maximum(2 * np.sqrt(chances * (1 - chances)), 0.1)
        wanted = share * np.where(flips, _FLIP_DRAWS[stage], _DEAL_DRAWS[stage])
        draws = np.minimum(np.ceil(wanted).astype(np.int64), count_outcomes(exits))
        return Effort(draws, np.ceil(share * _FURTHER_DRAWS[stage]).astype(np.int64))

    def _chances(self, tables: Tables, seeds: Seeds, further: Counts) -> Floats:
        """Unbiased for the same figure at any count of further draws above 0."""
        chances, best = self._appraise(tables, _SEARCH[deals_left(tables)])
        rows = (further > 0) & (chances > _DECIDED) & (chances < 1 - _DECIDED)
        counts = np.minimum(further[rows], count_outcomes(best[rows]))
        drawn, _ = draw(best[rows], seeds[rows], counts)
        further_on = _means(self._appraise(drawn, _FURTHER_SEARCH)[0], counts)
        chances[rows] += _FURTHER_SHARE * (further_on - chances[rows])
        return chances

    def chances(self, tables: Tables) -> Floats:
        """The chance of winning from each table."""
        further = np.ceil(max(self.budget, 0.2) * _FURTHER_DRAWS[deals_left(tables)])
        return self._chances(tables, self._seeds(len(tables)), further.astype(np.int64))

    def expected(self, exits: Tables, effort: Effort) -> Floats:
        """An unbiased estimate of the mean of `chances` over what could come at each exit."""
        drawn, seeds = draw(exits, self._seeds(len(exits)), effort.draws)
        further = np.repeat(-(-effort.further // effort.draws), effort.draws)
        return _means(self._chances(drawn, seeds, further), effort.draws)

    def play_out(self, end: Tables, redraws: int) -> NDArray[np.bool_]:
        """Whether a fair player wins from one exit, on each of some redraws."""
        seeds = np.random.SeedSequence([self.seed, 1]).generate_state(redraws, np.uint64)
        won = np.empty(redraws, np.bool_)
        for first in range(0, redraws, 500):  # A few at a time, so that Ctrl-C is heard.
            few = slice(first, first + 500)
            hindsight.play_out(
                end, seeds[few], _PLAYOUT_SEARCH, self.weights, workspace(), won[few]
            )
        return won
