"""`easthaven dataset`"""

from collections.abc import Iterator
from os.path import isfile
from pathlib import Path
from typing import Annotated, Any

import typer

from easthaven_experiments.cli import common, names


def dataset(
    source: Annotated[
        str,
        typer.Argument(help="An agent, as for evaluate, or a file that solve --out wrote."),
    ],
    dataset_id: Annotated[
        str,
        typer.Argument(
            metavar="ID", help="A Minari id such as easthaven/greedy-v0, or a .jsonl file."
        ),
    ],
    deals: Annotated[
        str | None, typer.Option(help="The deals that an agent plays.", show_default="0-999")
    ] = None,
    rules: Annotated[
        str | None, typer.Option(help=f"{names.PRESETS}.", show_default="standard")
    ] = None,
    allow_repeats: Annotated[
        bool, typer.Option("--allow-repeats", help="Allow moves that repeat a position.")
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
    """Record an agent's games, or the solver's winning lines, as a dataset.

    A Minari dataset goes in $MINARI_DATASETS_PATH, or else ~/.minari/datasets. A .jsonl file gets
    chat messages, for training a language model.
    """
    from easthaven_env import EasthavenError, Rules, evaluate
    from easthaven_env._util.checks import warn
    from easthaven_env._util.files import stored_format, write_atomically
    from easthaven_env._util.workers import check_jobs
    from easthaven_env.datasets import dataset_folder, save_dataset
    from easthaven_env.game.settings import reward_weights
    from easthaven_env.solver.solution_files import FORMAT

    reward_weights(reward)
    check_jobs(jobs, ray)
    as_chat = dataset_id.lower().endswith(".jsonl")
    if as_chat and (allow_repeats or reward != "shaped"):
        raise EasthavenError("chat messages hold no reward and allow no repeats; leave those out")
    if as_chat:
        common.check_output(folder := Path(dataset_id), overwrite)
        if folder.exists() and isfile(source) and folder.samefile(source):
            raise EasthavenError(f"{source} cannot be both the source and the dataset")
    shown: dict[str, Any] = {"allow_repeats": allow_repeats, "reveal": reveal}
    if source.lower().endswith(".jsonl") or (isfile(source) and stored_format(source) == FORMAT):
        if deals is not None or rules is not None:
            raise EasthavenError(f"{source} sets the deals and the rules; leave those options out")
        if seed or jobs != 1 or ray:
            warn(f"{source} holds finished games, so --seed, --jobs and --ray change nothing")
        player, (lines, rules) = "the solver", _winning_lines(source)
        folder = folder if as_chat else dataset_folder(dataset_id, overwrite)
    else:
        player, rules = source, Rules.of("standard" if rules is None else rules).name
        chosen = common.read_deals("0-999" if deals is None else deals)
        policy = common.load_agent(source, seed, trust_pickle)
        folder = folder if as_chat else dataset_folder(dataset_id, overwrite)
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
        if as_chat:
            write_atomically(folder, _messages(lines, rules, reveal, advance))
        else:
            save_dataset(dataset_id, lines, rules, progress=advance, **options)
    episodes, steps = sum(bool(moves) for _, moves in lines), sum(len(moves) for _, moves in lines)
    if json:
        summary = {"id": dataset_id, "folder": str(folder), "episodes": episodes, "steps": steps}
        common.print_json(summary)
    else:
        print(f"{dataset_id}: {episodes:,} episodes and {steps:,} steps in {folder}")


def _messages(lines: list[Any], rules: str, reveal: bool, advance: Any) -> Iterator[bytes]:
    from easthaven_env.text.prompts import game_lines

    for deal, moves in lines:
        yield from game_lines(deal, moves, rules, reveal)
        advance(1)


def _winning_lines(path: str) -> tuple[list[Any], str]:
    from easthaven_env import EasthavenError
    from easthaven_env.solver import load_solutions

    won = [solution for solution in load_solutions(path) if solution.verdict == "winnable"]
    if not won:
        raise EasthavenError(f"{path} holds no winning line")
    return [(solution.deal, solution.moves) for solution in won], won[0].rules.name
