"""Count a learner's steps, and keep it from the held-out deals. Only the scoreboard starts one."""

from collections.abc import Iterator
from contextlib import contextmanager

from easthaven_env.errors import EasthavenError

active: "Meter | None" = None
"""Not local to a thread, since a learner's threads take its steps too."""


class Meter:
    """While it is entered, envs and games report to it."""

    def __init__(self, budget: int) -> None:
        self.budget, self.steps = budget, 0
        self._fault: str | None = None

    def __enter__(self) -> "Meter":
        global active
        self._outer, active = active, self
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        global active
        active = self._outer
        if self._fault and kind is None:  # The learner caught the error, and went on.
            raise EasthavenError(self._fault)

    def _refuse(self, fault: str) -> None:
        self._fault = fault
        raise EasthavenError(fault)

    def count(self, steps: int) -> None:
        self.steps += steps
        self.check(self.steps)

    def check(self, steps: int) -> None:
        if steps > self.budget:
            self._refuse(f"the learner took {steps:,} steps, over its budget of {self.budget:,}")


@contextmanager
def paused() -> Iterator[None]:
    global active
    meter, active = active, None
    try:
        yield
    finally:
        active = meter
