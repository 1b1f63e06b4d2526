"""`Games` and saved state as benchmark cases. A "step" here is one game made or restored."""

import random
from collections.abc import Callable, Iterator
from typing import Any

import gymnasium as gym

from easthaven_env import ENV_ID, Games
from easthaven_env._util.checks import require
from easthaven_experiments.bench.ours import BYTES, record
from easthaven_experiments.bench.timing import Case

CHILDREN, SPIEL_CHILDREN = "children(), with observations and masks", "OpenSpiel state.child"
READ, REDRAW, STATE = "from_observations()", "redraw()", "get_state() and set_state()"
PARENTS, MIDGAME = 256, 30


def _case(name: str, batch: int, games: int, size: int, calls: int, call: Callable) -> Case:
    def run() -> None:
        for _ in range(calls):
            _kept = call()  # As a caller would hold it while the next is made.

    return Case(name, batch, "random", False, size, games * calls, tuple, run)


def search_cases(batch: int, calls: int) -> Iterator[Case]:
    """All start from the positions that `greedy` reaches in MIDGAME steps."""
    env: Any = gym.make_vec(ENV_ID, batch)
    env.reset(seed=0)
    for actions in record("greedy", batch, MIDGAME, "NextStep"):
        env.step(actions)
    games = env.get_state()
    parents, obs = games[~games.over][:PARENTS], games.observations()

    def expand() -> Any:
        children = parents.children()[0]
        return children.observations(), children.masks()

    yield _case(CHILDREN, PARENTS, len(expand()[0]), BYTES, calls, expand)
    yield _case(READ, batch, batch, 0, calls // 4, lambda: Games.from_observations(obs, 0))
    yield _case(REDRAW, batch, batch, 0, calls // 4, lambda: games.redraw(0))
    yield _case(STATE, batch, batch, BYTES, calls, lambda: env.set_state(env.get_state()))


def open_spiel_children() -> Iterator[Case]:
    """Klondike after MIDGAME random moves. A child's observation goes into a reused buffer."""
    game = require("pyspiel", "peers").load_game("solitaire")
    observer = require("open_spiel.python.observation", "peers").make_observation(game)
    rng = random.Random(0)
    states: list[Any] = []
    while len(states) < PARENTS:
        state, moves = game.new_initial_state(), 0
        while not state.is_terminal() and (moves < MIDGAME or state.is_chance_node()):
            moves += not state.is_chance_node()
            state.apply_action(rng.choice(state.legal_actions()))
        states += [] if state.is_terminal() else [state]

    def expand() -> None:
        for state in states:
            for action in state.legal_actions():
                observer.set_from(state.child(action), 0)

    children = sum(len(state.legal_actions()) for state in states)
    yield _case(SPIEL_CHILDREN, PARENTS, children, observer.tensor.nbytes, 4, expand)
