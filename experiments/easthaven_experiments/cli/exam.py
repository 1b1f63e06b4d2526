"""`easthaven exam`"""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from easthaven_experiments.cli import common, evaluate


def exam(
    agents: Annotated[list[str], typer.Argument(help=common.AGENT_HELP)],
    questions: Annotated[int, typer.Option(help="How many to ask, from the first.")] = 2000,
    part: Annotated[
        str, typer.Option(help="validation, or test for final results.")
    ] = "validation",
    show: Annotated[int, typer.Option(help="Failed questions to show for each agent.")] = 1,
    rules: Annotated[
        str | None, typer.Option(help="Give standard to score an agent made for other rules.")
    ] = None,
    reveal: Annotated[
        bool | None,
        typer.Option(
            "--reveal/--no-reveal",
            help="Show every card. By default as it was trained, or else yes.",
        ),
    ] = None,
    allow_repeats: common.AllowRepeats = None,
    seed: common.Seed = 0,
    batch_size: Annotated[int, typer.Option(help="Questions given to an agent at once.")] = 256,
    jobs: common.Jobs = 1,
    ray: common.Ray = None,
    out: Annotated[
        list[Path] | None,
        typer.Option(help="Save every answer to a .json or .csv file. Repeatable."),
    ] = None,
    overwrite: common.Overwrite = False,
    resume: Annotated[
        bool, typer.Option("--resume", help="Go on from the answers that --out has kept so far.")
    ] = False,
    json: common.Json = False,
    trust_pickle: common.TrustPickle = False,
    transcripts: evaluate.Transcripts = None,
) -> None:
    """Score agents on hard positions whose true values are known, and show where they fail."""
    from easthaven_env._util.checks import whole_number
    from easthaven_env.evaluation import exams
    from easthaven_env.evaluation.report_formats import report_suffix

    whole_number("--show", show, 0, 2000)
    asked, out = exams.exam_questions(questions, part), out or []
    evaluate.check_options(agents, out, resume, overwrite)
    for path in out:
        report_suffix(path)
        common.check_output(path, overwrite or resume)
    players = {agent: common.load_agent(agent, seed, trust_pickle) for agent in agents}
    task = {"rules": rules, "reveal": reveal, "allow_repeats": allow_repeats}
    options: dict[str, Any] = task | {"batch_size": batch_size, "jobs": jobs, "ray": ray}
    saved = min(out, key=lambda path: report_suffix(path) != ".json", default=Path())
    with (
        evaluate.chats_among(players, jobs, ray) as chats,
        evaluate.transcript(transcripts, chats, resume, overwrite),
        evaluate.kept_games(
            out, len(asked), resume, overwrite, lambda _: exams.load_answers(saved, part)
        ) as kept,
        common.progress_bar("answering", len(asked) * len(agents)) as advance,
    ):
        results = exams.exam_all(players, questions, part, progress=advance, resume=kept, **options)
        for path in out:
            exams.save_results(path, results)
    data = exams.results_data(results, rows=False)
    if json:
        common.print_json(data)
    else:
        failed = [r.explain(n) for r in results for n in (~r.passed).nonzero()[0][:show]]
        common.show(*_tables(data["results"], data["comparisons"]), *failed)


def _tables(entries: list[dict[str, Any]], pairs: list[dict[str, Any]]) -> list[Any]:
    from easthaven_agents.tables import Table, share
    from easthaven_experiments import tables

    first = entries[0]
    asked = (
        f"{first['questions']:,} {first['part']} questions, levels 1 to 5, standard rules, "
        f"cards {'revealed' if first['reveal'] else 'hidden'}"
        + ", repeats allowed"
        * first["allow_repeats"]
    )
    rows = [
        [e["name"], share(e["score"], e["interval"]), f"{e['illegal_moves']:,}"] for e in entries
    ]
    shown = [Table(f"Exam: {asked}", ["Agent", "Passed (95% interval)", "Illegal"], rows)]
    shown += tables.token_tables(entries, asked)
    if pairs:
        shown.append(replace(tables.comparison_table(pairs), title="Question by question"))
    for key, title in (
        ("kinds", "By the kind of move that loses"),
        ("difficulties", "By difficulty"),
    ):
        rows = [
            [label.capitalize(), f"{group['questions']:,}"]
            + [share(e[key][label]["score"], e[key][label]["interval"]) for e in entries]
            for label, group in first[key].items()
        ]
        shown.append(Table(title, ["", "Questions", *(e["name"] for e in entries)], rows))
    return shown
