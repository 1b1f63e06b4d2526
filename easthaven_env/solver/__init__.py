"""Decide whether a deal can be won with all cards known. See docs/solver.md."""

from easthaven_env.solver.solution_files import load_solutions, solve_to_file
from easthaven_env.solver.solving import Limits, Solution, solve, solve_many

__all__ = ["Limits", "Solution", "load_solutions", "solve", "solve_many", "solve_to_file"]
