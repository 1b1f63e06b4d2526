"""`trainer`: what `easthaven train` does.

It uses knowledge of the game. Its network reads hand-made features, and it redraws the cards of
each flip and stock deal to take their luck out of the advantage. Those redraws do not count as
steps.
"""

from collections.abc import Iterator

import gymnasium

from easthaven_agents.training.run import Trainer
from easthaven_agents.training.settings import Settings
from easthaven_env import Policy


def learn(
    task: str, seed: int, steps: int, learning_rate: float = 0.007
) -> Iterator[tuple[int, Policy]]:
    game = gymnasium.spec(task).kwargs
    trainer = Trainer(Settings(steps, seed=seed, learning_rate=learning_rate, threads=1, **game))
    updates = steps // (trainer.settings.num_envs * trainer.settings.rollout_steps)
    if not updates:
        yield 0, trainer.agent()
    for update in range(1, updates + 1):
        trainer.update()
        if update == updates or update.bit_count() == 1:  # The last, and each power of two.
            yield trainer.model.num_timesteps, trainer.agent()
