"""Play each deal exactly once with a policy."""

import inspect
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from easthaven_env._plumbing.checks import brief, switch, whole_number
from easthaven_env._plumbing.parallel import run_tasks, task_size
from easthaven_env.engine.lanes import ILLEGAL, PAUSE, TERMINATED, TRUNCATED
from easthaven_env.errors import EasthavenError
from easthaven_env.evaluation.report import Report, Row
from easthaven_env.game.batch import MAX_ENVS, MAX_EPISODE_STEPS, Batch, check_actions
from easthaven_env.game.deals import Deal, DealsLike, distinct_deals, lay_out, positions_among
from easthaven_env.game.notation import MOVE_NAMES
from easthaven_env.game.observation import Observation, views
from easthaven_env.game.rules import Rules, RulesLike

Policy = Callable[[Observation, NDArray[np.bool_]], Any]
"""`(observations[B, 438], masks[B, 418]) -> actions[B]`"""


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

    `jobs` spreads the games over local processes, `ray` over the cluster at that address.
    `progress` is called with the number of games just finished.
    """
    _check_policy(policy)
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
    every_row = tuple(row for index in sorted(played) for row in played[index])
    return Report(str(name or type(policy).__name__), seconds=seconds, rows=every_row, **settings)


def _check_policy(policy: Any) -> None:
    try:
        # ValueError: some compiled functions have no signature to read.
        with suppress(ValueError):
            inspect.signature(policy, follow_wrapped=False).bind("observations", "masks")
    except TypeError as error:
        raise EasthavenError(
            f"a policy must be callable as policy(observations, masks); {brief(policy)} is not"
        ) from error


def _play(policy: Policy, settings: dict[str, Any], deals: list[Deal]) -> tuple[list[Row], float]:
    size = len(deals)
    batch = Batch(size, PAUSE, deals=deals, share_deals=True, **settings)
    obs, masks = batch.reset([None] * size, [None] * size)
    moves: list[list[str]] = [[] for _ in deals]
    steps, truncated = np.zeros(size, np.int64), np.zeros(size, np.bool_)
    live = np.arange(size)
    seconds = 0.0
    if getattr(policy, "_repeatable", False) is True:  # Keep compiling out of its time.
        policy(obs[:1], masks[:1].view(np.bool_))
    while len(live):
        shown = obs[live], masks[live].view(np.bool_)
        start = time.process_time()
        chosen = policy(*shown)
        seconds += time.process_time() - start
        actions = np.zeros(size, np.int64)
        actions[live] = check_actions(chosen, len(live), "the policy's actions")
        obs, masks, _, flags, _, _ = batch.step(actions)
        steps[live] += 1
        moved = live[~flags[ILLEGAL, live]]
        for lane, action in zip(moved.tolist(), actions[moved].tolist(), strict=True):
            moves[lane].append(MOVE_NAMES[action])
        truncated |= flags[TRUNCATED] & ~flags[TERMINATED]
        live = live[~(flags[TERMINATED] | flags[TRUNCATED])[live]]
    home = views(obs).foundations.sum(axis=1).tolist()
    games = zip(deals, home, steps.tolist(), truncated.tolist(), moves, strict=True)
    rows = [
        Row(deal, cards == 52, cards, count, cut, count - len(line), tuple(line))
        for deal, cards, count, cut, line in games
    ]
    return rows, seconds
