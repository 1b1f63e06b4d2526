"""Rewrite the tables and pictures in the README and docs from the stored results."""

import importlib
import re
from pathlib import Path

from easthaven_agents import scoreboard
from easthaven_agents.plots import picture as picture_of
from easthaven_env import EasthavenError
from easthaven_env._util.checks import require
from easthaven_env._util.files import write_atomically
from easthaven_experiments.formatting import Table
from easthaven_experiments.studies import RESULTS, STUDIES, load_results, luck, plots

_SLOT = re.compile(r"(<!-- table: ([\w-]+) -->\n).*?(<!-- end -->)", re.DOTALL)


def _markdown(table: Table) -> str:
    header, rows = table
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, ["---"] * len(header), *rows))


def redrawn_pages(root: Path) -> dict[Path, str]:
    """Each page's text with its tables brought up to date."""
    tables: dict[str, Table] = {}
    for study in STUDIES:
        module, results = (
            importlib.import_module(f"{__package__}.{study}"),
            load_results(root, study),
        )
        needed = [part for part in module.PARTS if not part.startswith("gpu/")]  # Few have one.
        if missing := [part for part in needed if part not in results]:
            raise EasthavenError(f"{root / RESULTS} lacks the part {missing[0]} of {study}")
        tables |= module.tables(results)
    return {
        page: _SLOT.sub(lambda m: m[1] + _markdown(tables[m[2]]) + m[3], page.read_text("utf-8"))
        for page in (root / "README.md", *sorted(root.glob("docs/*.md")))
    }


def redraw(root: Path) -> None:
    require("matplotlib", "plot")
    for page, text in redrawn_pages(root).items():
        write_atomically(page, text)
    results = {study: load_results(root, study) for study in STUDIES}
    pictures = {
        "leaderboard": plots.leaderboard(results["leaderboard"], results["winnability"]),
        "speed": plots.speed(results["speed"]["bench"]),
    }
    pictures["scoreboard"] = picture_of(scoreboard()._figure())
    pictures |= luck.pictures(results["luck"])
    for name, picture in pictures.items():
        write_atomically(root / "docs" / f"{name}.png", picture)
