"""`easthaven compare` and `easthaven scoreboard`"""

from pathlib import Path
from typing import Annotated, Any

import typer

from easthaven_experiments.cli import common

FOLDER, PICTURE = Path("runs", "scoreboard"), "scoreboard.png"


def _check_plot(plot: Path, overwrite: bool) -> None:
    from easthaven_agents.plots import picture_kind

    picture_kind(plot)
    common.check_output(plot, overwrite)


def _show(result: Any, json: bool, plot: Path | None) -> None:
    from easthaven_agents.tables import page

    if json:
        common.print_json(result.summary())
    else:
        common.show(*result.tables(), *[page([], result.notes)] * bool(result.notes))
    if plot:
        result.plot(plot)
        common.note(f"The plot is in {plot}")


def compare(
    methods: Annotated[
        list[str],
        typer.Argument(help="For each: a folder of seeds or reports, a report, or any agent."),
    ],
    deals: Annotated[
        str | None,
        typer.Option(help="The deals to play. By default the reports', or else validation."),
    ] = None,
    rules: common.Rules = None,
    level: common.Level = None,
    reveal: common.Reveal = None,
    allow_repeats: common.AllowRepeats = None,
    luck: Annotated[
        bool, typer.Option("--luck", help="Adjust every game for its luck. Slower.")
    ] = False,
    plot: Annotated[
        Path | None,
        typer.Option(help="Draw the curves, or the scores, in a .png, .svg or .pdf file."),
    ] = None,
    jobs: common.Jobs = 1,
    ray: common.Ray = None,
    overwrite: common.Overwrite = False,
    json: common.Json = False,
    trust_pickle: common.TrustPickle = False,
) -> None:
    """Compare training methods, with intervals that cover both seeds and deals."""
    from easthaven_agents import compare_methods

    if plot:
        _check_plot(plot, overwrite)
    with common.progress_bar("playing", 1) as advance:
        result = compare_methods(
            methods, deals=None if deals is None else common.read_deals(deals), rules=rules,
            level=level, reveal=reveal, allow_repeats=allow_repeats, luck=luck, jobs=jobs, ray=ray,
            progress=advance, trust_pickle=trust_pickle,
        )  # fmt: skip
    _show(result, json, plot)


def scoreboard(
    sources: Annotated[
        list[str] | None,
        typer.Argument(
            help=f"Learners to run ({common.LEARNERS} or module:callable), or folders of finished "
            "runs to show. With none, it shows the reference results.",
            show_default=False,
        ),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(help=f"The folder for the runs. By default {FOLDER.as_posix()}.")
    ] = None,
    tasks: Annotated[
        list[str] | None,
        typer.Option(help="Env ids, or short names such as level1,level5,open. By default all."),
    ] = None,
    seeds: Annotated[str, typer.Option(help="Such as 0-2, or 0,1,7.")] = "0-4",
    steps: Annotated[int, typer.Option(help="The budget of each run, in env steps.")] = 1_000_000,
    games: Annotated[
        int | None, typer.Option(help="The deals that score a policy: 2,000, or 200 in a trial.")
    ] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="NAME=VALUE", help="A keyword argument for the learner."),
    ] = None,
    name: Annotated[str | None, typer.Option(help="The learner's name in the results.")] = None,
    uses_knowledge: Annotated[
        bool,
        typer.Option("--uses-knowledge", help="Mark the learner as using knowledge of the game."),
    ] = False,
    plot: Annotated[
        Path | None,
        typer.Option(help=f"A .png, .svg or .pdf file. By default {PICTURE}, beside the runs."),
    ] = None,
    jobs: common.Jobs = 1,
    ray: common.Ray = None,
    overwrite: common.Overwrite = False,
    json: common.Json = False,
) -> None:
    """Run a learner on the six tasks, and show it beside the reference learners."""
    from easthaven_agents.results import running
    from easthaven_env import TASKS, EasthavenError

    sources = sources or []
    out = out or (FOLDER if any(map(running.is_learner, sources)) else None)
    if plot:
        _check_plot(plot, overwrite)
    elif out or sources:
        plot = Path(out or sources[0], PICTURE)
        _check_plot(plot, overwrite=True)
    try:
        with common.progress_bar("learning", 1) as advance:
            board = running.scoreboard(
                *sources, out=out, tasks=tasks or TASKS, seeds=seeds, steps=steps, games=games,
                settings=_settings(settings or []), name=name, uses_knowledge=uses_knowledge,
                jobs=jobs, ray=ray, progress=advance,
            )  # fmt: skip
    except EasthavenError as error:
        for note in getattr(error, "__notes__", ()):  # The traceback from a learner's own code.
            common.note(note)
        raise
    _show(board, json, plot)


def _settings(typed: list[str]) -> dict[str, Any]:
    from easthaven_agents.players.catalogue import read_value
    from easthaven_env import EasthavenError

    pairs = [text.partition("=") for text in typed]
    settings = {name.strip(): read_value(value) for name, _, value in pairs if value}
    if len(settings) < len(pairs):
        raise EasthavenError("write --set NAME=VALUE, each name once; run again for another value")
    return settings
