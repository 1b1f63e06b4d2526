"""A position as plain text, laid out like the table."""

from itertools import zip_longest

from easthaven_env.game.notation import foundation_tops
from easthaven_env.game.position import Position


def render_text(position: Position, last_move: str | None = None) -> str:
    """Face-down cards show as `##`, or in brackets where the position names them."""
    tops = [card or "--" for card in foundation_tops(position.foundations)]
    columns = [
        [f"[{card}]" if card else " ## " for card in cards[:down]]
        + [f" {c} " for c in cards[down:]]
        for cards, down in zip(position.columns, position.face_down, strict=True)
    ]
    lines = [f"stock {len(position.stock):<2}  foundations {' '.join(tops)}", ""]
    lines.append(" ".join(f" {number}  " for number in range(1, 8)))
    lines += (" ".join(row) for row in zip_longest(*columns, fillvalue="    "))
    if any(position.stock):
        lines += ["", "to come: " + " ".join(card or "##" for card in position.stock)]
    if last_move:
        lines += ["", f"last move: {last_move}"]
    return "".join(line.rstrip() + "\n" for line in lines)
