"""The one table that results print as, and the formats of its cells."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from textwrap import fill
from typing import Any

from rich.cells import cell_len, chop_cells

WIDTH = 100
_GAP = "  "


def printable(text: object) -> str:
    """Text that a terminal will not read as control codes."""
    return "".join(c if c.isprintable() or c == "\n" else "?" for c in str(text))


def _padded(cell: str, width: int, left: bool) -> str:
    room = " " * (width - cell_len(cell))
    return cell + room if left else room + cell


@dataclass(frozen=True, repr=False)
class Table:
    """Rows of text under a header. Printing it gives at most 100 columns.

    Attributes:
        title: What the table shows, and what was played.
        header: The name of each column. The first column names the rows.
        rows: A cell for each column.
    """

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]

    def columns(self, *names: str) -> "Table":
        """Return the table with only its first column and the named ones."""
        places = [0, *map(self.header.index, names)]
        header, *rows = ([row[place] for place in places] for row in (self.header, *self.rows))
        return Table(self.title, header, rows)

    def text(self, width: int = WIDTH) -> str:
        """Return the table for a terminal. Columns that do not fit in `width` go on below."""
        rows = [[printable(c).replace("\n", " ") for c in row] for row in (self.header, *self.rows)]
        widths = [max(1, *map(cell_len, column)) for column in zip(*rows, strict=True)]
        # Long names fold before any figure does.
        spare = width - sum(own + len(_GAP) for own in widths[1:])
        widths[0] = min(widths[0], max(width * 2 // 5, spare))
        widths[1:] = [min(own, width - len(_GAP) - widths[0]) for own in widths[1:]]
        rows.insert(1, ["-" * own for own in widths])
        groups = [[0]]
        for column in range(1, len(widths)):
            if sum(widths[c] + len(_GAP) for c in groups[-1]) + widths[column] > width:
                groups.append([0])
            groups[-1].append(column)

        def lines(row: list[str], group: list[int]) -> Iterator[str]:
            for parts in zip_longest(*(chop_cells(row[c], widths[c]) for c in group), fillvalue=""):
                cells = (_padded(p, widths[c], c == 0) for p, c in zip(parts, group, strict=True))
                yield _GAP.join(cells).rstrip()

        blocks = ["\n".join(line for row in rows for line in lines(row, g)) for g in groups]
        return "\n\n".join(filter(None, [fill(printable(self.title), width), *blocks]))

    def markdown(self) -> str:
        """Return the header and rows as a Markdown table."""
        rows = self.header, ["---"] * len(self.header), *self.rows
        cells = ([re.sub(r"\s", " ", cell).replace("|", r"\|") for cell in row] for row in rows)
        return "".join(f"| {' | '.join(row)} |\n" for row in cells)

    def __repr__(self) -> str:
        return self.text()


def page(tables: Sequence[Table], notes: Sequence[str] = (), width: int = WIDTH) -> str:
    """Tables one under another, and then sentences about them."""
    said = "\n".join(fill(printable(note), width) for note in notes)
    return "\n\n".join(filter(None, [*(table.text(width) for table in tables), said]))


def share(value: float, interval: Sequence[float] | None) -> str:
    """A share with its interval, such as `41.8% (36.1-47.6)`."""
    bounds = f" ({100 * interval[0]:.1f}-{100 * interval[1]:.1f})" if interval else ""
    return f"{value:.1%}{bounds}"


def rate(result: Mapping[str, Any] | None) -> str:
    """The `win_rate` and `interval` of a summary."""
    return "-" if result is None else share(result["win_rate"], result["interval"])


def points(result: Mapping[str, Any]) -> str:
    """The `difference` and `interval` of a summary, such as `+1.2 (-0.4 to +2.8)`."""
    figures = (100 * x for x in (result["difference"], *result["interval"]))
    return "{:+.1f} ({:+.1f} to {:+.1f})".format(*figures)


def p_value(result: Mapping[str, Any]) -> str:
    """The `p_value` of a summary."""
    value = result["p_value"]
    return "-" if value is None else f"{value:.2g}" if value >= 1e-6 else "< 1e-06"


def duration(seconds: float) -> str:
    """Seconds, or milliseconds where that reads better."""
    return f"{seconds:.2f} s" if seconds >= 0.0995 else f"{1000 * seconds:.2g} ms"
