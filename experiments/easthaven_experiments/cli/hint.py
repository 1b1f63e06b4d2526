"""`easthaven hint`"""

from pathlib import Path
from typing import Annotated

import typer

from easthaven_experiments.cli import common

_ENDINGS = {
    "flip": "The last move turns a card up. Update the file and ask again.",
    "deal": "After the stock deal, update the file and ask again.",
    "win": "That wins the game.",
    "loss": "No way to turn a card, deal from the stock or win was found.",
}


def hint(
    file: Annotated[Path, typer.Argument(help="A position, with ?? for each unseen card.")],
    rules: common.RulesName = "standard",
    samples: Annotated[int, typer.Option(help="Games played out to estimate the chance.")] = 400,
    budget: Annotated[float, typer.Option(help="The expert's effort on the line.")] = 4.0,
    seed: common.Seed = 0,
    json: common.Json = False,
) -> None:
    """Give the best line up to the next flip or stock deal, and the chance of winning."""
    from easthaven_agents.advice import advise
    from easthaven_env import Rules
    from easthaven_env.game.position_text import read_position
    from easthaven_env.rendering.viewer import render_text

    position, name = read_position(file), Rules.of(rules).name
    with common.progress_bar("playing it out", samples) as advance:
        advice = advise(
            position, rules, samples=samples, budget=budget, seed=seed, progress=advance
        )
    if json:
        figures = {"rules": name, "chance": advice.chance, "interval": advice.interval}
        common.print_json(vars(advice) | figures)
        return
    print(render_text(position))
    if advice.line:
        print("Best line:", *advice.line)
    print(_ENDINGS[advice.ending])
    if advice.ending in ("flip", "deal"):
        low, high = advice.interval
        print(
            f"Chance of winning: {advice.chance:.0%} (95% interval {low:.0%} to {high:.0%}; "
            f"{advice.wins} of {advice.samples} redraws won under {name} rules)"
        )
    names_hidden_cards = position.is_complete and (any(position.face_down) or position.stock)
    if names_hidden_cards and advice.ending != "win":
        print("This advice ignores the hidden cards that you named; `easthaven solve` uses them.")
    elif position.is_complete and advice.ending == "loss":
        print("`easthaven solve` can say for certain whether it is lost.")
