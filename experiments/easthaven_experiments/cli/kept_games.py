"""The games that `easthaven evaluate --out` keeps as it goes, and that `--resume` goes on from."""

import hashlib
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from easthaven_agents.players.catalogue import weights_file
from easthaven_agents.tables import printable
from easthaven_env import EasthavenError, load_reports
from easthaven_env._util.files import exclusively
from easthaven_env.evaluation.journal import check_same, describe_games, journals
from easthaven_env.game.deals import Deal


def _digest(agent: str) -> str | None:
    """A run may have trained on under the same name."""
    if (path := weights_file(agent)) is None:
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def _whole_reports(
    path: Path, agents: list[str], deals: list[Deal], settings: dict[str, Any]
) -> Any:
    reports = load_reports(path)
    check_same(path, {"agents": [report.name for report in reports]}, {"agents": agents})
    for report in reports:
        theirs = {key: getattr(report, key) for key in settings}
        found = describe_games([row.deal for row in report.rows], theirs)
        check_same(path, found, describe_games(deals, settings))
    return reports


@contextmanager
def kept_games(
    out: list[Path],
    agents: list[str],
    seed: int,
    deals: list[Deal],
    settings: dict[str, Any],
    resume: bool,
    overwrite: bool,
) -> Iterator[list[Any]]:
    """What `evaluate` resumes from, for each agent. The caller saves the reports before leaving."""
    if not out:
        yield [None] * len(agents)
        return
    path = out[0].with_name(f"{out[0].name}.journal")
    if path.exists() and overwrite:
        with exclusively(path):
            path.unlink()
    if path.exists() and not resume:
        raise EasthavenError(
            f"{path} holds the games of an unfinished evaluation; pass --resume or --overwrite"
        )
    if resume and not path.exists() and (saved := [file for file in out if file.exists()]):
        reports, *_ = (_whole_reports(file, agents, deals, settings) for file in saved)
        note = (
            f"note: {saved[0]} is complete, so no game is played. It records no seed or weights; "
            "if those have changed, pass --overwrite instead"
        )
        print(printable(note), file=sys.stderr)
        yield reports
        return
    players = {"agents": agents, "seed": seed, "weights": [_digest(agent) for agent in agents]}
    with journals(path, players, deals, settings) as kept:
        try:
            yield kept
        except BaseException:
            if games := sum(len(journal.rows) for journal in kept):
                note = f"note: {games:,} finished games are in {path}; add --resume to go on"
                print(printable(note), file=sys.stderr)
            raise
    path.unlink()
