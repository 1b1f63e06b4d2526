"""The tasks `easthaven_env/games` and `easthaven_env/exam`, which Inspect finds by entry point.

Each sample runs the evaluator itself in a thread, so prompts and scores are those of our commands.
"""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

from anyio import CapacityLimiter, from_thread, to_thread
from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.model import ChatMessageUser
from inspect_ai.scorer import Metric, SampleScore, Score, Scorer, Target, accuracy, metric, scorer
from inspect_ai.solver import Generate, Solver, TaskState, solver

from easthaven_env._util.checks import switch
from easthaven_env._version import __version__
from easthaven_env.errors import EasthavenError
from easthaven_env.evaluation.evaluator import evaluate_all
from easthaven_env.evaluation.exams import exam_questions, grade
from easthaven_env.evaluation.intervals import wilson
from easthaven_env.evaluation.policies import BuiltInPolicy, Policy
from easthaven_env.evaluation.report import Row
from easthaven_env.game.deals import check_level
from easthaven_env.game.tasks import choose_games
from easthaven_env.text.replies import CutOff, as_policy, check_refusals

_TRIES = 5  # For a filtered or aborted reply. Inspect itself repeats requests that fail.


@task
def games(
    deals: int | str | list[int | str] = "validation[:100]",
    level: int | None = None,
    rules: str = "standard",
    reveal: bool = False,
    show_moves: bool = True,
    max_refusals: int = 3,
) -> Task:
    """Play each deal once, as `easthaven evaluate` does. The score is the share won."""
    game, listed = choose_games({}, deals, level=level, rules=rules, reveal=reveal)
    samples = [Sample(str(deal.name), id=str(deal.name)) for deal in listed]
    playing = play(show_moves, max_refusals, **game.arguments())
    return Task(samples, solver=playing, scorer=won(), version=__version__)


@task
def exam(
    questions: int | None = None,
    level: int | None = None,
    part: str = "validation",
    reveal: bool = True,
    show_moves: bool = True,
    max_refusals: int = 3,
) -> Task:
    """Ask the first questions, as `easthaven exam` does. `level` keeps those of one level."""
    asked = exam_questions(questions, part)
    samples = [
        Sample(str(position), id=number)
        for number, position in enumerate(asked.positions)
        if level is None or asked.levels[number] == check_level(level)
    ]
    if not samples:
        raise EasthavenError(f"none of the first {len(asked):,} questions is of level {level}")
    playing = play(show_moves, max_refusals, reveal=switch("reveal", reveal), until_new_card=True)
    return Task(samples, solver=playing, scorer=passed(), version=__version__)


@dataclass
class _Model(BuiltInPolicy):
    """So that a server's failure is not blamed on the user's code."""

    policy: Policy

    def __call__(self, observations: Any, masks: Any) -> Any:
        return self.policy(observations, masks)


@solver
def play(show_moves: bool, max_refusals: int, **settings: Any) -> Solver:
    """Play the deal that a sample's input names. The model is never shown that input."""
    show_moves, max_refusals = switch("show_moves", show_moves), check_refusals(max_refusals)

    async def solve(state: TaskState, generate: Generate) -> TaskState:
        async def ask(prompts: list[str]) -> list[str]:
            for _ in range(_TRIES):
                state.messages = [ChatMessageUser(content=prompts[0])]
                output = (await generate(state)).output
                if output.stop_reason in ("max_tokens", "model_length"):
                    return [CutOff(output.completion)]
                if output.stop_reason in ("stop", "tool_calls"):
                    return [output.completion]
            raise EasthavenError(f"the server keeps ending its replies with {output.stop_reason}")

        policy = as_policy(
            lambda prompts: from_thread.run(ask, prompts),
            show_moves=show_moves,
            max_refusals=max_refusals,
        )
        try:
            (report,) = await _in_thread(
                lambda: evaluate_all({"model": _Model(policy)}, [state.input_text], **settings)
            )
            state.store.set("row", asdict(report.rows[0]))
        finally:  # One of Inspect's limits may stop the game, which then has no row and is lost.
            state.store.set("replies", dict(vars(policy)["replies"]))
        return state

    return solve


async def _in_thread(work: Callable[[], Any]) -> Any:
    # The shared limiter would let only 40 samples run at once.
    return await to_thread.run_sync(work, limiter=CapacityLimiter(1))


@metric(scores="reduced")
def interval() -> Metric:
    """Wilson's 95% interval. Further epochs repeat the same deals, so they do not narrow it."""

    def compute(scores: list[SampleScore]) -> dict[str, float]:
        right, count = sum(one.score.as_float() for one in scores), len(scores)
        low, high = 0.0, 1.0
        if count:  # Inspect also asks before any sample has ended.
            low, high = wilson(math.floor(right), count)[0], wilson(math.ceil(right), count)[1]
        return {"low_95": low, "high_95": high}

    return compute


@metric(scores="unreduced")
def refused_share() -> Metric:
    """The share of the model's replies that gave no allowed move."""

    def compute(scores: list[SampleScore]) -> float:
        replies = sum((Counter(one.score.metadata) for one in scores), Counter[str]())
        return (replies.total() - replies["accepted"]) / max(replies.total(), 1)

    return compute


def _scoring(is_right: Callable[[Row], bool]) -> Scorer:
    async def score(state: TaskState, target: Target) -> Score:
        row = state.store.get("row")
        right = row is not None and await _in_thread(lambda: is_right(Row(**row)))
        moves = row and " ".join(row["moves"])
        return Score(value=int(right), answer=moves, metadata=state.store.get("replies"))

    return score


@scorer([accuracy(), interval(), refused_share()])
def won() -> Scorer:
    """Whether the game was won."""
    return _scoring(lambda row: row.won)


@scorer([accuracy(), interval(), refused_share()])
def passed() -> Scorer:
    """Whether the answer won, or brought a new card into play and kept the game winnable."""
    return _scoring(lambda row: grade([row])[0])
