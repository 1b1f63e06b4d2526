"""Make the exam's questions, and measure what its score means."""

import io
import json
from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import count, islice, pairwise
from typing import Any

import numpy as np
from scipy.stats import spearmanr

import easthaven_agents
from easthaven_agents.tables import Table, share
from easthaven_env import ACTIONS, DEAL, RESIGN, Game, Games, Policy, Report, evaluate, exam, solve
from easthaven_env._util.files import write_atomically
from easthaven_env._util.workers import run_tasks
from easthaven_env.engine import table as t
from easthaven_env.evaluation.exams import QUESTIONS_FORMAT, QUESTIONS_PATH, VERSION
from easthaven_env.evaluation.intervals import wilson
from easthaven_env.game.games import records_of
from easthaven_env.game.observation import covered_cards
from easthaven_env.solver.blame import move_kind
from easthaven_env.solver.values import Prover
from tools.studies import Parts

FIRST_DEAL = {"validation": 4_000_000, "test": 5_000_000}
QUESTIONS = {1: 50, 2: 100, 3: 350, 4: 600, 5: 900}  # By level. Few low ones have a hard position.
SOURCES = "foundation", "greedy", "planner", "network", "open"
NODES = 100_000  # A question that needs more would slow the grading.
SOLVER_NODES = 1_000_000  # The limit of the agent `solver`.
PLAYOUTS, SHUFFLES = 16, 40
AGENTS = (
    *("random", "foundation", "greedy", "planner", "network"),
    *("expert,budget=0.02", "expert", "open", "solver"),
)
GAMES, CHECKPOINTS, UPDATES = 2000, 20, 12


def _blind_scores(game: Game, prover: Prover, rng: np.random.Generator, deals_last: bool) -> Any:
    """How often random choice passes, and how often it does if it first shuffles cards about."""
    live, passed = np.arange(2 * PLAYOUTS), np.zeros(2 * PLAYOUTS)
    games = Games([game.position(reveal=True)])[0 * live]
    covered = covered_cards(games.observations())[0]
    for step in range(2 * SHUFFLES):
        liking = rng.random((len(live), ACTIONS))
        liking[:, RESIGN] = 0
        liking[:, DEAL] *= 1e-9 if deals_last else 1
        is_idle = records_of(games).lanes["table"]["support"] < t.ON_FACE_DOWN
        is_idle = is_idle.repeat(t.DESTINATIONS, axis=1)
        is_idle[:, t.TO_FOUNDATION :: t.DESTINATIONS] = False
        liking[:, :DEAL] += is_idle * (live[:, None] >= PLAYOUTS) * (step < SHUFFLES)
        games.step(np.where(games.masks(), liking, -1).argmax(axis=1))
        answered = (covered_cards(games.observations()) < covered) | games.won
        for row in np.flatnonzero(answered):
            passed[live[row]] = prover.value(records_of(games[row]).lanes["table"].copy())
        going_on = ~(answered | games.over)
        games, live = games[going_on], live[going_on]
        if not len(live):
            break
    return passed.reshape(2, PLAYOUTS).mean(axis=1)


def _question(deal: Any, moves: tuple[str, ...], prover: Prover, seed: int) -> Any:
    """One of a game's hard positions, from among those at its start or after a flip or deal."""
    game, rng = Game(deal), np.random.default_rng(seed)
    starts: dict[int, Game] = {}
    for move in moves:
        starts.setdefault(int(covered_cards(game.observation())), game.copy())
        game.play(move)
    prover.forget()
    for covered in rng.permutation(list(starts)):
        table, mask = starts[covered].tables(), starts[covered].action_mask()
        values = prover.action_values(table, mask)
        losing = np.flatnonzero(values[:RESIGN] == 0).tolist()
        if not (losing and (values == 1).any()) or np.isnan(values[mask]).any():
            continue
        scores = _blind_scores(starts[covered], prover, rng, deals_last=False)
        if scores.max() <= 0.5:  # Not so if one is undecided.
            kinds = Counter(move_kind(table, action) for action in losing if action != DEAL)
            kind = kinds.most_common(1)[0][0] if kinds else move_kind(table, DEAL)
            position = " / ".join(starts[covered].to_text().splitlines())
            hard = "hardest" if scores[0] < 0.1 else "hard" if scores[0] < 0.3 else "easier"
            return {"positions": position, "values": values, "kinds": kind, "difficulties": hard}
    return None


def _is_fair(position: str, prover: Prover, seed: int) -> bool:
    """Putting off the stock deal must not be enough to pass, and the agent `solver` must pass."""
    prover.forget()
    scores = _blind_scores(Game(position), prover, np.random.default_rng(seed), deals_last=True)
    return scores.max() <= 0.75 and solve(position, nodes=SOLVER_NODES).verdict == "winnable"


def _questions(part: str, level: int) -> Iterator[dict[str, Any]]:
    """The agents take turns to play ten deals."""
    prover, agents = Prover(NODES), [easthaven_agents.load(name) for name in SOURCES]
    for turn in count():
        first, source = FIRST_DEAL[part] + 100_000 * level + 10 * turn, turn % len(SOURCES)
        report = evaluate(agents[source], f"level{level}:{first}-{first + 9}", reveal=True)
        for number, row in enumerate(report.rows, first):
            question = _question(row.deal, row.moves, prover, number)
            if question and _is_fair(question["positions"], prover, number):
                yield question | {"deals": number, "levels": level, "sources": SOURCES[source]}


def _level(task: tuple[str, int]) -> list[dict[str, Any]]:
    part, level = task
    return list(islice(_questions(part, level), QUESTIONS[level]))


def _make(jobs: int) -> dict[str, Any]:
    """Write the shipped questions again, and count them."""
    tasks = [(part, level) for part in FIRST_DEAL for level in QUESTIONS]
    found = dict(run_tasks(_level, tasks, jobs))
    arrays: dict[str, Any] = {"about": json.dumps({"format": QUESTIONS_FORMAT, "version": VERSION})}
    counts = {}
    for part in FIRST_DEAL:
        rows = [row for n, task in enumerate(tasks) if task[0] == part for row in found[n]]
        rows = [rows[n] for n in np.random.default_rng(0).permutation(len(rows))]
        arrays |= {f"{part}/{key}": [row[key] for row in rows] for key in rows[0]}
        labels = "levels", "sources", "kinds", "difficulties"
        counts[part] = {key: Counter(row[key] for row in rows) for key in labels}
    np.savez_compressed(content := io.BytesIO(), **arrays)
    write_atomically(QUESTIONS_PATH, content.getvalue())
    return counts


def _measure(policy: Policy, jobs: int, games: int = GAMES) -> dict[str, Any]:
    """Each question's and each open game's result, as a string of 0 and 1, and their mean moves."""
    result = exam(policy, jobs=jobs)
    found = {"exam": _outcomes(result.passed, result.answers)}
    if games:
        report = evaluate(policy, f"validation[:{games}]", reveal=True, jobs=jobs)
        found["games"] = _outcomes([row.won for row in report.rows], report)
    return found


def _outcomes(outcomes: Any, report: Report) -> dict[str, Any]:
    return {"outcomes": "".join(str(int(one)) for one in outcomes), "moves": report.steps}


def _agent(name: str, jobs: int) -> dict[str, Any]:
    return _measure(easthaven_agents.load(name), jobs, GAMES * (name != "expert"))  # It is slow.


def _training(jobs: int) -> list[dict[str, Any]]:
    from easthaven_agents.training.run import Trainer
    from easthaven_agents.training.settings import Settings

    trainer, found = Trainer(Settings(CHECKPOINTS * UPDATES * 8192, reveal=True, threads=1)), []
    for _ in range(CHECKPOINTS):
        for _ in range(UPDATES):
            trainer.update()
        found.append(_measure(trainer.agent(), jobs))
    return found


PARTS: Parts = {"questions": _make, "training": _training}
PARTS |= {f"agents/{name}": partial(_agent, name) for name in AGENTS}


def _bits(result: dict[str, Any]) -> Any:
    return np.array([*map(int, result["outcomes"])])


def _rate(result: dict[str, Any] | None) -> str:
    bits = _bits(result) if result else None
    return "-" if bits is None else share(bits.mean(), wilson(bits.sum(), len(bits)))


def _moves_needed(first: dict[str, Any], second: dict[str, Any]) -> float:
    """For each of two policies, for a paired test at 5% to find their gap four times in five."""
    gaps = _bits(first) - _bits(second)
    items = (1.96 + 0.84) ** 2 * gaps.var() / gaps.mean() ** 2 if gaps.sum() else np.inf
    return items * (first["moves"] + second["moves"]) / 2


def _meaning(label: str, policies: list[dict[str, Any]]) -> list[str]:
    """How well the exam ranks some policies, whose neighbours are those next in win rate."""
    means = {key: [_bits(policy[key]).mean() for policy in policies] for key in ("exam", "games")}
    ranked = [policies[n] for n in np.argsort(means["games"], kind="stable")]
    needed = [
        np.median([_moves_needed(a[key], b[key]) for a, b in pairwise(ranked)]) for key in means
    ]
    rho = spearmanr(*means.values()).statistic
    return [label, f"{rho:.2f}", *(f"{float(f'{moves:.2g}'):,.0f}" for moves in needed)]


def tables(results: dict[str, Any]) -> dict[str, Table]:
    agents = {name: results[f"agents/{name}"] for name in AGENTS}
    scores = [[f"`{name}`", _rate(a["exam"]), _rate(a.get("games"))] for name, a in agents.items()]
    played, checkpoints = [a for a in agents.values() if "games" in a], results["training"]
    meanings = [
        _meaning(f"{len(played)} agents", played),
        _meaning(f"{CHECKPOINTS} checkpoints", checkpoints),
        _meaning("The last 16 of those", checkpoints[-16:]),
    ]
    header = ["Policies", "Rank correlation", "Moves by the exam", "Moves by whole games"]
    return {
        "exam-scores": Table("", ["Agent", "Exam", "Open games won"], scores),
        "exam-meaning": Table("", header, meanings),
    }
