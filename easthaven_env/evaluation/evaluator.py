"""Play each deal exactly once with a policy."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from easthaven_env._util.checks import brief, whole_number
from easthaven_env._util.files import PathLike
from easthaven_env._util.workers import Failure, check_jobs, run_tasks, task_size
from easthaven_env.batch.batch import Batch
from easthaven_env.batch.config import MAX_ENVS, BatchConfig
from easthaven_env.engine.compiler.notice import cpu_seconds
from easthaven_env.engine.lanes import ILLEGAL, PAUSE, TERMINATED, TRUNCATED
from easthaven_env.engine.observe import FOUNDATIONS_AT, STOCK_AT
from easthaven_env.errors import EasthavenError
from easthaven_env.evaluation import policies
from easthaven_env.evaluation.identity import identity
from easthaven_env.evaluation.journal import Kept, kept_games
from easthaven_env.evaluation.policies import Policy
from easthaven_env.evaluation.report import Report, Row
from easthaven_env.game import meter
from easthaven_env.game.deals import Deal, DealsLike
from easthaven_env.game.notation import MOVE_NAMES
from easthaven_env.game.observation import covered_cards
from easthaven_env.game.rules import RulesLike
from easthaven_env.game.settings import MAX_EPISODE_STEPS
from easthaven_env.game.tasks import choose_games

_NAMES = np.array(MOVE_NAMES, object)


def evaluate(
    policy: Policy,
    deals: DealsLike = "validation",
    rules: RulesLike | None = None,
    *,
    level: int | None = None,
    allow_repeats: bool | None = None,
    reveal: bool | None = None,
    max_episode_steps: int = MAX_EPISODE_STEPS,
    batch_size: int = 256,
    jobs: int = 1,
    ray: str | None = None,
    name: str | None = None,
    progress: Callable[[int], object] | None = None,
    resume: Report | PathLike | None = None,
) -> Report:
    """Play every deal once. The policy is given observations and masks, and nothing else.

    Each of `rules`, `level`, `allow_repeats` and `reveal` that is None is the policy's own, if it
    has a `task`, as whatever was trained has. Otherwise it is the default of the env.

    Args:
        policy: A callable `(observations, masks) -> actions`; see `Policy`.
        deals: A set such as `"validation"` or `"0-999"`, or a list of deals, none of them twice.
        rules: A preset's name, or a `Rules`.
        level: The level of the deals whose names have none.
        allow_repeats: Allow moves that return to an earlier position.
        reveal: Show the policy the hidden cards.
        max_episode_steps: A game that reaches this many steps is lost, and counts as truncated.
        batch_size: The most games that the policy is given at once.
        jobs: Worker processes on this machine, each with its own copy of the policy.
        ray: The address of a Ray cluster to use instead: `HOST:PORT` or `auto`.
        name: The report's name. By default the policy's `name` or `__name__`.
        progress: Called with the number of games just finished.
        resume: Games that need not be played again: a report on some of the deals, or the path of
            a journal. A journal is made if it is absent, and gains games as they end, so the
            same call goes on after a kill. The policy, the task and the deals must be the same. To
            show that, some of the kept games may be played again.

    Returns:
        A `Report` with a row for each deal, in the order given.

    Raises:
        EasthavenError: An argument is unusable, or the policy returns anything but one action
            from 0 to 417 for each row. The policy's own exceptions pass through. Any exception
            from playing, Ctrl-C included, has the attribute `finished`: a `Report` of the games
            that had ended, or None.

    Examples:
        >>> report = evaluate(lambda observations, masks: masks.argmax(axis=1), "0-99")
        >>> report.win_rate, report.interval
    """
    (report,) = evaluate_all(
        {name_of(policy, name): policy},
        deals,
        max_episode_steps=max_episode_steps,
        batch_size=batch_size,
        jobs=jobs,
        ray=ray,
        progress=progress,
        resume=[resume] if isinstance(resume, Report) else resume,
        rules=rules,
        level=level,
        allow_repeats=allow_repeats,
        reveal=reveal,
    )
    return report


def name_of(policy: Policy, name: str | None) -> str:
    name = name or getattr(policy, "name", None) or getattr(policy, "__name__", None)
    return str(name or type(policy).__name__)


def evaluate_all(
    players: Mapping[str, Policy],
    deals: DealsLike,
    *,
    max_episode_steps: int = MAX_EPISODE_STEPS,
    batch_size: int = 256,
    jobs: int = 1,
    ray: str | None = None,
    progress: Callable[[int], object] | None = None,
    resume: list[Report] | PathLike | None = None,
    until_new_card: bool = False,
    **named: Any,
) -> list[Report]:
    """`evaluate` for policies by name, with one task and one journal. `named` sets the task.

    With `until_new_card`, as in the exam, a game stops at its first flip or stock deal.
    """
    for policy in players.values():
        policies.prepare(policy)
    if progress is not None and not callable(progress):
        raise EasthavenError(f"progress must be callable, not {brief(progress)}")
    task, listed = choose_games(players, deals, **named)
    check_jobs(jobs, ray)
    batch_size = whole_number("batch_size", batch_size, 1, MAX_ENVS)
    limit = whole_number("max_episode_steps", max_episode_steps, 1, 10**6)
    settings = task.arguments() | {"max_episode_steps": limit}
    del settings["level"]  # Each deal has its own.
    settings["until_new_card"] = until_new_card or None  # None equals what older journals lack.
    makers = {name: identity(policy) for name, policy in players.items()}
    names, reports = [deal.name for deal in listed], []

    def report(name: str, kept: Kept) -> Report:
        played = {row.deal: row for row in kept.rows}
        rows = tuple(played[deal] for deal in names if deal in played)
        game = task.rules, task.allow_repeats, task.reveal, limit
        return Report(name, *game, kept.seconds, rows, makers[name], kept.usage)

    with meter.evaluating(listed), kept_games(resume, makers, listed, settings) as every:
        for (name, policy), kept in zip(players.items(), every, strict=True):
            kept.check_player(name, makers[name], partial(_replay, policy, settings))
        for (name, policy), kept in zip(players.items(), every, strict=True):
            done = {row.deal for row in kept.rows}
            left = [deal for deal, known in zip(listed, names, strict=True) if known not in done]
            size = task_size(len(left), policies.batch_size(policy, batch_size), jobs, ray)
            batches = [left[start : start + size] for start in range(0, len(left), size)]
            try:
                if done and progress:
                    progress(len(done))
                for rows, seconds in _play_all(
                    partial(_play, policy, settings), batches, jobs, ray
                ):
                    kept.add(rows, seconds, policies.usage(policy))
                    if rows and progress:
                        progress(len(rows))
            except BaseException as error:
                vars(error)["finished"] = report(name, kept) if kept.rows else None
                raise
            finally:  # Games that were stopped have used tokens too.
                kept.add([], 0.0, policies.usage(policy))
            reports.append(report(name, kept))
    return reports


Ended = Iterator[tuple[list[Row], float]]
"""Games as they end, and the policy's CPU time since the last."""


def _replay(policy: Policy, settings: dict[str, Any], deals: list[Deal]) -> set[Row]:
    return {row for rows, _ in _play(policy, settings, deals) for row in rows}


def _play_all(
    play: Callable[[list[Deal]], Ended], batches: list[list[Deal]], jobs: int, ray: str | None
) -> Ended:
    if jobs == 1 and ray is None:
        yield from (ended for batch in batches for ended in play(batch))
        return
    for _, (kept, failure) in run_tasks(partial(_play_in_worker, play), batches, jobs, ray):
        yield kept.rows, kept.seconds
        if failure:
            failure.throw()


def _play_in_worker(
    play: Callable[[list[Deal]], Ended], deals: list[Deal]
) -> tuple[Kept, Failure | None]:
    """The games that ended before a failure come back with it."""
    kept = Kept()
    try:
        for ended in play(deals):
            kept.add(*ended)
    except (Exception, SystemExit) as error:
        return kept, Failure(error)
    return kept, None


def _play(policy: Policy, settings: dict[str, Any], deals: list[Deal]) -> Ended:
    size, game_settings = len(deals), dict(settings)
    until_new_card = game_settings.pop("until_new_card")
    batch = Batch(BatchConfig(size, deals=deals, **game_settings), PAUSE)
    obs, masks = batch.reset()
    covered = covered_cards(obs)
    moves = np.empty((size, 64), np.int16)
    made, live = np.zeros(size, np.int64), np.arange(size)
    refused: Any = None  # Each game's refused replies, if the policy is a language model.
    steps, seconds = 0, 0.0
    policies.begin_games(policy, size)
    # A finished game's row stays as it was at its last move, so that its mask is never empty.
    every_row = (obs.copy(), masks.copy()) if policies.has_memory(policy) else None
    while len(live):
        shown = obs[live], masks[live]
        if every_row:
            every_row[0][live], every_row[1][live] = shown
            shown = every_row[0].copy(), every_row[1].copy()
        start = cpu_seconds()
        chosen = policies.choose(policy, shown[0], shown[1].view(np.bool_))
        seconds += cpu_seconds() - start
        actions = np.zeros(size, np.int64)
        actions[live] = chosen[live] if every_row else chosen
        obs, masks, _, flags, _, _ = batch.step(actions)
        steps += 1
        if steps > moves.shape[1]:
            moves = np.hstack([moves, moves])
        moves[live, made[live]] = actions[live]
        made[live] += ~flags[ILLEGAL, live]
        if until_new_card:
            flags[TERMINATED] |= covered_cards(obs) < covered
        ends = (flags[TERMINATED] | flags[TRUNCATED])[live]
        if isinstance(chosen, policies.Answers):  # As in the text env, each uses up a step.
            refused = np.zeros(size, np.int64) if refused is None else refused
            tries: Any = chosen.refusals
            refused[live] += (tries[live] if every_row else tries) - flags[ILLEGAL, live]
            ends |= flags[ILLEGAL, live] | (steps + refused[live] >= settings["max_episode_steps"])
        if len(ended := live[ends]):
            home = obs[ended, FOUNDATIONS_AT:STOCK_AT].sum(axis=1).tolist()
            rows = []
            for game, cards in zip(ended.tolist(), home, strict=True):
                line, cut = tuple(_NAMES[moves[game, : made[game]]]), not flags[TERMINATED, game]
                used = steps if refused is None else steps + int(refused[game])
                deal = deals[game].name
                rows.append(Row(deal, cards == 52, cards, used, cut, used - len(line), line))
            yield rows, max(seconds, 0.0)
            live, seconds = live[~ends], 0.0
