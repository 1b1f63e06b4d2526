"""Masked PPO for the card network, with its loss differentiated by hand.

It is the algorithm of sb3-contrib's MaskablePPO, but spends its time where there is most to learn.
Most games stop once they cannot be lost, and an update takes a sample of the steps and scores only
their likely moves.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from easthaven_agents.core.draws import pick
from easthaven_agents.core.passes import CardPass
from easthaven_agents.core.playouts import in_order, surprises
from easthaven_agents.training.games import TrainingGames
from easthaven_agents.training.policy import CardPolicy
from easthaven_agents.training.settings import Settings
from easthaven_env import ACTIONS, OBSERVATION_SIZE, RESIGN
from easthaven_env._util.workers import in_halves
from easthaven_env.game.observation import Observation, read_tables
from easthaven_env.game.position import Tables

Floats = NDArray[np.float32]
CLIP, MAX_GRADIENT = 0.2, 0.5
_SAMPLED = 0.5  # The share of a rollout's steps that an epoch learns from.
_GAMBLES_AT_ONCE, _WINS_BEFORE_STOPPING = 2048, 25


class Rollout(NamedTuple):
    """Steps in order of time, and then of game."""

    tables: Tables
    shown: Observation | None
    """The observations, with `reveal`."""
    likely: Observation
    """A mask of the move played and its likely rivals."""
    actions: NDArray[np.int64]
    chances: Floats
    """Of the move played, among the likely ones."""
    values: Floats
    advantages: Floats
    played: NDArray[np.bool_]
    """False where a game was stopped instead."""


def _unseen(tables: Tables) -> NDArray[np.uint8]:
    return tables["face_down"].sum(1, np.uint8) + tables["stock"]


def roll_out(games: TrainingGames, weights: Any, s: Settings, rng: np.random.Generator) -> Rollout:
    """Play `rollout_steps` in every game, and estimate the advantages by GAE."""
    shape = s.rollout_steps, s.num_envs
    seen, likely = [], np.zeros((*shape, ACTIONS), np.uint8)
    shown = np.empty((*shape, OBSERVATION_SIZE), np.uint8) if s.reveal else None
    actions, stopped = np.empty(shape, np.int64), np.empty(shape, np.bool_)
    chances, values, rewards = np.empty((3, *shape), np.float32)
    ended, endings = np.empty(shape, np.bool_), []
    # A policy that has still to find out what a win pays needs every ending that it can get.
    may_stop = ~games.counted & (games.wins >= _WINS_BEFORE_STOPPING)
    for step in range(s.rollout_steps):
        now = read_tables(games.obs)
        seen.append(now.view(np.uint8))
        if shown is not None:
            shown[step] = games.obs
        done = CardPass(
            weights, now, games.masks(), games.obs if s.reveal else None, threads=s.threads
        )
        actions[step], chances[step] = done.sample(rng, likely[step])
        values[step], stopped[step] = done.values, in_order(now) & may_stop
        actions[step, stopped[step]] = RESIGN
        _, rewards[step], ended[step], infos = games.step(actions[step])
        endings += [infos[game] for game in np.flatnonzero(ended[step])]

    # Where each step led: to the next one's position, or to the last of a game or of the rollout.
    tables = np.concatenate(seen).view(now.dtype)
    lasts = np.vstack([games.obs, *(info["terminal_observation"] for info in endings)])
    last_tables = read_tables(lasts)
    last_values = CardPass(weights, last_tables, None, lasts if s.reveal else None).values

    def following(own: Any, last: Any) -> Any:
        after = np.concatenate([own[s.num_envs :], last[: s.num_envs]]).reshape(shape)
        after[ended] = last[s.num_envs :]
        return after

    after, goes_on = following(values.ravel(), last_values), ~ended
    goes_on[ended] = [info["TimeLimit.truncated"] for info in endings]
    errors = rewards + s.gamma * after * goes_on - values
    if s.luck_draws and not s.reveal:
        unseen = _unseen(tables)
        gambles = np.flatnonzero(following(unseen, _unseen(last_tables)).ravel() != unseen)
        for some in np.array_split(gambles, len(gambles) // _GAMBLES_AT_ONCE + 1):
            steps = pick(tables, some), actions.flat[some], after.flat[some]
            errors.flat[some] -= s.gamma * _luck(*steps, weights, s, rng)
    errors[stopped] = 0  # Its value stands in for the rest of the game.
    for step in reversed(range(s.rollout_steps - 1)):
        errors[step] += s.gamma * s.gae_lambda * errors[step + 1] * ~ended[step]
    return Rollout(
        tables, None if shown is None else np.concatenate(shown), likely.reshape(-1, ACTIONS),
        actions.ravel(), chances.ravel(), values.ravel(), errors.ravel(), ~stopped.ravel(),
    )  # fmt: skip


def _luck(
    before: Tables, actions: Any, after: Floats, weights: Any, s: Settings, rng: np.random.Generator
) -> Any:
    """With mean zero it changes no expected return, but it is most of an advantage's noise."""
    seeds = rng.bit_generator.random_raw(len(actions))

    def work(half: int, rows: slice) -> Any:
        return surprises(
            before[rows], actions[rows], after[rows], seeds[rows], s.luck_draws, weights
        )

    return np.concatenate(in_halves(work, len(actions), s.threads))


def sampling_odds(advantages: Floats) -> Floats:
    """Each step's chance to be learned from. Both losses' gradients grow with its advantage."""
    odds = abs(advantages) + 0.1 * abs(advantages).mean() + 1e-8
    for _ in range(4):  # What is cut off at 1 goes to the others.
        odds = np.minimum(odds * (_SAMPLED / odds.mean()), 1)
    return odds


def slopes(
    done: CardPass, rollout: Rollout, rows: Any, advantages: Floats, entropy: float
) -> tuple[Floats, Floats, Floats]:
    """For each step, the policy loss's gradient by each logit, the entropy and a KL estimate."""
    logs = np.maximum(done.logits - done.logits.max(1, keepdims=True), -60)  # Lower is slow.
    chances = np.exp(logs)
    totals = chances.sum(1, keepdims=True)
    chances, logs = chances / totals, logs - np.log(totals)
    chosen = done.actions == rollout.actions[rows, None]
    ratios, entropies = chances[chosen] / rollout.chances[rows], -(chances * logs).sum(1)
    gains = advantages * ratios * (np.sign(advantages) * (ratios - 1) < CLIP)
    d_logits = gains[:, None] * (chances - chosen) + entropy * chances * (logs + entropies[:, None])
    return d_logits, entropies, ratios - 1 - np.log(ratios)


def learn(
    policy: CardPolicy, rollout: Rollout, entropy: float, s: Settings, rng: np.random.Generator
) -> dict[str, float]:
    """Take the optimiser's steps. Return the mean losses, under Stable-Baselines3's names."""
    r, losses = rollout, np.zeros(3)
    advantages = (r.advantages - r.advantages.mean()) / (r.advantages.std() + 1e-8)
    odds = sampling_odds(advantages) * r.played
    orders = (rng.permutation(len(odds)).reshape(-1, s.batch_size) for _ in range(s.epochs))
    for batch in (batch for order in orders for batch in order):
        # Dividing by its odds leaves the expected gradient that of the whole batch.
        rows = batch[rng.random(len(batch)) < odds[batch]]
        shares = 1 / (odds[rows] * s.batch_size)
        weights, shown = policy.network.packed(False), None if r.shown is None else r.shown[rows]
        done = CardPass(weights, pick(r.tables, rows), r.likely[rows], shown, True, s.threads)
        d_logits, entropies, divergences = slopes(done, r, rows, advantages[rows], entropy)
        errors = done.values - r.values[rows] - r.advantages[rows]
        gradients = done.gradients(2 * s.value_weight * errors * shares, d_logits * shares[:, None])
        size = sum(np.square(gradient).sum() for gradient in gradients.values()) ** 0.5
        for name, weight in policy.network.items():
            weight.grad = torch.from_numpy(gradients[name] / max(size / MAX_GRADIENT, 1))
        policy.optimizer.step()
        losses += (np.stack([-entropies, errors**2, divergences]) * shares).sum(1)
    losses /= s.epochs * len(odds) / s.batch_size
    return dict(zip(("entropy_loss", "value_loss", "approx_kl"), losses, strict=True))
