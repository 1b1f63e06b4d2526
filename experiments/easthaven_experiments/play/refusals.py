"""Say why a move is not legal. The engine decides; this only finds the words."""

from itertools import pairwise

from easthaven_env import Game, IllegalMoveError, Position, action_to_text, text_to_action
from easthaven_env.engine.table import BUILDERS, CARDS
from easthaven_env.game.notation import CARD_NAMES, CARD_NUMBERS, foundation_tops


def play_or_explain(game: Game, move: str) -> None:
    """Play a move, or raise `IllegalMoveError` with the reason."""
    move = action_to_text(text_to_action(move))
    if move not in game.legal_moves():
        raise IllegalMoveError(_reason(game, move))
    game.play(move)


def _builders(card: str | None) -> list[str]:
    return [CARD_NAMES[n] for n in BUILDERS[CARD_NUMBERS[str(card)]] if n < CARDS]


def _reason(game: Game, move: str) -> str:
    position = game.position()
    if game.won or not game.legal_actions():
        return "the game is over"
    if move == "resign":
        return "you can resign only when the stock is empty or nothing else is legal"
    if move == "deal":
        if not position.stock:
            return "the stock is empty, and there is no second pass"
        empty = position.columns.index(()) + 1
        return f"column {empty} is empty, and these rules allow no deal until it is filled"
    card, target = move.split(">")
    return why_stuck(game, card) or _why_unwelcome(position, card, target)


def why_stuck(game: Game, card: str) -> str | None:
    """Why a card cannot be picked up at all, if so."""
    position, number = game.position(), CARD_NUMBERS[card]
    for column in position.columns:
        if card in column:
            run = column[column.index(card) :]
            for under, over in pairwise(run):
                if over not in _builders(under):
                    return f"{card} cannot move: {over} does not continue a run from {under}"
            return None
    if number // 4 >= position.foundations[number % 4]:
        return f"{card} is not face up on the table"
    if not game.rules.foundation_returns:
        return "these rules let no card leave a foundation"
    top = foundation_tops(position.foundations)[number % 4]
    return None if top == card else f"{card} lies under {top} on its foundation"


def _why_unwelcome(position: Position, card: str, target: str) -> str:
    if target == "F":
        suit = CARD_NUMBERS[card] % 4
        if card in foundation_tops(position.foundations):
            return f"{card} is already on its foundation"
        needed = CARD_NAMES[4 * position.foundations[suit] + suit]
        if needed != card:
            return f"{card} cannot go to its foundation before {needed}"
        return f"{card} is covered, and cards go to a foundation one at a time"
    column = position.columns[int(target) - 1]
    if card in column:
        return f"{card} is already in column {target}"
    if not column:
        return "these rules let only a king or its run into an empty column"
    wanted = " or ".join(_builders(column[-1]))
    return f"{card} does not go on {column[-1]}, which takes {wanted or 'no card'}"
