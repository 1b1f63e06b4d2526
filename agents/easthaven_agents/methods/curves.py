"""Several methods' learning curves in one figure."""

from collections.abc import Mapping, Sequence
from typing import Any

from easthaven_agents.plots import BLUE, add_legend, panels
from easthaven_agents.training.curves import Curves, band, new_figure

_DASHES = "-", "--", ":", "-."  # For when the ten colours are used up.


def scores_figure(methods: Mapping[str, Any], title: str) -> Any:
    """Each `MethodResult` as a bar with its interval, and a dot for each seed."""
    figure, (axes,) = panels(1, 1.4 + 0.5 * len(methods))
    for place, method in enumerate(methods.values()):
        (low, high), rate = method.interval, method.win_rate
        reach = [[100 * max(rate - low, 0)], [100 * max(high - rate, 0)]]
        axes.barh(place, 100 * rate, 0.6, xerr=reach, color=BLUE, alpha=0.5, capsize=4)
        rates = [100 * seed.win_rate for seed in method.seeds]
        axes.plot(rates, [place] * len(rates), "o", color=BLUE, markersize=4)
    axes.set_yticks(range(len(methods)), [name[-40:] for name in methods], parse_math=False)
    axes.invert_yaxis()
    axes.set(title=title, xlabel="Games won (%): mean, 95% interval and each seed")
    return figure


def methods_figure(
    methods: Mapping[str, Sequence[Curves]], finals: Mapping[str, float] | None = None
) -> Any:
    """Each method's mean over its seeds, in a band from the lowest seed to the highest.

    One that has no curve gets a level line at its rate in `finals`.
    """
    titles = {"training": "Training games"}
    if any(len(seed.held_out) > 1 for seeds in methods.values() for seed in seeds):
        titles["held_out"] = "Held-out deals"
    figure, row = new_figure(5 + 3 * len(titles), len(titles))
    lines: dict[str, Any] = {}
    for axes, (kind, title) in zip(row, titles.items(), strict=True):
        axes.set_title(title)
        for index, (name, seeds) in enumerate(methods.items()):
            steps, rates = band(seeds, kind)
            if finals and not any(seed.training for seed in seeds):
                lines[name] = axes.axhline(100 * finals[name], color=f"C{index}", linestyle="--")
            if not len(steps):
                continue
            steps, rates, colour = steps / 1e6, 100 * rates, f"C{index}"
            style = "o" if len(steps) == 1 else _DASHES[index // 10 % len(_DASHES)]
            (line,) = axes.plot(steps, rates.mean(axis=0), style, color=colour)
            lines.setdefault(name, line)
            low, high = rates.min(axis=0), rates.max(axis=0)
            axes.fill_between(steps, low, high, color=colour, alpha=0.15, linewidth=0)
        axes.set_xlim(0, None)
    row[0].set_ylim(0, None)
    add_legend(figure, lines, "Mean and range of seeds", loc="outside right center")
    return figure
