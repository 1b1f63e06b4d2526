"""Options and output that the commands share."""

import json
import os
import re
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Annotated, Any

import typer

# Importing the env would make `--help` five times slower, so tests hold these equal to its own.
AGENTS = "random, foundation, greedy, planner, network, expert, open, solver"
PRESETS = "standard, strict or kings"
LEARNERS = "mlp-ppo, card-ppo, card-dqn, trainer"

LOG_SECONDS = 20  # Between lines of progress, where there is no terminal for a bar.
AGENT_HELP = f"{AGENTS}, a run folder, an SB3 .zip, chat:MODEL or module:callable."
DEAL_HELP = "Such as 7, pysol:7, level2:7 or a position's file."
_OWN = "By default as the agent was trained, or else"
Rules = Annotated[str | None, typer.Option(help=f"{PRESETS}. {_OWN} standard.")]
Level = Annotated[int | None, typer.Option(help=f"For deals that name none. {_OWN} 5.")]
Reveal = Annotated[
    bool | None,
    typer.Option("--reveal/--no-reveal", help=f"Show the agent the hidden cards. {_OWN} not."),
]
AllowRepeats = Annotated[
    bool | None,
    typer.Option(
        "--allow-repeats/--no-allow-repeats", help=f"Let it repeat a position. {_OWN} not."
    ),
]
PlainRules = Annotated[str, typer.Option(help=f"{PRESETS}.")]
FileRules = Annotated[
    str | None, typer.Option(help=f"{PRESETS}. By default the file's, or else standard.")
]
Seed = Annotated[int, typer.Option(help="Seeds whatever is random.")]
Jobs = Annotated[int, typer.Option(help="Worker processes on this machine.")]
Ray = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="Run on the Ray cluster at HOST:PORT, or at auto."),
]
Json = Annotated[
    bool, typer.Option("--json", help="Print JSON, and nothing else, to standard output.")
]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace existing output.")]
TrustPickle = Annotated[
    bool,
    typer.Option(
        "--trust-pickle", help="Load an SB3 model, although the pickles in it can run any code."
    ),
]


def load_agent(name: str, seed: int = 0, trust_pickle: bool = False) -> Any:
    """The checked policy that a command's argument names. Its prints go to standard error."""
    import easthaven_agents

    with redirect_stdout(sys.stderr):
        return easthaven_agents.load(name, seed, trust_pickle=trust_pickle)


def read_deals(text: str) -> Any:
    """`--deals` as `evaluate` takes it. A file's deals that name no level get none here."""
    from easthaven_env.game.deal_lists import deals_in_file
    from easthaven_env.game.deals import deal_set
    from easthaven_env.game.typed_text import located

    if not _names_file(text):
        return text
    listed = deals_in_file(text, None)
    with located(text):
        return deal_set(listed, None)


def read_deal(text: str, level: int | None = None) -> Any:
    """The deal that `--deal` names, or the position in that file."""
    from easthaven_env.game.deals import Deal, deal_set
    from easthaven_env.game.position_text import read_position
    from easthaven_env.game.typed_text import located

    if not _names_file(text):
        return Deal.of(text, level)
    position = read_position(text)
    with located(text):
        return deal_set([position])[0]


def count_deals(text: str) -> int:
    """How many deals the text names: 0 if it is not a deal or a set of them."""
    from easthaven_env import EasthavenError, parse_deals

    try:
        return len(parse_deals(text))
    except EasthavenError:
        return 0


def _names_file(text: str) -> bool:
    from easthaven_env import EasthavenError

    exists = os.path.exists(text) and not os.path.isdir(text)
    if exists and count_deals(text):
        raise EasthavenError(f"{text} is both a deal and a file; write ./{text} or rename the file")
    # A missing file is reported as one, not as a mistyped deal.
    looks_like_one = re.search(r"^(?:[A-Za-z]:)?[^:]*[/\\]|\.[A-Za-z]{1,5}$", text)
    return exists or bool(looks_like_one and not count_deals(text))


def check_output(path: Path, overwrite: bool, suffix: str = "") -> None:
    """Refuse an unusable output file before the work starts, not after."""
    from easthaven_env import EasthavenError
    from easthaven_env._util.files import check_writable

    if suffix and path.suffix.lower() != suffix:
        raise EasthavenError(f"the name {path} must end in {suffix}")
    check_writable(path)
    if path.exists() and not overwrite:
        raise EasthavenError(f"{path} exists; pass --overwrite to replace it")


def show(*parts: Any) -> None:
    """Print tables and texts, with a blank line between them."""
    from easthaven_agents.tables import WIDTH, printable

    width = min(WIDTH, shutil.get_terminal_size().columns) if sys.stdout.isatty() else WIDTH
    texts = (printable(part) if isinstance(part, str) else part.text(width) for part in parts)
    print(*texts, sep="\n\n")


def note(text: str) -> None:
    """Print a line on standard error."""
    from easthaven_agents.tables import printable

    print(printable(text), file=sys.stderr, flush=True)


def print_json(data: Any) -> None:
    print(json.dumps(data, indent=2))


@contextmanager
def progress_bar(label: str, total: float) -> Iterator[Callable[[float], None]]:
    """Yield a function that advances a bar on standard error, where stray prints go meanwhile."""
    from rich.console import Console
    from rich.progress import Progress, TextColumn

    from easthaven_agents.tables import printable
    from easthaven_env.engine.compiler.notice import is_quiet

    console, said = Console(stderr=True), time.monotonic()
    columns = TextColumn("{task.description}", markup=False), *Progress.get_default_columns()[1:]
    bar = Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
    task = bar.add_task(printable(label), total=total)

    def advance(amount: float) -> None:
        nonlocal said
        bar.advance(task, amount)
        if bar.disable and time.monotonic() - said >= LOG_SECONDS and not is_quiet():
            said = time.monotonic()
            note(f"{label}: {bar.tasks[0].percentage:.0f}%")

    with redirect_stdout(sys.stderr), bar:
        yield advance
