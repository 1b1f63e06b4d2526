"""The `easthaven` command. Commands import their libraries when run, so `--help` is quick."""

import os
import sys

import typer

from easthaven_experiments.cli import (
    bench,
    dataset,
    evaluate,
    hint,
    play,
    replay,
    solve,
    study,
    train,
)

app = typer.Typer(
    help="Easthaven solitaire for reinforcement learning.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(train.train)
app.command()(train.train_value)
app.command()(evaluate.evaluate)
app.command()(solve.solve)
app.command()(dataset.dataset)
app.command()(play.play)
app.command()(hint.hint)
app.command()(replay.watch)
app.command()(replay.replay)
app.command()(bench.bench)
app.command()(study.study)
app.command()(study.redraw)


@app.callback()
def _start() -> None:
    # So that `module:callable` finds the user's files. Last, so that they shadow no library.
    sys.path.append(os.getcwd())


def _fail(message: str, status: int) -> None:
    line = " ".join(message.split())
    print("error:", "".join(c if c.isprintable() else "?" for c in line), file=sys.stderr)
    sys.exit(status)


def main() -> None:
    try:
        status = app(prog_name="easthaven", standalone_mode=False)
    except (typer.Abort, KeyboardInterrupt):
        _fail("interrupted", 130)
    except typer.TyperException as error:
        if len(sys.argv) == 1:  # Typer has shown the help.
            sys.exit(2)
        _fail(error.format_message(), 2)
    except (ValueError, OSError, MemoryError) as error:
        from easthaven_env import EasthavenError

        if isinstance(error, ValueError) and not isinstance(error, EasthavenError):
            raise  # A fault in someone's code: its traceback is the useful part.
        _fail(str(error) or "out of memory", 1)
    else:
        sys.exit(status)
