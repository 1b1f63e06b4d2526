"""95% intervals and the exact paired test."""

import math

from easthaven_env._util.checks import whole_number

__all__ = ["mcnemar", "paired_interval", "wilson"]

Z = 1.959963984540054
_MAX_GAMES = 2**53


def _counts(*counts: int) -> list[int]:
    """As Python integers, since products of NumPy's overflow."""
    return [whole_number("a count of games", count, 0, _MAX_GAMES) for count in counts]


def wilson(wins: int, games: int) -> tuple[float, float]:
    """Wilson's 95% score interval for a win rate.

    Args:
        wins: From 0 to `games`.
        games: At least 1.

    Returns:
        The low and high ends, from 0 to 1.
    """
    games = whole_number("games", games, 1, _MAX_GAMES)
    wins = whole_number("wins", wins, 0, games)
    centre = (wins + Z * Z / 2) / (games + Z * Z)
    half = Z * math.sqrt(wins * (games - wins) / games + Z * Z / 4) / (games + Z * Z)
    return (0.0 if wins == 0 else centre - half), (1.0 if wins == games else centre + half)


def paired_interval(both: int, first: int, second: int, neither: int) -> tuple[float, float]:
    """Newcombe's 95% score interval (1998, method 10) for a difference of paired win rates.

    Args:
        both: Deals that both policies won.
        first: Deals that only the first won.
        second: Deals that only the second won.
        neither: Deals that neither won.

    Returns:
        The low and high ends of the first's rate less the second's.
    """
    both, first, second, neither = _counts(both, first, second, neither)
    games = whole_number("games", both + first + second + neither, 1, _MAX_GAMES)
    a, b = (both + first) / games, (both + second) / games
    (a_low, a_high), (b_low, b_high) = wilson(both + first, games), wilson(both + second, games)
    margins = (both + first) * (second + neither) * (both + second) * (first + neither)
    cross: float = both * neither - first * second
    if cross > 0:
        cross = max(cross - games / 2, 0)
    correlation = cross / math.sqrt(margins) if margins else 0.0

    def reach(x: float, y: float) -> float:
        return math.sqrt(max(x * x - 2 * correlation * x * y + y * y, 0))

    return a - b - reach(a - a_low, b_high - b), a - b + reach(a_high - a, b - b_low)


def mcnemar(first: int, second: int) -> float:
    """McNemar's exact test of whether two policies win equally often.

    Args:
        first: Deals that only the first won.
        second: Deals that only the second won.

    Returns:
        The two-sided p-value.
    """
    first, second = _counts(first, second)
    n = first + second
    whole = math.lgamma(n + 1) - n * math.log(2)
    tail = math.fsum(
        math.exp(whole - math.lgamma(k + 1) - math.lgamma(n - k + 1))
        for k in range(min(first, second) + 1)
    )
    return min(1.0, 2 * tail)
