"""Learning curves from the rows that runs keep."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from easthaven_agents.plots import panels

_POINTS = 25


class Curves(NamedTuple):
    """One seed's rows of steps trained, games played and games won."""

    training: Sequence[Sequence[int]] = ()
    held_out: Sequence[Sequence[int]] = ()


def new_figure(width: float, count: int = 1) -> tuple[Any, Any]:
    figure, row = panels(count, 4, width)
    for axes in row:
        axes.grid(alpha=0.25)
        axes.set_xlabel("Steps (millions)")
    row[0].set_ylabel("Games won (%)")
    return figure, row


def _training_rates(rows: NDArray[Any], grid: NDArray[Any]) -> NDArray[Any]:
    """The share won of the games that ended between each step of the grid and the one before."""
    games, wins = (
        np.diff(np.interp([0, *grid], [0, *rows[:, 0]], [0, *rows[:, column].cumsum()]))
        for column in (1, 2)
    )
    return wins / np.where(games > 0, games, np.nan)


def _held_out_rates(rows: NDArray[Any], grid: NDArray[Any]) -> NDArray[Any]:
    return np.interp(grid, rows[:, 0], rows[:, 2] / np.maximum(rows[:, 1], 1), np.nan, np.nan)


def band(seeds: Sequence[Curves], kind: str) -> tuple[NDArray[Any], NDArray[Any]]:
    """Steps, and each seed's win rate at them, masked where a seed has none."""
    curves = [np.array(rows, float) for seed in seeds if (rows := getattr(seed, kind))]
    if not curves:
        return np.zeros(0), np.ma.zeros((1, 0))
    # Runs limited by time end at different steps. Past the median, the luckier would be left.
    end = np.median([rows[-1, 0] for rows in curves])
    if kind == "training":
        grid = np.linspace(0, end, 1 + min(_POINTS, max(map(len, curves))))[1:]
        rates = [_training_rates(rows, grid) for rows in curves]
    else:
        grid = np.unique(np.linspace(min(end, max(rows[0, 0] for rows in curves)), end, _POINTS))
        rates = [_held_out_rates(rows, grid) for rows in curves]
    return grid, np.ma.masked_invalid(rates)
