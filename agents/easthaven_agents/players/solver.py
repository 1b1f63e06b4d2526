"""`solver`: plays open games by the solver's line."""

from collections.abc import Sequence

from easthaven_agents.players.following import LineFollower
from easthaven_env.game.position import Tables
from easthaven_env.solver.solving import Limits, search

POSITIONS = 1_000_000


class SolverAgent(LineFollower):
    name = "solver"

    def find_line(self, table: Tables, effort: float) -> tuple[Sequence[int], bool]:
        verdict, actions, _ = search(table, Limits(nodes=round(POSITIONS * effort)))
        return actions, verdict == "unwinnable"
