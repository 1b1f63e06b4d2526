"""A comparison of methods as the cells of tables, for the terminal and for the docs."""

from collections.abc import Sequence

from easthaven_agents.methods.results import Difference, MethodResult, verdict
from easthaven_experiments.formatting import Table, p_value, points, rate


def seeds_table(methods: Sequence[MethodResult], games: int) -> Table:
    header = ["Seed", "Wins (95% interval over deals)", "Foundation cards", "Truncated"]
    return header, [
        [s.name, rate(vars(s)), f"{s.foundation_cards:.1f}", f"{s.truncations / games:.1%}"]
        for method in methods
        for s in method.seeds
    ]


def methods_table(methods: Sequence[MethodResult], games: int) -> Table:
    header = ["Method", "Seeds", "Mean wins (95% interval)", "Lowest to highest", "Truncated"]
    rows = []
    for m in methods:
        rates = [100 * seed.win_rate for seed in m.seeds]
        cut = sum(seed.truncations for seed in m.seeds) / games / len(rates)
        spread = f"{min(rates):.1f}-{max(rates):.1f}"
        rows.append([m.name, str(len(rates)), rate(vars(m)), spread, f"{cut:.1%}"])
    return header, rows


def differences_table(differences: Sequence[Difference]) -> Table:
    header = ["Methods", "Points ahead (95% interval)", "p", "Verdict"]
    return header, [
        [f"{d.first} vs {d.second}", points(vars(d)), p_value(vars(d)), verdict(d)]
        for d in differences
    ]
