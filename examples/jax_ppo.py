"""Masked PPO with the environment and the learner in one jitted loop. Needs the `jax` extra."""

import argparse
import time
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

import easthaven_env
import easthaven_env.jax

GAMMA, LAMBDA, CLIP, VALUE_WEIGHT = 0.995, 0.92, 0.2, 2.0
REPORTS = 10  # The loop returns to Python this many times, to print its progress.


class Settings(NamedTuple):
    steps: int = 1_000_000
    games: int = 256
    horizon: int = 32
    minibatch: int = 512
    width: int = 32
    learning_rate: float = 0.005  # This and the entropy bonus fall to zero.
    entropy: float = 0.02
    step_cost: float = 0.001  # It rises from zero. If idle moves are free, the policy dithers.
    seed: int = 0


ON_A_GPU = Settings(steps=20_000_000, games=4096, horizon=16, minibatch=4096, width=64)

# Card 4 * rank + suit. `facts @ PARENTS` gives each card the facts of those that it builds on.
RANK, SUIT = np.divmod(np.arange(52), 4)
RED = np.isin(SUIT, (1, 2))
PARENTS = np.float32((RANK[:, None] == RANK + 1) & (RED[:, None] != RED))
RELATIVES = PARENTS, PARENTS.T, np.eye(52, k=4, dtype=np.float32)  # The last: next lower in suit.

Params = dict[str, Array]


def describe(observation: Array) -> tuple[Array, Array, Array, Array]:
    """Facts of the cards, the columns and the table, and which column each face-up card is in."""
    seen = easthaven_env.views(observation.astype(jnp.int32))
    place, height, face_up, home, is_open, fits, blocks, covers = seen.cards.T
    inside = face_up * (place == np.arange(1, 8)[:, None])
    column = jnp.clip(place - 1, 0, 6)
    depth = face_up * (seen.lengths[column] - 1 - height)
    free = face_up * (height >= (inside * blocks * height).max(axis=1)[column])
    gap = face_up * (RANK - seen.foundations[SUIT] + 1)  # 1 if its foundation needs it next.
    own = [1 - face_up - home, home, is_open, free, free * (1 - fits), blocks, covers]
    own += [face_up * (height == 0), jnp.minimum(depth, 8) / 4, gap == 1, gap == 2]
    own = jnp.stack([*own, face_up * seen.face_down[column] / 2], dtype=jnp.float32)
    parents, builders, lower = (own @ matrix for matrix in RELATIVES)
    ranks = jnp.stack([gap / 6, RANK / 6 - 1])

    # What a move would uncover: some facts of the card underneath, or zeros.
    spot = jnp.where(face_up == 1, 52 * column + height, 7 * 52)
    under = jnp.zeros(7 * 52 + 1, jnp.uint8).at[spot].set(np.arange(52, dtype=np.uint8))[spot - 1]
    lent = jnp.vstack([own[5:11], parents[2], builders[4], ranks])
    beneath = lent[:, under] * (fits + blocks)
    cards = jnp.vstack([own, parents, builders, lower, ranks, beneath]).T

    deals_left = (seen.stock + 6) // 7 > np.arange(5)
    empty = seen.lengths == 0
    columns = [empty, seen.face_down > 0, seen.face_down > 1, (np.arange(7) < 3) * deals_left[0]]
    counts = [seen.foundations.sum() / 26, empty.any(), empty.sum() > 1, seen.face_down.sum() / 7]
    table = jnp.concatenate([deals_left, jnp.stack(counts), seen.rules])
    parts = cards, jnp.stack(columns, axis=1), table, inside.T
    return tuple(part.astype(jnp.float32) for part in parts)


def new_params(key: Array, width: int) -> Params:
    cards, columns, table, _ = jax.eval_shape(describe, jnp.zeros(easthaven_env.OBSERVATION_SIZE))
    shapes = {
        "card": (cards.shape[1], width),
        "column": (2 * width + columns.shape[1] + len(table), width),
        "table": (width + len(table), width),
        "mover": (width, width),
        "source": (2 * width, width),
        "target": (2 * width, width),
        "foundation": (width, width),
        "head": (width, width),
        "deal_resign_value": (width, 3),
    }
    params = {}
    for index, (name, shape) in enumerate(shapes.items()):
        scale = 0.1 if name in ("target", "foundation", "deal_resign_value") else 1.0
        noise = jax.random.normal(jax.random.fold_in(key, index), shape)
        params[name] = scale * noise / shape[0] ** 0.5
        params[name + "_bias"] = jnp.zeros(shape[1])
    return params


@partial(jax.vmap, in_axes=(None, 0, 0))
def network(params: Params, observation: Array, mask: Array) -> tuple[Array, Array]:
    """Masked logits and a value. One set of weights serves every card, and one every column."""

    def layer(name: str, *inputs: Array) -> Array:
        rows = inputs[0].shape[:-1]
        inputs = [jnp.broadcast_to(part, (*rows, part.shape[-1])) for part in inputs]
        return jnp.concatenate(inputs, axis=-1) @ params[name] + params[name + "_bias"]

    card_facts, column_facts, table_facts, inside = describe(observation)
    cards = jax.nn.relu(layer("card", card_facts))
    ends = inside * card_facts[:, 2:3]
    sums, tops = jnp.split(jnp.concatenate([inside / 3, ends], axis=1).T @ cards, 2)
    columns = jax.nn.relu(layer("column", sums, tops, column_facts, table_facts))
    table = jax.nn.relu(layer("table", columns.sum(0) / 3, table_facts))

    # Action 8 * card + destination scores the match between the two.
    movers = jax.nn.relu(layer("mover", cards) + inside @ layer("source", columns, table))
    targets = jnp.vstack([layer("target", columns, table), layer("foundation", table)])
    others = layer("deal_resign_value", jax.nn.relu(layer("head", table)))
    logits = jnp.append(movers @ targets.T, others[:2])
    return jnp.where(mask, logits, -1e9), others[2]


class Batch(NamedTuple):
    observations: Array
    masks: Array
    actions: Array
    log_probs: Array
    advantages: Array
    returns: Array


def roll_out(
    settings: Settings, env: Any, params: Params, states: Any, key: Array, step_cost: Array
) -> tuple[Any, Batch, Array]:
    """Play `horizon` steps of every game. Also counts the games won and the games ended."""
    step = jax.vmap(easthaven_env.jax.auto_reset(env))

    def value_of(games: Any) -> Array:
        return network(params, games.observation, games.legal_action_mask)[1]

    def act(states: Any, key: Array) -> tuple[Any, Any]:
        keys = jax.random.split(key, settings.games + 1)
        logits, values = network(params, states.observation, states.legal_action_mask)
        log_probs = jax.nn.log_softmax(logits)
        # One random number a game: `categorical` would draw one for each of the 418 actions.
        actions = sample(keys[0], log_probs)
        following, outcome = step(states, actions, keys[1:])
        cut = outcome.truncated & ~outcome.terminated  # Cut short, so worth more than 0.
        rest = jax.lax.cond(cut.any(), value_of, lambda _: jnp.zeros_like(values), outcome)
        rewards = outcome.rewards[:, 0] - step_cost + GAMMA * cut * rest
        ended = outcome.terminated | outcome.truncated
        chosen = log_probs[np.arange(settings.games), actions]
        seen = states.observation, states.legal_action_mask, actions, chosen
        return following, (seen, (rewards, values, ended), outcome.is_success)

    def look_back(later: tuple[Array, Array], now: Any) -> tuple[tuple[Array, Array], Array]:
        (advantage, next_value), (reward, value, ended) = later, now
        advantage = reward + GAMMA * ~ended * (next_value + LAMBDA * advantage) - value
        return (advantage, value), advantage

    states, (seen, results, won) = jax.lax.scan(
        act, states, jax.random.split(key, settings.horizon)
    )
    last = jnp.zeros(settings.games), value_of(states)
    advantages = jax.lax.scan(look_back, last, results, reverse=True)[1]
    _, values, ended = results
    batch = Batch(*seen, advantages, advantages + values)
    return states, batch, jnp.stack([won.sum(), ended.sum()])


def sample(key: Array, log_probs: Array) -> Array:
    totals = jnp.exp(log_probs).cumsum(axis=1)
    marks = jax.random.uniform(key, (len(totals), 1)) * totals[:, -1:]
    # Rounding in the sums must not let a masked action through.
    return jnp.argmax((totals >= marks) & (log_probs > -1e8), axis=1)


def loss(params: Params, batch: Batch, entropy_weight: Array) -> Array:
    logits, values = network(params, batch.observations, batch.masks)
    log_probs = jax.nn.log_softmax(logits)
    chosen = (log_probs * jax.nn.one_hot(batch.actions, easthaven_env.ACTIONS)).sum(axis=1)
    ratio = jnp.exp(chosen - batch.log_probs)
    advantages = (batch.advantages - batch.advantages.mean()) / (batch.advantages.std() + 1e-8)
    gain = jnp.minimum(ratio * advantages, jnp.clip(ratio, 1 - CLIP, 1 + CLIP) * advantages)
    entropy = -(jnp.exp(log_probs) * log_probs).sum(axis=1)
    return (VALUE_WEIGHT * (values - batch.returns) ** 2 - gain - entropy_weight * entropy).mean()


def train(settings: Settings) -> tuple[Params, dict[str, float]]:
    """Returns the weights, the steps taken, and the seconds spent compiling and training."""
    began = time.perf_counter()
    env = easthaven_env.jax.make()
    size = settings.games * settings.horizon
    rounds = -(-settings.steps // (size * REPORTS))  # For each report.
    minibatches = size // settings.minibatch
    schedule = optax.linear_schedule(settings.learning_rate, 0, REPORTS * rounds * minibatches)
    optimizer = optax.chain(optax.clip_by_global_norm(0.5), optax.adam(schedule, eps=1e-5))

    def learn(carry: Any, share_done: Array) -> tuple[Any, Array]:
        params, moments, states, key = carry
        key, play_key, order_key = jax.random.split(key, 3)
        step_cost, entropy = settings.step_cost * share_done, settings.entropy * (1 - share_done)
        states, batch, counts = roll_out(settings, env, params, states, play_key, step_cost)
        batch = jax.tree.map(lambda part: part.reshape(size, *part.shape[2:]), batch)

        def update(carry: Any, rows: Array) -> tuple[Any, None]:
            params, moments = carry
            slopes = jax.grad(loss)(params, jax.tree.map(lambda part: part[rows], batch), entropy)
            changes, moments = optimizer.update(slopes, moments)
            return (optax.apply_updates(params, changes), moments), None

        # Fresh steps are cheap, so each is used once.
        order = jax.random.permutation(order_key, size).reshape(minibatches, -1)
        params, moments = jax.lax.scan(update, (params, moments), order)[0]
        return (params, moments, states, key), counts

    @jax.jit
    def start(key: Array) -> Any:
        key, params_key, deals_key = jax.random.split(key, 3)
        params = new_params(params_key, settings.width)
        states = jax.vmap(env.init)(jax.random.split(deals_key, settings.games))
        return params, optimizer.init(params), states, key

    carry = start(jax.random.key(settings.seed))
    shares = np.linspace(0, 1, REPORTS * rounds, dtype=np.float32).reshape(REPORTS, rounds)
    loop = jax.jit(partial(jax.lax.scan, learn)).lower(carry, shares[0]).compile()
    compiled = time.perf_counter()
    for report, part in enumerate(shares, 1):
        carry, counts = loop(carry, part)
        won, ended = np.asarray(counts).sum(axis=0)
        steps, seconds = report * rounds * size, time.perf_counter() - began
        print(f"{steps:>11,} steps, {seconds:5.1f} s: won {won:,} of {ended:,} games", flush=True)
    times = {"compile_seconds": compiled - began, "train_seconds": began + seconds - compiled}
    return carry[0], {"steps": steps} | times


def likeliest(params: Params) -> easthaven_env.Policy:
    return easthaven_env.jax.as_policy(lambda *seen: network(params, *seen)[0].argmax(axis=1))


def read_arguments(parser: argparse.ArgumentParser, deals: str) -> tuple[Settings, Any]:
    """Add an option for each setting, and read the command line."""
    defaults = Settings() if jax.default_backend() == "cpu" else ON_A_GPU
    for name, value in defaults._asdict().items():
        parser.add_argument("--" + name.replace("_", "-"), type=type(value), default=value)
    parser.add_argument("--deals", default=deals, help="deals to evaluate on")
    args = parser.parse_args()
    settings = Settings(*(getattr(args, name) for name in Settings._fields))
    if min(settings[:5]) < 1 or settings.games * settings.horizon % settings.minibatch:
        parser.error("sizes must be positive, and minibatch must divide games times horizon")
    try:
        easthaven_env.parse_deals(args.deals)  # Fail now, not after training.
    except easthaven_env.EasthavenError as error:
        parser.error(str(error))
    return settings, args


def main() -> None:
    settings, args = read_arguments(argparse.ArgumentParser(description=__doc__), "validation")
    params, _ = train(settings)
    print(easthaven_env.evaluate(likeliest(params), args.deals, name="PPO", batch_size=1024))


if __name__ == "__main__":
    main()
