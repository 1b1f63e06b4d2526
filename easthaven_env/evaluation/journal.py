"""Finished games that are kept while an evaluation goes on, and who may go on from them."""

import hashlib
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from easthaven_env._util.checks import brief
from easthaven_env._util.files import PathLike, checked
from easthaven_env._util.log import Log, appending, check_same
from easthaven_env.errors import EasthavenError
from easthaven_env.evaluation.report import Report, Row, row_data
from easthaven_env.evaluation.report_files import read_rows
from easthaven_env.game.deals import Deal
from easthaven_env.game.rules import Rules
from easthaven_env.game.typed_text import located

FORMAT, VERSION = "easthaven-journal", 2
_WAY_ON = "so it cannot be resumed; start afresh, in another file or with --overwrite"
_REPLAYED, _REPLAYED_IN_DOUBT = 16, 64

Data = dict[str, Any]
Usage = dict[str, dict[str, int]]


@dataclass
class Kept:
    """One policy's finished games, and the log that more are added to, if any."""

    made_by: Data | None = None
    """The identity of the policy that played them. Earlier releases stored none."""
    source: object = None
    rows: list[Row] = field(default_factory=list)
    seconds: float = 0.0
    log: Log | None = None
    agent: int = 0
    earlier_usage: Usage = field(default_factory=dict)
    usage: Usage = field(default_factory=dict)
    _unlogged: Data = field(default_factory=dict)

    def add(self, rows: Sequence[Row], seconds: float, usage: Usage | None = None) -> None:
        """`usage` is all of this run's so far."""
        for name, counts in (usage or {}).items():
            total = Counter(self.earlier_usage.get(name))
            total.update(counts)
            self.usage[name] = dict(total)
        if self.log and (rows or (usage and self.rows)):
            entry = {"agent": self.agent, "seconds": seconds, "rows": [*map(row_data, rows)]}
            self.log.add(entry | ({"usage": self.usage} if usage else {}) | self._unlogged)
            self._unlogged = {}
        self.rows += rows
        self.seconds += seconds

    def check_player(self, name: str, now: Data, play: Callable[[list[Deal]], set[Row]]) -> None:
        """Refuse a policy that is not shown to be the one that played these games."""
        self._unlogged = {"made_by": now}  # With its games, since until then it may change freely.
        before, is_users = self.made_by or {}, "code" in now
        if not self.rows or (now == before and not is_users):
            return
        # Another release may play the same, and a user's settings include whatever it remembers.
        unsure = {"version", "settings"} if is_users else {"version"}
        sure = {key: value for key, value in now.items() if key not in unsure}
        check_same(f"{name}'s part of {self.source}", before or sure, sure, _WAY_ON)
        # A user's policy may read what no digest covers, such as a file or a server.
        count = _REPLAYED if now == before else _REPLAYED_IN_DOUBT
        sample = self.rows[:: -(-len(self.rows) // count)]
        deals = [Deal.of(row.deal) for row in sample]
        again = play(deals)
        if again == set(sample):
            return
        # One that draws its moves at random agrees with no replay, not even with its own.
        is_the_same_sampler = now == before and play(deals) != again
        if not is_the_same_sampler:
            other = next(row for row in sample if row not in again)
            raise EasthavenError(
                f"{name} does not play {Deal.of(other.deal)} as {self.source} has it, {_WAY_ON}"
            )


@dataclass
class _Entry:
    agent: int
    seconds: float
    rows: list[Data]
    made_by: Data | None = None
    usage: Usage = field(default_factory=dict)


@contextmanager
def kept_games(
    resume: Any, players: Collection[str], deals: Sequence[Deal], settings: Data
) -> Iterator[list[Kept]]:
    """Each player's games in `resume`: None, a report for each, or the path of a journal."""
    if resume is None:
        yield [Kept() for _ in players]
    elif isinstance(resume, list) and all(isinstance(report, Report) for report in resume):
        _check_count("the report", [report.name for report in resume], players)
        yield [_from_report(report, deals, settings) for report in resume]
    else:
        digest = hashlib.sha256("\n".join(sorted(str(d.name) for d in deals)).encode()).hexdigest()
        plan = settings | {"deals": f"{len(deals)}, hash {digest[:16]}"}
        header = {"format": FORMAT, "version": VERSION, "agents": [*players]}
        with appending(resume, header | plan) as log:
            if log.header["version"] == 1:  # It hashed the deals as they were spelt.
                del plan["deals"]
            _check_count(resume, checked(log.header.get("agents"), list[str], resume), players)
            check_same(resume, log.header, plan, _WAY_ON)
            yield _from_log(log, resume, len(players), deals, settings)


def _check_count(source: object, found: list[str], players: Collection[str]) -> None:
    """A name is only a label: what an agent is, its identity says."""
    if len(found) != len(players):
        raise EasthavenError(f"{source} has other agents, {brief(found)}, {_WAY_ON}")


def _check_deals(kept: Kept, deals: Sequence[Deal]) -> Kept:
    if others := {Deal.of(row.deal) for row in kept.rows} - set(deals):
        raise EasthavenError(f"{kept.source} has other deals, such as {others.pop()}, {_WAY_ON}")
    return kept


def _from_report(report: Report, deals: Sequence[Deal], settings: Data) -> Kept:
    found = settings | vars(report) | {"rules": report.rules.name}
    check_same(source := f"the report {brief(report.name)}", found, settings, _WAY_ON)
    kept = Kept(report.made_by, source, [*report.rows], report.seconds, earlier_usage=report.usage)
    return _check_deals(kept, deals)


def _from_log(
    log: Log, path: PathLike, count: int, deals: Sequence[Deal], settings: Data
) -> list[Kept]:
    entries = [checked(entry, _Entry, f"{path}, line {n},") for n, entry in log.entries.items()]
    if not all(0 <= entry.agent < count for entry in entries):
        raise EasthavenError(f"{path} is damaged: its agents do not match its games")
    kept = []
    for agent in range(count):
        own = [entry for entry in entries if entry.agent == agent]
        with located(f"{path} is damaged"):
            stored = [row for entry in own for row in entry.rows]
            rows = read_rows(stored, Rules.of(settings["rules"]), settings["max_episode_steps"])
        made_by = next((entry.made_by for entry in reversed(own) if entry.made_by), None)
        seconds, usage = sum(entry.seconds for entry in own), own[-1].usage if own else {}
        kept.append(_check_deals(Kept(made_by, path, [*rows], seconds, log, agent, usage), deals))
    return kept
