"""Play each deal exactly once with a policy."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from easthaven_env._compiling.notice import cpu_seconds
from easthaven_env._plumbing.checks import brief, switch, whole_number
from easthaven_env._plumbing.parallel import run_tasks, task_size
from easthaven_env.engine.lanes import ILLEGAL, PAUSE, TERMINATED, TRUNCATED
from easthaven_env.errors import EasthavenError
from easthaven_env.evaluation import policies
from easthaven_env.evaluation.policies import Policy
from easthaven_env.evaluation.report import Report, Row
from easthaven_env.game.batch import MAX_ENVS, MAX_EPISODE_STEPS, Batch
from easthaven_env.game.deals import Deal, DealsLike, distinct_deals, lay_out, positions_among
from easthaven_env.game.notation import MOVE_NAMES
from easthaven_env.game.observation import views
from easthaven_env.game.rules import Rules, RulesLike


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
) -> Report:
    """Play every deal once. The policy is given observations and masks, and nothing else.

    Args:
        policy: A callable `(observations, masks) -> actions`; see `Policy`.
        deals: A set such as `"validation"` or `"0-999"`, or a list of deals, none of them twice.
        rules: A preset's name, or a `Rules`.
        allow_repeats: Mask by the rules alone, without the ban on repeated positions.
        reveal: Show the policy the hidden cards.
        max_episode_steps: A game that reaches this many steps is lost, and counts as truncated.
        batch_size: The most games that the policy is given at once.
        jobs: Worker processes on this machine, each with its own copy of the policy.
        ray: The address of a Ray cluster to use instead: `HOST:PORT` or `auto`.
        name: The report's name. By default the policy's `name` or `__name__`.
        progress: Called with the number of games just finished.

    Returns:
        A `Report` with a row for each deal, in the order given.

    Raises:
        EasthavenError: An argument is unusable, or the policy returns anything but one action
            from 0 to 417 for each row. The policy's own exceptions pass through.

    Examples:
        >>> report = evaluate(lambda observations, masks: masks.argmax(axis=1), "0-99")
        >>> report.win_rate, report.interval
    """
    policies.check_policy(policy)
    if progress is not None and not callable(progress):
        raise EasthavenError(f"progress must be callable, not {brief(progress)}")
    names = distinct_deals(deals)
    lay_out(positions_among(names))  # Refuses unknown cards now, not hours later.
    size = task_size(len(names), whole_number("batch_size", batch_size, 1, MAX_ENVS), jobs, ray)
    settings: dict[str, Any] = {
        "rules": Rules.of(rules),
        "allow_repeats": switch("allow_repeats", allow_repeats),
        "reveal": switch("reveal", reveal),
        "max_episode_steps": whole_number("max_episode_steps", max_episode_steps, 1, 10**6),
    }
    batches = [names[start : start + size] for start in range(0, len(names), size)]
    played: dict[int, list[Row]] = {}
    seconds = 0.0
    for index, (rows, spent) in run_tasks(partial(_play, policy, settings), batches, jobs, ray):
        played[index] = rows
        seconds += spent
        if progress:
            progress(len(rows))
    name = name or getattr(policy, "name", None) or getattr(policy, "__name__", None)
    ordered = tuple(row for index in sorted(played) for row in played[index])
    return Report(str(name or type(policy).__name__), seconds=seconds, rows=ordered, **settings)


def _play(policy: Policy, settings: dict[str, Any], deals: list[Deal]) -> tuple[list[Row], float]:
    size = len(deals)
    batch = Batch(size, PAUSE, deals=deals, share_deals=True, **settings)
    obs, masks = batch.reset()
    movers, moves = [], []
    steps, truncated = np.zeros(size, np.int64), np.zeros(size, np.bool_)
    live = np.arange(size)
    seconds = 0.0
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
        steps[live] += 1
        moved = live[~flags[ILLEGAL, live]]
        movers.append(moved)
        moves.append(actions[moved])
        truncated |= flags[TRUNCATED] & ~flags[TERMINATED]
        live = live[~(flags[TERMINATED] | flags[TRUNCATED])[live]]
    home = views(obs).foundations.sum(axis=1).tolist()
    lines = _lines(np.concatenate(movers), np.concatenate(moves), size)
    games = zip(deals, home, steps.tolist(), truncated.tolist(), lines, strict=True)
    rows = [
        Row(deal, cards == 52, cards, count, cut, count - len(line), line)
        for deal, cards, count, cut, line in games
    ]
    return rows, seconds


def _lines(movers: Any, actions: Any, games: int) -> list[tuple[str, ...]]:
    """Each game's moves, from those of all games in the order played."""
    names = tuple(np.array(MOVE_NAMES, object)[actions[movers.argsort(kind="stable")]].tolist())
    ends = np.bincount(movers, minlength=games).cumsum().tolist()
    return [names[start:end] for start, end in pairwise([0, *ends])]
