"""Advice on a position from a real game, where the unseen cards are not known."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from easthaven_agents.core.expert import ExpertAgent
from easthaven_env import MAX_EPISODE_STEPS, Game, Position, evaluate
from easthaven_env._util.checks import seed_number, whole_number
from easthaven_env.evaluation.intervals import wilson
from easthaven_env.game.rules import RulesLike

__all__ = ["Advice", "advise"]

_PLAYOUT_BUDGET = 0.001  # The value network's search alone, with no look beyond the exits.


@dataclass(frozen=True)
class Advice:
    """What `advise` found."""

    line: list[str]
    """The moves up to and including the next flip or stock deal, or to the end of the game."""
    ending: str
    """`flip`, `deal`, `win` or `loss`."""
    wins: int
    """Games won after the line, out of `samples`."""
    samples: int
    """Redraws of the hidden cards that were played out."""

    @property
    def chance(self) -> float:
        """The share of the samples won."""
        return self.wins / self.samples

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's 95% interval for `chance`."""
        return wilson(self.wins, self.samples)


def _best_line(game: Game, agent: ExpertAgent) -> tuple[list[str], str]:
    face_down = game.position().face_down
    while not game.over and len(game.moves) < MAX_EPISODE_STEPS:
        game.play(agent(game.observation()[None], game.action_mask()[None])[0])
        if game.moves[-1] == "deal":
            return game.moves, "deal"
        if game.position().face_down != face_down:
            return game.moves, "flip"
    return game.moves, "win" if game.won else "loss"


def advise(
    position: Position,
    rules: RulesLike = "standard",
    *,
    samples: int = 400,
    budget: float = 4.0,
    seed: int = 0,
    progress: Callable[[int], object] | None = None,
) -> Advice:
    """The expert's moves up to the next flip or stock deal, and the chance of a win after them.

    Those are redrawn even where the position names them: a fair player does not know them, and one
    arrangement played many times would be no sample.

    Args:
        position: The table, such as `Game.from_text(text, seed=0).position()`.
        rules: A preset's name or a `Rules`.
        samples: Redraws to play out, from 1 to 100,000.
        budget: The expert's effort in choosing the line.
        seed: Seeds the redraws and the expert.
        progress: Called with the number of games just played out.

    Raises:
        EasthavenError: An argument is out of range.
    """
    samples, seed = whole_number("samples", samples, 1, 100_000), seed_number(seed)
    start = Game(position, rules, allow_repeats=False, seed=seed)
    position = start.position()
    line, ending = _best_line(start, ExpertAgent(seed, budget))
    if ending in ("win", "loss"):
        return Advice(line, ending, samples * (ending == "win"), samples)
    redraws: Counter[Position] = Counter()
    for sample in range(samples):
        game = Game(position, rules, seed=(seed * samples + sample) % 2**64)
        for move in line:
            game.play(move)
        redraws[game.position(reveal=True)] += 1
    player = ExpertAgent(seed, _PLAYOUT_BUDGET)
    report = evaluate(player, list(redraws), rules, batch_size=32, progress=progress)
    wins = sum(row.won * count for row, count in zip(report.rows, redraws.values(), strict=True))
    return Advice(line, ending, wins, samples)
