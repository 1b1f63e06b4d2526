"""From each game's result and luck to a win rate and its 95% interval."""

import math

import numpy as np

from easthaven_agents.search.appraise import Floats
from easthaven_env.evaluation.intervals import Z

_PRIOR = 1.0  # Pulls a slope towards 1, as about four more games would.


def adjusted(won: Floats, luck: Floats) -> Floats:
    """Each game's result, less the share of its luck that this player turns into wins.

    That share is the slope of results on luck in the *other* games. Being independent of the game's
    own luck, it leaves the mean unbiased.
    """
    others = max(len(won) - 1, 1)
    wins, lucks = won.sum() - won, luck.sum() - luck
    together = won @ luck - won * luck - wins * lucks / others
    spread = luck @ luck - luck * luck - lucks * lucks / others
    varied = (wins > 0) & (wins < others)
    return won - np.where(varied, (together + _PRIOR) / (spread + _PRIOR), 0) * luck


def margin(values: Floats) -> float:
    """Half the width of the 95% interval of the mean.

    It is at least 3/n, since an upset that happens that often can be missing from n games.
    """
    return max(
        Z * float(values.std(ddof=len(values) > 1)) / math.sqrt(len(values)), 3 / len(values)
    )


def interval(values: Floats, lowest: float) -> tuple[float, float]:
    """The 95% interval of the mean, kept between `lowest` and 1 unless the mean is outside."""
    mean, half = float(values.mean()), margin(values)
    return max(mean - half, min(lowest, mean)), min(mean + half, max(1.0, mean))


def p_value(values: Floats) -> float:
    """Two-sided, against a mean of 0. It is below 0.05 just when the interval leaves 0 out."""
    return math.erfc(abs(float(values.mean())) / margin(values) * Z / math.sqrt(2))
