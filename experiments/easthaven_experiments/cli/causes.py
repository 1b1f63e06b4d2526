"""The review of open games: exactly what lost each one."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import Any

from easthaven_agents.tables import Table, share
from easthaven_env import Game, Report, Row, Rules
from easthaven_env._util.workers import run_tasks, task_size
from easthaven_env.errors import EasthavenError
from easthaven_env.evaluation.intervals import wilson
from easthaven_env.game.deals import Deal
from easthaven_env.solver.blame import (
    MOVE_KINDS,
    REFUSALS,
    STEP_LIMIT,
    STOPPED,
    UNWINNABLE,
    WON,
    Blame,
    blame,
)
from easthaven_env.solver.values import Prover
from easthaven_experiments.cli.common import progress_bar
from easthaven_experiments.tables import played

_GAMES_A_TASK = 20


def row_causes(summary: dict[str, Any], rows: Sequence[Row]) -> list[dict[str, Any]]:
    """What ended some games of the report that has this summary."""
    rules, limit = Rules.of(summary["rules"]), summary["max_episode_steps"]
    prover, games = Prover(), []
    for row in rows:
        if rules == Rules() and Deal.of(row.deal).verdict == "unwinnable":
            found = Blame(UNWINNABLE)
        else:
            game = Game(row.deal, rules, allow_repeats=summary["allow_repeats"])
            found = blame(game, row.moves, prover, row.truncated)
        if found.cause == STOPPED:
            found = replace(found, cause=STEP_LIMIT if row.steps >= limit else REFUSALS)
        games.append({"deal": row.deal, **asdict(found), "sentence": found.sentence()})
    return games


def report_causes(report: Report, jobs: int, ray: str | None) -> dict[str, Any]:
    """A report's summary, with what ended each game and each cause's share of the games."""
    if not any(row.moves or row.illegal_moves for row in report.rows):
        raise EasthavenError(f"{report.name}'s report holds no moves")
    size = task_size(report.games, _GAMES_A_TASK, jobs, ray)
    tasks = [report.rows[start : start + size] for start in range(0, report.games, size)]
    summary, found = report.summary(), {}
    with progress_bar(f"reviewing {report.name}", report.games) as advance:
        for index, games in run_tasks(partial(row_causes, summary), tasks, jobs, ray):
            found[index] = games
            advance(len(games))
    rows = [game for index in sorted(found) for game in found[index]]
    causes = {
        cause: {"games": n, "share": n / len(rows), "interval": wilson(n, len(rows))}
        for cause, n in Counter(game["cause"] for game in rows).most_common()
    }
    return summary | {"causes": causes, "rows": rows}


def sections(data: dict[str, Any], top: int) -> list[Table | str]:
    return [part for entry in data["reports"] for part in _sections(entry, top) if part]


def _sections(entry: dict[str, Any], top: int) -> list[Table | str]:
    """The table of causes, and the first lost games that could have been won."""
    rows = [
        [
            f"Lost by a move: {cause}" if cause in MOVE_KINDS else cause.capitalize(),
            f"{own['games']:,}",
            share(own["share"], own["interval"]),
        ]
        for cause, own in entry["causes"].items()
    ]
    title = f"What ended {entry['name']}'s games, exactly: {played(entry)}"
    lost = [game for game in entry["rows"] if game["cause"] not in (WON, UNWINNABLE)]
    lines = [
        f"{str(Deal.of(game['deal'])).capitalize()}: {game['sentence']}" for game in lost[:top]
    ]
    lines += [f"--json or --top gives the other {len(lost) - top:,}."] * (len(lost) > top)
    return [Table(title, ["Cause", "Games", "Share (95% interval)"], rows), "\n".join(lines)]
