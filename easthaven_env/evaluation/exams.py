"""The exam: hard positions with known action values, on which any policy gets a score."""

import csv
import io
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from easthaven_env._util import files
from easthaven_env._util.checks import one_of, whole_number
from easthaven_env._util.log import check_same
from easthaven_env.errors import EasthavenError
from easthaven_env.evaluation.evaluator import evaluate_all, name_of
from easthaven_env.evaluation.intervals import wilson
from easthaven_env.evaluation.policies import Policy
from easthaven_env.evaluation.report import Comparison, Report, Row, compare_outcomes, usage_data
from easthaven_env.evaluation.report_files import read_reports
from easthaven_env.evaluation.report_formats import as_text, report_suffix
from easthaven_env.game.game import Game
from easthaven_env.game.games import Games, records_of
from easthaven_env.game.observation import covered_cards
from easthaven_env.game.replay import actions_of
from easthaven_env.game.rules import Rules, RulesLike
from easthaven_env.game.settings import MAX_EPISODE_STEPS
from easthaven_env.game.tasks import task_of
from easthaven_env.solver.blame import blame
from easthaven_env.solver.values import Prover

PARTS = "validation", "test"
QUESTIONS_FORMAT, FORMAT, VERSION = "easthaven-questions", "easthaven-exam", 1
QUESTIONS_PATH = Path(__file__).with_name("questions.npz")
_NODES = 5_000_000  # Fifty times what the sampled answers were allowed in choosing questions.


@dataclass(frozen=True, eq=False, repr=False)
class Questions:
    """A part of the exam, as `exam_questions` returns it. Each array has a row for each question.

    Attributes:
        positions: Each as text on one line, with every card named. The rules are `standard`.
        values: What `action_values` gives for them: `float32`, shape (questions, 418).
        deals: The number of the deal that each came from.
        levels: The level at which that deal was played.
        sources: The agent that played it.
        kinds: The commonest kind of card move that loses there, or `stock deal` if none does.
        difficulties: `easier`, `hard` or `hardest`, by how often random choice passes.
    """

    positions: NDArray[np.str_]
    values: NDArray[np.float32]
    deals: NDArray[np.int64]
    levels: NDArray[np.int64]
    sources: NDArray[np.str_]
    kinds: NDArray[np.str_]
    difficulties: NDArray[np.str_]

    def __len__(self) -> int:
        return len(self.positions)

    def games(self, reveal: bool = True) -> Games:
        """The positions as `Games`, whose `observations()` and `masks()` are a policy's input."""
        return Games(self.positions.tolist(), reveal=reveal)


def exam_questions(questions: int | None = None, part: str = "validation") -> Questions:
    """The exam's positions, with the true value of every action in them.

    Args:
        questions: How many, from the first. By default all 2,000.
        part: `"validation"`, or `"test"` for final results.

    Raises:
        EasthavenError: An argument is unusable.
    """
    one_of("part", part, PARTS)
    with np.load(QUESTIONS_PATH) as stored:
        files.check_format(json.loads(str(stored["about"])), QUESTIONS_FORMAT, VERSION, part)
        arrays = [stored[f"{part}/{field.name}"] for field in fields(Questions)]
    count = None if questions is None else whole_number("questions", questions, 1, len(arrays[0]))
    return Questions(*(array[:count] for array in arrays))


@dataclass(frozen=True, eq=False, repr=False)
class ExamResult:
    """One policy's answers, as `exam` returns them.

    Attributes:
        part: The part of the exam.
        questions: Those that were asked.
        passed: One bool for each.
        answers: The games as far as they were played. Its rows hold the moves.
    """

    part: str
    questions: Questions
    passed: NDArray[np.bool_]
    answers: Report

    @property
    def score(self) -> float:
        """The share of questions passed, from 0 to 1."""
        return float(self.passed.mean())

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's 95% interval for the score."""
        return wilson(int(self.passed.sum()), len(self.passed))

    def compare(self, other: "ExamResult") -> Comparison:
        """This score less another, paired by question.

        Raises:
            EasthavenError: The two did not answer the same questions.
        """
        if not isinstance(other, ExamResult) or self._asked != other._asked:
            raise EasthavenError(f"this can be compared only with a result on {self._asked}")
        outcomes = zip(self.passed.tolist(), other.passed.tolist(), strict=True)
        return compare_outcomes(self.answers.name, other.answers.name, outcomes)

    def explain(self, question: int) -> str:
        """A question's position, the answer and, if that failed, a move that would have won."""
        question = whole_number("question", question, 0, len(self.passed) - 1)
        row, answers = self.answers.rows[question], self.answers
        game = Game(row.deal, allow_repeats=answers.allow_repeats)
        table, played = game.to_text().partition("\n")[2], " ".join(row.moves) or "no move"
        verdict = "It passed."
        if not self.passed[question]:
            verdict = blame(game, row.moves, Prover(_NODES), row.truncated).sentence()
        return f"Question {question}\n{table}\n{answers.name} played {played}. {verdict}"

    def summary(self) -> dict[str, Any]:
        """The settings and the scores, also by kind, difficulty and level, as data for JSON."""
        settings = "name", "reveal", "allow_repeats", "illegal_moves", "seconds", "made_by"
        summary = {key: getattr(self.answers, key) for key in settings} | _score(self.passed)
        for grouping in "kinds", "difficulties", "levels":
            labels = getattr(self.questions, grouping)
            summary[grouping] = {
                str(x): _score(self.passed[labels == x]) for x in np.unique(labels)
            }
        return summary | {"part": self.part} | usage_data(self.answers)

    def save(self, path: files.PathLike) -> None:
        """Write the answers to a `.json` or `.csv` file, replacing any that is there.

        Raises:
            EasthavenError: The name has another ending, or the file cannot be written.
        """
        save_results(path, [self])

    @property
    def _asked(self) -> str:
        return f"{len(self.passed):,} {self.part} questions"

    def __repr__(self) -> str:
        (low, high), answers = self.interval, self.answers
        return (
            f"{answers.name}: {self.score:.1%} (95% interval {low:.1%} to {high:.1%}) on "
            f"{self._asked}, cards {'revealed' if answers.reveal else 'hidden'}"
            + ", repeats allowed" * answers.allow_repeats
            + f", {answers.illegal_moves:,} illegal moves" * bool(answers.illegal_moves)
        )


def _score(passed: NDArray[np.bool_]) -> dict[str, Any]:
    count, right = len(passed), int(passed.sum())
    return {"questions": count, "score": right / count, "interval": wilson(right, count)}


def _rows(result: ExamResult) -> list[dict[str, Any]]:
    asked = result.questions
    return [
        {"question": n, "kind": str(asked.kinds[n]), "difficulty": str(asked.difficulties[n])}
        | {"passed": bool(result.passed[n]), "steps": row.steps}
        | {"illegal_moves": row.illegal_moves, "moves": " ".join(row.moves)}
        for n, row in enumerate(result.answers.rows)
    ]


def results_data(results: Sequence[ExamResult], rows: bool = True) -> dict[str, Any]:
    """The JSON form of results on the same questions, with every pair compared."""
    entries = [result.summary() | ({"rows": _rows(result)} if rows else {}) for result in results]
    pairs = [asdict(later.compare(earlier)) for earlier, later in combinations(results, 2)]
    return {"format": FORMAT, "version": VERSION, "results": entries, "comparisons": pairs}


def save_results(path: files.PathLike, results: Sequence[ExamResult]) -> None:
    if report_suffix(path) == ".json":
        files.write_atomically(path, json.dumps(results_data(results)) + "\n")
        return
    rows = [
        {"format": FORMAT, "version": VERSION, "agent": as_text(result.answers.name)}
        | {"part": result.part, "reveal": result.answers.reveal, **row}
        for result in results
        for row in _rows(result)
    ]
    csv.writer(text := io.StringIO()).writerows([rows[0], *(row.values() for row in rows)])
    files.write_atomically(path, text.getvalue())


def load_answers(path: files.PathLike, part: str) -> list[Report]:
    """The answers in a JSON file of results, replayed to check them."""
    if report_suffix(path) != ".json":
        raise EasthavenError(f"{path} holds a finished exam, and only a .json file is read again")
    data = files.check_format(files.read_json(path), FORMAT, VERSION, path)
    positions, entries = exam_questions(None, part).positions.tolist(), []
    for entry in files.checked(data.get("results"), list[dict[str, Any]], path):
        check_same(path, entry, {"part": part}, "name another file")
        rows = files.checked(entry.get("rows"), list[dict[str, Any]], path)
        rows = [row | {"deal": deal} for row, deal in zip(rows, positions, strict=False)]
        settings = {"rules": "standard", "max_episode_steps": MAX_EPISODE_STEPS}
        entries.append(entry | settings | {"rows": rows})
    return read_reports(entries, path)


def grade(answers: Sequence[Row]) -> NDArray[np.bool_]:
    """An answer must win, or bring a new card into play and leave a game that can be won."""
    questions = Games([row.deal for row in answers], allow_repeats=True)
    prover, passed = Prover(_NODES), np.zeros(len(questions), np.bool_)
    for index, (game, row) in enumerate(zip(questions, answers, strict=True)):
        covered = covered_cards(game.observations())[0]
        for action in actions_of(row.moves):
            game.step([action])
        if row.won or covered_cards(game.observations())[0] < covered:
            passed[index] = prover.value(records_of(game).lanes["table"].copy()) == 1
    return passed


def exam_all(
    players: Mapping[str, Policy],
    questions: int | None = None,
    part: str = "validation",
    *,
    rules: RulesLike | None = None,
    reveal: bool | None = None,
    **options: Any,
) -> list[ExamResult]:
    """`exam` for policies by name, with one journal. `options` are `evaluate_all`'s."""
    asked, tasks = exam_questions(questions, part), {n: task_of(p) for n, p in players.items()}
    if rules is not None and Rules.of(rules) != Rules():
        raise EasthavenError(f"the exam has only standard rules, not {Rules.of(rules).name}")
    for name, task in tasks.items() if rules is None else ():
        if task.get("rules", Rules()) != Rules():
            raise EasthavenError(
                f"{name} was made for {task['rules'].name} rules, and the exam has standard rules; "
                "name those rules to score it anyway"
            )
    if reveal is None and not any("reveal" in task for task in tasks.values()):
        reveal = True
    positions = asked.positions.tolist()
    reports = evaluate_all(
        players, positions, rules="standard", reveal=reveal, until_new_card=True, **options
    )
    return [ExamResult(part, asked, grade(report.rows), report) for report in reports]


def exam(
    policy: Policy,
    questions: int | None = None,
    part: str = "validation",
    *,
    rules: RulesLike | None = None,
    reveal: bool | None = None,
    allow_repeats: bool | None = None,
    batch_size: int = 256,
    jobs: int = 1,
    ray: str | None = None,
    name: str | None = None,
    progress: Callable[[int], object] | None = None,
    resume: files.PathLike | None = None,
) -> ExamResult:
    """Score a policy on positions that can be won, and in which some choices lose.

    From each, the policy plays until a card is turned up, the stock is dealt or the game ends. It
    passes if the game is won, or the solver then finds a win. The solver sees every card, so a
    policy that does not use the hidden ones cannot reach 100%.

    Args:
        policy: Anything that `evaluate` takes.
        questions: How many to ask, from the first. By default all 2,000.
        part: `"validation"`, or `"test"` for final results.
        rules: `"standard"` scores a policy whose `task` has other rules, which is else refused.
        reveal: Show the hidden cards. By default they are shown, unless the policy's `task` says
            that it was made to play without them.
        allow_repeats: As for `evaluate`.
        batch_size: As for `evaluate`.
        jobs: As for `evaluate`.
        ray: As for `evaluate`.
        name: As for `evaluate`.
        progress: Called with the number of questions just answered.
        resume: The path of a journal, as for `evaluate`.

    Returns:
        An `ExamResult`, with the `score`, its `interval` and which questions were `passed`.

    Raises:
        EasthavenError: An argument is unusable, or the policy returns anything but actions.

    Examples:
        >>> exam(lambda observations, masks: masks.argmax(axis=1), questions=200).score
    """
    task: dict[str, Any] = {"rules": rules, "reveal": reveal, "allow_repeats": allow_repeats}
    run: dict[str, Any] = {"batch_size": batch_size, "jobs": jobs, "ray": ray, "resume": resume}
    players = {name_of(policy, name): policy}
    return exam_all(players, questions, part, progress=progress, **task | run)[0]
