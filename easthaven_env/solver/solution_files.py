"""Solutions on disk: a header line, then a JSON line a deal, added as each is found."""

import json
import os
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from easthaven_env._plumbing.checks import one_of, whole_number
from easthaven_env._plumbing.files import (
    PathLike,
    check_format,
    exclusively,
    read_bytes,
    write_atomically,
)
from easthaven_env.errors import EasthavenError
from easthaven_env.game.deals import DealsLike, distinct_deals, parse_deal
from easthaven_env.game.notation import MOVE_NAMES, text_to_action
from easthaven_env.game.rules import Rules, RulesLike
from easthaven_env.solver.solving import VERDICTS, Limits, Solution, solve_many

FORMAT, VERSION = "easthaven-solutions", 1
_MAX_BYTES = 2**30


def solution_data(solution: Solution) -> dict[str, Any]:
    return {
        "deal": solution.deal,
        "verdict": solution.verdict,
        "nodes": solution.nodes,
        "seconds": round(solution.seconds, 5),
        "moves": " ".join(solution.moves),
    }


def _parse(line: bytes, rules: Rules) -> Solution:
    data = json.loads(line)
    return Solution(
        parse_deal(data["deal"]),
        rules,
        one_of("verdict", data["verdict"], VERDICTS),
        [MOVE_NAMES[text_to_action(move)] for move in data["moves"].split()],
        whole_number("nodes", data["nodes"], 0, 2**63),
        float(data["seconds"]),
    )


def _read(path: PathLike) -> tuple[dict[str, Any], list[Solution], int]:
    """The header, the solutions, and the bytes they take. A kill may leave part of a line more."""
    *lines, _ = read_bytes(path, _MAX_BYTES).split(b"\n")
    try:
        header = json.loads(lines[0])
    except (IndexError, ValueError, RecursionError):
        header = None
    rules = Rules.of(check_format(header, FORMAT, VERSION, path).get("rules", ""))
    solutions = []
    for number, line in enumerate(lines[1:], 2):
        try:
            solutions.append(_parse(line, rules))
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
            raise EasthavenError(f"{path}, line {number}, is damaged: {error}") from error
    return header, solutions, sum(len(line) + 1 for line in lines)


def load_solutions(path: PathLike) -> list[Solution]:
    return _read(path)[1]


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
    """Solve the deals that the file does not hold yet, and return all of them in order."""
    names = distinct_deals(deals)
    header = {"format": FORMAT, "version": VERSION, "rules": Rules.of(rules).name} | asdict(limits)
    if not Path(path).exists():
        write_atomically(path, json.dumps(header) + "\n")
    with exclusively(path), Path(path).open("ab") as file:
        found, solutions, length = _read(path)
        if changed := [key for key, value in header.items() if found.get(key) != value]:
            differences = (f"{key} {found.get(key)}, not {header[key]}" for key in changed)
            raise EasthavenError(
                f"{path} was made with {', and '.join(differences)}; "
                "use the same settings or another file"
            )
        file.truncate(length)
        solved = {solution.deal: solution for solution in solutions}
        left = [name for name in names if name not in solved]
        progress(len(names) - len(left))
        fresh = solve_many(left, rules, **asdict(limits), jobs=jobs, ray=ray) if left else ()
        for solution in fresh:
            file.write(json.dumps(solution_data(solution)).encode() + b"\n")
            file.flush()
            solved[solution.deal] = solution
            progress(1)
        os.fsync(file.fileno())
    return [solved[name] for name in names]
