"""The scoreboard's learning curves: for each task, a panel of wins and one of foundation cards."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from easthaven_agents.board.files import MARKS
from easthaven_agents.board.protocol import LABELS, STEPS, Run
from easthaven_agents.learners import LEARNERS
from easthaven_agents.methods.intervals import t_quantile
from easthaven_agents.plots import GREY, add_legend, panels
from easthaven_env import TASKS
from easthaven_env._util.files import read_json

_MARK_STYLES = {"winnable": "-", "planner": "--", "foundation": ":"}
_MOST_POINTS = 100


def mean_curve(runs: Sequence[Run], row: int) -> tuple[Any, Any, Any]:
    """Steps, the seeds' mean, and how far its 95% interval reaches. Row 0 is wins, in percent."""
    curves = [np.array(run.curve, float) for run in runs]
    steps = np.unique(np.concatenate([curve[:, 0] for curve in curves]))
    steps = steps[steps >= max(curve[0, 0] for curve in curves)]
    if len(steps) > _MOST_POINTS:
        steps = np.linspace(steps[0], steps[-1], _MOST_POINTS)
    # A seed that stops early keeps its last policy, which is the one that is scored.
    values = np.array([np.interp(steps, curve[:, 0], curve[:, 1 + row]) for curve in curves])
    values *= 1 if row else 100 / runs[0].curve_games
    seeds = len(runs)
    spread = t_quantile(seeds - 1) * values.std(axis=0, ddof=1) if seeds > 1 else 0
    return steps, values.mean(axis=0), spread / seeds**0.5


def curves_figure(learners: Mapping[str, Sequence[Run]]) -> Any:
    """A trial shows only its own tasks, and a short one gets a log scale."""
    # The reference learners come first.
    users = [run for runs in list(learners.values())[len(LEARNERS) :] for run in runs]
    tasks = [task for task in TASKS if not users or any(run.task == task for run in users)]
    short = any(run.steps <= STEPS / 5 for run in users)
    figure, every = panels(
        2 * len(tasks), 3, max(8, 14 * len(tasks) / 6), len(tasks), one_scale=False
    )
    marks, lines, levels = read_json(MARKS)["tasks"], {}, {}
    for place, axes in enumerate(every):
        row, task = place // len(tasks), tasks[place % len(tasks)]
        for index, (name, runs) in enumerate(learners.items()):
            if own := [run for run in runs if run.task == task]:
                steps, mean, reach = mean_curve(own, row)
                style = {"color": f"C{index}", "marker": ".", "markersize": 4}
                (lines[name],) = axes.plot(steps / 1e6, mean, **style)
                bounds = mean - reach, mean + reach
                axes.fill_between(steps / 1e6, *bounds, color=f"C{index}", alpha=0.2, linewidth=0)
        for name, dashes in _MARK_STYLES.items():
            height = marks[task][name].get("foundation_cards" if row else "win_rate")
            if height is not None:
                height *= 1 if row else 100
                levels[name] = axes.axhline(height, color=GREY, linestyle=dashes, linewidth=1)
        if short:
            axes.set_xscale("symlog", linthresh=0.001)
        axes.set(xlim=(0, None), ylim=(0, 53 if row else 102))
        axes.set(xlabel="Steps (millions)") if row else axes.set(title=LABELS[task])
        axes.tick_params(labelleft=task == tasks[0])
    every[0].set_ylabel("Games won (%)")
    every[len(tasks)].set_ylabel("Foundation cards")
    title = "On validation deals under standard rules: means with 95% intervals over seeds"
    entries = {name: lines[name] for name in learners} | {f"{n} ": v for n, v in levels.items()}
    add_legend(figure, entries, title, loc="outside lower center", ncols=4)
    return figure
