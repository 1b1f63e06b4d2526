"""Say why a move is forbidden. The engine decides; this only finds the words.

Each reason is tested for, so a new rule gets a vague one and never a wrong one. No reason depends
on a hidden card.
"""

from itertools import pairwise

from easthaven_env.engine.table import BUILDERS, CARDS
from easthaven_env.game.notation import CARD_NAMES, CARD_NUMBERS, foundation_tops
from easthaven_env.game.position import Position
from easthaven_env.game.rules import Rules


def why_forbidden(position: Position, rules: Rules, move: str, bans_repeats: bool) -> str:
    """The reason for a move, in the standard notation, that the mask leaves out."""
    card, _, target = move.partition(">")
    if sum(position.foundations) == CARDS:
        reason: str | None = "the game is over"
    elif move == "resign":
        reason = "you can resign only when the stock is empty or nothing else is legal"
    elif move == "deal":
        reason = _why_no_deal(position, rules)
    elif target == "F":
        reason = why_stuck(position, rules, card) or _why_not_to_foundation(position, card)
    else:
        reason = why_stuck(position, rules, card) or _why_unwelcome(position, rules, card, target)
    if not reason and bans_repeats and target:
        return "it would repeat a position met since the last flip or deal"
    return reason or "these rules do not allow it"


def _builders(card: str | None) -> list[str]:
    return [CARD_NAMES[n] for n in BUILDERS[CARD_NUMBERS[str(card)]] if n < CARDS]


def _why_no_deal(position: Position, rules: Rules) -> str | None:
    if not position.stock:
        return "the stock is empty, and there is no second pass"
    if () in position.columns and not rules.deal_with_empty_column:
        empty = position.columns.index(()) + 1
        return f"column {empty} is empty, and these rules allow no deal until it is filled"
    return None


def why_stuck(position: Position, rules: Rules, card: str) -> str | None:
    """Why a card cannot be picked up at all, if so."""
    for column, down in zip(position.columns, position.face_down, strict=True):
        if card in column[down:]:
            for under, over in pairwise(column[column.index(card) :]):
                if over not in _builders(under):
                    return f"{card} cannot move: {over} does not continue a run from {under}"
            return None
    rank, suit = divmod(CARD_NUMBERS[card], 4)
    if rank >= position.foundations[suit]:
        return f"{card} is not face up on the table"
    if not rules.foundation_returns:
        return "these rules let no card leave a foundation"
    top = foundation_tops(position.foundations)[suit]
    return None if top == card else f"{card} lies under {top} on its foundation"


def _why_not_to_foundation(position: Position, card: str) -> str | None:
    suit = CARD_NUMBERS[card] % 4
    if card in foundation_tops(position.foundations):
        return f"{card} is already on its foundation"
    if card != (needed := CARD_NAMES[4 * position.foundations[suit] + suit]):
        return f"{card} cannot go to its foundation before {needed}"
    if all(column[-1:] != (card,) for column in position.columns):
        return f"{card} is covered, and cards go to a foundation one at a time"
    return None


def _why_unwelcome(position: Position, rules: Rules, card: str, target: str) -> str | None:
    column = position.columns[int(target) - 1]
    if card in column:
        return f"{card} is already in column {target}"
    if column and card not in (wanted := _builders(column[-1])):
        return f"{card} does not go on {column[-1]}, which takes {' or '.join(wanted) or 'no card'}"
    if not column and rules.kings_only and card[0] != "K":
        return "these rules let only a king or its run into an empty column"
    return None
