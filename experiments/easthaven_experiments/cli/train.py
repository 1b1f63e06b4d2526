"""`easthaven train` and `easthaven train-baselines`"""

import shlex
import time
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any

import typer

from easthaven_experiments.cli import common

DEFAULT_MINUTES = 2.0


def _given(options: dict[str, Any], words: list[str]) -> dict[str, Any]:
    """The settings named by options of their own and by `--set`."""
    from easthaven_agents.players.catalogue import read_value
    from easthaven_env._util.checks import brief
    from easthaven_env.errors import EasthavenError

    given = {name: value for name, value in options.items() if value is not None}
    for word in words:
        name, _, text = (part.strip() for part in word.partition("="))
        name = name.lower().replace("-", "_")
        value = text if name == "start" else read_value(text)
        if not text or value is None:
            raise EasthavenError(f"--set needs a name and a value, as in gamma=0.99: {brief(word)}")
        if given.get(name, value) != value:
            raise EasthavenError(f"{name} is given as {brief(given[name])} and as {brief(value)}")
        given[name] = value
    return given


def _summary(folder: Path) -> dict[str, Any]:
    from easthaven_agents.checkpoint import Checkpoint
    from easthaven_agents.training.settings import Settings

    header = Checkpoint.load(folder).header
    summary = {"folder": str(folder), "steps": header["steps"], "seconds": header["seconds"]}
    if not header.get("held_out"):
        return summary | {"held_out": None}
    last = header["held_out"][-1]
    held_out = {name: last[name] for name in ("games", "wins", "win_rate")}
    run = Settings.from_dict(header["settings"])
    held_out |= {"deals": f"{run.scored_deals}[:{last['games']}]", "rules": run.scored_rules}
    return summary | {"held_out": held_out | {"interval": [last["low"], last["high"]]}}


def _outcome(summary: dict[str, Any]) -> str:
    from easthaven_agents.tables import rate

    text = f"{summary['steps']:,} steps in {summary['seconds']:.0f} s"
    if held_out := summary["held_out"]:
        text += f", and wins {rate(held_out)} of {held_out['deals']} ({held_out['rules']} rules)"
    return text


def train(
    out: Annotated[
        Path | None, typer.Option(help="The run folder. By default a new one under runs/.")
    ] = None,
    minutes: Annotated[
        float | None, typer.Option(help="How long to train. 2 unless --steps is given.")
    ] = None,
    steps: Annotated[int | None, typer.Option(help="A length that repeats exactly.")] = None,
    seed: Annotated[
        int | None, typer.Option(help="Seeds the weights and deals. 0 by default.")
    ] = None,
    seeds: Annotated[
        list[str] | None,
        typer.Option(help="Several seeds, such as 0-4, each in a folder inside --out. Repeatable."),
    ] = None,
    rules: Annotated[
        str | None, typer.Option(help=f"{common.PRESETS}; or mixed for all. Default: standard.")
    ] = None,
    level: Annotated[
        int | None, typer.Option(help="From 1, the easiest, to 5, the whole game.")
    ] = None,
    start: Annotated[
        str | None, typer.Option(help="Begin from these weights: network, a run folder or an .npz.")
    ] = None,
    device: Annotated[
        str | None,
        typer.Option(help="cpu (the default), or a GPU such as cuda for network=torch or mlp."),
    ] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option(
            "--set", help="Any setting in docs/training.md, such as network=mlp. Repeatable."
        ),
    ] = None,
    jobs: Annotated[int, typer.Option(help="How many of --seeds train at once.")] = 1,
    ray: common.Ray = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Go on with the run, or the seeds, in --out.")
    ] = False,
    overwrite: common.Overwrite = False,
    json: common.Json = False,
) -> None:
    """Train an agent by masked PPO, with one seed or several."""
    from easthaven_agents.checkpoint import NAME
    from easthaven_agents.training.settings import Settings
    from easthaven_env._util.checks import one_of, require
    from easthaven_env.errors import EasthavenError
    from easthaven_experiments.compiling import training_kernels_ahead

    options = {"steps": steps, "minutes": minutes, "seed": seed, "rules": rules}
    given = _given(options | {"start": start, "device": device, "level": level}, settings or [])
    if resume and (out is None or overwrite):
        raise EasthavenError("--resume needs --out, and cannot go with --overwrite")
    folder = out or Path("runs", time.strftime("%Y%m%d-%H%M%S"))
    several = seeds is not None or (resume and not (folder / NAME).exists())
    if seeds is not None and "seed" in given:
        raise EasthavenError("give --seed or --seeds, not both")
    if not several and (jobs != 1 or ray is not None):
        raise EasthavenError("--jobs and --ray share out --seeds; one run has the setting threads")
    unlimited = not given.keys() & {"steps", "minutes"}
    if resume:
        for name in given:
            one_of("setting", name, [field.name for field in fields(Settings)])
    else:
        chosen = Settings.from_dict({"minutes": DEFAULT_MINUTES if unlimited else None} | given)
    shares: list[float] = []  # The first is the share done before this command.
    with training_kernels_ahead(), common.progress_bar(f"training in {folder}", 1) as show:
        run = require("easthaven_agents.training.run", "train")
        many = require("easthaven_agents.training.seeds", "train")

        def advance(share: float) -> None:
            shares.append(share)
            show(share)

        workers = {"jobs": jobs, "ray": ray, "progress": advance}
        folders, listed = [folder], " ".join(seeds) if seeds else None
        if several and resume:
            folders = many.resume_seeds(folder, listed, **workers, **given)
        elif several:
            folders = many.train_seeds(folder, chosen, listed, overwrite=overwrite, **workers)
        elif resume:
            run.resume(folder, progress=advance, **given)
        else:
            run.train(folder, chosen, overwrite, advance)
    summaries = [_summary(path) for path in folders]
    if json:
        common.print_json({"folder": str(folder), "seeds": summaries} if several else summaries[0])
    elif shares[0] >= 1:
        print(
            f"{folder} is already complete, with {summaries[0]['steps']:,} steps. "
            "To go on, give a larger --minutes or --steps for the whole run."
        )
    elif several:
        for summary in summaries:
            print(f"{summary['folder']} has trained for {_outcome(summary)}.")
        print(f"Next: easthaven compare {shlex.quote(str(folder))}")
    else:
        print(f"Trained for {_outcome(summaries[0])}.")
        print(f"Next: easthaven evaluate {shlex.quote(str(folder))} --deals validation")


def train_baselines(
    out: Annotated[Path, typer.Option(help="The folder for the results.")] = Path("runs/baselines"),
    seed: common.Seed = 0,
    scale: Annotated[
        float, typer.Option(help="Multiplies the length of training. 0.001 is a quick trial.")
    ] = 1.0,
) -> None:
    """Make the shipped weights from nothing. After a stop, the same command goes on."""
    from easthaven_env._util.checks import require

    recipe = require("easthaven_agents.training.recipe", "train")
    files = recipe.follow_recipe(out, seed, scale, lambda stage: print(stage, flush=True))
    print("Next:", shlex.join(["easthaven", "evaluate", *map(str, files), "--deals", "validation"]))
