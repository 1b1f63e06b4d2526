"""`easthaven dataset`"""

from collections.abc import Iterator
from os.path import isfile
from pathlib import Path
from typing import Annotated, Any

import typer

from easthaven_experiments.cli import common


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
        str | None, typer.Option(help="The deals that an agent plays. By default 0-999.")
    ] = None,
    rules: common.Rules = None,
    level: common.Level = None,
    reveal: common.Reveal = None,
    allow_repeats: common.AllowRepeats = None,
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
    from easthaven_env import EasthavenError, evaluate
    from easthaven_env._util.files import stored_format, write_atomically
    from easthaven_env.datasets import dataset_folder, save_dataset
    from easthaven_env.game.settings import reward_weights
    from easthaven_env.game.tasks import Task, choose_games
    from easthaven_env.solver.solution_files import FORMAT

    reward_weights(reward)
    if as_chat := dataset_id.lower().endswith(".jsonl"):
        common.check_output(folder := Path(dataset_id), overwrite)
        if folder.exists() and isfile(source) and folder.samefile(source):
            raise EasthavenError(f"{source} cannot be both the source and the dataset")
    shown: dict[str, Any] = {"allow_repeats": allow_repeats, "reveal": reveal}
    policy, illegal = None, 0
    if source.lower().endswith(".jsonl") or (isfile(source) and stored_format(source) == FORMAT):
        if (deals, rules, level, seed, jobs, ray) != (None, None, None, 0, 1, None):
            raise EasthavenError(
                f"{source} holds finished games; leave out --deals, --rules, --level, --seed, "
                "--jobs and --ray"
            )
        lines, rules = _winning_lines(source)
        task = Task.choose({}, rules=rules, **shown)
    else:
        policy = common.load_agent(source, seed, trust_pickle)
        given = common.read_deals("0-999" if deals is None else deals)
        task, chosen = choose_games({source: policy}, given, rules=rules, level=level, **shown)
    if as_chat and (task.allow_repeats or reward != "shaped"):
        raise EasthavenError("chat messages take no --reward, and need --no-allow-repeats")
    folder = folder if as_chat else dataset_folder(dataset_id, overwrite)
    if policy is not None:
        with common.progress_bar("playing", len(chosen)) as advance:
            report = evaluate(policy, chosen, jobs=jobs, ray=ray, progress=advance, **vars(task))
        lines, illegal = [(row.deal, row.moves) for row in report.rows], report.illegal_moves
        if not any(moves for _, moves in lines):
            raise EasthavenError(f"{source} chose only masked actions, which are not recorded")

    with common.progress_bar("recording", len(lines)) as advance:
        if as_chat:
            write_atomically(folder, _messages(lines, task, advance))
        else:
            shown = {"allow_repeats": task.allow_repeats, "reveal": task.reveal, "reward": reward}
            shown |= {"player": "the solver" if policy is None else source, "overwrite": overwrite}
            save_dataset(dataset_id, lines, task.rules, progress=advance, **shown)
    episodes, steps = sum(bool(moves) for _, moves in lines), sum(len(moves) for _, moves in lines)
    if json:
        summary = {"id": dataset_id, "folder": str(folder), "episodes": episodes, "steps": steps}
        common.print_json(summary | {"illegal_moves": illegal})
    else:
        left_out = f", without {illegal:,} illegal moves" * bool(illegal)
        common.show(
            f"{dataset_id}: {episodes:,} episodes and {steps:,} steps in {folder}{left_out}"
        )


def _messages(lines: list[Any], task: Any, advance: Any) -> Iterator[bytes]:
    from easthaven_env.text.prompts import game_lines

    for deal, moves in lines:
        yield from game_lines(deal, moves, task.rules, task.reveal)
        advance(1)


def _winning_lines(path: str) -> tuple[list[Any], str]:
    from easthaven_env import EasthavenError
    from easthaven_env.solver import load_solutions

    won = [solution for solution in load_solutions(path) if solution.verdict == "winnable"]
    if not won:
        raise EasthavenError(f"{path} holds no winning line")
    return [(solution.deal, solution.moves) for solution in won], won[0].rules.name
