"""A scoreboard as the cells of tables, for the terminal and for the docs."""

from collections.abc import Callable
from statistics import fmean

from easthaven_agents import Scoreboard
from easthaven_agents.board.protocol import LABELS
from easthaven_agents.board.summary import has_every_task, marked, with_interval
from easthaven_agents.methods import MethodResult
from easthaven_experiments.formatting import Table


def _by_task(board: Scoreboard, cell: Callable[[MethodResult], str]) -> Table:
    return ["Learner", *LABELS.values()], [
        [marked(result), *(cell(result.tasks[t]) if t in result.tasks else "-" for t in LABELS)]
        for result in board.learners.values()
    ]


def scores_table(board: Scoreboard) -> Table:
    header, rows = _by_task(board, lambda method: with_interval(method.win_rate, method.interval))
    for row, result in zip(rows, board.learners.values(), strict=True):
        row.insert(1, with_interval(result.iqm, result.interval) if has_every_task(result) else "-")
    return [header[0], "IQM", *header[1:]], rows


def cards_table(board: Scoreboard) -> Table:
    return _by_task(board, lambda m: f"{fmean(seed.foundation_cards for seed in m.seeds):.1f}")


def improvements_table(board: Scoreboard) -> Table:
    return ["Learner", "Against", "Shared tasks", "Probability (95% interval)"], [
        [
            marked(first),
            marked(second),
            str(len(first.tasks.keys() & second.tasks.keys())),
            with_interval(pair.probability, pair.interval),
        ]
        for pair in board.improvements
        for first, second in [(board.learners[pair.first], board.learners[pair.second])]
    ]
