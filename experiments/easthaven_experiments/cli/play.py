"""`easthaven play`"""

from contextlib import ExitStack, closing
from pathlib import Path
from typing import Annotated

import typer

from easthaven_experiments.cli import common, names
from easthaven_experiments.formatting import printable


def play(
    deal: Annotated[
        str | None,
        typer.Option(help="Such as 7, level2:7 or a position's file. Default: resume, or random."),
    ] = None,
    rules: Annotated[str | None, typer.Option(help=f"{names.PRESETS}.")] = None,
    text: Annotated[bool, typer.Option("--text", help="Play in the terminal.")] = False,
    new: Annotated[bool, typer.Option("--new", help="Do not resume the saved game.")] = False,
    agent: Annotated[str, typer.Option(help="The agent that gives hints.")] = "expert",
    save: Annotated[
        Path | None, typer.Option(help="The save file. Default: in your state folder.")
    ] = None,
    trust_pickle: common.TrustPickle = False,
) -> None:
    """Play a game yourself, with undo and hints. It is saved as you go."""
    from easthaven_env import EasthavenError, Rules
    from easthaven_experiments.play.saves import SaveFile, default_path
    from easthaven_experiments.play.sitting import Sitting

    file = SaveFile(save or default_path())
    start = None if deal is None else common.read_deal(deal)
    chosen_rules = None if rules is None else Rules.of(rules)
    policy = common.load_agent(agent, trust_pickle=trust_pickle)
    with ExitStack() as stack:
        if text:
            from easthaven_experiments.play import prompt

            sitting = Sitting(file, start, chosen_rules, agent, new, policy)
            prompt.run(sitting)
        else:
            try:  # Before the sitting, so that a failure leaves the saved game in place.
                from easthaven_env.rendering.screen import Screen
                from easthaven_experiments.play import panels, window

                screen = stack.enter_context(closing(Screen(panels.SIZE)))
            except EasthavenError as error:
                raise EasthavenError(f"{error}; or play in the terminal with --text") from error
            sitting = Sitting(file, start, chosen_rules, agent, new, policy)
            window.Window(sitting, screen).run()
    if sitting.save_error:
        sitting.save()
    if sitting.save_error:
        moves = " ".join(sitting.game.moves) or "none"
        raise EasthavenError(f"not saved: {sitting.save_error}; {sitting.title}, moves: {moves}")
    print(printable(f"Saved in {file.path}"))
    if sitting.review_tip and not text:  # The window has no room for a command.
        print(printable(sitting.review_tip))
