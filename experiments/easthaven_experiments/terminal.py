"""A table in the terminal, for play and for replays."""

from rich.console import Console

from easthaven_env import Position
from easthaven_env.rendering.viewer import render_text
from easthaven_experiments.formatting import plain


def say(console: Console, text: str) -> None:
    console.print(plain(text), soft_wrap=True)


def show_table(console: Console, heading: str, position: Position, last_move: str | None) -> None:
    table = plain(render_text(position, last_move))
    table.highlight_regex(r"\b[2-9ATJQK][DH]\b", "red")
    table.highlight_regex("##", "blue")
    if last_move and ">" in last_move:
        table.highlight_regex(rf"\b{last_move[:2]}\b(?!>)", "reverse")
    say(console, heading + "\n")
    console.print(table, soft_wrap=True)
