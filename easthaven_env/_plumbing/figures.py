"""The frame and colours that all the project's plots share."""

import io
from typing import Any

from easthaven_env._plumbing.checks import require

BLUE, GREY, AMBER = "#2b6cb0", "#555555", "#b7791f"


def panels(count: int, height: float, width: float = 8, across: int = 4) -> tuple[Any, list[Any]]:
    """A figure and its axes, in rows of the given height in inches, with one vertical scale."""
    across = min(count, across)
    down = -(-count // across)
    figure = require("matplotlib.figure", "plot").Figure(
        (width, height * down), layout="constrained"
    )
    made: list[Any] = []
    for place in range(count):
        made.append(figure.add_subplot(down, across, place + 1, sharey=made[0] if made else None))
        made[-1].spines[["top", "right"]].set_visible(False)
    return figure, made


def picture(figure: Any, kind: str = "png") -> bytes:
    """The same bytes for the same figure."""
    content = io.BytesIO()
    metadata = {"Software": None} if kind == "png" else None
    figure.savefig(content, format=kind, dpi=110, metadata=metadata)
    return content.getvalue()
