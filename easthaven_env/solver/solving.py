"""Run the search within its limits, and check what it finds."""

import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from functools import cache, partial

import numpy as np
from numpy.typing import NDArray

from easthaven_env._util.checks import real_number, whole_number
from easthaven_env._util.workers import run_tasks
from easthaven_env.engine.pruning import ALL_RULES
from easthaven_env.game.deals import Deal, DealLike, DealsLike, Name, deal_set
from easthaven_env.game.game import Game
from easthaven_env.game.position import Tables
from easthaven_env.game.rules import Rules, RulesLike
from easthaven_env.solver import search as k

VERDICTS = ("winnable", "unwinnable", "unknown")
DEFAULT_SECONDS = 10.0
DEFAULT_MEMORY = 10**9
_FIRST_NODES = 2**14
_SLICE = 20_000  # Positions searched between looks at the clock and at Ctrl-C.

Keys = NDArray[np.uint64]
"""A hash set of positions, as the kernels keep one."""
_NO_KEYS: Keys = np.zeros(1, np.uint64)


@dataclass(frozen=True)
class Limits:
    """When to give up on a deal. Reaching any of these gives `unknown`.

    Attributes:
        seconds: Time on the clock. 10 if neither it nor `nodes` is given.
        nodes: Positions seen. Unlike `seconds`, it gives the same result on every machine.
        memory: Bytes.

    Raises:
        EasthavenError: A limit is not a positive, finite number.
    """

    seconds: float | None = None
    nodes: int | None = None
    memory: int = DEFAULT_MEMORY

    def __post_init__(self) -> None:
        if self.seconds is not None or self.nodes is None:
            seconds = DEFAULT_SECONDS if self.seconds is None else self.seconds
            object.__setattr__(self, "seconds", real_number("seconds", seconds, 1e-12, 1e9))
        if self.nodes is not None:
            object.__setattr__(self, "nodes", whole_number("nodes", self.nodes, 1, 2**62))
        object.__setattr__(
            self, "memory", whole_number("memory in bytes", self.memory, 10**6, 2**50)
        )


@dataclass(frozen=True)
class Solution:
    """What the solver found for one deal.

    Attributes:
        deal: A number, a name such as `pysol:7`, or a position on one line.
        rules: The rules searched under.
        verdict: `winnable`, `unwinnable` or `unknown`.
        moves: A winning line, replayed through the engine; empty under the other verdicts.
        nodes: Positions seen.
        seconds: Time on the clock.
    """

    deal: Name
    rules: Rules
    verdict: str
    moves: list[str]
    nodes: int
    seconds: float


def _more_nodes(nodes: Tables, count: int) -> Tables:
    """Move the nodes to as large a block as can be had. Its pages are committed only once used."""
    while count > len(nodes):
        try:
            larger = np.empty(min(count, 2**31 - 1), k.NODE)
        except MemoryError:
            count //= 2
        else:
            larger.view(np.uint8)[: nodes.nbytes] = nodes.view(np.uint8)
            return larger
    raise MemoryError


def _more_slots(seen: Keys, most: int) -> Keys:
    if len(seen) == most:
        raise MemoryError
    larger = np.zeros(2 * len(seen), np.uint64)
    k.rehash(seen, larger)
    return larger


class Search:
    """The limits of a search and its memory, which the next search uses again."""

    def __init__(self, limits: Limits, pruning: int = ALL_RULES) -> None:
        self.limits, self.pruning = limits, pruning
        room = limits.memory - k.SEARCH.itemsize
        # A slot is 8 bytes, and the old set lives on while the new one, twice its size, is filled.
        self._most_slots = 1 << ((room * 9 // 20 // 12).bit_length() - 1)
        self._most_stored = (room - 12 * self._most_slots) // k.NODE.itemsize
        self.state = np.empty(1, k.SEARCH)
        self.shrink()

    def shrink(self) -> None:
        """Give back the memory that a long search took."""
        # Most deals need little, and a large block costs milliseconds to touch and to free.
        self.nodes = np.empty(min(_FIRST_NODES, self._most_stored), k.NODE)
        self.seen = _NO_KEYS

    def __reduce__(self) -> tuple[type, tuple[Limits, int]]:
        return Search, (self.limits, self.pruning)  # Its memory is scratch space.

    def run(
        self, start: Tables, avoid: Keys = _NO_KEYS, avoided: int = 0, goals: Keys = _NO_KEYS
    ) -> tuple[str, int]:
        """Search from a checked table that is not yet won: the verdict and the nodes seen.

        It enters none of the `avoided` positions in `avoid`, which is a set as `self.seen` is. To
        reach one of `goals` counts as a win.
        """
        deadline = time.perf_counter() + (self.limits.seconds or np.inf)
        count, most = avoided, avoided + (self.limits.nodes or 2**62)
        state = self.state
        state.view(np.uint8).fill(0)
        state["pruning"], state["seen"] = self.pruning, avoided
        self.seen = avoid.copy() if avoided else np.zeros(min(2**14, self._most_slots), np.uint64)
        k.start(state, start, self.nodes, self.seen)
        while count < most and time.perf_counter() < deadline:
            outcome = k.advance(state, self.nodes, self.seen, goals, min(count + _SLICE, most))
            count = int(state["seen"][0])
            if outcome in (k.WON, k.EXHAUSTED):
                return "winnable" if outcome == k.WON else "unwinnable", count - avoided
            try:
                if outcome == k.NO_NODES:
                    self.nodes = _more_nodes(self.nodes, self._most_stored - len(self.nodes))
                elif outcome == k.NO_SLOTS:
                    self.seen = _more_slots(self.seen, self._most_slots)
            except MemoryError:
                break
        return "unknown", count - avoided

    def line(self, start: Tables) -> list[int]:
        """The actions of the win that was just found."""
        state, nodes = self.state, self.nodes
        line = np.empty(k.trace(state, nodes, np.empty(0, np.int64)), np.int64)
        k.trace(state, nodes, line)
        line = line[::-1].copy()
        return line[: k.shorten(state, start, line, np.empty(len(line), np.uint64))].tolist()


def search(start: Tables, limits: Limits, pruning: int = ALL_RULES) -> tuple[str, list[int], int]:
    """Search from a checked table that is not yet won: the verdict, a line and the nodes seen."""
    searcher = Search(limits, pruning)
    verdict, count = searcher.run(start)
    return verdict, searcher.line(start) if verdict == "winnable" else [], count


@cache
def _warm_up() -> None:
    """Compile or load the kernels, so that no deal's time limit pays for it."""
    start, searcher = Game().tables(), Search(Limits(nodes=1))
    searcher.run(start)
    searcher.line(start)
    k.rehash(_NO_KEYS, searcher.seen)


def solve(
    deal: DealLike | Game,
    rules: RulesLike | None = None,
    seconds: float | None = None,
    *,
    nodes: int | None = None,
    memory: int = DEFAULT_MEMORY,
) -> Solution:
    """Say whether a deal can be won with all cards known, and how.

    Args:
        deal: A deal, a layout, a position that names every card, or a `Game` where it stands.
        rules: A preset's name or a `Rules`. By default the game's, or `standard`.
        seconds: A time limit. 10 if neither it nor `nodes` is given.
        nodes: A limit on the positions seen, which gives the same result on every machine.
        memory: A limit in bytes.

    Returns:
        A `Solution`, whose verdict is `unknown` if a limit was reached.

    Raises:
        EasthavenError: An argument is unusable, or the position has unknown cards.

    Examples:
        >>> solve("pysol:56").verdict
        'winnable'
    """
    limits = Limits(seconds, nodes, memory)
    if isinstance(deal, Game):
        rules = deal.rules if rules is None else rules
        deal = deal.position(reveal=True)
    start = Deal.of(deal)
    game = Game(start, "standard" if rules is None else rules, allow_repeats=False)
    _warm_up()
    began = time.perf_counter()
    verdict, line, count = ("winnable", [], 0) if game.won else search(game.tables(), limits)
    for action in line:
        game.play(action)
    if verdict == "winnable" and not game.won:
        raise RuntimeError(f"the solver's line for {start} does not win; please report this")
    return Solution(start.name, game.rules, verdict, game.moves, count, time.perf_counter() - began)


def solve_many(
    deals: DealsLike,
    rules: RulesLike = "standard",
    seconds: float | None = None,
    *,
    nodes: int | None = None,
    memory: int = DEFAULT_MEMORY,
    jobs: int = 1,
    ray: str | None = None,
) -> Iterator[Solution]:
    """Solve a set of deals. The rules and limits are as for `solve`, and apply to each deal.

    Args:
        deals: A set such as `"0-999"`, or a list of deals, none of them twice.
        rules: A preset's name or a `Rules`.
        seconds: A time limit.
        nodes: A limit on the positions seen.
        memory: A limit in bytes, which each task reserves on Ray.
        jobs: Worker processes on this machine.
        ray: The address of a Ray cluster to use instead: `HOST:PORT` or `auto`.

    Returns:
        An iterator of each deal's `Solution` as it is found: in order only with one job.

    Raises:
        EasthavenError: An argument is unusable, or a position has unknown cards.
    """
    limits, listed = Limits(seconds, nodes, memory), deal_set(deals)
    work = partial(solve, rules=Rules.of(rules), **asdict(limits))
    return (solution for _, solution in run_tasks(work, listed, jobs, ray, limits.memory))
