"""Reports, reviews and verdicts as tables, for the terminal and for the docs."""

import statistics
from collections import Counter
from collections.abc import Sequence
from typing import Any

from easthaven_agents.tables import Table, duration, p_value, points, rate
from easthaven_env.evaluation.intervals import wilson
from easthaven_env.game.deals import describe_deals
from easthaven_env.solver.solving import VERDICTS, Solution

Entries = Sequence[dict[str, Any]]
"""Summaries of reports, or of their comparisons, as `--json` prints them."""


def played(entry: dict[str, Any]) -> str:
    """The deals and the task of a report's summary."""
    level = entry.get("level", 5)
    return (
        f"deals {entry['deals']} ({entry['games']:,}), "
        f"{f'level {level}' if level else 'several levels'}, {entry['rules']} rules"
        + ", cards revealed" * entry["reveal"]
        + ", repeats allowed" * entry["allow_repeats"]
    )


def _table(title: str, columns: dict[str, list[str]]) -> Table:
    """Columns that hold nothing are left out."""
    kept = {name: cells for name, cells in columns.items() if set(cells) - {"", "-"}}
    return Table(title, list(kept), [*map(list, zip(*kept.values(), strict=True))])


def results_table(entries: Entries) -> Table:
    """Agents on the same games."""
    columns = {
        "Agent": [e["name"] for e in entries],
        "Wins (95% interval)": [rate(e) for e in entries],
        "Of winnable deals": [rate(e["among_winnable"]) for e in entries],
        "Cards home": [f"{e['foundation_cards']:.1f}" for e in entries],
        "Steps": [f"{e['steps']:.0f}" for e in entries],
    }
    for name, key in ("Truncated", "truncations"), ("Illegal", "illegal_moves"):
        if any(e[key] for e in entries):
            columns[name] = [f"{e[key]:,}" for e in entries]
    columns["CPU/game"] = [duration(e["seconds"] / e["games"]) for e in entries]
    return _table(f"Played: {played(entries[0])}", columns)


def token_tables(entries: Entries, games: str) -> list[Table]:
    """What any chat agents used, and why their replies were refused."""
    header = "Agent", "Requests", "Prompt tokens", "Reply tokens", "Finish reasons"
    chats = [entry for entry in entries if "refused_share" in entry]
    rows = [
        [
            entry["name"],
            *(f"{count:,}" for count in entry["tokens"].values()),
            ", ".join(f"{reason} {count:,}" for reason, count in entry["finishes"].items()),
        ]
        for entry in chats
    ]
    read = {
        "Agent": [entry["name"] for entry in chats],
        "Refused": [f"{entry['refused_share']:.1%}" for entry in chats],
    }
    for outcome in sorted({outcome for entry in chats for outcome in entry["replies"]}):
        read[outcome.capitalize()] = [f"{e['replies'].get(outcome, 0):,}" for e in chats]
    used = Table(f"Used: {games}", header, rows)
    return [used, _table(f"Replies: {games}", read)] if chats else []


def comparison_table(pairs: Entries, adjusted: Entries = (), games: str = "") -> Table:
    """Differences on the same games, beside any that are adjusted for luck."""
    columns = {
        "Agents": [f"{pair['first']} vs {pair['second']}" for pair in pairs],
        "Points ahead (95% interval)": [points(pair) for pair in pairs],
        "Won by one only": [f"{pair['only_first']} : {pair['only_second']}" for pair in pairs],
        "Exact p": [p_value(pair) for pair in pairs],
        "Adjusted (95% interval)": [points(pair) for pair in adjusted],
        "Adjusted p": [p_value(pair) for pair in adjusted],
    }
    if adjusted:  # There is no room for it.
        del columns["Won by one only"]
    return _table(f"Single policies, paired on {games}", columns)


def adjusted_table(entries: Entries) -> Table:
    """Plain and adjusted rates, from summaries that hold a review's under `adjusted`."""
    columns = {
        "Agent": [e["name"] for e in entries],
        "Wins (95% interval)": [rate(e) for e in entries],
        "Adjusted (95% interval)": [rate(e["adjusted"]) for e in entries],
        "Variance divided by": [f"{e['adjusted']['variance_ratio']:.1f}" for e in entries],
        "Review's CPU a game": [duration(e["adjusted"]["seconds"] / e["games"]) for e in entries],
    }
    return _table(f"With luck taken out: {played(entries[0])}", columns)


def points_lost_table(entry: dict[str, Any]) -> Table:
    """Kinds of decision by the stock deals left, with totals."""
    lost = entry["points_lost"]
    first, *stages = map(str, next(iter(lost.values())))
    figures = {kind.capitalize(): list(row.values()) for kind, row in lost.items()}
    figures["All"] = [sum(column) for column in zip(*figures.values(), strict=True)]
    rows = [[kind, *(f"{x:z.1f}" for x in (*row, sum(row)))] for kind, row in figures.items()]
    title = f"Points of win rate that {entry['name']} gave away (estimates): {played(entry)}"
    return Table(title, ["Decision", f"{first} stock deals left", *stages, "All"], rows)


def turns_table(title: str, turns: Entries) -> Table:
    """One game, move by move. Luck and cost are in points, and blank where they round to 0."""

    def signed(share: float) -> str:
        return f"{100 * share:+.1f}" if abs(share) >= 0.0005 else ""

    columns = {
        "Move": [f"{number:>3} {turn['move']}" for number, turn in enumerate(turns)],
        "Chance": [f"{turn['chance']:.1%}" for turn in turns],
        "Luck": [signed(turn["luck"]) for turn in turns],
        "Mistake": [signed(-turn["cost"]) for turn in turns],
    }
    return _table(title, columns)


def winnability(solutions: Sequence[Solution]) -> dict[str, Any]:
    """The counts of verdicts, and the winnable share with the unknown deals counted each way."""
    counts, games = Counter(s.verdict for s in solutions), len(solutions)
    lines = [len(s.moves) for s in solutions if s.verdict == "winnable"]

    def share(wins: int) -> dict[str, Any]:
        return {"win_rate": wins / games, "interval": wilson(wins, games)}

    return {
        "deals": describe_deals([s.deal for s in solutions]),
        "rules": solutions[0].rules.name,
        "games": games,
        **{verdict: counts[verdict] for verdict in VERDICTS},
        "unknown_as_lost": share(counts["winnable"]),
        "unknown_as_won": share(counts["winnable"] + counts["unknown"]),
        "median_seconds": statistics.median(s.seconds for s in solutions),
        "mean_seconds": statistics.fmean(s.seconds for s in solutions),
        "median_moves": statistics.median(lines) if lines else None,
        "most_moves": max(lines, default=None),
    }


def winnability_table(summary: dict[str, Any]) -> Table:
    """What `winnability` returned."""
    columns = {verdict.capitalize(): [f"{summary[verdict]:,}"] for verdict in VERDICTS} | {
        "Share, unknown as lost (95%)": [rate(summary["unknown_as_lost"])],
        "Unknown as won": [rate(summary["unknown_as_won"])],
        "Median time": [duration(summary["median_seconds"])],
    }
    title = f"With all cards known: deals {summary['deals']}, {summary['rules']} rules"
    return _table(title, columns)
