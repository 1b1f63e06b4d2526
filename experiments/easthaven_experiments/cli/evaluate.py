"""`easthaven evaluate`"""

import json as json_text
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from itertools import combinations
from pathlib import Path
from typing import Annotated, Any

import typer

from easthaven_experiments.cli import common
from easthaven_experiments.cli.review import review_with_progress

Transcripts = Annotated[
    Path | None, typer.Option(help="Save a chat agent's prompts and replies as JSON lines.")
]


def evaluate(
    agents: Annotated[list[str], typer.Argument(help=common.AGENT_HELP)],
    deals: Annotated[
        str, typer.Option(help="Such as validation, level2:benchmark, 0-999, pysol:7, or a file.")
    ] = "validation[:1000]",
    rules: common.Rules = None,
    level: common.Level = None,
    reveal: common.Reveal = None,
    allow_repeats: common.AllowRepeats = None,
    seed: common.Seed = 0,
    batch_size: Annotated[int, typer.Option(help="Games given to an agent at once.")] = 256,
    jobs: common.Jobs = 1,
    ray: common.Ray = None,
    out: Annotated[
        list[Path] | None, typer.Option(help="Save every game to a .json or .csv file. Repeatable.")
    ] = None,
    overwrite: common.Overwrite = False,
    resume: Annotated[
        bool, typer.Option("--resume", help="Go on from the games that --out has kept so far.")
    ] = False,
    json: common.Json = False,
    luck: Annotated[
        bool, typer.Option("--luck", help="Also give win rates with the cards' luck taken out.")
    ] = False,
    luck_budget: Annotated[
        float | None,
        typer.Option(help="Scales the time spent on luck, 1 by default. Implies --luck."),
    ] = None,
    trust_pickle: common.TrustPickle = False,
    transcripts: Transcripts = None,
) -> None:
    """Play each deal once with each agent, and compare the agents deal by deal."""
    from easthaven_agents.luck.appraiser import check_budget
    from easthaven_agents.luck.reports import check_reviewable
    from easthaven_agents.players.catalogue import OPEN_GAMES_ONLY
    from easthaven_env import EasthavenError, load_reports, save_reports
    from easthaven_env.evaluation.evaluator import evaluate_all
    from easthaven_env.evaluation.report_files import check_report_file, reports_data
    from easthaven_env.game.tasks import choose_games

    check_options(agents, out, resume, overwrite)
    given, out = common.read_deals(deals), out or []
    players = {agent: common.load_agent(agent, seed, trust_pickle) for agent in agents}
    task, chosen = choose_games(
        players, given, rules=rules, level=level, reveal=reveal, allow_repeats=allow_repeats
    )
    if not task.reveal and (blind := {a.partition(",")[0] for a in agents} & {*OPEN_GAMES_ONLY}):
        raise EasthavenError(f"{min(blind)} plays only open games; pass --reveal")
    luck = luck or luck_budget is not None
    budget = check_budget(1.0 if luck_budget is None else luck_budget)
    if luck:
        check_reviewable(chosen, task.reveal)
    for path in out:
        check_report_file(path, len(chosen) * len(agents))
        common.check_output(path, overwrite or resume)
    options: dict[str, Any] = {"batch_size": batch_size, "jobs": jobs, "ray": ray} | vars(task)
    with (
        chats_among(players, jobs, ray) as chats,
        transcript(transcripts, chats, resume, overwrite),
        kept_games(out, len(chosen), resume, overwrite, load_reports) as kept,
        common.progress_bar("playing", len(chosen) * len(agents)) as advance,
    ):
        reports = evaluate_all(players, chosen, progress=advance, resume=kept, **options)
        for path in out:
            save_reports(path, reports)
    data = reports_data(reports, rows=False)
    if luck:
        options = {"budget": budget, "seed": seed, "jobs": jobs, "ray": ray, "mistakes": False}
        reviews = [review_with_progress(report, **options) for report in reports]
        for entry, found in zip(data["reports"], reviews, strict=True):
            entry["adjusted"] = found.summary()
        pairs = [asdict(later.compare(earlier)) for earlier, later in combinations(reviews, 2)]
        data["adjusted_comparisons"] = pairs
    if json:
        common.print_json(data)
    else:
        _print_tables(data)


def check_options(agents: list[str], out: list[Path] | None, resume: bool, overwrite: bool) -> None:
    from easthaven_env import EasthavenError

    if len(set(agents)) < len(agents):
        raise EasthavenError(f"{max(agents, key=agents.count)} is given more than once")
    if resume and (not out or overwrite):
        raise EasthavenError("--resume needs --out, and cannot go with --overwrite")


@contextmanager
def chats_among(players: dict[str, Any], jobs: int, ray: str | None) -> Iterator[list[Any]]:
    """The chat agents. A stop leaves no summary, so what they used is then noted."""
    from easthaven_agents.players.chat import ChatAgent
    from easthaven_env import EasthavenError

    chats = [policy for policy in players.values() if isinstance(policy, ChatAgent)]
    if chats and (jobs != 1 or ray is not None):
        raise EasthavenError(f"{chats[0].name} takes no --jobs or --ray; add ,concurrency=N")
    try:
        yield chats
    except BaseException:
        used = "{prompt:,} prompt tokens and {completion:,} reply tokens in {requests:,} requests"
        for chat in chats:
            if (tokens := chat.usage()["tokens"])["requests"]:
                common.note(f"note: {chat.name} used {used.format_map(tokens)}")
        raise


@contextmanager
def kept_games(
    out: list[Path], games: int, resume: bool, overwrite: bool, load: Callable[[Path], list[Any]]
) -> Iterator[Any]:
    """What to go on from: a journal, kept until the reports are saved, or else those reports."""
    from easthaven_env import EasthavenError
    from easthaven_env._util.files import exclusively

    journal = out[0].with_name(f"{out[0].name}.journal") if out else None
    if journal is None:
        yield None
    elif resume and not journal.exists() and any(map(Path.exists, out)):
        saved = [load(path) for path in out if path.exists()]
        rows = [[report.rows for report in reports] for reports in saved]
        if any(own != rows[0] for own in rows) or any(len(own) != games for own in rows[0]):
            raise EasthavenError("--out holds other games, which --resume would replace")
        yield max(saved, key=lambda reports: bool(reports[0].made_by))  # A CSV has no identity.
    else:
        if journal.exists() and not resume:
            if not overwrite:
                raise EasthavenError(f"{journal} is unfinished work; pass --resume or --overwrite")
            with exclusively(journal):
                journal.unlink()
        try:
            yield journal
        except BaseException as error:
            if hasattr(error, "finished") and journal.exists():  # It came from play.
                common.note(f"note: the finished games are in {journal}; add --resume to go on")
            raise
        journal.unlink()


@contextmanager
def transcript(
    path: Path | None, chats: list[Any], resume: bool, overwrite: bool
) -> Iterator[None]:
    """Log each exchange as it ends. Every line states its format, so there is no header."""
    from easthaven_env import EasthavenError
    from easthaven_env._util.files import exclusively, write_atomically
    from easthaven_env._util.log import Log
    from easthaven_env.text.prompts import FORMAT, VERSION

    if path is None:
        yield
        return
    if not chats:
        raise EasthavenError("--transcripts needs an agent such as chat:MODEL")
    common.check_output(path, resume or overwrite)
    log: Log | None = None

    def add(line: bytes) -> None:
        nonlocal log
        if log:
            log.add(json_text.loads(line))
        else:
            write_atomically(path, line)
            log = Log(path, FORMAT, VERSION)

    with exclusively(path):
        if resume and path.exists() and path.stat().st_size:
            log = Log(path, FORMAT, VERSION)
        for chat in chats:
            chat.transcript = add
        yield


def _print_tables(data: dict[str, Any]) -> None:
    from easthaven_experiments import tables

    entries = data["reports"]
    shown, games = [tables.results_table(entries)], tables.played(entries[0])
    shown += tables.token_tables(entries, games)
    if "adjusted" in entries[0]:
        shown.append(tables.adjusted_table(entries))
    if pairs := data["comparisons"]:
        shown.append(tables.comparison_table(pairs, data.get("adjusted_comparisons", ()), games))
    common.show(*shown)
