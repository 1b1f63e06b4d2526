"""`easthaven train-baselines` and `easthaven train-value`"""

import shlex
from pathlib import Path
from typing import Annotated, Any

import typer

from easthaven_experiments.cli import common


def train_baselines(
    out: Annotated[Path, typer.Option(help="The folder for the stages and the weights.")] = Path(
        "runs/baselines"
    ),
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


def train_value(
    out: Annotated[Path, typer.Option(help="The weights, an .npz file, rewritten as it goes.")],
    games: Annotated[int, typer.Option(help="Games of self-play.")] = 1_080_000,
    seed: common.Seed = 0,
    overwrite: common.Overwrite = False,
) -> None:
    """Train the value network that the expert searches with."""
    from easthaven_env._util.checks import require

    common.check_output(out, overwrite)
    value = require("easthaven_agents.training.recipe", "train")
    settings = value.ValueSettings(games, seed)
    shown = 0
    with common.progress_bar("self-play", games) as advance:

        def save(checkpoint: Any) -> None:
            nonlocal shown
            checkpoint.save(out)
            advance(checkpoint.header["games"] - shown)
            shown = checkpoint.header["games"]

        save(value.train_value(settings, save))
    print(f"Trained on {shown:,} games.")
    print(f"Next: easthaven evaluate {shlex.quote(str(out))} --deals validation")
