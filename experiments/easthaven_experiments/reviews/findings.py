"""A review's findings as JSON data. docs/files.md describes it."""

import heapq
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from easthaven_agents import Decision, Review, review_game
from easthaven_env import Game
from easthaven_env.game.position_text import format_position
from easthaven_experiments.replay.recordings import Recording

SLIGHT = 0.02  # A move that costs less is within the error of the estimates.


def _decision(decision: Decision, redraws: int, seed: int) -> dict[str, Any]:
    check = decision.play_out(redraws, seed) if redraws else None
    figures = "kind", "deals_left", "chance", "cost", "played", "better"
    return {
        "deal": decision.deal,
        "move": len(decision.before) + 1,
        "position": format_position(decision.position, " / "),
        **{figure: getattr(decision, figure) for figure in figures},
        "played_out": check and {"cost": check.difference, "interval": check.interval},
    }


def report_findings(
    review: Review, top: int, redraws: int, progress: Callable[[int], object] = lambda _: None
) -> dict[str, Any]:
    """The rates, the points lost, and the `top` costliest decisions, each played out."""
    costliest = []
    for decision in review.costliest(top):
        costliest.append(_decision(decision, redraws, review.seed))
        progress(1)
    return review.report.summary() | {
        "adjusted": review.summary(),
        "points_lost": review.points_lost(),
        "redraws": redraws,
        "costliest": costliest,
    }


def game_findings(recording: Recording, top: int, **options: Any) -> dict[str, Any]:
    """Every turn of one game, and up to `top` of its costliest moves."""
    game = Game(recording.deal, recording.rules)
    for move in recording.moves:
        game.play(move)
    turns = review_game(game, **options)
    result = "won" if game.won else "lost" if game.over or turns[-1].chance == 0 else "unfinished"
    costly = (number for number, turn in enumerate(turns) if turn.cost >= SLIGHT)
    numbers = heapq.nlargest(top, costly, lambda number: turns[number].cost)
    costliest = {}
    for number in range(len(turns) - 1, 0, -1):
        game.undo()
        if number in numbers:
            costliest[number] = {
                "move": number,
                "position": format_position(game.position(), " / "),
                "chance": turns[number - 1].chance,
                "cost": turns[number].cost,
                "played": [turns[number].move],
                "better": turns[number].better,
            }
    return {
        "player": recording.player,
        "deal": recording.deal,
        "rules": recording.rules.name,
        "result": result,
        "luck": sum(turn.luck for turn in turns),
        "cost": sum(turn.cost for turn in turns),
        "turns": [asdict(turn) for turn in turns],
        "costliest": [costliest[number] for number in numbers],
    }
