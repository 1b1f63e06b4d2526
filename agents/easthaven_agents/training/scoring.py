"""When a run scores itself on held-out deals, and on how many, so that it costs under 5%."""

import math
import time

from easthaven_agents.checkpoint import Checkpoint
from easthaven_agents.training.callback import HeldOutCallback
from easthaven_agents.training.trainer import Trainer
from easthaven_env import parse_deals

_POINTS = 10
_FEWEST_GAMES, _MOST_GAMES = 100, 5000
_SHARE_OF_SECONDS, _SECONDS_A_GAME = 0.04, 0.001
_SHARE_OF_STEPS, _MOVES_A_GAME = 0.1, 100  # A move costs under a third of a training step.
_MOVES_A_CALL = 15  # What a call of the policy costs beyond its rows.


class Scorer(HeldOutCallback):
    """The callback, called between a trainer's updates and kept to a ration.

    A run limited by steps counts moves and not seconds, so its scores repeat with its weights.
    """

    def __init__(self, trainer: Trainer, history: list[dict[str, float]]) -> None:
        s = trainer.settings
        by_steps = (s.steps or math.inf) * _SHARE_OF_STEPS / _MOVES_A_GAME
        by_time = 60 * (s.minutes or math.inf) * _SHARE_OF_SECONDS / _SECONDS_A_GAME
        self._price = 1 if s.network == "cards" else 2  # The others play more slowly.
        games = int(round(min(by_steps, by_time) / self._price / _POINTS, -2))
        games = min(max(games, _FEWEST_GAMES), _MOST_GAMES)
        super().__init__(
            deals=parse_deals("validation")[:games],
            rules=s.scored_rules,
            allow_repeats=s.allow_repeats,
            reveal=s.reveal,
            policy=lambda _: trainer.agent(),
        )
        self.history = history
        self.unsaved_best: Checkpoint | None = None
        self._trainer, self._timed = trainer, s.minutes is not None
        self._cost = self._price * games * (_SECONDS_A_GAME if self._timed else _MOVES_A_GAME)
        self._spent = self._earned()
        self.init_callback(trainer.model)

    def _earned(self) -> float:
        if self._timed:
            return _SHARE_OF_SECONDS * self._trainer.seconds
        return _SHARE_OF_STEPS * self._trainer.model.num_timesteps

    def _keep(self) -> None:
        whole = self._trainer.checkpoint()
        state = f"{self._trainer.settings.optimizer}."
        weights = {n: a.copy() for n, a in whole.arrays.items() if not n.startswith(state)}
        self.unsaved_best = Checkpoint(whole.header | {"metrics": []}, weights)

    def score_if_due(self, share_before: float) -> bool:
        """Score at the end, and at each tenth if that leaves enough in hand for the end."""
        share = self._trainer.share_done
        due = int(share * _POINTS) > int(share_before * _POINTS)
        if not due or (share < 1 and self._spent + self._cost * (1 + share) > self._earned()):
            return False
        start, cpu_start = time.perf_counter(), time.process_time()
        moves = [row.steps for row in self.score().rows]
        seconds = time.perf_counter() - start
        self._trainer.seconds += seconds
        self._trainer.cpu_seconds += time.process_time() - cpu_start
        work = self._price * (sum(moves) + _MOVES_A_CALL * max(moves))
        self._cost = seconds if self._timed else work
        self._spent += self._cost
        return True
