"""Learning curves, of one run or of several methods."""

import io
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from easthaven_env._plumbing.checks import require

_POINTS = 25
_DASHES = "-", "--", ":", "-."  # For when the ten colours are used up.


class Curves(NamedTuple):
    """One seed's rows of steps trained, games played and games won."""

    training: Sequence[Sequence[int]] = ()
    held_out: Sequence[Sequence[int]] = ()


def new_figure(width: float, panels: int = 1) -> tuple[Any, Any]:
    figure = require("matplotlib.figure", "plot").Figure(figsize=(width, 4), layout="constrained")
    row = figure.subplots(1, panels, sharex=True, sharey=True, squeeze=False)[0]
    for axes in row:
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
        axes.set_xlabel("Steps (millions)")
    row[0].set_ylabel("Games won (%)")
    return figure, row


def picture(figure: Any, kind: str = "png") -> bytes:
    content = io.BytesIO()
    metadata = {"Software": None} if kind == "png" else None
    figure.savefig(content, format=kind, dpi=110, metadata=metadata)
    return content.getvalue()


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


def methods_figure(methods: Mapping[str, Sequence[Curves]]) -> Any:
    """Each method's mean over its seeds, in a band from the lowest seed to the highest."""
    titles = {"training": "Training games"}
    if any(len(seed.held_out) > 1 for seeds in methods.values() for seed in seeds):
        titles["held_out"] = "Held-out deals"
    figure, row = new_figure(5 + 3 * len(titles), len(titles))
    lines: dict[str, Any] = {}
    for axes, (kind, title) in zip(row, titles.items(), strict=True):
        axes.set_title(title)
        for index, (name, seeds) in enumerate(methods.items()):
            steps, rates = band(seeds, kind)
            if not len(steps):
                continue
            steps, rates, colour = steps / 1e6, 100 * rates, f"C{index}"
            style = "o" if len(steps) == 1 else _DASHES[index // 10 % len(_DASHES)]
            (line,) = axes.plot(steps, rates.mean(axis=0), style, color=colour)
            lines.setdefault(name, line)
            low, high = rates.min(axis=0), rates.max(axis=0)
            axes.fill_between(steps, low, high, color=colour, alpha=0.15, linewidth=0)
    row[0].set(xlim=(0, None), ylim=(0, None))
    legend = figure.legend(
        lines.values(),
        [f" {name}" for name in lines],  # Matplotlib hides a label that starts with _.
        title="Mean and range of seeds",
        loc="outside right center",
        frameon=False,
    )
    for label in legend.get_texts():
        label.set_parse_math(False)
    return figure
