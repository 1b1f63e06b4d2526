"""`easthaven solve`"""

import shlex
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from easthaven_experiments.cli import common


def solve(
    deal: Annotated[
        str | None, typer.Argument(help="One deal, or a position file that names every card.")
    ] = None,
    deals: Annotated[str | None, typer.Option(help="A set, as for evaluate.")] = None,
    rules: common.PlainRules = "standard",
    seconds: Annotated[
        float | None, typer.Option(help="The time limit for each deal. 10 unless --nodes is given.")
    ] = None,
    nodes: Annotated[
        int | None,
        typer.Option(help="The most positions for each deal. This limit repeats exactly."),
    ] = None,
    memory: Annotated[int, typer.Option(min=1, max=10**9, help="Megabytes for each job.")] = 1000,
    jobs: common.Jobs = 1,
    ray: common.Ray = None,
    out: Annotated[
        Path | None,
        typer.Option(help="A .jsonl file, written as deals finish. Run again to resume."),
    ] = None,
    json: common.Json = False,
) -> None:
    """Say which deals can be won with all cards known, and how."""
    from easthaven_env import EasthavenError
    from easthaven_env.game.deals import deal_set
    from easthaven_env.solver import Limits, solve_many, solve_to_file
    from easthaven_env.solver.solution_files import solution_data
    from easthaven_experiments.tables import winnability, winnability_table

    if (deal is None) == (deals is None):
        raise EasthavenError("give either a deal, as in `easthaven solve pysol:56`, or --deals")
    if deal and common.count_deals(deal) > 1 and not Path(deal).is_file():
        raise EasthavenError(f"{deal} is a set of deals; write --deals {shlex.quote(deal)}")
    limits = Limits(seconds, nodes, memory * 10**6)
    chosen = deal_set(common.read_deals(deals or "") if deal is None else common.read_deal(deal))
    with common.progress_bar("solving", len(chosen)) as advance:
        if out:
            solutions = solve_to_file(
                out, chosen, rules, limits, jobs=jobs, ray=ray, progress=advance
            )
        else:
            solutions = []
            for solution in solve_many(chosen, rules, **asdict(limits), jobs=jobs, ray=ray):
                solutions.append(solution)
                advance(1)
            order = {deal.name: index for index, deal in enumerate(chosen)}
            solutions.sort(key=lambda solution: order[solution.deal])
    summary = winnability(solutions)
    if json:
        common.print_json(summary | {"solutions": [solution_data(s) for s in solutions]})
    elif len(solutions) == 1:
        (only,) = solutions
        print(f"{only.verdict} under {only.rules.name} rules ({only.nodes:,} positions searched)")
        if only.moves:
            print(*only.moves)
    else:
        common.show(winnability_table(summary))
