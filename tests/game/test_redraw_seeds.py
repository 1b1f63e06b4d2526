"""No seed that anyone would choose tells anything about the hidden cards."""

import numpy as np
import pytest

from easthaven_env import DEAL, EasthavenEnv, Game, Games, views
from easthaven_env.engine.chance import GAMMA, mix

COUNT = 400
DEALS = np.arange(COUNT, dtype=np.uint64)
SEEDS = {
    "the deal's": DEALS,
    "the next": DEALS + np.uint64(1),
    "the one before": DEALS - np.uint64(1),
    "doubled": DEALS * np.uint64(2),
    "a step of the stream on": DEALS + GAMMA,
    "mixed": mix(DEALS),
}


def hidden(position):
    piles = zip(position.columns, position.face_down, strict=True)
    return [*(card for cards, down in piles for card in cards[:down]), *position.stock]


def all_of(games):
    return [games.position(index, reveal=True) for index in range(len(games))]


def from_reset(game, seed):
    ENV.reset(seed=seed, options={"position": game.position()})
    return ENV.position(reveal=True)


def each(draw):
    return lambda games, seeds: [draw(g, s) for g, s in zip(games, seeds.tolist(), strict=True)]


def observations(games):
    return np.array([game.observation() for game in games])


ENV = EasthavenEnv()
WAYS = {
    "Games.redraw": lambda games, s: all_of(Games([g.position(True) for g in games]).redraw(s)),
    "Games.from_observations": lambda games, s: all_of(
        Games.from_observations(observations(games), s)
    ),
    "Games of positions": lambda games, s: all_of(Games([g.position() for g in games], seed=s)),
    "Game.redraw": each(lambda game, seed: game.redraw(seed).position(True)),
    "Game.from_observation": each(
        lambda g, s: Game.from_observation(g.observation(), s).position(True)
    ),
    "reset": each(from_reset),
}


@pytest.fixture(scope="module", params=[0, 2], ids=["opening", "after two deals"])
def games(request):
    games = [Game(deal) for deal in range(COUNT)]
    for game in games * request.param:
        game.play(DEAL)
    return games


@pytest.mark.parametrize(
    ("way", "seeds"),
    [*((way, "the deal's") for way in WAYS), *(("Games.redraw", s) for s in SEEDS)],
)
def test_a_drawn_card_is_the_true_one_only_by_chance(games, way, seeds):
    drawn = np.array([hidden(position) for position in WAYS[way](games, SEEDS[seeds])])
    true = np.array([hidden(game.position(reveal=True)) for game in games])
    assert (drawn == true).mean(axis=0).max() < 1 / true.shape[1] + 0.04


def test_one_seed_for_a_batch_leaks_no_game():
    def last_cards(games):
        cards = views(games.observations()).cards
        return ((cards[..., 0] == 9) & (cards[..., 1] == 0)).argmax(axis=1)

    hits = sum(
        last_cards(games := Games(deal, reveal=True)) == last_cards(games.redraw(deal))
        for deal in range(COUNT)
    )
    assert hits < 0.06 * COUNT
