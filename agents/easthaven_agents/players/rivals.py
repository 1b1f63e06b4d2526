"""The expert's choice among close exits: a race (sequential elimination) on sampled cards.

Each lap doubles the draws. A rival drops out once its chance of overtaking its game's leader is no
longer worth the price of another lap. Many games race at once, and none affects another.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from easthaven_agents.search.appraise import Appraisal, Counts, Floats, logistic
from easthaven_agents.search.draws import draw
from easthaven_agents.search.filling import FILLING_MOVE
from easthaven_agents.search.surveys import pick, survey
from easthaven_env.game.position import Tables

DECIDED = 0.003
_MAX_RIVALS, _MAX_DRAWS, _FIRST_LAP = 128, 1024, 6
# By the deals left, as measured on validation deals. The network errs most late in a game.
_ERROR = np.array([0.12, 0.06, 0.03, 0.016, 0.014, 0.01])  # In the gap between two even exits.
_FIELD = np.array([1, 0.75, 0.25, 0.1, 0.07, 0.07])  # The share of `rivals` that may start.
_DEAL_PRIOR = np.array([0, 8, 32, 48, 48, 96.0])  # The network's opinion is worth so many draws,
_FLIP_PRIOR = 1.5  # or so many of a flip,
_LEAST_TRUST = 0.1  # and keeps this share even when every outcome has been tried.
_MARGIN = 3.0  # How many errors below the best a rival may start.


def field(starts: Tables, rivals: int) -> tuple[Counts, Floats]:
    """How many exits may race from each table, and how far they may trail the best."""
    stage = survey(starts)["deals_left"]
    most = np.minimum(np.ceil(rivals * _FIELD[stage]), _MAX_RIVALS)
    return most.astype(np.int64), _MARGIN * _ERROR[stage]


def _sums(rows: Floats) -> Floats:
    """Added in order. `sum` would round by the rows' padding, which depends on other games."""
    return rows.cumsum(axis=1)[:, -1]


def _gains(
    results: Floats, draws: Counts, chances: Floats, blur: Floats, usual: Floats, leaders: Counts
) -> Floats:
    """What each rival can expect to gain on its leader from more draws.

    `blur` is the error left in a chance, as a share of the spread of one draw.
    """
    # Rivals are shown the same cards, so much of their luck cancels.
    shared, scaled = np.minimum(draws, draws[leaders]), blur[:, None] * results
    luck = (scaled - scaled[leaders]) * (np.arange(results.shape[1]) < shared[:, None])
    spread = _sums(luck * luck) - np.square(_sums(luck)) / shared
    # A few draws may all agree by chance, so the usual spread counts as three more.
    spread += 3 * np.maximum(usual, usual[leaders])
    doubt = np.sqrt(np.maximum(spread, 1e-18) / (shared + 2))
    # Like the expected excess of a normal over the gap, with the heavier tail that results have.
    return 0.4 * doubt / np.square(np.square(1 + 0.45 * (chances[leaders] - chances) / doubt))


def race(
    starts: Tables,
    found: Appraisal,
    seed: np.uint64,
    look: Callable[[Tables, Counts], Floats],
    price: float,
) -> NDArray[np.void]:
    """Race each game's choices until those left agree on a move, and return the leaders.

    `look` gives the chance of winning from drawn tables, given the deals left before each was
    drawn. `price` is that of a draw, in chance of winning.
    """
    choices, games, best = found.choices, survey(starts), found.chances
    error = _ERROR[games["deals_left"]] * 2 * np.sqrt(best * (1 - best))
    move_price = np.where(games["must_fill"], FILLING_MOVE / 4, 1e-5)
    unseen, lap = np.maximum(games["unseen"], 1), np.full(len(starts), _FIRST_LAP)
    is_open = (best > DECIDED) & (best < 1 - DECIDED)
    with_exits, firsts = np.unique(choices["row"], return_index=True)
    leader = np.zeros(len(starts), np.int64)
    leader[with_exits] = firsts

    racing = np.arange(len(choices))
    draws, results = np.zeros(len(choices), np.int64), np.zeros((len(choices), 0))
    kept: Any = np.ones(len(choices), np.bool_)
    while True:
        game, steps = choices["row"][racing], choices["step"]
        differs = kept & (steps[racing] != steps[leader[game]])
        is_open &= (np.bincount(game, differs, len(starts)) > 0) & (lap <= _MAX_DRAWS)
        kept &= is_open[game]
        if not kept.any():
            return choices[leader[with_exits]]
        racing, game, before, results = racing[kept], game[kept], draws[kept], results[kept]

        # A whole round shows every card in every place.
        lap = np.where(3 * lap > 2 * unseen, np.maximum(lap // unseen, 1) * unseen, lap)
        exits = pick(choices["reached"], racing)
        surveys, stage = survey(exits), games["deals_left"][game]
        draws = np.minimum(lap[game], surveys["outcomes"])
        numbers = np.arange(max(draws.max(), results.shape[1]))
        results = np.hstack([results, np.zeros((len(racing), len(numbers) - results.shape[1]))])
        new = (numbers >= before[:, None]) & (numbers < draws[:, None])
        results[new] = look(draw(exits, seed, draws, before)[0], stage.repeat(draws - before))

        # Blend the draws' mean with the network's opinion.
        prior = np.where(surveys["flip"] >= 0, _FLIP_PRIOR, _DEAL_PRIOR[stage])
        untried = 1 - draws / surveys["outcomes"]
        share = untried / (draws + untried * prior)
        trust = np.maximum(share * prior, _LEAST_TRUST)
        chances = trust * logistic(choices["odds"][racing]) + (1 - trust) * _sums(results) / draws
        chances -= move_price[game] * choices["moves"][racing]

        leaders = np.lexsort((-chances, game))[np.searchsorted(game, game)]
        leader[game] = racing[leaders]
        usual = np.square(error[game]) * prior * share
        gains = _gains(results, draws, chances, np.sqrt(share), usual, leaders)
        kept = (gains > price * (draws + prior)) | (leaders == np.arange(len(racing)))
        lap *= 2
