"""Masked PPO in one file of plain PyTorch, on the native vector env."""

import argparse
from functools import partial
from typing import Any

import gymnasium
import torch
from gymnasium.vector import AutoresetMode
from torch import Tensor, nn
from torch.distributions import Categorical

import easthaven_agents
import easthaven_env
from easthaven_agents.torch_network import TorchNetwork

GAMES, HORIZON, EPOCHS, MINIBATCH = 64, 32, 1, 256
GAMMA, LAMBDA, CLIP, ENTROPY, LEARNING_RATE = 0.99, 0.8, 0.2, 0.01, 5e-3


class Agent(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.network = TorchNetwork()  # Or yours. Give masked actions a very low, finite logit.

    def forward(self, obs: Tensor, masks: Tensor) -> tuple[Categorical, Tensor]:
        logits, values = self.network(obs, masks)
        return Categorical(logits=logits, validate_args=False), values


@torch.no_grad()
def roll_out(agent: Agent, envs: Any, obs: Any) -> tuple[list[Tensor], Any]:
    """Play HORIZON steps of every game. Returns the training data and the latest observations."""
    steps = []
    for _ in range(HORIZON):
        seen, masks = torch.from_numpy(obs), torch.from_numpy(envs.action_masks())
        choice, value = agent(seen, masks)
        action = choice.sample()
        obs, reward, terminated, truncated, infos = envs.step(action.numpy())
        reward = torch.tensor(reward, dtype=torch.float32)
        for game in (truncated & ~terminated).nonzero()[0]:  # Cut short, so worth more than 0.
            last_mask = torch.from_numpy(infos["final_info"]["action_mask"][game]).bool()
            reward[game] += GAMMA * agent(torch.from_numpy(infos["final_obs"][game]), last_mask)[1]
        goes_on = torch.from_numpy(~(terminated | truncated))
        steps.append((seen, masks, action, choice.log_prob(action), value, reward, goes_on))

    seen, masks, actions, log_probs, values, rewards, goes_on = map(
        torch.stack, zip(*steps, strict=True)
    )
    next_value = agent(torch.from_numpy(obs), torch.from_numpy(envs.action_masks()))[1]
    advantages, advantage = torch.empty_like(values), torch.zeros(GAMES)
    for t in reversed(range(HORIZON)):
        future = GAMMA * goes_on[t] * (next_value + LAMBDA * advantage)
        advantage = advantages[t] = rewards[t] + future - values[t]
        next_value = values[t]
    data = seen, masks, actions, log_probs, advantages, advantages + values
    return [part.flatten(0, 1) for part in data], obs


def update(agent: Agent, optimizer: torch.optim.Optimizer, data: list[Tensor]) -> None:
    for _ in range(EPOCHS):
        for rows in torch.randperm(GAMES * HORIZON).split(MINIBATCH):
            obs, masks, actions, log_probs, advantages, returns = (part[rows] for part in data)
            # The stored masks matter here too: without them the ratio compares two policies.
            choice, values = agent(obs, masks)
            ratio = (choice.log_prob(actions) - log_probs).exp()
            advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
            gain = torch.min(ratio * advantages, ratio.clamp(1 - CLIP, 1 + CLIP) * advantages)
            loss = (values - returns).square() - gain - ENTROPY * choice.entropy()
            optimizer.zero_grad()
            loss.mean().backward()
            nn.utils.clip_grad_norm_(agent.parameters(), 0.5)
            optimizer.step()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=200_000, help="steps to learn from")
    parser.add_argument("--deals", default="validation", help="deals to evaluate on")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    try:
        deals = easthaven_env.parse_deals(args.deals)
    except easthaven_env.EasthavenError as error:
        parser.error(str(error))
    torch.manual_seed(args.seed)
    torch.set_num_threads(1)

    envs: Any = gymnasium.make_vec(
        "Easthaven-v0",
        GAMES,
        autoreset_mode=AutoresetMode.SAME_STEP,
        deals="train",
        on_illegal="raise",
    )
    agent = Agent()
    optimizer = torch.optim.Adam(agent.parameters(), LEARNING_RATE)
    obs, _ = envs.reset(seed=args.seed)
    for _ in range(0, args.steps, GAMES * HORIZON):
        data, obs = roll_out(agent, envs, obs)
        update(agent, optimizer, data)

    policy = partial(agent.network.act, sample=True)
    for name, player in ("PPO", policy), ("random", easthaven_agents.load("random")):
        report = easthaven_env.evaluate(player, deals, name=name)
        print(report)
        print(f"  {report.foundation_cards:.1f} foundation cards, {report.illegal_moves} illegal")


if __name__ == "__main__":
    main()
