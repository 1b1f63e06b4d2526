"""The frame and colours that all the project's plots share."""

import io
from typing import Any

from easthaven_env._util.checks import require

BLUE, GREY, AMBER = "#2b6cb0", "#555555", "#b7791f"


def panels(
    count: int, height: float, width: float = 8, across: int = 4, one_scale: bool = True
) -> tuple[Any, list[Any]]:
    """A figure and its axes, in rows of the given height in inches."""
    across = min(count, across)
    down = -(-count // across)
    figure = require("matplotlib.figure", "plot").Figure(
        (width, height * down), layout="constrained"
    )
    made: list[Any] = []
    for place in range(count):
        shared = made[0] if made and one_scale else None
        made.append(figure.add_subplot(down, across, place + 1, sharey=shared))
        made[-1].spines[["top", "right"]].set_visible(False)
    return figure, made


def add_legend(figure: Any, lines: dict[str, Any], title: str, **place: Any) -> None:
    """A legend whose labels stay as users wrote them."""
    labels = [f" {name}" for name in lines]  # Matplotlib hides a label that starts with _.
    legend = figure.legend(lines.values(), labels, title=title, frameon=False, **place)
    for label in legend.get_texts():
        label.set_parse_math(False)


def picture(figure: Any, kind: str = "png") -> bytes:
    """The same bytes for the same figure."""
    content = io.BytesIO()
    metadata = {"Software": None} if kind == "png" else None
    figure.savefig(content, format=kind, dpi=110, metadata=metadata)
    return content.getvalue()
