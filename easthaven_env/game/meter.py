"""Count a learner's steps, and keep it from the held-out deals. Only the scoreboard starts one."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from easthaven_env.errors import EasthavenError
from easthaven_env.game.verdicts import SETS

active: "Meter | None" = None
"""Not local to a thread, since a learner's threads take its steps too."""


class Meter:
    """What envs and games report to while it is `active`."""

    def __init__(self, budget: int) -> None:
        self.budget, self.steps = budget, 0
        self.fault: str | None = None

    def count(self, steps: int) -> None:
        self.steps += steps
        self.check(self.steps)

    def check(self, steps: int) -> None:
        if steps > self.budget:
            self.fault = f"it took {steps:,} steps, over its budget of {self.budget:,}"
        if self.fault:  # Again at each call, in case the learner caught it and went on.
            raise EasthavenError(self.fault)

    def deal(self, sets: Collection[str]) -> None:
        if sets:
            self.fault = f"it dealt from {min(sets)}; train on train, and evaluate on validation"
        self.check(self.steps)


def held_out(deals: Iterable[Any]) -> set[str]:
    """The held-out sets that any of these `Deal`s is in."""
    return {
        name
        for deal in deals
        for name, (shuffle, numbers) in SETS.items()
        if deal.shuffle == shuffle and deal.number in numbers
    }


@contextmanager
def using(meter: Meter | None) -> Iterator[None]:
    global active
    outer, active = active, meter
    try:
        yield
    finally:
        active = outer


def evaluating(deals: Iterable[Any]) -> AbstractContextManager[None]:
    """A learner may evaluate on `validation`, and pays no steps for that."""
    if active is None:
        return nullcontext()
    active.deal((sets := held_out(deals)) - {"validation"})
    return using(None) if sets else nullcontext()
