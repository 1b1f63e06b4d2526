"""The one plot of learning curves, and the frame and colours that all plots share."""

import io
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from easthaven_env import EasthavenError
from easthaven_env._util.checks import require
from easthaven_env._util.files import PathLike, as_path
from easthaven_env.evaluation.intervals import wilson

BLUE, GREY, AMBER = "#2b6cb0", "#555555", "#b7791f"
_DASHES = "-", "--", ":", "-."
_TRAINING_POINTS, _MOST_POINTS = 25, 100

Rows = Sequence[Sequence[float]]
"""One seed's rows of steps trained, games played and games won."""


class Curve(NamedTuple):
    """A line in a band."""

    steps: NDArray[Any]
    mean: NDArray[Any]
    low: NDArray[Any]
    high: NDArray[Any]


class Panel(NamedTuple):
    """Curves by name, where a number is a level line, and grey levels to compare them with."""

    title: str
    lines: Mapping[str, Curve | float]
    label: str = "Games won (%)"
    marks: Mapping[str, float] = {}


def _over_seeds(steps: NDArray[Any], values: ArrayLike) -> Curve:
    known = np.ma.masked_invalid(values)
    return Curve(steps, known.mean(axis=0), known.min(axis=0), known.max(axis=0))


def mean_curve(seeds: Sequence[Rows], end: float | None = None) -> Curve:
    """The mean and range of the seeds' rows of steps and a value, as far as `end`.

    A seed that stops early keeps its last value, since its last policy is the one that counts.
    """
    curves = [np.array(rows, float) for rows in seeds]
    steps = np.unique(np.concatenate([rows[:, 0] for rows in curves]))
    steps = steps[steps >= max(rows[0, 0] for rows in curves)]
    if end is not None:
        steps = np.unique(np.minimum(steps, max(end, steps[0])))
    steps = steps[np.unique(np.linspace(0, len(steps) - 1, _MOST_POINTS).round().astype(int))]
    return _over_seeds(steps, [np.interp(steps, rows[:, 0], rows[:, 1]) for rows in curves])


def held_out_curve(seeds: Sequence[Rows]) -> Curve:
    """The percentage won at each scoring: the seeds' range, or one seed's 95% interval."""
    if len(seeds) > 1:
        return mean_curve([[(s, 100 * w / max(g, 1)) for s, g, w in rows] for rows in seeds])
    steps, games, wins = np.array(seeds[0], np.int64).T
    games = np.maximum(games, 1)
    return Curve(steps, 100 * wins / games, *100 * np.array(list(map(wilson, wins, games))).T)


def training_curve(seeds: Sequence[Rows]) -> Curve:
    """The percentage won of the games that ended since the point before, with the seeds' range."""
    totals = [np.array([(0, 0, 0), *rows], float) for rows in seeds]
    # Runs limited by time end at different steps. Past the median, the luckier would be left.
    end = np.median([rows[-1, 0] for rows in totals])
    steps = np.linspace(0, end, 1 + min(_TRAINING_POINTS, max(map(len, seeds))))
    games, wins = (
        np.diff([np.interp(steps, rows[:, 0], rows[:, column].cumsum()) for rows in totals])
        for column in (1, 2)
    )
    return _over_seeds(steps[1:], 100 * wins / np.where(games > 0, games, np.nan))


def panels(
    count: int, height: float, width: float = 8, across: int = 4, one_scale: bool = True
) -> tuple[Any, list[Any]]:
    """A figure and its axes, in rows of the given height in inches."""
    across = min(count, across)
    down = -(-count // across)
    figure = require("matplotlib.figure", "plot").Figure(
        (width, height * down), layout="constrained"
    )
    made: list[Any] = []
    for place in range(count):
        shared = made[0] if made and one_scale else None
        made.append(figure.add_subplot(down, across, place + 1, sharey=shared))
        made[-1].spines[["top", "right"]].set_visible(False)
    return figure, made


def curves_figure(rows: Sequence[Sequence[Panel]], caption: str) -> Any:
    """Rows of panels, each row on one scale, over a captioned legend. A name has one colour."""
    flat, across = [panel for row in rows for panel in row], len(rows[0])
    tall = 3 if len(rows) > 1 else 4.4
    figure, every = panels(len(flat), tall, max(8, 2.3 * across), across, one_scale=False)
    names = list(dict.fromkeys(name for panel in flat for name in panel.lines))
    marks = list(dict.fromkeys(name for panel in flat for name in panel.marks))
    drawn, grey = {}, {}
    for place, (axes, panel) in enumerate(zip(every, flat, strict=True)):
        for name, line in panel.lines.items():
            colour, dashes = f"C{names.index(name)}", _DASHES[names.index(name) // 10 % 4]
            if isinstance(line, Curve):
                (drawn[name],) = axes.plot(line.steps, line.mean, f"{colour}.{dashes}", ms=4)
                axes.fill_between(line.steps, line.low, line.high, color=colour, alpha=0.2, lw=0)
            else:
                drawn[name] = axes.axhline(line, color=colour, linestyle="--")
        for name, height in panel.marks.items():
            grey[f"{name} "] = axes.axhline(height, c=GREY, ls=_DASHES[marks.index(name)], lw=1)
        axes.grid(alpha=0.25)
        axes.xaxis.set_major_formatter(require("matplotlib.ticker", "plot").EngFormatter(sep=""))
        axes.set(title=panel.title, xlabel="Steps" * (place >= len(flat) - across))
        if place % across:
            axes.sharey(every[place - 1])
            axes.tick_params(labelleft=False)
        else:
            axes.set_ylabel(panel.label)
    for axes in every:
        axes.set_xlim(0, None)
    for axes in every[::across]:
        axes.set_ylim(0, 1.03 * axes.get_ylim()[1])  # A level line gets no margin of its own.
    lines = {name: drawn[name] for name in names} | grey
    labels = [f" {name}" for name in lines]  # Matplotlib hides a label that starts with _.
    layout = {"loc": "outside lower center", "ncols": min(4, 1 + across // 2)}
    legend = figure.legend(lines.values(), labels, title=caption, frameon=False, **layout)
    for label in [*legend.get_texts(), legend.get_title()]:
        label.set_parse_math(False)  # Names stay as users wrote them.
    return figure


def picture_kind(path: PathLike) -> str:
    """The format that a plot's name asks for. It refuses one that could not be drawn."""
    kind = as_path(path).suffix.lower().removeprefix(".")
    if kind not in ("png", "svg", "pdf"):
        raise EasthavenError(f"a plot's name must end in .png, .svg or .pdf, not {path}")
    require("matplotlib", "plot")
    return kind


def picture(figure: Any, kind: str = "png") -> bytes:
    """The same bytes for the same figure."""
    content = io.BytesIO()
    metadata = {"Software": None} if kind == "png" else None
    figure.savefig(content, format=kind, dpi=110, metadata=metadata)
    return content.getvalue()
