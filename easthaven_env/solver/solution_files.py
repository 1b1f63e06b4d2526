"""Solutions on disk: a header line, then a JSON line a deal, added as each is found."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from itertools import repeat
from typing import Any

from easthaven_env._util.checks import brief, one_of, real_number
from easthaven_env._util.files import PathLike, checked
from easthaven_env._util.log import Log, appending, check_same
from easthaven_env._util.workers import check_jobs
from easthaven_env.errors import EasthavenError
from easthaven_env.game.deals import Deal, DealsLike, Name, deal_set
from easthaven_env.game.replay import BadLineError, replay_lines
from easthaven_env.game.rules import Rules, RulesLike
from easthaven_env.game.typed_text import located
from easthaven_env.solver.solving import VERDICTS, Limits, Solution, solve_many

FORMAT, VERSION = "easthaven-solutions", 1


@dataclass
class _Entry:
    deal: Name
    verdict: str
    nodes: int
    seconds: float
    moves: str


def solution_data(solution: Solution) -> dict[str, Any]:
    return {
        "deal": solution.deal,
        "verdict": solution.verdict,
        "nodes": solution.nodes,
        "seconds": round(solution.seconds, 5),
        "moves": " ".join(solution.moves),
    }


def _solutions(log: Log) -> dict[Deal, Solution]:
    with located(f"{log.path}, line 1, is damaged"):
        rules = Rules.of(log.header.get("rules", ""))
    places = [f"{log.path}, line {number}," for number in log.entries]
    entries = [*map(checked, log.entries.values(), repeat(_Entry), places)]
    try:
        games = replay_lines([e.deal for e in entries], rules, [e.moves for e in entries])
    except BadLineError as error:
        raise EasthavenError(f"{places[error.index]} is damaged: {error}") from error
    solutions: dict[Deal, Solution] = {}
    for place, entry, game in zip(places, entries, games, strict=True):
        with located(f"{place} is damaged"):
            deal, verdict = Deal.of(entry.deal), one_of("verdict", entry.verdict, VERDICTS)
            if verdict == "winnable" and game.foundation_cards < 52:
                raise EasthavenError(f"its moves do not win {deal}")
            if verdict != "winnable" and game.moves:
                raise EasthavenError(f"a deal that is {verdict} cannot have moves")
            seconds = real_number("seconds", entry.seconds, 0, 1e300)
            found = Solution(deal.name, rules, verdict, [*game.moves], entry.nodes, seconds)
            if solutions.setdefault(deal, found).verdict != verdict:
                raise EasthavenError(f"{deal} has another verdict above")
    return solutions


def load_solutions(path: PathLike) -> list[Solution]:
    """Read what `solve_to_file` or `easthaven solve --out` wrote, replaying every winning line.

    Args:
        path: The file. An unfinished last line, as a killed run leaves, is ignored.

    Returns:
        A `Solution` for each deal, in the file's order.

    Raises:
        EasthavenError: The file is unreadable, damaged or from a later release, or a `winnable`
            deal's moves do not win. The message names the line.
    """
    return list(_solutions(Log(path, FORMAT, VERSION)).values())


def solve_to_file(
    path: PathLike,
    deals: DealsLike,
    rules: RulesLike,
    limits: Limits,
    *,
    jobs: int = 1,
    ray: str | None = None,
    progress: Callable[[int], object] = lambda _: None,
) -> list[Solution]:
    """Solve the deals that a file does not hold yet, adding each to it as it is found.

    Args:
        path: A JSON Lines file, new or made with the same rules and limits.
        deals: A set such as `"0-999"`, or a list of deals, none of them twice.
        rules: A preset's name or a `Rules`.
        limits: The limits for each deal.
        jobs: Worker processes on this machine.
        ray: The address of a Ray cluster to use instead: `HOST:PORT` or `auto`.
        progress: Called with the number of deals just done.

    Returns:
        A `Solution` for each of the deals, old or new, in the order given.

    Raises:
        EasthavenError: An argument is unusable, or the file is damaged, in use, or was made with
            other settings. It is then left as it was.
    """
    listed = deal_set(deals)
    if not isinstance(limits, Limits):
        raise EasthavenError(f"limits must be a Limits, not {brief(limits)}")
    header = {"format": FORMAT, "version": VERSION, "rules": Rules.of(rules).name} | asdict(limits)
    check_jobs(jobs, ray)
    with appending(path, header) as log:
        check_same(path, log.header, header, "use the same settings or another file")
        solved = _solutions(log)
        left = [deal for deal in listed if deal not in solved]
        progress(len(listed) - len(left))
        for found in solve_many(left, rules, **asdict(limits), jobs=jobs, ray=ray) if left else ():
            log.add(solution_data(found))
            solved[Deal.of(found.deal)] = found
            progress(1)
    return [solved[deal] for deal in listed]
