"""Judge the lines that a player chose against the best that a search of the visible cards finds."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from easthaven_agents.core.draws import joined, survey
from easthaven_agents.core.network import load_value_weights
from easthaven_agents.luck.appraiser import Appraiser, Events, Lines, cut
from easthaven_env import Comparison, Game, Position, Rules
from easthaven_env._util.checks import seed_number, whole_number
from easthaven_env.evaluation.report import Row, compare_outcomes
from easthaven_env.game.deals import Name
from easthaven_env.game.position import Tables

KINDS = (
    "moves before a deal",
    "moves before a flip",
    "which card to flip",
    "dealt too soon",
    "flipped too soon",
    "gave up or got stuck",
)
_WORTH_A_LOOK = 0.02  # The least that the network must think a line costs for it to be judged.


@dataclass(frozen=True)
class Decision:
    """A line that a player chose, and one that the review prefers.

    A line is the moves after a flip or stock deal, up to and including the next or to the end.

    Attributes:
        deal: The game's deal.
        rules: Its rules.
        before: The moves that led to the decision.
        played: The line played. It is empty if the game stopped here.
        better: The line suggested.
        chance: The estimated chance of winning after `better`.
        cost: How far below that the chance after `played` is, from 0 to 1: an estimate. It is
            negative where a close look favoured the player after all.
        deals_left: The stock deals that were left, from 5 to 0.
        kind: How the lines differ, `"moves before a deal"`, `"moves before a flip"`, `"which card
            to flip"`, `"dealt too soon"`, `"flipped too soon"` or `"gave up or got stuck"`.
    """

    deal: Name
    rules: Rules
    before: tuple[str, ...]
    played: tuple[str, ...]
    better: tuple[str, ...]
    chance: float
    cost: float
    deals_left: int
    kind: str

    def _game(self) -> Game:
        game = Game(self.deal, self.rules)
        for move in self.before:
            game.play(move)
        return game

    @property
    def position(self) -> Position:
        """What the player saw. The unseen cards are unknown in it."""
        return self._game().position()

    def play_out(self, redraws: int = 400, seed: int = 0) -> Comparison:
        """Check the estimate: shuffle the unseen cards, and play both lines on to the end.

        The redraws are not those that the estimate used, and both lines get the same ones. The
        player is a faster `expert`, which does not sample the hidden cards.

        Args:
            redraws: Games for each line, from 1 to 1,000,000. Each takes about a millisecond.
            seed: Seeds the redraws.

        Returns:
            A comparison of `better` with `played`, whose `difference` is the cost as measured.

        Raises:
            EasthavenError: An argument is out of range.
        """
        redraws = whole_number("redraws", redraws, 1, 10**6)
        appraiser = Appraiser(load_value_weights(), 1.0, seed_number(seed))
        results = []
        for line in (self.better, self.played):
            ends = cut(self._game(), line).ends
            if len(ends) > 1:
                results.append(appraiser.play_out(ends[:1], redraws).tolist())
            else:
                results.append(survey(ends)["won"].tolist() * redraws)
        return compare_outcomes("better", "played", zip(*results, strict=True))


def _kinds(played: Tables, better: Tables, stopped: np.ndarray) -> np.ndarray:
    """Indices into KINDS."""
    ours, theirs = survey(better)["flip"], survey(played)["flip"]
    tests = [stopped, (ours < 0) & (theirs < 0), ours == theirs, theirs < 0, ours < 0]
    return np.select(tests, [5, 0, 1, 3, 4], 2)


def judge(
    appraiser: Appraiser, rules: Rules, rows: Sequence[Row], games: Sequence[Lines], events: Events
) -> list[list[Decision]]:
    """Each game's doubtful decisions. Both lines share their draws, so much noise cancels."""
    starts, ends = joined([game.starts for game in games]), joined([game.ends for game in games])
    places = [(index, line) for index, game in enumerate(games) for line in range(len(game.starts))]
    last = np.array([line == len(games[index].starts) - 1 for index, line in places])
    # A line leads to the event after its own, and a game's last line to its result.
    won = survey(ends)["won"]
    glance = np.where(last, won, np.roll(events.glance, -1))
    played = np.where(last, won, np.roll(events.expected, -1))
    chances, best, _ = appraiser.advise(starts)
    doubted = np.flatnonzero(chances - glance > _WORTH_A_LOOK)
    open_ended = doubted[~survey(best)["won"][doubted]]
    more_open = np.where(abs(chances - 0.5) < abs(glance - 0.5), chances, glance)
    effort = appraiser.effort(best[open_ended], more_open[open_ended])
    chances[open_ended] = appraiser.expected(best[open_ended], effort)
    kinds, stages = _kinds(ends, best, last), survey(starts)["deals_left"].tolist()
    found: list[list[Decision]] = [[] for _ in games]
    for at in doubted.tolist():
        index, line = places[at]
        row, (first, end) = rows[index], games[index].bounds[line : line + 2]
        better = appraiser.line(starts[at : at + 1], best[at : at + 1])
        moves = row.moves[:first], row.moves[first:end], better
        figures = float(chances[at]), float(chances[at] - played[at]), stages[at]
        found[index].append(Decision(row.deal, rules, *moves, *figures, KINDS[kinds[at]]))
    return found
