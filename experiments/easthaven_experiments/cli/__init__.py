"""The `easthaven` command. Commands import their libraries when run, so `--help` is quick."""

import io
import os
import signal
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Annotated, Any, NoReturn

import typer
from typer.core import TyperGroup

from easthaven_experiments.cli import (
    common,
    compare,
    dataset,
    evaluate,
    exam,
    machine,
    play,
    review,
    train,
)


class _Terminated(BaseException):
    """SIGTERM."""


class _CodeFault(Exception):
    """Carries an exception past Typer, which takes some kinds for the end of input or output."""


class _Commands(TyperGroup):
    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        name, command, rest = super().resolve_command(ctx, args)
        if command is not None:  # The parser would keep only an option's last value.
            given = command.make_parser(typer.Context(command)).parse_args(list(rest))[2]
            for option in given:
                has_value = option.secondary_opts or not getattr(option, "is_flag", False)
                if has_value and not option.multiple and given.count(option) > 1:
                    advice = "; name several as '0-9, 20'" * (option.name == "deals")
                    ctx.fail(f"{option.opts[0]} is given more than once{advice}")
        return name, command, rest

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except (Exception, SystemExit) as error:
            # Looked up, not imported: a command's --help ends here too, and must stay quick.
            blame = sys.modules.get("easthaven_env._util.checks")
            if isinstance(error, EOFError) or (blame and blame.is_users(error)):
                raise _CodeFault("the policy stopped the command") from error
            raise


app = typer.Typer(
    cls=_Commands,
    help="Easthaven solitaire for reinforcement learning.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
_GROUPS: dict[str, list[Any]] = {
    "Train and evaluate": [
        train.train,
        evaluate.evaluate,
        exam.exam,
        compare.compare,
        compare.scoreboard,
        dataset.dataset,
    ],
    "Play and study games": [
        play.play,
        play.hint,
        play.solve,
        play.watch,
        play.replay,
        review.review,
    ],
    "Set up and measure": [machine.compile, machine.bench, train.train_baselines],
}
for _group, _commands in _GROUPS.items():
    for _command in _commands:
        app.command(rich_help_panel=_group)(_command)


@app.callback(invoke_without_command=True)
def _start(
    version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False,
    about: Annotated[
        bool,
        typer.Option("--about", help="Show what a bug report needs: versions, CPU and cache."),
    ] = False,
) -> None:
    if about:
        machine.about()
    elif version:
        from easthaven_env import __version__

        print(f"easthaven {__version__}")
    if about or version:
        raise typer.Exit
    # So that `module:callable` finds the user's files. Last, so that they shadow no library.
    sys.path.append(os.getcwd())


@contextmanager
def _as_a_command() -> Iterator[None]:
    """Warnings are plain lines, and a scheduler's SIGTERM ends the work as Ctrl-C does."""

    def interrupt(number: int, _: Any) -> None:
        signal.signal(number, signal.SIG_DFL)  # A second one ends us at once.
        raise _Terminated

    @cache  # Each is said once.
    def warn(message: str) -> None:
        common.note("warning: " + " ".join(message.split()))

    before = signal.signal(signal.SIGTERM, interrupt)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: warn(str(message))  # type: ignore
            yield
    finally:
        signal.signal(signal.SIGTERM, before)


def _fail(message: str, status: int) -> NoReturn:
    common.note("error: " + " ".join(message.split()))
    sys.exit(status)


def main() -> None:
    """Run the command. Bad input ends in one line, and a fault in code in its traceback."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # Its encoding may lack a letter of some name.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with _as_a_command():
            status = app(prog_name="easthaven", standalone_mode=False)
    except _Terminated:
        _fail("terminated", 143)
    except (typer.Abort, KeyboardInterrupt):
        _fail("interrupted", 130)
    except typer.TyperException as error:
        if len(sys.argv) == 1:  # Typer has shown the help.
            sys.exit(2)
        _fail(error.format_message(), 2)
    except _CodeFault as carrier:
        fault = carrier.__cause__ if isinstance(carrier.__cause__, Exception) else carrier
    except (ValueError, OSError, MemoryError) as error:
        from easthaven_env import EasthavenError

        if isinstance(error, ValueError) and not isinstance(error, EasthavenError):
            raise  # A fault in someone's code: its traceback is the useful part.
        _fail(str(error) or "out of memory", 1)
    else:
        sys.exit(status)
    raise fault
