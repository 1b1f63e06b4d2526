"""However wrong its critic, `card-ppo` never learns to put off a win or to resign."""

from types import SimpleNamespace

import numpy as np
import pytest

from easthaven_env import ACTIONS, OBSERVATION_SIZE

torch = pytest.importorskip("torch")
card_ppo = pytest.importorskip("easthaven_agents.learners.card_ppo")


@pytest.mark.parametrize("critic", [-5.0, -0.1, 1.3, 8.0])
@pytest.mark.parametrize("won", [True, False])
def test_playing_on_is_worse_than_winning_and_better_than_resigning(critic, won):
    games = card_ppo.GAMES
    obs, ends = np.zeros((games, OBSERVATION_SIZE), np.uint8), np.arange(games) % 2 == 0
    envs = SimpleNamespace(
        action_masks=lambda: np.ones((games, ACTIONS), bool),
        step=lambda actions: (obs, ends * float(won), ends, np.zeros(games, bool), {}),
    )

    def network(seen, masks=None):
        return torch.zeros(games, ACTIONS), torch.full([games], critic)

    (*_, advantages, _), _ = card_ppo.roll_out(network, envs, obs)
    ending, playing_on = advantages[::2], advantages[1::2]
    assert ((ending > playing_on) if won else (ending < playing_on)).all()
