# ruff: noqa: E402
"""The card network's own PPO loop takes short cuts. None may change what it learns on average."""

import numpy as np
import pytest

torch = pytest.importorskip("torch")

from easthaven_agents.core.passes import CardPass
from easthaven_agents.training import ppo
from easthaven_agents.training.settings import Settings
from easthaven_agents.training.trainer import Trainer
from easthaven_env import ACTIONS, DEAL, Game, Position, solve
from easthaven_env.game.observation import read_tables


def rolled(**changes):
    """A rollout of the shipped network, with its trainer."""
    t = Trainer(Settings(steps=1, start="network", threads=1, **changes))
    return t, ppo.roll_out(t._env, t.model.policy.network.packed(), t.settings, t._rng)


def test_luck_has_mean_zero_and_is_most_of_the_noise_of_a_deal():
    """With the wrong sign it would double the noise, and still have mean zero."""
    plain, adjusted = (rolled(num_envs=512, gae_lambda=0, luck_draws=n)[1] for n in (0, 8))
    assert np.array_equal(plain.actions, adjusted.actions)
    luck = (plain.advantages - adjusted.advantages)[plain.advantages != adjusted.advantages]
    assert len(luck) > 3000 and abs(luck.mean()) < 3 * luck.std() / len(luck) ** 0.5
    deals = plain.actions == DEAL
    assert adjusted.advantages[deals].var() < 0.5 * plain.advantages[deals].var()


def test_only_games_that_can_be_won_are_stopped_and_the_metrics_count_none_of_them():
    trainer, rollout = rolled(num_envs=128, rollout_steps=256)
    assert rollout.played.all()  # It has not won yet.
    weights = trainer.model.policy.network.packed()
    rollout = ppo.roll_out(trainer._env, weights, trainer.settings, trainer._rng)
    stopped = np.flatnonzero(~rollout.played)
    assert len(stopped) > 50 and not rollout.advantages[stopped].any()
    positions = [Position.from_table(rollout.tables[[row]], reveal=False) for row in stopped]
    assert {solve(position).verdict for position in positions} == {"winnable"}
    counted = trainer._env.take()
    assert 0.3 < counted["wins"] / counted["games"] < 0.6


def test_moves_are_drawn_with_the_policys_chances():
    game, weights = Game(2), Trainer(Settings(steps=1)).model.policy.network.packed()
    tables = read_tables(np.tile(game.observation(), (8000, 1)))
    done = CardPass(weights, tables, np.tile(game.action_mask(), (8000, 1)))
    chances = np.array([0.7, 0.2995, 0.0005])
    done.logits[:, :3], done.logits[:, 3:] = np.log(chances), -1e8
    likely, allowed = np.zeros((8000, ACTIONS), np.uint8), done.actions[0, :3]
    actions, drawn = done.sample(np.random.default_rng(0), likely)
    chosen = actions[:, None] == allowed
    assert np.allclose(chosen.mean(0), chances, atol=0.015) and chosen[:, 2].any()
    assert np.array_equal(likely[:, allowed], chosen | [True, True, False])
    assert np.allclose(drawn, chosen @ chances / (likely[:, allowed] @ chances))


def gradient(trainer, rollout, entropy=0.3):
    """What `learn` gives the optimiser, which does not move at a rate of 0."""
    policy = trainer.model.policy
    policy.optimizer.param_groups[0]["lr"] = 0
    ppo.learn(policy, rollout, entropy, trainer.settings, trainer._rng)
    return torch.cat([weight.grad.flatten() for weight in policy.parameters()])


def test_the_gradient_is_that_of_the_ppo_loss_on_average(monkeypatch):
    monkeypatch.setattr(ppo, "MAX_GRADIENT", np.inf)
    trainer, r = rolled(num_envs=16, batch_size=512)
    network = trainer.model.policy.network
    network["score_out"].data *= 0.5  # So that some ratios are clipped.
    values, actions, logits = network.run(r.tables, r.likely)
    policy = torch.distributions.Categorical(logits=logits)
    ratios = policy.probs[actions == torch.tensor(r.actions)[:, None]] / torch.tensor(r.chances)
    assert 0.05 < (abs(ratios - 1) > 0.2).float().mean() < 0.95
    advantages = torch.tensor((r.advantages - r.advantages.mean()) / r.advantages.std())
    gains = torch.min(ratios * advantages, ratios.clamp(0.8, 1.2) * advantages)
    errors = values - torch.tensor(r.values + r.advantages)
    losses = trainer.settings.value_weight * errors**2 - gains - 0.3 * policy.entropy()
    (losses * torch.tensor(r.played)).mean().backward()
    wanted = torch.cat([weight.grad.flatten() for weight in network.values()])

    sampled = torch.stack([gradient(trainer, r) for _ in range(100)])
    noise = (sampled - wanted).norm(dim=1).square().mean().sqrt()
    assert 0 < (sampled.mean(0) - wanted).norm() < 0.2 * noise  # A mean of 100 has a tenth.
    monkeypatch.setattr(ppo, "sampling_odds", np.ones_like)
    assert (gradient(trainer, r) - wanted).norm() < 1e-3 * wanted.norm()


@pytest.mark.parametrize("sizes", [(1, 2, 2), (3, 2, 2), (1, 1024, 2)], ids=str)
def test_the_smallest_batches_train(sizes):
    names = "num_envs", "rollout_steps", "batch_size"
    trainer = Trainer(Settings(steps=24, **dict(zip(names, sizes, strict=True))))
    while trainer.share_done < 1:
        trainer.update()
    assert np.isfinite([*trainer.record().values()]).all()
