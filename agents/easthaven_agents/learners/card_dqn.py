"""`card-dqn`: duelling n-step DQN in plain PyTorch, on the network of `card-ppo`.

The mask matters three times: in choosing, in exploring and in the target.
"""

import copy
from collections import deque
from collections.abc import Iterator
from typing import Any

import gymnasium
import numpy as np
import torch
from gymnasium.vector import AutoresetMode
from torch import Tensor

from easthaven_agents.torch_network import TorchNetwork
from easthaven_env import Policy, sample_actions

GAMES, MINIBATCH, LOOK_AHEAD, WIDTH = 256, 256, 6, 16
MEMORY, TARGET_EVERY = 200, 10  # In turns, each a move in every game.
GAMMA, LEAST_EPSILON, REWARD_SCALE = 0.985, 0.08, 10


def q_values(network: TorchNetwork, obs: Tensor, masks: Tensor) -> Tensor:
    """The position's value, plus each action's lead over the mean of the allowed ones."""
    logits, values = network(obs, masks)
    allowed = masks.view(torch.uint8).float()
    mean = (logits * allowed).sum(1) / allowed.sum(1).clamp(min=1)
    return logits + (values - mean)[:, None]


def look_ahead(turns: deque[Any]) -> list[Any]:
    """The oldest turn's moves, with the rewards up to the latest turn and where that led."""
    obs, masks, actions, *_ = turns[0]
    gain, discount, going = np.zeros(GAMES), np.ones(GAMES), np.ones(GAMES, bool)
    last_obs, last_masks = obs.copy(), masks.copy()
    for *_, rewards, next_obs, next_masks, terminated, truncated in turns:
        gain += going * discount * rewards * REWARD_SCALE
        discount[going] *= GAMMA * ~terminated[going]  # A truncated game is still worth something.
        last_obs[going], last_masks[going] = next_obs[going], next_masks[going]
        going &= ~(terminated | truncated)
    return [obs, masks, actions, np.float32(gain), np.float32(discount), last_obs, last_masks]


def learn(
    task: str, seed: int, steps: int, learning_rate: float = 0.003
) -> Iterator[tuple[int, Policy]]:
    torch.set_num_threads(1)  # The network is too small to gain from more.
    torch.manual_seed(seed)
    rng = np.random.default_rng(seed)
    # Without autoreset, a step returns the position that it led to, even at a game's end.
    envs: Any = gymnasium.make_vec(
        task, GAMES, autoreset_mode=AutoresetMode.DISABLED, deals="train"
    )
    network = TorchNetwork(WIDTH)
    optimizer = torch.optim.Adam(network.parameters(), fused=True)
    turns: deque[Any] = deque(maxlen=LOOK_AHEAD)
    memory: list[Tensor] = []
    obs, _ = envs.reset(seed=seed)

    length = steps // GAMES
    if not length:
        yield 0, network.act
    for turn in range(length):
        left = 1 - turn / length
        masks = envs.action_masks()
        explores = rng.random(GAMES) < max(LEAST_EPSILON, 5 * left - 4)
        actions = np.where(explores, sample_actions(masks, rng), network.act(obs, masks))
        next_obs, rewards, terminated, truncated, _ = envs.step(actions)
        outcome = rewards, next_obs, envs.action_masks(), terminated, truncated
        turns.append((obs, masks, actions, *outcome))
        ended = terminated | truncated
        obs = envs.reset(options={"reset_mask": ended})[0] if ended.any() else next_obs

        moves = look_ahead(turns)
        memory = memory or [torch.from_numpy(part.repeat(MEMORY, 0)) for part in moves]
        for stored, part in zip(memory, moves, strict=True):
            stored[turn % MEMORY * GAMES :][:GAMES] = torch.from_numpy(part)

        if turn % TARGET_EVERY == 0:
            target = copy.deepcopy(network).requires_grad_(False)
        rows = torch.randint(min(turn + 1, MEMORY) * GAMES, (MINIBATCH,))
        seen, allowed, taken, gain, discount, later, later_allowed = (m[rows] for m in memory)
        wanted = gain + discount * q_values(target, later, later_allowed).amax(1)
        estimate = q_values(network, seen, allowed).gather(1, taken[:, None]).flatten()
        optimizer.param_groups[0]["lr"] = learning_rate * left
        optimizer.zero_grad()
        torch.nn.functional.smooth_l1_loss(estimate, wanted).backward()
        optimizer.step()
        done = turn + 1
        if done == length or (done >= 32 and done.bit_count() == 1):  # Each power of two.
            yield done * GAMES, network.act
