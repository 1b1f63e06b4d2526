"""Progress on standard error: a bar on a terminal, and a line now and then into a pipe."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout, suppress

from easthaven_experiments.formatting import printable

FIRST_LINE, LONGEST_PAUSE = 10.0, 60.0  # Seconds. The pauses double from one to the other.


def _print_lines(label: str, share: Callable[[], float], stop: threading.Event) -> None:
    began, pause = time.monotonic(), FIRST_LINE
    with suppress(OSError):  # The reader has gone.
        while not stop.wait(pause):
            seconds = time.monotonic() - began
            print(f"{label}: {share():.0%} after {seconds:.0f} s", file=sys.stderr, flush=True)
            pause = min(2 * pause, LONGEST_PAUSE)


@contextmanager
def progress_bar(label: str, total: float) -> Iterator[Callable[[float], None]]:
    """Yields a function that advances it. Stray prints go to standard error meanwhile."""
    from rich.console import Console
    from rich.progress import Progress, TextColumn

    from easthaven_env.engine.compiler.notice import is_quiet

    console, label, stop = Console(stderr=True), printable(label), threading.Event()
    columns = TextColumn("{task.description}", markup=False), *Progress.get_default_columns()[1:]
    bar = Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
    task = bar.add_task(label, total=total)
    if not console.is_terminal and not is_quiet():
        arguments = label, lambda: bar.tasks[0].percentage / 100, stop
        threading.Thread(target=_print_lines, args=arguments, daemon=True).start()
    try:
        with redirect_stdout(sys.stderr), bar:
            yield lambda amount: bar.advance(task, amount)
    finally:
        stop.set()
