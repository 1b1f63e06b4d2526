"""Other environments as benchmark cases. They are different games, played at random."""

import random
from collections.abc import Iterator
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np

from easthaven_env._util.checks import require
from easthaven_experiments.bench.ours import step_single, step_vector
from easthaven_experiments.bench.timing import Case


def cartpole_cases(batch: int, steps: int, single_steps: int) -> Iterator[Case]:
    rng = np.random.default_rng(0)
    vector, single = gym.make_vec("CartPole-v1", batch), gym.make("CartPole-v1")
    actions, alone = (
        rng.integers(2, size=(steps, batch)),
        rng.integers(2, size=single_steps).tolist(),
    )
    for sampling in (False, True):
        run = partial(
            step_vector, vector, actions, sampling and (lambda _: rng.integers(2, size=batch))
        )
        yield Case(
            "CartPole vector",
            batch,
            "random",
            sampling,
            16,
            actions.size,
            partial(vector.reset, seed=0),
            run,
        )
        run = partial(step_single, single, alone, sampling and (lambda _: rng.integers(2)))
        yield Case(
            "CartPole single",
            1,
            "random",
            sampling,
            16,
            single_steps,
            partial(single.reset, seed=0),
            run,
        )


def open_spiel_cases(steps: int) -> Iterator[Case]:
    """Klondike by its fastest Python path: the observer writes into a reused buffer."""
    game = require("pyspiel", "peers").load_game("solitaire")
    observer = require("open_spiel.python.observation", "peers").make_observation(game)

    def play(choose: Any, draw: Any) -> None:
        state, done = game.new_initial_state(), 0
        while done < steps:
            if state.is_terminal():
                state = game.new_initial_state()
            elif state.is_chance_node():  # Cards are drawn as they turn up; that is not a step.
                state.apply_action(draw(state))
            else:
                observer.set_from(state, 0)
                state.apply_action(choose(state.legal_actions()))
                done += 1

    rng, history = random.Random(0), []

    def note(options: list[int]) -> int:
        history.append(rng.choice(options))
        return history[-1]

    def replay() -> None:
        recorded = iter(history)
        play(lambda _: next(recorded), lambda _: next(recorded))

    play(note, lambda state: note(state.legal_actions()))
    sampled = partial(play, rng.choice, lambda state: rng.choice(state.legal_actions()))
    for sampling, run in ((False, replay), (True, sampled)):
        yield Case(
            "OpenSpiel solitaire", 1, "random", sampling, observer.tensor.nbytes, steps, tuple, run
        )


def pgx_cases(batch: int, steps: int) -> Iterator[Case]:
    env = require("pgx", "peers").make("2048")
    jax = require("jax", "peers")
    auto_reset = require("pgx.experimental", "peers").auto_reset
    step = jax.jit(jax.vmap(auto_reset(env.step, env.init)))
    sample = jax.jit(lambda key, mask: jax.random.categorical(key, jax.numpy.log(mask)))
    keys = list(jax.random.split(jax.random.PRNGKey(0), (steps, batch)))
    sampling_keys = list(jax.random.split(jax.random.PRNGKey(1), steps))
    first = jax.jit(jax.vmap(env.init))(keys[0])
    actions: list[Any] = [None] * steps

    def run(sampling: bool) -> None:
        state = first
        for index, key in enumerate(keys):
            if sampling:
                actions[index] = sample(sampling_keys[index], state.legal_action_mask)
            state = step(state, actions[index], key)
        jax.block_until_ready(state)

    run(True)
    size = (first.observation.nbytes + first.legal_action_mask.nbytes) // batch
    for sampling in (False, True):
        yield Case(
            "Pgx 2048",
            batch,
            "random",
            sampling,
            size,
            steps * batch,
            tuple,
            partial(run, sampling),
        )
