"""One game's chance of winning, move by move, with luck and mistakes apart."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from easthaven_agents.core.draws import is_opening, survey, undealt
from easthaven_agents.core.network import load_value_weights
from easthaven_agents.luck.appraiser import Appraiser, check_budget, cut
from easthaven_env import EasthavenError, Game
from easthaven_env._util.checks import brief, seed_number
from easthaven_env.game.position import Tables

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
