"""The terminal front end: type a move, see the table."""

import re
from contextlib import suppress

from rich.console import Console
from rich.text import Text

from easthaven_agents.tables import printable
from easthaven_env import EasthavenError, Position
from easthaven_env._util.checks import brief, is_users
from easthaven_env.game.move_lists import parse_moves
from easthaven_env.game.notation import CARD_NAMES, CARD_PATTERN, text_to_card
from easthaven_env.game.refusals import why_stuck
from easthaven_env.rendering.viewer import render_text
from easthaven_experiments.play.sitting import Sitting


def say(console: Console, text: str) -> None:
    console.print(Text(printable(text)), soft_wrap=True)


def show_table(console: Console, heading: str, position: Position, last_move: str | None) -> None:
    table = Text(render_text(position, last_move))
    table.highlight_regex(r"\b[2-9ATJQK][DH]\b", "red")
    table.highlight_regex("##", "blue")
    if last_move and ">" in last_move:
        table.highlight_regex(rf"\b{last_move[:2]}\b(?!>)", "reverse")
    say(console, heading + "\n")
    console.print(table, soft_wrap=True)


HELP = """\
9h 4        move 9H, with any run on it, to column 4 (also 9H>4)
as f        move AS to its foundation
9h          move 9H to its foundation, or to the one column that takes it
d, deal     deal from the stock        h, hint     ask the agent
u, undo     take back a move           m, moves    list the legal moves
r, redo     play it again              restart     go back to the start
new [DEAL]  start another deal
rules NAME  play this deal under other rules, such as strict
q, quit     leave; the game is saved after every move"""
_SHORT = {"d": "deal", "u": "undo", "r": "redo", "h": "hint", "m": "moves", "?": "help"}
_QUICK_MOVE = re.compile(rf"({CARD_PATTERN})(?:[ ,]?(f|[0-9]+))?", re.I)


def _obvious_move(sitting: Sitting, card: str) -> str:
    moves = [move for move in sitting.game.legal_moves() if move.startswith(card)]
    if not moves:
        raise EasthavenError(
            why_stuck(sitting.game.position(), sitting.game.rules, card)
            or f"{card} has nowhere to go"
        )
    if len(moves) > 1 and f"{card}>F" not in moves:
        raise EasthavenError(f"choose one of {', '.join(moves)}")
    return moves[-1]


def _read_move(sitting: Sitting, line: str) -> str:
    if quick := _QUICK_MOVE.fullmatch(line):
        card = CARD_NAMES[text_to_card(quick[1])]
        return f"{card}>{quick[2]}" if quick[2] else _obvious_move(sitting, card)
    with suppress(ValueError):
        (typed,) = parse_moves(line)
        return typed.move
    raise EasthavenError(f"{brief(line)} is not one move or command; type help for the list")


def obey(sitting: Sitting, line: str) -> str:
    """Carry out one typed line, and return the answer."""
    command, _, rest = line.lower().partition(" ")
    match _SHORT.get(command, command), rest:
        case "help", "":
            return HELP
        case "deal", "":
            return sitting.play("deal")
        case "undo", "":
            return sitting.undo()
        case "redo", "":
            return sitting.redo()
        case "restart", "":
            return sitting.restart()
        case "hint", "":
            return f"Hint from {sitting.agent}: {sitting.hint()}"
        case "moves", "":
            moves = [move for move in sitting.game.legal_moves() if move != "resign"]
            return " ".join(moves) or "There is no legal move."
        case "new", _:
            return sitting.new_game(rest or None)
        case "rules", _:
            return sitting.new_game(sitting.deal, rest) if rest else f"This is {sitting.title}."
    return sitting.play(_read_move(sitting, line))


def run(sitting: Sitting) -> None:
    with suppress(ImportError):  # Line editing and history, where the platform has them.
        import readline  # noqa: F401
    console, shown = Console(), None
    answer = f"{sitting.greeting} Type a move such as 9h 4, or help."
    while True:
        game = sitting.game
        if shown != (scene := (sitting.title, game.moves, game.position())):
            shown = scene
            heading = f"\nEasthaven: {sitting.title}, move {len(game.moves)}"
            show_table(console, heading, game.position(), sitting.last_move)
        for text in filter(None, (answer, sitting.news, sitting.review_tip)):
            say(console, text)
        try:
            line = " ".join(input("> ").replace("\ufe0f", "").split())
            if line.lower() in ("q", "quit", "exit"):
                return
            answer = obey(sitting, line) if line else ""
        except (EOFError, KeyboardInterrupt, EasthavenError, UnicodeDecodeError) as error:
            if is_users(error):
                raise
            if isinstance(error, EOFError | KeyboardInterrupt):
                print()
                return
            answer = f"Not done: {error}."
