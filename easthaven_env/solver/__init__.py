"""Decide whether a deal can be won with all cards known. See docs/solver.md.

The search is best-first, with one queue for each number of stock deals left, served in turn. A
position goes first if it puts some card on something new for its cost: without that, the search
stalls in rearrangements of one good position. Order never affects a verdict. A position's key is a
sum of products of random numbers, a little weaker than 64 random bits. Counting it as 60, the odds
of any collision among n positions are n² / 2⁶¹.
"""

from easthaven_env.solver.solution_files import load_solutions, solve_to_file
from easthaven_env.solver.solving import Limits, Solution, solve, solve_many
from easthaven_env.solver.values import action_values

__all__ = [
    "Limits",
    "Solution",
    "action_values",
    "load_solutions",
    "solve",
    "solve_many",
    "solve_to_file",
]
