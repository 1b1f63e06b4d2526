"""Measure luck: the chance of winning after what came, less its mean over what could have come."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from easthaven_agents.reviewing.appraiser import Appraiser
from easthaven_agents.reviewing.retrace import Lines
from easthaven_agents.search.appraise import Floats
from easthaven_agents.search.surveys import UNDEALT, joined, survey
from easthaven_env.game.position import Tables


class Events(NamedTuple):
    """Each time that chance acted."""

    glance: Floats
    """The network's opinion of the exit."""
    expected: Floats
    luck: Floats


def undealt(opening: Tables) -> Tables:
    """The exit that leads to an opening."""
    before = opening.copy()
    before["stock"] += UNDEALT
    return before


def measure(appraiser: Appraiser, exits: Tables, results: Tables) -> Events:
    """The luck of reaching each of `results` from its exit. Its mean is 0, whatever the weights."""
    glance = appraiser.glance(exits)
    effort = appraiser.effort(exits, glance)
    expected = appraiser.expected(exits, effort)
    # A mean of few draws brings noise of its own, and this share of the luck leaves the least.
    trust = effort.draws / (effort.draws + 1 - effort.draws / survey(exits)["outcomes"])
    return Events(glance, expected, trust * (appraiser.chances(results) - expected))


def measure_games(appraiser: Appraiser, games: Sequence[Lines]) -> Events:
    """One event for each line of each game: the opening, flip or stock deal before it."""
    exits = [part for game in games for part in (undealt(game.starts[:1]), game.ends[:-1])]
    return measure(appraiser, joined(exits), joined([game.starts for game in games]))


def totals(events: Events, games: Sequence[Lines]) -> Floats:
    """Each game's luck."""
    owners = np.repeat(np.arange(len(games)), [len(game.starts) for game in games])
    return np.bincount(owners, events.luck).astype(np.float64)
