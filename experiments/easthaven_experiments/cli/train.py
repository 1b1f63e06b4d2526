"""`easthaven train`"""

import time
from pathlib import Path
from typing import Annotated, Any

import typer

from easthaven_experiments.cli import common

DEFAULT_MINUTES = 2.0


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
    rules: Annotated[
        str | None, typer.Option(help="standard (the default), strict or kings.")
    ] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option(
            "--set", help="Any setting in docs/training.md, such as network=mlp. Repeatable."
        ),
    ] = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Go on from the last checkpoint in --out.")
    ] = False,
    overwrite: common.Overwrite = False,
    json: common.Json = False,
) -> None:
    """Train MaskablePPO on the compiled vector env."""
    from easthaven_agents.catalogue import read_value
    from easthaven_agents.training.settings import Settings
    from easthaven_env._plumbing.checks import require
    from easthaven_env.errors import EasthavenError

    given: dict[str, Any] = {"seed": seed, "rules": rules}
    for setting in settings or []:
        name, _, value = setting.partition("=")
        given[name.replace("-", "_")] = read_value(value)
    given = {name: value for name, value in given.items() if value is not None}
    if resume and (out is None or given or overwrite):
        raise EasthavenError("--resume needs --out, and only --steps or --minutes may change")
    if not resume:
        unlimited = steps is None and minutes is None and not given.keys() & {"steps", "minutes"}
        length = {"steps": steps, "minutes": DEFAULT_MINUTES if unlimited else minutes}
        chosen = Settings.from_dict(length | given)
    run = require("easthaven_agents.training.run", "train")
    folder = out or Path("runs", time.strftime("%Y%m%d-%H%M%S"))
    shares: list[float] = []  # The first is the share done before this command.
    with common.progress_bar(f"training in {folder}", 1) as show:

        def advance(share: float) -> None:
            shares.append(share)
            show(share)

        if resume:
            trainer = run.resume(folder, steps, minutes, advance)
        else:
            trainer = run.train(folder, chosen, overwrite, advance)
    steps, seconds = trainer.model.num_timesteps, trainer.seconds
    if json:
        common.print_json({"folder": str(folder), "steps": steps, "seconds": seconds})
    elif shares[0] >= 1:
        print(
            f"{folder} is already complete, with {steps:,} steps in {seconds:.0f} s. "
            "To go on, give a larger --minutes or --steps for the whole run."
        )
    else:
        print(f"Trained for {steps:,} steps in {seconds:.0f} s. Next: easthaven evaluate {folder}")


def train_value(
    out: Annotated[Path, typer.Option(help="The weights, an .npz file, rewritten as it goes.")],
    games: Annotated[int, typer.Option(help="Games of self-play.")] = 1_080_000,
    seed: common.Seed = 0,
    overwrite: common.Overwrite = False,
) -> None:
    """Train the value network that the expert searches with."""
    from easthaven_env._plumbing.checks import require

    common.check_output(out, overwrite)
    value = require("easthaven_agents.training.value", "train")
    settings = value.ValueSettings(games, seed)
    shown = 0
    with common.progress_bar("self-play", games) as advance:

        def save(checkpoint: Any) -> None:
            nonlocal shown
            checkpoint.save(out)
            advance(checkpoint.header["games"] - shown)
            shown = checkpoint.header["games"]

        save(value.train_value(settings, save))
    print(f"Trained on {games:,} games. Next: easthaven evaluate {out}")
