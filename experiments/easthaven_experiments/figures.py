"""The frame and colours that the project's plots share."""

import io
from typing import Any

from matplotlib.figure import Figure

BLUE, GREY, AMBER = "#2b6cb0", "#555555", "#b7791f"
_ACROSS = 4


def panels(count: int, height: float) -> tuple[Figure, list[Any]]:
    """A figure and its axes, in rows of the given height in inches, with one vertical scale."""
    across = min(count, _ACROSS)
    down = -(-count // across)
    figure = Figure(figsize=(8, height * down), layout="constrained")
    made: list[Any] = []
    for place in range(count):
        made.append(figure.add_subplot(down, across, place + 1, sharey=made[0] if made else None))
        made[-1].spines[["top", "right"]].set_visible(False)
    return figure, made


def png(figure: Figure) -> bytes:
    """The same bytes for the same figure."""
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=110, metadata={"Software": None})
    return picture.getvalue()
