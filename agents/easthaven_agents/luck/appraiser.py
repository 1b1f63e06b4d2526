"""Measure luck: the chance of winning after what came, less its mean over what could have come."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from easthaven_agents.core import appraise as a
from easthaven_agents.core import draws as d
from easthaven_agents.core.appraise import Appraisal, Counts, Floats, Look, appraise
from easthaven_agents.core.draws import Seeds, draw, joined, means, pick, survey, undealt
from easthaven_agents.core.network import values
from easthaven_agents.core.playouts import play_out
from easthaven_env import Game, action_to_text, text_to_action
from easthaven_env._util.checks import real_number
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


class Lines(NamedTuple):
    """A game cut into *lines*: the moves from one flip or stock deal up to the next."""

    positions: Tables
    """The first position, and the one after each move."""
    starts: Tables
    ends: Tables
    """Just before chance acts. The last line has no exit: it ends where the moves do."""
    bounds: list[int]
    """Line `i` is `moves[bounds[i] : bounds[i + 1]]`."""


def cut(game: Game, moves: Sequence[str]) -> Lines:
    """Play the moves in a game, and cut them into lines."""
    tables = [game.tables()]
    for move in moves:
        game.play(move)
        tables.append(game.tables())
    positions = joined(tables)
    gambles = np.flatnonzero(np.diff(survey(positions)["unseen"]))
    exits, firsts = pick(positions, gambles), [0, *(gambles + 1).tolist()]
    d.go_to_exits(exits, np.array([text_to_action(moves[n]) for n in gambles.tolist()], np.int64))
    ends = joined([exits, tables[-1]])
    return Lines(positions, pick(positions, firsts), ends, [*firsts, len(moves)])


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
        dealt = exits["stock"] < d.UNDEALT
        chances[dealt] = a.logistic(values(pick(exits, dealt), self.weights))
        return chances

    def advise(self, tables: Tables) -> Appraisal:
        """Each table's best exit, and the network's opinion of it: 0 if there is none."""
        return appraise(tables, self.weights, _ADVICE_SEARCH)

    def line(self, start: Tables, goal: Tables) -> tuple[str, ...]:
        """The moves from one table through the exit that `advise` found for it."""
        return tuple(map(action_to_text, a.line_to(start, goal, self.weights, _ADVICE_SEARCH)))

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
        return a.look_further(tables, self.weights, work, further, seeds, _FURTHER)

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


class Events(NamedTuple):
    """Each time that chance acted."""

    glance: Floats
    """The network's opinion of the exit."""
    expected: Floats
    luck: Floats


def measure(appraiser: Appraiser, exits: Tables, results: Tables) -> Events:
    """The luck of reaching each of `results` from its exit. Its mean is 0, whatever the weights."""
    glance = appraiser.glance(exits)
    effort = appraiser.effort(exits, glance)
    expected = appraiser.expected(exits, effort)
    # A mean of few draws brings noise of its own, and this share of the luck leaves the least.
    trust = effort.draws / (effort.draws + 1 - effort.draws / survey(exits)["outcomes"])
    return Events(glance, expected, trust * (appraiser.chances(results) - expected))


def measure_games(appraiser: Appraiser, games: Sequence[Lines]) -> Events:
    """One event for each line of each game: the opening, flip or stock deal before it."""
    exits = [part for game in games for part in (undealt(game.starts[:1]), game.ends[:-1])]
    return measure(appraiser, joined(exits), joined([game.starts for game in games]))


def totals(events: Events, games: Sequence[Lines]) -> Floats:
    """Each game's luck."""
    owners = np.repeat(np.arange(len(games)), [len(game.starts) for game in games])
    return np.bincount(owners, events.luck).astype(np.float64)
