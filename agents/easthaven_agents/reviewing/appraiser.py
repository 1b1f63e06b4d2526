"""Estimate the chance of winning from the visible cards, before and after chance acts."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from easthaven_agents.networks.compiled.value import values
from easthaven_agents.search.appraise import (
    NO_MOVE,
    Counts,
    Floats,
    Look,
    appraise,
    logistic,
    look_further,
)
from easthaven_agents.search.draws import Seeds, draw, means
from easthaven_agents.search.playouts import play_out
from easthaven_agents.search.surveys import UNDEALT, pick, survey
from easthaven_env._util.checks import real_number
from easthaven_env.game.notation import MOVE_NAMES
from easthaven_env.game.position import Tables

# Each is indexed by the deals left after chance has acted. Most luck, and most of the network's
# error, comes late in a game.
_SEARCH = np.array([2000, 1800, 1100, 900, 700, 700])
_DEAL_DRAWS = np.array([32, 48, 42, 46, 52, 156])
_FLIP_DRAWS = np.array([24, 24, 20, 20, 24, 28])
_FURTHER_DRAWS = np.array([48, 72, 0, 0, 0, 0])  # Shared among all the draws of an exit.
_FURTHER = Look(work=1200, share=0.85, decided=0.02)
_ADVICE_SEARCH = 2500
_PLAYOUT_SEARCH = 2000
_PLAYOUTS_AT_ONCE = 4096


class Effort(NamedTuple):
    """How closely to look at each of some exits. It depends only on what is visible there."""

    draws: Counts
    further: Counts
    """Draws at the next exit, in all."""


def check_budget(budget: Any) -> float:
    """The limit keeps one game's draws within about 100 MB."""
    return real_number("budget", budget, 0.001, 100)


@dataclass(frozen=True)
class Appraiser:
    """A table's chance is the value network's, at the best exit that a short search finds.

    With at most one deal left it is mostly the mean of that over what could come at this exit.
    Each result depends only on the visible cards of its own table, the budget and the seed.
    """

    weights: Any
    budget: float
    seed: int

    def _seeds(self, count: int) -> Seeds:
        return np.full(count, np.random.SeedSequence(self.seed).generate_state(1, np.uint64)[0])

    def glance(self, exits: Tables) -> Floats:
        """The network's opinion of each exit, with no search and no draw."""
        chances = np.full(len(exits), 0.5)
        dealt = exits["stock"] < UNDEALT
        chances[dealt] = logistic(values(pick(exits, dealt), self.weights))
        return chances

    def advise(self, tables: Tables) -> tuple[Floats, Tables, list[tuple[str, ...]]]:
        """Each table's best exit: the network's opinion, the exit, and the line, empty if none."""
        chances, best, _, lines = appraise(tables, self.weights, _ADVICE_SEARCH, lines=True)
        ends_in_deal = (chances > 0) & (survey(best)["flip"] < 0) & (best["stock"] > 0)
        names = []
        for line, deal in zip(lines, ends_in_deal.tolist(), strict=True):
            actions = line[: np.argmax(line == NO_MOVE)][::-1]
            names.append((*(MOVE_NAMES[action] for action in actions), *["deal"] * deal))
        return chances, best, names

    def effort(self, exits: Tables, chances: Floats) -> Effort:
        """Spend draws where the game is open, given a rough chance of winning at each exit."""
        surveys = survey(exits)
        flips = surveys["flip"] >= 0
        stage = surveys["deals_left"] - ~flips
        share = self.budget * np.maximum(2 * np.sqrt(chances * (1 - chances)), 0.1)
        wanted = share * np.where(flips, _FLIP_DRAWS[stage], _DEAL_DRAWS[stage])
        draws = np.minimum(np.ceil(wanted).astype(np.int64), surveys["outcomes"])
        return Effort(draws, np.ceil(share * _FURTHER_DRAWS[stage]).astype(np.int64))

    def _chances(self, tables: Tables, seeds: Seeds, further: Counts) -> Floats:
        """Unbiased for the same figure at any count of further draws above 0."""
        work = _SEARCH[survey(tables)["deals_left"]]
        return look_further(tables, self.weights, work, further, seeds, _FURTHER)

    def chances(self, tables: Tables) -> Floats:
        """The chance of winning from each table."""
        further = np.ceil(max(self.budget, 0.2) * _FURTHER_DRAWS[survey(tables)["deals_left"]])
        return self._chances(tables, self._seeds(len(tables)), further.astype(np.int64))

    def expected(self, exits: Tables, effort: Effort) -> Floats:
        """An unbiased estimate of the mean of `chances` over what could come at each exit."""
        drawn, seeds = draw(exits, self._seeds(len(exits)), effort.draws)
        further = np.repeat(-(-effort.further // effort.draws), effort.draws)
        return means(self._chances(drawn, seeds, further), effort.draws)

    def play_out(self, end: Tables, redraws: int) -> NDArray[np.bool_]:
        """Whether a fair player wins from one exit, on each of some redraws."""
        seeds: Any = np.random.SeedSequence([self.seed, 1]).generate_state(redraws, np.uint64)
        parts = np.split(seeds, range(_PLAYOUTS_AT_ONCE, redraws, _PLAYOUTS_AT_ONCE))
        return np.concatenate([play_out(end, few, self.weights, _PLAYOUT_SEARCH) for few in parts])
