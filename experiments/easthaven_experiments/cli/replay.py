"""`easthaven replay` and `easthaven watch`"""

from pathlib import Path
from typing import Annotated

import typer

from easthaven_experiments.cli import common

Gif = Annotated[Path | None, typer.Option(help="Write the game to this .gif file instead.")]
InWindow = Annotated[bool, typer.Option("--window", help="Show it in a window instead.")]
Delay = Annotated[float, typer.Option(help="Seconds a move. 0 prints every position at once.")]
Reveal = Annotated[bool, typer.Option("--reveal", help="Show you the face-down cards.")]


def _check(gif: Path | None, window: bool, delay: float, overwrite: bool) -> None:
    from easthaven_env import EasthavenError

    if not 0 <= delay <= 60:
        raise EasthavenError(f"--delay must be from 0 to 60 seconds, not {delay}")
    if gif is not None:
        if window:
            raise EasthavenError("give --gif or --window, not both")
        common.check_output(gif, overwrite, ".gif")


def replay(
    file: Annotated[
        Path | None,
        typer.Argument(
            help="A report, a solver's results, a saved game or a list of moves. "
            "Without one, --deal is solved now."
        ),
    ] = None,
    deal: Annotated[str | None, typer.Option(help=common.DEAL_HELP)] = None,
    agent: Annotated[str | None, typer.Option(help="Whose game, in a report of several.")] = None,
    rules: common.FileRules = None,
    seconds: Annotated[float | None, typer.Option(help="The solver's limit. Default: 10.")] = None,
    gif: Gif = None,
    window: InWindow = False,
    delay: Delay = 0.5,
    reveal: Reveal = False,
    overwrite: common.Overwrite = False,
) -> None:
    """Show a recorded or solved game move by move."""
    from easthaven_env import EasthavenError, Game
    from easthaven_env.game.deals import Deal
    from easthaven_experiments.play import recordings
    from easthaven_experiments.play.playback import Playback

    _check(gif, window, delay, overwrite)
    start = None if deal is None else common.read_deal(deal)
    if file is not None:
        if seconds is not None:
            raise EasthavenError(f"{file} holds finished games; leave out --seconds")
        found = recordings.from_file(file, start, agent, rules)
    elif agent is not None:
        raise EasthavenError("--agent picks a game from a report; to see one play, use watch")
    elif start is not None:
        found = recordings.from_solver(start, rules, seconds)
    else:
        raise EasthavenError("give a file to replay, or a --deal to solve")
    game = Game(found.deal, found.rules)
    Playback(found.player, Deal.of(found.deal), game, found.moves, delay, reveal).show(gif, window)


def watch(
    agent: Annotated[str, typer.Argument(help=common.AGENT_HELP)],
    deal: Annotated[str, typer.Option(help=common.DEAL_HELP)] = "2000000",
    rules: common.Rules = None,
    level: common.Level = None,
    allow_repeats: common.AllowRepeats = None,
    seed: common.Seed = 0,
    trust_pickle: common.TrustPickle = False,
    gif: Gif = None,
    window: InWindow = False,
    delay: Delay = 0.5,
    reveal: Reveal = False,
    overwrite: common.Overwrite = False,
) -> None:
    """Watch an agent play one deal, by default the first of validation, as it would be scored."""
    from easthaven_env import Game
    from easthaven_env.game.tasks import Task
    from easthaven_experiments.play.playback import Playback, agent_moves

    _check(gif, window, delay, overwrite)
    policy = common.load_agent(agent, seed, trust_pickle)
    task = Task.choose({agent: policy}, rules=rules, level=level, allow_repeats=allow_repeats)
    start = common.read_deal(deal, task.level)
    game = Game(start, task.rules, allow_repeats=task.allow_repeats)
    player = agent + ", seeing all" * task.reveal + ", with repeats" * task.allow_repeats
    moves = agent_moves(policy, game, task.reveal)
    Playback(player, start, game, moves, delay, reveal).show(gif, window)
