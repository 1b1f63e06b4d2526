"""When a run scores itself on held-out deals, and on how many, so that it costs about 4%."""

import math
import time

from easthaven_agents.checkpoint import Checkpoint
from easthaven_agents.training.callback import HeldOutCallback
from easthaven_agents.training.trainer import Trainer

_MOST_POINTS, _FEWEST_GAMES, _MOST_GAMES = 10, 100, 5000
_STEPS_A_GAME, _GAMES_A_MINUTE = 1000, 2400  # What the card network's run can afford.


class Scorer(HeldOutCallback):
    """The callback, called between a trainer's updates at evenly spaced points."""

    def __init__(self, trainer: Trainer, history: list[dict[str, float]]) -> None:
        s = trainer.settings
        total = min(
            (s.steps or math.inf) / _STEPS_A_GAME, (s.minutes or math.inf) * _GAMES_A_MINUTE
        )
        total /= 1 if s.network == "cards" else 2  # The others play more slowly.
        self._points = min(max(int(total // _FEWEST_GAMES), 1), _MOST_POINTS)
        games = min(max(int(round(total / self._points, -2)), _FEWEST_GAMES), _MOST_GAMES)
        super().__init__(
            deals=f"{s.scored_deals}[:{games}]",
            rules=s.scored_rules,
            allow_repeats=s.allow_repeats,
            reveal=s.reveal,
            policy=lambda _: trainer.agent(),
        )
        self.history = history
        self.unsaved_best: Checkpoint | None = None
        self._trainer = trainer
        self.init_callback(trainer.model)

    def _keep(self) -> None:
        whole = self._trainer.checkpoint()
        state = f"{self._trainer.settings.optimizer}."
        weights = {n: a.copy() for n, a in whole.arrays.items() if not n.startswith(state)}
        self.unsaved_best = Checkpoint(whole.header | {"metrics": []}, weights)

    def score_if_due(self, share_before: float) -> bool:
        """Score if a point has been passed. The last is the run's end."""
        if int(self._trainer.share_done * self._points) == int(share_before * self._points):
            return False
        start, cpu_start = time.perf_counter(), time.process_time()
        self.score()
        self._trainer.seconds += time.perf_counter() - start
        self._trainer.cpu_seconds += time.process_time() - cpu_start
        return True
