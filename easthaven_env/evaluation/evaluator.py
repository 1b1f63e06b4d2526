"""Play each deal exactly once with a policy."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from easthaven_env._util.checks import brief, switch, whole_number
from easthaven_env._util.files import PathLike, as_path
from easthaven_env._util.workers import check_jobs, run_tasks, task_size
from easthaven_env.batch.batch import MAX_ENVS, Batch
from easthaven_env.engine.compiler.notice import cpu_seconds
from easthaven_env.engine.lanes import ILLEGAL, PAUSE, TERMINATED, TRUNCATED
from easthaven_env.engine.observe import FOUNDATIONS_AT, STOCK_AT
from easthaven_env.errors import EasthavenError
from easthaven_env.evaluation import policies
from easthaven_env.evaluation.journal import Journal, check_same, describe_games, journals
from easthaven_env.evaluation.policies import Policy
from easthaven_env.evaluation.report import Report, Row
from easthaven_env.game.deals import Deal, DealsLike, distinct_deals, lay_out, positions_among
from easthaven_env.game.notation import MOVE_NAMES
from easthaven_env.game.rules import Rules, RulesLike
from easthaven_env.game.settings import MAX_EPISODE_STEPS

_NAMES = np.array(MOVE_NAMES, object)


def evaluate(
    policy: Policy,
    deals: DealsLike,
    rules: RulesLike = "standard",
    *,
    allow_repeats: bool = False,
    reveal: bool = False,
    max_episode_steps: int = MAX_EPISODE_STEPS,
    batch_size: int = 256,
    jobs: int = 1,
    ray: str | None = None,
    name: str | None = None,
    progress: Callable[[int], object] | None = None,
    resume: Report | PathLike | None = None,
) -> Report:
    """Play every deal once. The policy is given observations and masks, and nothing else.

    Args:
        policy: A callable `(observations, masks) -> actions`; see `Policy`.
        deals: A set such as `"validation"` or `"0-999"`, or a list of deals, none of them twice.
        rules: A preset's name, or a `Rules`.
        allow_repeats: Allow moves that return to an earlier position.
        reveal: Show the policy the hidden cards.
        max_episode_steps: A game that reaches this many steps is lost, and counts as truncated.
        batch_size: The most games that the policy is given at once.
        jobs: Worker processes on this machine, each with its own copy of the policy.
        ray: The address of a Ray cluster to use instead: `HOST:PORT` or `auto`.
        name: The report's name. By default the policy's `name` or `__name__`.
        progress: Called with the number of games just finished.
        resume: Games that need not be played again: a report on some of the deals, or the path of
            a journal. A journal is made if it is absent, and gains each game as it ends, so the
            same call goes on after a kill. The name, rules and settings must be the same. Your own
            policy is known by its name alone, so give each version of it another.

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
    policies.check_policy(policy)
    if progress is not None and not callable(progress):
        raise EasthavenError(f"progress must be callable, not {brief(progress)}")
    names = distinct_deals(deals)
    lay_out(positions_among(names))  # Refuses unknown cards now, not hours later.
    check_jobs(jobs, ray)
    batch_size = whole_number("batch_size", batch_size, 1, MAX_ENVS)
    settings = game_settings(rules, allow_repeats, reveal, max_episode_steps)
    name = name or getattr(policy, "name", None) or getattr(policy, "__name__", None)
    name = str(name or type(policy).__name__)

    def report() -> Report:
        played = {row.deal: row for row in journal.rows}
        rows = tuple(played[deal] for deal in names if deal in played)
        return Report(name, seconds=journal.seconds, rows=rows, **settings)

    def keep(rows: list[Row], seconds: float) -> None:
        journal.add(rows, seconds)
        if progress:
            progress(len(rows))

    with _journal(resume, policy, name, names, settings) as journal:
        done = {row.deal for row in journal.rows}
        if done and progress:
            progress(len(done))
        left = [deal for deal in names if deal not in done]
        size = task_size(len(left), batch_size, jobs, ray)
        batches = [left[start : start + size] for start in range(0, len(left), size)]
        try:
            _play_batches(partial(_play, policy, settings), batches, jobs, ray, keep)
        except BaseException as error:
            vars(error)["finished"] = report() if journal.rows else None
            raise
    return report()


def game_settings(
    rules: RulesLike, allow_repeats: bool, reveal: bool, max_episode_steps: int = MAX_EPISODE_STEPS
) -> dict[str, Any]:
    return {
        "rules": Rules.of(rules),
        "allow_repeats": switch("allow_repeats", allow_repeats),
        "reveal": switch("reveal", reveal),
        "max_episode_steps": whole_number("max_episode_steps", max_episode_steps, 1, 10**6),
    }


@contextmanager
def _journal(
    resume: Any, policy: Any, name: str, deals: list[Deal], settings: dict[str, Any]
) -> Iterator[Journal]:
    if resume is None or isinstance(resume, Journal):  # The command keeps one file for all agents.
        yield resume or Journal([])
    elif isinstance(resume, Report):
        played = [row.deal for row in resume.rows]
        inside = set(played).intersection(deals)
        found = describe_games(played, {key: getattr(resume, key) for key in settings})
        wanted = describe_games(list(inside), settings)
        check_same("this report", found | {"name": resume.name}, wanted | {"name": name})
        yield Journal(list(resume.rows), resume.seconds)
    elif name in ("<lambda>", "partial"):
        raise EasthavenError("a journal knows a policy by its name, and this has none; give name=")
    else:
        seed = getattr(policy, "seed", None) if isinstance(policy, policies.BuiltInPolicy) else None
        players = {"agents": [name], "seed": seed if seed is None else int(seed)}
        with journals(as_path(resume), players, deals, settings) as (journal,):
            yield journal


Games = Iterator[tuple[list[Row], float]]
"""Games as they end, and the policy's CPU time since the last."""


def _play_batches(
    play: Callable[[list[Deal]], Games],
    batches: list[list[Deal]],
    jobs: int,
    ray: str | None,
    keep: Callable[[list[Row], float], None],
) -> None:
    if jobs == 1 and ray is None:
        for games in chain.from_iterable(map(play, batches)):
            keep(*games)
        return
    try:
        for _, games in run_tasks(partial(_play_in_worker, play), batches, jobs, ray):
            keep(*games)
    except BaseException as error:
        if games := vars(error).pop("_finished_in_worker", None):
            keep(*games)
        raise


def _play_in_worker(play: Callable[[list[Deal]], Games], deals: list[Deal]) -> Any:
    journal = Journal([])
    try:
        for games in play(deals):
            journal.add(*games)
    except BaseException as error:
        vars(error)["_finished_in_worker"] = journal.rows, journal.seconds
        raise
    return journal.rows, journal.seconds


def _play(policy: Policy, settings: dict[str, Any], deals: list[Deal]) -> Games:
    size = len(deals)
    batch = Batch(size, PAUSE, deals=deals, share_deals=True, **settings)
    obs, masks = batch.reset()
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
                rows.append(Row(deals[game], cards == 52, cards, used, cut, used - len(line), line))
            yield rows, max(seconds, 0.0)
            live, seconds = live[~ends], 0.0
