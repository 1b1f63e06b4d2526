"""Judge a player's moves against the best that a search of the visible cards finds.

`judge` finds the doubtful lines of many games. `review_game` follows one game move by move.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from easthaven_agents.core.draws import is_opening, joined, survey, undealt
from easthaven_agents.core.network import load_value_weights
from easthaven_agents.luck.appraiser import Appraiser, Events, Lines, check_budget, cut
from easthaven_env import Comparison, EasthavenError, Game, Position, Rules
from easthaven_env._util.checks import brief, seed_number, whole_number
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


_CLOSER = 4.0  # One game can afford more draws than each of a report's.


@dataclass(frozen=True)
class Turn:
    """One move of a reviewed game. All figures are estimates, for a good player who sees no more.

    Each turn's `chance` is the one before, less `cost`, plus `luck`.

    Attributes:
        move: The move, or `"start"` for the game's first position.
        chance: The chance of winning after it, any new cards included.
        luck: What those cards added. For the start of a deal, that is against an average opening.
        cost: What the move gave away, judged only by the cards visible before it.
        better: A line that would have kept the chance. It is empty if the move cost nothing.
    """

    move: str
    chance: float
    luck: float = 0.0
    cost: float = 0.0
    better: tuple[str, ...] = ()


def review_game(
    game: Game,
    *,
    budget: float = 1.0,
    seed: int = 0,
    progress: Callable[[int], object] | None = None,
) -> list[Turn]:
    """Follow one game's chance of winning. It need not be over, and may start from any position.

    Args:
        game: The game, with its moves played. It is left as it is.
        budget: Scales the draws, from 0.001 to 100. At 1 a game takes about a second.
        seed: Seeds the draws.
        progress: Called with the number of moves just reviewed.

    Returns:
        A turn for the start, then one for each move.

    Raises:
        EasthavenError: `game` is no `Game`, or an argument is out of range.
    """
    if not isinstance(game, Game):
        raise EasthavenError(f"review_game takes a Game, not {brief(game)}")
    appraiser = Appraiser(load_value_weights(), _CLOSER * check_budget(budget), seed_number(seed))
    moves, rewound = game.moves, game.copy()
    for _ in moves:
        rewound.undo()
    lines = cut(rewound, moves)
    tables, opening = lines.positions, lines.starts[:1]
    turns: list[Turn] = []
    # Each line's turns wait for the next line, which says what the new cards were worth.
    waiting, expected = Turn("start", 0.0), None
    if is_opening(opening):
        expected = _exit_chance(appraiser, undealt(opening))
    for line, (first, end) in enumerate(pairwise(lines.bounds)):
        has_exit = line + 1 < len(lines.starts)
        chances, advice = _best_lines(appraiser, tables[first : end + (not has_exit)])
        if has_exit:
            chances.append(_exit_chance(appraiser, lines.ends[line : line + 1]))
            advice.append(())
        elif "resign" in moves[-1:]:
            chances[-1] = 0.0
        for at in reversed(range(end - first)):  # A position is worth as much as any it leads to.
            if chances[at + 1] >= chances[at]:
                chances[at], advice[at] = chances[at + 1], ()
        luck = 0.0 if expected is None else chances[0] - expected
        turns.append(Turn(waiting.move, chances[0], luck, waiting.cost, waiting.better))
        for at, move in enumerate(moves[first:end]):
            turns.append(
                Turn(move, chances[at + 1], 0.0, chances[at] - chances[at + 1], advice[at])
            )
        if has_exit:
            waiting, expected = turns.pop(), chances[-1]
        if progress:
            progress(end - first)
    return turns


def _exit_chance(appraiser: Appraiser, table: Tables) -> float:
    """Every exit gets the most draws, so that rival exits get the same ones."""
    return float(appraiser.expected(table, appraiser.effort(table, np.full(1, 0.5)))[0])


def _best_lines(appraiser: Appraiser, tables: Tables) -> tuple[list[float], list[tuple[str, ...]]]:
    """The best line that a search finds from each position, and its chance on a closer look."""
    rough, best, _ = appraiser.advise(tables)
    chances, advice = [], []
    known: dict[int, float] = {}
    for at, key in enumerate(best["key"].tolist()):
        goal = best[at : at + 1]
        won = survey(goal)["won"][0]
        if rough[at] and not won and key not in known:
            known[key] = _exit_chance(appraiser, goal)
        chances.append(known[key] if rough[at] and not won else float(won))
        advice.append(appraiser.line(tables[at : at + 1], goal) if rough[at] else ())
    return chances, advice
