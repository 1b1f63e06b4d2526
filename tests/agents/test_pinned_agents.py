"""A change that weakens a shipped agent, or alters what stored weights are shown, fails here."""

import hashlib
import random

import numpy as np
import pytest

from easthaven_agents import load
from easthaven_agents.checkpoint import Checkpoint
from easthaven_agents.core.network import OUTLOOK_SHAPES, SHAPES
from easthaven_agents.players.network import NetworkAgent
from easthaven_env import Game, evaluate
from helpers import ALL_RULES, random_position
from runs_helpers import logits_of

SLACK = 2  # Every CPU should play the same games; this leaves room for one that does not.
WINS = {
    "greedy": {"standard": 95, "strict": 92, "kings": 33},
    "network": {"standard": 133, "strict": 132, "kings": 50},
    "planner": {"standard": 139, "strict": 128, "kings": 45},
    "expert,budget=0.02": {"standard": 49, "strict": 47, "kings": 19},
}


@pytest.mark.parametrize("name", WINS)
def test_a_shipped_agent_wins_as_many_games_as_it_did(name):
    deals = range(3_000_000, 3_000_100 if "expert" in name else 3_000_300)
    reports = {rules: evaluate(load(name), deals, rules) for rules in WINS[name]}
    assert {rules: r.wins for rules, r in reports.items()} == pytest.approx(WINS[name], abs=SLACK)
    assert sum(report.truncations for report in reports.values()) <= 4  # Under 0.5%.


@pytest.mark.parametrize(
    ("name", "digest"), [("greedy", "d54720f9155b32e7"), ("planner", "e9bba115c4fd0733")]
)
def test_every_machine_plays_the_same_games(name, digest):
    moves = [row.moves for row in evaluate(load(name), "0-99").rows]
    assert hashlib.sha256(repr(moves).encode()).hexdigest()[:16] == digest


# The first two sums are those of release 0.1.0, whose weights have no outlook.
@pytest.mark.parametrize(
    ("reveal", "outlook", "total"),
    [(False, 0, 1791.214), (True, 0, 1758.038), (False, 1, 2568.212)],
)
def test_the_network_is_shown_the_same_facts(reveal, outlook, total):
    numbers, cards = np.random.RandomState(0), random.Random(0)
    arrays = {}
    for name, shape in SHAPES.items():
        scale = 0.2 * (outlook if name in OUTLOOK_SHAPES else 1)
        arrays[f"network.{name}"] = (numbers.standard_normal(shape) * scale).astype(np.float32)
    agent = NetworkAgent(
        path=Checkpoint({"network": "cards", "settings": {"reveal": reveal}}, arrays)
    )
    games = [Game(random_position(cards), ALL_RULES[index % 8]) for index in range(200)]
    games = [game for game in games if len(game.legal_actions()) > 1]
    obs = np.array([game.observation(reveal) for game in games])
    masks = np.array([game.action_mask() for game in games])
    logits = logits_of(agent, obs, masks)
    assert logits[masks].sum() == pytest.approx(total, abs=0.01)
