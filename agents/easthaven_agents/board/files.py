"""A run as a file, and a folder of them. The format is in docs/files.md."""

import json
import math
import re
from pathlib import Path
from typing import Any

from easthaven_agents.board.protocol import Point, Run, check_games, deals_of
from easthaven_env import TASKS, EasthavenError
from easthaven_env._util.checks import one_of, real_number, switch, whole_number
from easthaven_env._util.files import check_format, read_json, stored_format, write_atomically

FORMAT, VERSION = "easthaven-scoreboard", 1
SHIPPED = Path(__file__).with_name("results")
MARKS = SHIPPED / "marks.json"
_MAX_BYTES = 2**22


def run_path(folder: Path, learner: str, task: str, seed: int) -> Path:
    """A learner's name is cut down to what every file system takes."""
    return folder / re.sub(r"[^\w-]", "_", learner)[-60:] / f"{task}-seed-{seed}.json"


def _protocol(run: Run) -> dict[str, Any]:
    return {
        "steps": run.steps,
        "games": run.games,
        "rules": "standard",
        "curve_deals": deals_of(run.task, "validation", run.curve_games),
        "score_deals": deals_of(run.task, "benchmark", run.games),
    }


def write_run(folder: Path, run: Run) -> None:
    data = {"format": FORMAT, "version": VERSION, "protocol": _protocol(run)} | vars(run)
    del data["steps"], data["games"]
    data["curve"] = [point._asdict() for point in run.curve]
    lines = (f'"{key}": {json.dumps(value, separators=(",", ":"))}' for key, value in data.items())
    path = run_path(folder, run.learner, run.task, run.seed)
    write_atomically(path, "{\n" + ",\n".join(lines) + "\n}\n")


def _checked(data: dict[str, Any]) -> Run:
    steps = whole_number("steps", data["protocol"]["steps"], 1, math.inf)
    games = check_games(data["protocol"]["games"])
    curve = [
        Point(
            whole_number("a point's steps", point["steps"], 0, steps),
            whole_number("a point's wins", point["wins"], 0, games),
            real_number("a point's foundation_cards", point["foundation_cards"], 0, 52),
        )
        for point in data["curve"]
    ]
    run = Run(
        "" + data["learner"],
        switch("uses_knowledge", data["uses_knowledge"]),
        one_of("task", data["task"], TASKS),
        whole_number("seed", data["seed"], 0, math.inf),
        steps,
        games,
        dict(data["versions"]),
        real_number("cpu_seconds", data["cpu_seconds"], 0, 1e12),
        sorted(curve),
        whole_number("truncations", data["truncations"], 0, games),
        whole_number("illegal_moves", data["illegal_moves"], 0, math.inf),
        [whole_number("foundation_cards", cards, 0, 52) for cards in data["foundation_cards"]],
    )
    if not curve:
        raise EasthavenError("its curve is empty")
    if len(run.foundation_cards) != games:
        raise EasthavenError(f"it has {len(run.foundation_cards):,} outcomes for {games:,} games")
    if _protocol(run) != data["protocol"]:
        raise EasthavenError("its rules or deals are not those of its task")
    return run


def read_run(path: Path) -> Run:
    data = check_format(read_json(path, _MAX_BYTES), FORMAT, VERSION, path)
    try:
        return _checked(data)
    except KeyError as error:
        raise EasthavenError(f"{path} is not a whole run: it lacks {error}") from error
    except (TypeError, ValueError) as error:
        raise EasthavenError(f"{path} is damaged: {error}") from error


def read_folder(folder: Path) -> dict[str, list[Run]]:
    """Each learner's runs, from the folder and the folders in it. Other files are left alone."""
    found: dict[tuple[str, str, int], Path] = {}
    learners: dict[str, list[Run]] = {}
    for path in sorted([*folder.glob("[!.]*.json"), *folder.glob("*/[!.]*.json")]):
        named_so = re.fullmatch(r"Easthaven-.*-seed-\d+", path.stem)
        if not path.is_file() or not (named_so or stored_format(path) == FORMAT):
            continue
        run = read_run(path)
        if (twin := found.setdefault((run.learner, run.task, run.seed), path)) != path:
            raise EasthavenError(f"{twin} and {path} are the same run, which would count twice")
        learners.setdefault(run.learner, []).append(run)
        first = learners[run.learner][0]
        if (first.steps, first.games) != (run.steps, run.games):
            raise EasthavenError(
                f"{path} has {run.steps:,} steps and {run.games:,} games, but other runs of "
                f"{run.learner} have {first.steps:,} and {first.games:,}; keep them in two folders"
            )
    return learners
