"""`easthaven evaluate`"""

from dataclasses import asdict
from itertools import combinations
from pathlib import Path
from typing import Annotated, Any

import typer

from easthaven_experiments.cli import common
from easthaven_experiments.cli.review import review_with_progress


def evaluate(
    agents: Annotated[list[str], typer.Argument(help=common.AGENT_HELP)],
    deals: common.Deals = "pysol:1-1000",
    rules: common.RulesName = "standard",
    allow_repeats: Annotated[
        bool, typer.Option("--allow-repeats", help="Allow moves that repeat a position.")
    ] = False,
    reveal: Annotated[bool, typer.Option("--reveal", help="Show the hidden cards.")] = False,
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
    transcripts: Annotated[
        Path | None, typer.Option(help="Save a chat agent's prompts and replies as JSON lines.")
    ] = None,
) -> None:
    """Play each deal once with each agent, and compare the agents deal by deal."""
    import easthaven_env
    from easthaven_agents.core.players import needs_reveal
    from easthaven_agents.luck.appraiser import check_budget
    from easthaven_agents.luck.reports import check_reviewable
    from easthaven_env.evaluation.evaluator import evaluate_all
    from easthaven_env.evaluation.report_files import reports_data
    from easthaven_experiments.cli import chats

    chosen = common.read_deals(deals)
    luck = luck or luck_budget is not None
    budget = check_budget(1.0 if luck_budget is None else luck_budget)
    if luck:
        check_reviewable(chosen, reveal)
    if resume and (not out or overwrite):
        raise easthaven_env.EasthavenError("--resume needs --out, and cannot go with --overwrite")
    common.check_report_outputs(out or [], len(chosen) * len(agents), overwrite or resume)
    policies = [common.load_agent(agent, seed, trust_pickle) for agent in agents]
    for name, policy in zip(agents, policies, strict=True):
        if needs_reveal(policy) and not reveal:
            raise easthaven_env.EasthavenError(f"{name} plays only open games; pass --reveal")
    options: dict[str, Any] = {"jobs": jobs, "ray": ray, "batch_size": batch_size}
    options |= {"rules": rules, "allow_repeats": allow_repeats, "reveal": reveal}
    chats.check(policies, transcripts, resume or overwrite, jobs != 1 or ray is not None)
    journal = out[0].with_name(f"{out[0].name}.journal") if out else None
    if journal and journal.exists() and not resume:
        common.check_output(journal, overwrite)
        journal.unlink()
    is_done = out and journal and resume and out[0].exists() and not journal.exists()
    kept = easthaven_env.load_reports(out[0]) if out and is_done else journal
    with (
        chats.recorded(policies, transcripts, resume, overwrite),
        common.progress_bar("playing", len(chosen) * len(agents)) as advance,
    ):
        players = dict(zip(agents, policies, strict=True))
        reports = evaluate_all(players, chosen, progress=advance, resume=kept, **options)
    for path in out or []:
        easthaven_env.save_reports(path, reports)
    if journal:
        journal.unlink(missing_ok=True)
    data = reports_data(reports, rows=False)
    for entry, policy in zip(data["reports"], policies, strict=True):
        entry |= chats.usage(policy)
    if luck:
        options = {"budget": budget, "seed": seed, "jobs": jobs, "ray": ray, "mistakes": False}
        reviews = [review_with_progress(report, **options) for report in reports]
        for entry, found in zip(data["reports"], reviews, strict=True):
            entry["adjusted"] = found.summary()
        pairs = [asdict(later.compare(earlier)) for earlier, later in combinations(reviews, 2)]
        data["adjusted_comparisons"] = pairs
    common.note_benchmark(chosen)
    if json:
        common.print_json(data)
    else:
        _print_tables(data)


def _print_tables(data: dict[str, Any]) -> None:
    from easthaven_agents.tables import Table
    from easthaven_experiments import tables

    entries = data["reports"]
    shown, games = [tables.results_table(entries)], tables.played(entries[0])
    if chats := [entry for entry in entries if "tokens" in entry]:
        header = ["Agent", *chats[0]["tokens"]]
        rows = [[e["name"], *(f"{n:,}" for n in e["tokens"].values())] for e in chats]
        shown.append(Table(f"Requests and tokens of this command: {games}", header, rows))
    if "adjusted" in entries[0]:
        shown.append(tables.adjusted_table(entries))
    if pairs := data["comparisons"]:
        shown.append(tables.comparison_table(pairs, data.get("adjusted_comparisons", ()), games))
    common.show(*shown)
