"""Measure luck: the chance of winning after what came, less its mean over what could have come."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from easthaven_agents.core.appraise import (
    NO_MOVE,
    Counts,
    Floats,
    Look,
    appraise,
    logistic,
    look_further,
)
from easthaven_agents.core.draws import (
    UNDEALT,
    Seeds,
    draw,
    joined,
    means,
    pending_flip,
    pick,
    survey,
    take_exit,
)
from easthaven_agents.core.network import values
from easthaven_agents.core.playouts import MAX_EXITS, play_out
from easthaven_env import EasthavenError, Rules, text_to_action
from easthaven_env._util.checks import real_number
from easthaven_env.engine import table as t
from easthaven_env.engine.jit import Ints, kernel
from easthaven_env.engine.machine import copy
from easthaven_env.engine.table import CARDS, TABLE, TableArray
from easthaven_env.evaluation.report import Row
from easthaven_env.game.deals import Deal, lay_out
from easthaven_env.game.notation import MOVE_NAMES
from easthaven_env.game.position import Tables
from easthaven_env.game.typed_text import located


class Lines(NamedTuple):
    """One game's lines. The last has no exit: it ends where the game or its record does."""

    starts: Tables
    ends: Tables
    """Just before chance acts."""
    bounds: list[int]
    """Line `i` is `moves[bounds[i] : bounds[i + 1]]`."""


@kernel
def _retrace(actions: Ints, starts: TableArray, ends: TableArray, lengths: Ints) -> int:
    """Play a game from `starts[0]`, and write each line's first and last table and its length.

    Return how many lines there are, or `-1 - n` if move `n` is not legal.
    """
    line = 0
    copy(ends[0], starts[0])
    for number in range(len(actions)):
        action, table = actions[number], ends[line]
        # The ban on repeats can leave nothing but `resign`, at any point.
        legal = not t.is_won(table) if action == t.RESIGN else t.is_legal(table, action)
        if not legal or (number and actions[number - 1] == t.RESIGN):
            return -1 - number
        lengths[line] += 1
        if action < t.DEAL:
            t.move(table, action)
        if action == t.DEAL or pending_flip(table) >= 0:
            line += 1
            copy(starts[line], table)
            take_exit(starts[line])
            copy(ends[line], starts[line])
    return line + 1


def cut(start: Tables, moves: Sequence[str]) -> Lines:
    """Play the moves from a table, refusing any that is not legal."""
    starts, ends = np.zeros(MAX_EXITS + 1, TABLE), np.zeros(MAX_EXITS + 1, TABLE)
    starts[:1] = start
    lengths = np.zeros(MAX_EXITS + 1, np.int64)
    actions = np.array([text_to_action(move) for move in moves], np.int64)
    count = _retrace(actions, starts, ends, lengths)
    if count < 0:
        raise EasthavenError(f"move {-count}, {moves[-1 - count]}, is not legal")
    return Lines(starts[:count], ends[:count], [0, *lengths[:count].cumsum().tolist()])


def cut_row(row: Row, rules: Rules) -> Lines:
    """Cut a report's game, checking that its moves give the result that it states."""
    start = lay_out([Deal.of(row.deal)])
    start["rules"] = rules.bits
    with located(f"deal {row.deal} does not replay under {rules.name} rules"):
        lines = cut(start, row.moves)
        home = int(lines.ends["foundation"][-1]).bit_count()
        if (home, home == CARDS) != (row.foundation_cards, row.won):
            raise EasthavenError(
                f"its moves bring {home} cards to the foundations, but it is listed as "
                f"{'won' if row.won else 'lost'} with {row.foundation_cards}"
            )
        if len(row.moves) + row.illegal_moves != row.steps:
            raise EasthavenError(f"it lists {len(row.moves)} moves for {row.steps} steps")
    return lines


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


class Events(NamedTuple):
    """Each time that chance acted."""

    glance: Floats
    """The network's opinion of the exit."""
    expected: Floats
    luck: Floats


def undealt(opening: Tables) -> Tables:
    """The exit that leads to an opening."""
    before = opening.copy()
    before["stock"] += UNDEALT
    return before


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
