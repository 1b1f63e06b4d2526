"""`easthaven dataset`"""

from os.path import isfile
from typing import Annotated, Any

import typer

from easthaven_experiments.cli import common, names


def dataset(
    source: Annotated[
        str,
        typer.Argument(help="An agent, as for evaluate, or a file that solve --out wrote."),
    ],
    dataset_id: Annotated[
        str, typer.Argument(metavar="ID", help="A Minari id, such as easthaven/greedy-v0.")
    ],
    deals: Annotated[
        str | None, typer.Option(help="The deals that an agent plays.", show_default="0-999")
    ] = None,
    rules: Annotated[
        str | None, typer.Option(help=f"{names.PRESETS}.", show_default="standard")
    ] = None,
    allow_repeats: Annotated[
        bool, typer.Option("--allow-repeats", help="Mask by the rules alone.")
    ] = False,
    reveal: Annotated[bool, typer.Option("--reveal", help="Show the hidden cards.")] = False,
    reward: Annotated[str, typer.Option(help="shaped, sparse, or weights as JSON.")] = "shaped",
    seed: common.Seed = 0,
    jobs: common.Jobs = 1,
    ray: common.Ray = None,
    trust_pickle: common.TrustPickle = False,
    overwrite: common.Overwrite = False,
    json: common.Json = False,
) -> None:
    """Record an agent's games, or the solver's winning lines, as a Minari dataset.

    It goes where Minari looks: in $MINARI_DATASETS_PATH, or else ~/.minari/datasets.
    """
    from easthaven_env import EasthavenError, Rules, evaluate
    from easthaven_env._plumbing.checks import warn
    from easthaven_env._plumbing.files import stored_format
    from easthaven_env._plumbing.parallel import check_jobs
    from easthaven_env.datasets import dataset_folder, save_dataset
    from easthaven_env.game.rewards import reward_weights
    from easthaven_env.solver.solution_files import FORMAT

    reward_weights(reward)
    check_jobs(jobs, ray)
    shown: dict[str, Any] = {"allow_repeats": allow_repeats, "reveal": reveal}
    if source.lower().endswith(".jsonl") or (isfile(source) and stored_format(source) == FORMAT):
        if deals is not None or rules is not None:
            raise EasthavenError(f"{source} sets the deals and the rules; leave those options out")
        if seed or jobs != 1 or ray:
            warn(f"{source} holds finished games, so --seed, --jobs and --ray change nothing")
        player, (lines, rules) = "the solver", _winning_lines(source)
        folder = dataset_folder(dataset_id, overwrite)
    else:
        player, rules = source, Rules.of("standard" if rules is None else rules).name
        chosen = common.read_deals("0-999" if deals is None else deals)
        policy = common.load_agent(source, seed, trust_pickle)
        folder = dataset_folder(dataset_id, overwrite)
        with common.progress_bar("playing", len(chosen)) as advance:
            report = evaluate(policy, chosen, rules, jobs=jobs, ray=ray, progress=advance, **shown)
        lines = [(row.deal, row.moves) for row in report.rows]
        if not any(moves for _, moves in lines):
            raise EasthavenError(
                f"{source} chose only masked actions, so there is nothing to record"
            )
        if report.illegal_moves:
            warn(f"left out {report.illegal_moves:,} illegal moves")

    options: dict[str, Any] = {"reward": reward, "player": player, "overwrite": overwrite, **shown}
    with common.progress_bar("recording", len(lines)) as advance:
        saved = save_dataset(dataset_id, lines, rules, progress=advance, **options)
    episodes, steps = int(saved.total_episodes), int(saved.total_steps)
    if json:
        summary = {"id": dataset_id, "folder": str(folder), "episodes": episodes, "steps": steps}
        common.print_json(summary)
    else:
        print(f"{dataset_id}: {episodes:,} episodes and {steps:,} steps in {folder}")


def _winning_lines(path: str) -> tuple[list[Any], str]:
    from easthaven_env import EasthavenError
    from easthaven_env.solver import load_solutions

    won = [solution for solution in load_solutions(path) if solution.verdict == "winnable"]
    if not won:
        raise EasthavenError(f"{path} holds no winning line")
    return [(solution.deal, solution.moves) for solution in won], won[0].rules.name
