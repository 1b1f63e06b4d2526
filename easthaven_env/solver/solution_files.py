"""Solutions on disk: a header line, then a JSON line a deal, added as each is found."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, BinaryIO

from easthaven_env._util.checks import brief, one_of, real_number, whole_number
from easthaven_env._util.files import (
    MAX_RESULT_BYTES,
    PathLike,
    as_path,
    check_format,
    check_writable,
    exclusively,
    read_bytes,
    read_start,
    refuse_stored,
    write_atomically,
    writing,
)
from easthaven_env._util.workers import check_jobs
from easthaven_env.errors import EasthavenError
from easthaven_env.game.deals import Deal, DealsLike, distinct_deals, parse_deal
from easthaven_env.game.replay import BadLineError, deal_label, replay_lines
from easthaven_env.game.rules import Rules, RulesLike
from easthaven_env.game.typed_text import located
from easthaven_env.solver.solving import VERDICTS, Limits, Solution, solve_many

FORMAT, VERSION = "easthaven-solutions", 1


def solution_data(solution: Solution) -> dict[str, Any]:
    return {
        "deal": solution.deal,
        "verdict": solution.verdict,
        "nodes": solution.nodes,
        "seconds": round(solution.seconds, 5),
        "moves": " ".join(solution.moves),
    }


def _json(line: bytes) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(line)
    return None


def _parse(data: Any, rules: Rules) -> tuple[Solution, str]:
    """A solution without its moves, which are still to be checked."""
    if not isinstance(data, dict):
        raise EasthavenError("it is not a JSON object")
    if lacking := {"deal", "verdict", "nodes", "seconds", "moves"} - data.keys():
        raise EasthavenError(f"it lacks {', '.join(sorted(lacking))}")
    verdict, moves = one_of("verdict", data["verdict"], VERDICTS), data["moves"]
    if not isinstance(moves, str) or (moves and verdict != "winnable"):
        raise EasthavenError(f"the moves of a deal that is {verdict} cannot be {brief(moves)}")
    nodes = whole_number("nodes", data["nodes"], 0, 2**63)
    seconds = real_number("seconds", data["seconds"], 0, 1e12)
    return Solution(parse_deal(data["deal"]), rules, verdict, [], nodes, seconds), moves


def _check_lines(path: PathLike, lines: list[bytes], rules: Rules) -> list[Solution]:
    solutions: dict[Deal, Solution] = {}
    wins: list[tuple[int, Deal, str]] = []
    number = 0
    try:
        for number, line in enumerate(lines[1:], 2):
            if not line.strip():
                continue
            solution, moves = _parse(_json(line), rules)
            if solutions.setdefault(solution.deal, solution).verdict != solution.verdict:
                raise EasthavenError(f"{deal_label(solution.deal)} has another verdict above")
            if solution.verdict == "winnable":
                wins.append((number, solution.deal, moves))
        games = replay_lines([win[1] for win in wins], rules, [win[2] for win in wins])
        for (number, deal, _), game in zip(wins, games, strict=True):  # noqa: B007
            if game.foundation_cards < 52:
                raise EasthavenError(f"its moves do not win {deal_label(deal)}")
            solutions[deal] = replace(solutions[deal], moves=list(game.moves))
    except EasthavenError as error:
        number = wins[error.index][0] if isinstance(error, BadLineError) else number
        raise EasthavenError(f"{path}, line {number}, is damaged: {error}") from error
    return list(solutions.values())


def _read(path: PathLike) -> tuple[dict[str, Any], list[Solution], int]:
    """The header, the solutions, and the bytes up to the end of the last whole line's text."""
    refuse_stored(path, FORMAT)
    if (start := read_start(path, 4096)) is not None:  # Before reading what may be huge.
        if b"\0" in start[:4]:
            raise EasthavenError(f"{path} is not in the {FORMAT} format, which is UTF-8 text")
        check_format(_json(start.partition(b"\n")[0]), FORMAT, VERSION, path)
    lines = read_bytes(path, MAX_RESULT_BYTES).split(b"\n")
    if len(lines) > 1 and _json(lines[-1]) is None:  # Nothing, or the part that a kill left.
        lines.pop()
    header = check_format(_json(lines[0]), FORMAT, VERSION, path)
    with located(f"{path}, line 1, is damaged"):
        rules = Rules.of(header.get("rules", ""))
    return header, _check_lines(path, lines, rules), sum(len(line) + 1 for line in lines) - 1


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
    return _read(path)[1]


@contextmanager
def _holding(path: Path, header: dict[str, Any]) -> Iterator[BinaryIO]:
    """Lock and open the file. A new one goes again if the work stops before its first result."""
    text = (json.dumps(header) + "\n").encode()
    is_new = not path.exists()
    if is_new or not path.stat().st_size:
        write_atomically(path, text)
    with exclusively(path):
        with writing(path):
            file = path.open("ab")
        try:
            yield file
        finally:
            with suppress(OSError):  # Only a write that has failed already is left to flush.
                file.close()
            if is_new and path.is_file() and path.stat().st_size == len(text):
                path.unlink()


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
    names = distinct_deals(deals)
    if not isinstance(limits, Limits):
        raise EasthavenError(f"limits must be a Limits, not {brief(limits)}")
    header = {"format": FORMAT, "version": VERSION, "rules": Rules.of(rules).name} | asdict(limits)
    check_jobs(jobs, ray)
    if not os.path.isfile(as_path(path)):
        check_writable(path)
    with _holding(Path(path), header) as file:
        found, solutions, length = _read(path)
        if changed := [key for key, value in header.items() if found.get(key) != value]:
            differences = (
                f"{key} {str(found.get(key))[:60]}, not {header[key]}" for key in changed
            )
            raise EasthavenError(
                f"{path} was made with {', and '.join(differences)}; "
                "use the same settings or another file"
            )
        solved = {solution.deal: solution for solution in solutions}
        left = [name for name in names if name not in solved]
        progress(len(names) - len(left))
        fresh = solve_many(left, rules, **asdict(limits), jobs=jobs, ray=ray) if left else ()
        for count, solution in enumerate(fresh):
            with writing(path):
                if count == 0:  # Only now, so that a refusal changes nothing.
                    file.truncate(length)
                    file.write(b"\n")
                file.write(json.dumps(solution_data(solution)).encode() + b"\n")
                file.flush()
            solved[solution.deal] = solution
            progress(1)
        os.fsync(file.fileno())
    return [solved[name] for name in names]
