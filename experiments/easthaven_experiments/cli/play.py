"""`easthaven play` and `easthaven hint`"""

from contextlib import ExitStack, closing
from pathlib import Path
from typing import Annotated

import typer

from easthaven_experiments.cli import common


def play(
    deal: Annotated[
        str | None, typer.Option(help=f"{common.DEAL_HELP} By default resume, or a random one.")
    ] = None,
    rules: common.Rules = None,
    level: common.Level = None,
    text: Annotated[bool, typer.Option("--text", help="Play in the terminal.")] = False,
    new: Annotated[bool, typer.Option("--new", help="Do not resume the saved game.")] = False,
    agent: Annotated[str, typer.Option(help="The agent that gives hints.")] = "expert",
    reveal: common.Reveal = None,
    allow_repeats: common.AllowRepeats = None,
    save: Annotated[
        Path | None, typer.Option(help="The save file. Default: in your state folder.")
    ] = None,
    trust_pickle: common.TrustPickle = False,
) -> None:
    """Play a game yourself, with undo and hints. It is saved as you go."""
    from easthaven_env import EasthavenError
    from easthaven_experiments.play.saves import SaveFile, default_path
    from easthaven_experiments.play.sitting import Sitting

    file = SaveFile(save or default_path())
    start = None if deal is None else common.read_deal(deal)
    policy = common.load_agent(agent, trust_pickle=trust_pickle)
    task = {"rules": rules, "level": level, "reveal": reveal, "allow_repeats": allow_repeats}
    with ExitStack() as stack:
        if text:
            from easthaven_experiments.play import prompt

            sitting = Sitting(file, agent, policy, start, new, **task)
            prompt.run(sitting)
        else:
            try:  # Before the sitting, so that a failure leaves the saved game in place.
                from easthaven_env.rendering.screen import Screen
                from easthaven_experiments.play import window

                screen = stack.enter_context(closing(Screen(window.SIZE)))
            except EasthavenError as error:
                raise EasthavenError(f"{error}; or play in the terminal with --text") from error
            sitting = Sitting(file, agent, policy, start, new, **task)
            window.Window(sitting, screen).run()
    if sitting.save_error:
        sitting.save()
    if sitting.save_error:
        moves = " ".join(sitting.game.moves) or "none"
        raise EasthavenError(f"not saved: {sitting.save_error}; {sitting.title}, moves: {moves}")
    common.show(f"Saved in {file.path}")
    if sitting.review_tip and not text:  # The window has no room for a command.
        common.show(sitting.review_tip)


_ENDINGS = {
    "flip": "The last move turns a card up. Update the file and ask again.",
    "deal": "After the stock deal, update the file and ask again.",
    "win": "That wins the game.",
    "loss": "No way to turn a card, deal from the stock or win was found.",
}


def hint(
    file: Annotated[Path, typer.Argument(help="A position, with ?? for each unseen card.")],
    rules: common.PlainRules = "standard",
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
