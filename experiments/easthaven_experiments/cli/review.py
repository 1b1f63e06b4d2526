"""`easthaven review`"""

from dataclasses import asdict
from functools import partial
from itertools import combinations
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from easthaven_experiments.cli import common

if TYPE_CHECKING:
    from easthaven_agents import Review
    from easthaven_env import Report


def review(
    file: Annotated[
        Path, typer.Argument(help="A report (.json, .csv), a saved game or a list of moves.")
    ],
    deal: Annotated[
        str | None,
        typer.Option(help="The deal of a list of moves, or one game to pick from a report."),
    ] = None,
    agent: Annotated[str | None, typer.Option(help="Whose games, in a report of several.")] = None,
    rules: common.FileRules = None,
    top: Annotated[int, typer.Option(min=0, max=1000, help="The costliest decisions to show.")] = 5,
    redraws: Annotated[
        int,
        typer.Option(min=0, max=10**6, help="Games played from each of a report's top mistakes."),
    ] = 400,
    budget: Annotated[float, typer.Option(help="Scales the time spent on each game.")] = 1.0,
    plot: Annotated[Path | None, typer.Option(help="Also draw it in this .png file.")] = None,
    seed: common.Seed = 0,
    jobs: common.Jobs = 1,
    ray: common.Ray = None,
    overwrite: common.Overwrite = False,
    json: common.Json = False,
) -> None:
    """Tell luck from mistakes, in a report or one game. In open games, name the move that lost."""
    from easthaven_env import EasthavenError
    from easthaven_env._util.checks import require
    from easthaven_env._util.files import write_atomically
    from easthaven_experiments.cli import causes
    from easthaven_experiments.play import findings, recordings

    if plot is not None:
        common.check_output(plot, overwrite, ".png")
        require("matplotlib", "plot")
    start = None if deal is None else common.read_deal(deal)
    reports = _reports(file, agent, rules) if start is None else []
    if reports and reports[0].reveal:
        if plot is not None:
            raise EasthavenError("--plot draws luck and its estimates, which open games lack")
        data: dict[str, Any] = {
            "reports": [causes.report_causes(report, jobs, ray) for report in reports]
        }
        sections: Any = partial(causes.sections, top=top)
    elif reports:
        data = _review_reports(reports, top, redraws, budget=budget, seed=seed, jobs=jobs, ray=ray)
        picture, sections = findings.points_lost, findings.report_sections
    else:
        game = recordings.from_file(file, start, agent, rules)
        with common.progress_bar("reviewing", len(game.moves)) as advance:
            data = findings.game_findings(game, top, budget=budget, seed=seed, progress=advance)
        picture, sections = findings.chances, findings.game_sections
        if game.report and game.report.reveal:
            row = next(row for row in game.report.rows if row.deal == game.deal)
            (data["cause"],) = causes.row_causes(game.report.summary(), [row])
    if json:
        common.print_json(data)
    else:
        common.show(*sections(data), *([data["cause"]["sentence"]] if "cause" in data else []))
    if plot is not None:
        write_atomically(plot, picture(data))


def review_with_progress(report: "Report", **options: Any) -> "Review":
    """`easthaven_agents.review` with a progress bar."""
    import easthaven_agents

    with common.progress_bar(f"reviewing {report.name}", report.games) as advance:
        return easthaven_agents.review(report, progress=advance, **options)


def _reports(file: Path, agent: str | None, rules: str | None) -> list["Report"]:
    """The file's reports that fit the choices. None at all if it is another kind of file."""
    from easthaven_agents.luck.reports import check_reviewable
    from easthaven_env import EasthavenError, Rules
    from easthaven_experiments.play.recordings import read_games

    held = {id(game.report): game.report for game in read_games(file) if game.report}.values()
    fitting = [
        report
        for report in held
        if agent in (None, report.name) and (rules is None or Rules.of(rules) == report.rules)
    ]
    if held and not fitting:
        listing = ", ".join(f"{report.name} under {report.rules.name} rules" for report in held)
        raise EasthavenError(f"no report fits --agent and --rules; {file} has {listing}")
    if len({report.reveal for report in fitting}) > 1:
        raise EasthavenError(f"{file} has both open and hidden games; choose with --agent")
    for report in (report for report in fitting if not report.reveal):
        check_reviewable([row.deal for row in report.rows], report.reveal)
    return fitting


def _review_reports(
    reports: list["Report"], top: int, redraws: int, **options: Any
) -> dict[str, Any]:
    from easthaven_env import compare
    from easthaven_experiments.play.findings import report_findings

    reviews = [review_with_progress(report, **options) for report in reports]
    entries = []
    for found in reviews:
        with common.progress_bar(f"checking {found.report.name}'s costliest", top) as advance:
            entries.append(report_findings(found, top, redraws, advance))
    games = [(report.rules, {row.deal for row in report.rows}) for report in reports]
    pairs = [
        (reviews[later], reviews[earlier])
        for earlier, later in combinations(range(len(reports)), 2)
        if games[earlier] == games[later]
    ]
    return {
        "reports": entries,
        "comparisons": [asdict(compare(a.report, b.report)) for a, b in pairs],
        "adjusted_comparisons": [asdict(a.compare(b)) for a, b in pairs],
    }
