"""`easthaven evaluate`"""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Any

import typer

from easthaven_experiments.cli import common
from easthaven_experiments.formatting import comparison_table, results_table


def evaluate(
    agents: Annotated[
        list[str],
        typer.Argument(
            help="random, greedy, planner, ppo, expert, a run folder, or module:callable."
        ),
    ],
    deals: common.Deals = "pysol:1-1000",
    rules: common.RulesName = "standard",
    allow_repeats: Annotated[
        bool, typer.Option("--allow-repeats", help="Mask by the rules alone.")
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
    json: common.Json = False,
) -> None:
    """Play each deal once with each agent, and compare the agents deal by deal."""
    import easthaven_agents
    import easthaven_env
    from easthaven_env.evaluation.report_files import report_suffix, reports_data

    chosen = common.read_deals(deals)
    for path in out or []:
        report_suffix(path)
        common.check_output(path, overwrite)
    with redirect_stdout(sys.stderr):
        policies = [easthaven_agents.load(agent, seed=seed) for agent in agents]
    options: dict[str, Any] = {"allow_repeats": allow_repeats, "reveal": reveal}
    options |= {"batch_size": batch_size, "jobs": jobs, "ray": ray}
    reports = []
    for name, policy in zip(agents, policies, strict=True):
        with common.progress_bar(name, len(chosen)) as advance:
            reports.append(
                easthaven_env.evaluate(
                    policy, chosen, rules, name=name, progress=advance, **options
                )
            )
    for path in out or []:
        easthaven_env.save_reports(path, reports)
    data = reports_data(reports, rows=False)
    if json:
        common.print_json(data)
        return
    first = data["reports"][0]
    title = f"Deals {first['deals']}, {first['rules']} rules"
    title += ", repeats allowed" * allow_repeats + ", cards revealed" * reveal
    common.print_table(title, *results_table(data["reports"]))
    if data["comparisons"]:
        common.print_table("Deal by deal", *comparison_table(data["comparisons"]))
