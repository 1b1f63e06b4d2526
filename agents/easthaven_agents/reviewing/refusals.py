"""Games whose luck cannot be measured, because what came was no fair draw from the unseen cards."""

import warnings
from collections.abc import Sequence

import numpy as np

from easthaven_agents.search.appraise import Floats
from easthaven_env import EasthavenError
from easthaven_env.game.deals import Deal, positions_among
from easthaven_env.game.levels import split_level
from easthaven_env.game.verdicts import verdicts_at, winnable_benchmark_deals

_SURE_PICK = 1e-6  # So many winnable deals in a row would be this unlikely.
_SUSPECT_ERRORS, _SUSPECT_GAMES = 4.0, 30


def check_reviewable(deals: Sequence[Deal], reveal: bool) -> None:
    """Refuse games with revealed cards, from given positions or on `benchmark-winnable`."""
    if reveal:
        raise EasthavenError(
            "cannot measure luck in games played with reveal: "
            "no card comes by chance to a player who sees them all"
        )
    if positions_among(deals):
        raise EasthavenError(
            "cannot measure luck in games from given positions or layouts: "
            "their hidden cards were chosen, not shuffled"
        )
    named = [split_level(deal) for deal in deals]
    by_level = {level: [d for n, d in named if n == level] for level in {n for n, _ in named}}
    if any(_picked_as_winnable(whole, level) for level, whole in by_level.items()):
        raise EasthavenError(
            "cannot measure luck on benchmark-winnable or a part of it: deals picked by outcome "
            "are luckier than chance; play benchmark or validation instead"
        )


def _picked_as_winnable(deals: Sequence[Deal], level: int) -> bool:
    """Whether all are winnable benchmark deals: many, or a stretch with the others left out."""
    places = {deal: place for place, deal in enumerate(winnable_benchmark_deals(level))}
    if not all(deal in places for deal in deals):
        return False
    listed = np.ptp([places[deal] for deal in deals]) + 1
    numbered = np.ptp([int(str(deal).removeprefix("pysol:")) for deal in deals]) + 1
    chance = (len(places) / len(verdicts_at(level))) ** len(deals)
    return chance < _SURE_PICK or bool(5 <= len(deals) == listed < numbered)


def warn_of_odd_luck(name: str, luck: Floats) -> None:
    """Luck averages 0 on fair deals, so a mean far from it shows that they were picked."""
    errors = abs(luck.sum()) / max(float(np.sqrt(luck @ luck)), 1e-9)
    if len(luck) >= _SUSPECT_GAMES and errors > _SUSPECT_ERRORS:
        warnings.warn(
            f"{name}'s luck averages {100 * luck.mean():+.1f} points, {errors:.1f} standard errors "
            "from 0. If the deals were picked by outcome, or the policy knows their hidden cards, "
            "the adjusted rate is wrong.",
            stacklevel=3,
        )
