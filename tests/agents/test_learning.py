"""The trainer learns. Each test is seeded and limited by steps, so none depends on a clock."""

import pytest

from easthaven_agents import load
from easthaven_env import evaluate

torch = pytest.importorskip("torch")
optimizer = pytest.importorskip("easthaven_agents.training.optimizer")


def test_the_command_trains_an_agent_that_wins(run):
    run("train", "--out", "run", "--steps", 140_000, "--set", "num_envs=128")
    report = evaluate(load("run"), "2000000-2000499")
    assert report.win_rate > 0.1 and report.foundation_cards > 10  # Untrained: none, and about 2.


def test_soap_descends_further_than_adam_where_inputs_are_correlated():
    def final_loss(make):
        generator = torch.Generator().manual_seed(0)
        inputs = torch.randn(256, 16, generator=generator).cumsum(1)
        targets = inputs @ torch.randn(16, 8, generator=generator)
        weight = torch.zeros(16, 8, requires_grad=True)
        stepper = make([weight], lr=0.05)
        for step in range(150):
            stepper.zero_grad()
            stepper.param_groups[0]["lr"] = 0.1 * (1 - step / 150)
            loss = (inputs @ weight - targets).square().mean() / targets.square().mean()
            loss.backward()
            stepper.step()
        return loss.item()

    assert final_loss(optimizer.Soap) < min(final_loss(torch.optim.Adam) / 2, 0.01)
