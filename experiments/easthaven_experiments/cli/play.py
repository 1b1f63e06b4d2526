"""`easthaven play`, `hint`, `solve`, `watch` and `replay`"""

import shlex
from contextlib import ExitStack, closing
from dataclasses import asdict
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


def solve(
    deal: Annotated[
        str | None, typer.Argument(help="One deal, or a position file that names every card.")
    ] = None,
    deals: Annotated[str | None, typer.Option(help="A set, as for evaluate.")] = None,
    rules: common.PlainRules = "standard",
    seconds: Annotated[
        float | None, typer.Option(help="The time limit for each deal. 10 unless --nodes is given.")
    ] = None,
    nodes: Annotated[
        int | None,
        typer.Option(help="The most positions for each deal. This limit repeats exactly."),
    ] = None,
    memory: Annotated[int, typer.Option(min=1, max=10**9, help="Megabytes for each job.")] = 1000,
    jobs: common.Jobs = 1,
    ray: common.Ray = None,
    out: Annotated[
        Path | None,
        typer.Option(help="A .jsonl file, written as deals finish. Run again to resume."),
    ] = None,
    json: common.Json = False,
) -> None:
    """Say which deals can be won with all cards known, and how."""
    from easthaven_env import EasthavenError
    from easthaven_env.game.deals import deal_set
    from easthaven_env.solver import Limits, solve_many, solve_to_file
    from easthaven_env.solver.solution_files import solution_data
    from easthaven_experiments.tables import winnability, winnability_table

    if (deal is None) == (deals is None):
        raise EasthavenError("give either a deal, as in `easthaven solve pysol:56`, or --deals")
    if deal and common.count_deals(deal) > 1 and not Path(deal).is_file():
        raise EasthavenError(f"{deal} is a set of deals; write --deals {shlex.quote(deal)}")
    limits = Limits(seconds, nodes, memory * 10**6)
    chosen = deal_set(common.read_deals(deals or "") if deal is None else common.read_deal(deal))
    with common.progress_bar("solving", len(chosen)) as advance:
        if out:
            solutions = solve_to_file(
                out, chosen, rules, limits, jobs=jobs, ray=ray, progress=advance
            )
        else:
            solutions = []
            for solution in solve_many(chosen, rules, **asdict(limits), jobs=jobs, ray=ray):
                solutions.append(solution)
                advance(1)
            order = {deal.name: index for index, deal in enumerate(chosen)}
            solutions.sort(key=lambda solution: order[solution.deal])
    summary = winnability(solutions)
    if json:
        common.print_json(summary | {"solutions": [solution_data(s) for s in solutions]})
    elif len(solutions) == 1:
        (only,) = solutions
        print(f"{only.verdict} under {only.rules.name} rules ({only.nodes:,} positions searched)")
        if only.moves:
            print(*only.moves)
    else:
        common.show(winnability_table(summary))


Gif = Annotated[Path | None, typer.Option(help="Write the game to this .gif file instead.")]
InWindow = Annotated[bool, typer.Option("--window", help="Show it in a window instead.")]
Delay = Annotated[float, typer.Option(help="Seconds a move. 0 prints every position at once.")]
Reveal = Annotated[bool, typer.Option("--reveal", help="Show you the face-down cards.")]


def _check_display(gif: Path | None, window: bool, delay: float, overwrite: bool) -> None:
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

    _check_display(gif, window, delay, overwrite)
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

    _check_display(gif, window, delay, overwrite)
    policy = common.load_agent(agent, seed, trust_pickle)
    task = Task.choose({agent: policy}, rules=rules, level=level, allow_repeats=allow_repeats)
    start = common.read_deal(deal, task.level)
    game = Game(start, task.rules, allow_repeats=task.allow_repeats)
    player = agent + ", seeing all" * task.reveal + ", with repeats" * task.allow_repeats
    moves = agent_moves(policy, game, task.reveal)
    Playback(player, start, game, moves, delay, reveal).show(gif, window)
