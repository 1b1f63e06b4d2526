"""`card-ppo`: masked PPO in plain PyTorch, on a network that shares its weights between cards."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import gymnasium
import torch
from gymnasium.vector import AutoresetMode
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from easthaven_agents.torch_network import TorchNetwork
from easthaven_env import Policy

GAMES, HORIZON, MINIBATCH, WIDTH = 256, 16, 512, 16
GAMMA, LAMBDA, CLIP, ENTROPY, VALUE_WEIGHT = 0.99, 0.85, 0.2, 0.02, 5


def judge(network: TorchNetwork, obs: Tensor, masks: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """The logits of the actions, and the logit of the value, which starts at about 0.05.

    A critic above 1 teaches the policy to put off winning, and one below 0 teaches it to resign.
    So values are sigmoids. That suits both built-in rewards at this GAMMA; scale others to fit.
    """
    logits, value_logit = network(obs, masks)
    return logits, value_logit - 3


@torch.no_grad()
def roll_out(network: TorchNetwork, envs: Any, obs: Any) -> tuple[list[Tensor], Any]:
    """Play HORIZON steps of every game. Return the training data and the latest observations."""
    steps = []
    for _ in range(HORIZON):
        seen, masks = torch.from_numpy(obs), torch.from_numpy(envs.action_masks())
        logits, value_logit = judge(network, seen, masks)
        chances, value = logits.softmax(1), value_logit.sigmoid()
        running = chances.cumsum(1)  # Quicker than `multinomial`, which draws 418 numbers a row.
        action = torch.searchsorted(running, (1 - torch.rand(GAMES, 1)) * running[:, -1:])
        obs, reward, terminated, truncated, infos = envs.step(action.flatten().numpy())
        reward = torch.tensor(reward, dtype=torch.float32)
        for game in (truncated & ~terminated).nonzero()[0]:  # Cut short, so worth more than 0.
            last = torch.from_numpy(infos["final_obs"][game])
            reward[game] += GAMMA * judge(network, last)[1].sigmoid()
        goes_on = torch.from_numpy(~(terminated | truncated))
        steps.append((seen, masks, action, chances.gather(1, action), value, reward, goes_on))

    seen, masks, actions, chances, values, rewards, goes_on = map(
        torch.stack, zip(*steps, strict=True)
    )
    next_value = judge(network, torch.from_numpy(obs))[1].sigmoid()
    advantages, advantage = torch.empty_like(values), torch.zeros(GAMES)
    for t in reversed(range(HORIZON)):
        future = GAMMA * goes_on[t] * (next_value + LAMBDA * advantage)
        advantage = advantages[t] = rewards[t] + future - values[t]
        next_value = values[t]
    scaled = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
    data = seen, masks, actions, chances, scaled, (advantages + values).clamp(0, 1)
    return [part.flatten(0, 1) for part in data], obs


def update(
    network: TorchNetwork, optimizer: torch.optim.Optimizer, data: list[Tensor], bonus: float
) -> None:
    """One epoch over a rollout, with an entropy bonus of this weight."""
    # A step with a small advantage teaches little, so about half are skipped. Dividing by the
    # odds leaves the expected gradient as it was. With odds of 1 this is textbook PPO.
    odds = (data[4].abs() + 0.1).clamp(max=1)
    for batch in torch.randperm(GAMES * HORIZON).split(MINIBATCH):
        rows = batch[torch.rand(len(batch)) < odds[batch]]
        obs, masks, actions, old_chances, advantages, returns = (part[rows] for part in data)
        # The stored masks matter here too: without them the ratio compares two policies.
        logits, value_logits = judge(network, obs, masks)
        chances = logits.softmax(1)
        entropy = -(chances * logits.log_softmax(1)).sum(1)
        ratio = (chances.gather(1, actions) / old_chances).flatten()
        gain = torch.min(ratio * advantages, ratio.clamp(1 - CLIP, 1 + CLIP) * advantages)
        value_loss = cross_entropy(value_logits, returns, reduction="none")
        loss = VALUE_WEIGHT * value_loss - gain - bonus * entropy
        optimizer.zero_grad()
        (loss / odds[rows] / MINIBATCH).sum().backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 0.5, foreach=True)
        optimizer.step()


def learn(
    task: str, seed: int, steps: int, learning_rate: float = 0.008
) -> Iterator[tuple[int, Policy]]:
    torch.set_num_threads(1)  # The network is too small to gain from more.
    torch.manual_seed(seed)
    envs = gymnasium.make_vec(task, GAMES, autoreset_mode=AutoresetMode.SAME_STEP, deals="train")
    network = TorchNetwork(WIDTH)  # Or yours. Give masked actions a very low, finite logit.
    optimizer = torch.optim.Adam(network.parameters(), betas=(0.9, 0.99), fused=True)
    policy = partial(network.act, sample=True)
    obs, _ = envs.reset(seed=seed)
    updates = steps // (GAMES * HORIZON)
    if not updates:
        yield 0, policy
    for done in range(1, updates + 1):
        data, obs = roll_out(network, envs, obs)
        left = 1 - (done - 1) / updates
        optimizer.param_groups[0]["lr"] = learning_rate * left
        update(network, optimizer, data, ENTROPY * left)
        if done == updates or (done > 1 and done.bit_count() == 1):  # Each power of two.
            yield done * GAMES * HORIZON, policy
