"""Players of open games: they find a winning line and follow it, or else play as the planner."""

import threading
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from easthaven_agents.checkpoint import SHIPPED
from easthaven_agents.core.expert import PlannerAgent
from easthaven_agents.core.network import load_value_weights, stamp_of
from easthaven_agents.core.players import Actions, check_begun, check_budget, shows_every_card
from easthaven_agents.core.playouts import beam_search
from easthaven_env import MAX_EPISODE_STEPS, OBSERVATION_SIZE, EasthavenError, Game, Games, views
from easthaven_env._util.files import PathLike
from easthaven_env.game.observation import Observation, byte_rows
from easthaven_env.game.position import Tables
from easthaven_env.solver.solving import Limits, search

_RETRY_SHARE = 0.1  # Of the effort, after each later flip or deal of a game still undecided.
_WIDEST, _WIDENING = 96, 6  # Of the beam of `open`.
_POSITIONS = 1_000_000  # The limit of `solver`.


@dataclass
class _Plan:
    """What the agent remembers of one game."""

    line: dict[bytes, int] = field(default_factory=dict)
    """The move from each observation on the way to a win."""
    after: bytes = b""
    """The observation that its last move leads to."""
    last: tuple[bytes, int] = b"", 0
    """Its last observation and mask, and its move there. A finished game's row repeats."""
    steps: int = 0
    covered: int = -1
    """The face-down and stock cards when it last searched."""
    is_lost: bool = False


class LineFollower(PlannerAgent):
    """It remembers a line for the game in each row, and searches again if the game has changed."""

    def __init__(self, seed: int = 0, budget: float = 1.0) -> None:
        super().__init__(seed)
        self.task = {"reveal": True}
        self._budget = check_budget(budget)
        self._plans: dict[int, list[_Plan]] = {}  # By thread.

    @abstractmethod
    def find_line(self, table: Tables, effort: float) -> tuple[Sequence[int], bool]:
        """The actions that win a game, or none, and whether it is useless to search again."""

    def identity(self) -> dict[str, Any]:
        return {"budget": self._budget}

    def begin_games(self, count: int) -> None:
        self._plans[threading.get_ident()] = [_Plan() for _ in range(count)]

    def choose(self, observations: Any, tables: Tables, masks: Observation, out: Actions) -> None:
        rows = byte_rows("observations", observations, OBSERVATION_SIZE)
        if not shows_every_card(rows):
            raise EasthavenError(
                f"{type(self).name} plays only open games; "
                "use Easthaven-Open-v0, reveal=True or --reveal"
            )
        plans = self._plans.get(threading.get_ident(), [])
        check_begun(self.name, len(plans), len(rows))
        for row, (obs, mask) in enumerate(zip(rows, masks, strict=True)):
            seen, plan = obs.tobytes(), plans[row]
            if plan.last[0] == seen + mask.tobytes() and seen != plan.after:
                out[row] = plan.last[1]
                continue
            if seen != plan.after and seen not in plan.line:
                plan = plans[row] = _Plan()
            if seen not in plan.line and not plan.is_lost:
                self._search(plan, obs)
            if seen in plan.line and mask[plan.line[seen]]:
                out[row], plan.after = plan.line[seen], b""
            else:
                alone = slice(row, row + 1)
                super().choose(rows[alone], tables[alone], masks[alone], out[alone])
                plan.line, plan.after = {}, _after(obs, out[row])
            plan.last, plan.steps = (seen + mask.tobytes(), int(out[row])), plan.steps + 1

    def _search(self, plan: _Plan, obs: Observation) -> None:
        """Only at the start or just after a flip or deal, when no line can repeat a position."""
        covered = int(views(obs).face_down.sum() + views(obs).stock)
        if covered == plan.covered:
            return
        game, plan.covered = Game.from_observation(obs, 0), covered
        effort = self._budget * (_RETRY_SHARE if plan.steps else 1)
        actions, plan.is_lost = ([], False) if game.won else self.find_line(game.tables(), effort)
        for action in actions if plan.steps + len(actions) <= MAX_EPISODE_STEPS else ():
            plan.line[game.observation(reveal=True).tobytes()] = action
            game.play(action)


def _after(obs: Observation, action: int) -> bytes:
    game = Games.from_observations(obs[None], 0)
    game.step([action])
    return game.observations().tobytes()


class OpenAgent(LineFollower):
    """Most wins need only a narrow beam, so it tries those first. `budget` scales the widest."""

    name = "open"

    def __init__(
        self, seed: int = 0, budget: float = 1.0, path: PathLike = SHIPPED / "value.npz"
    ) -> None:
        super().__init__(seed, budget)
        self._weights = load_value_weights(path)

    def identity(self) -> dict[str, Any]:
        return super().identity() | {"weights": stamp_of(self._weights)}

    def find_line(self, table: Tables, effort: float) -> tuple[Sequence[int], bool]:
        widths = [max(1, round(_WIDEST * effort))]
        while widths[0] >= 2 * _WIDENING:
            widths.insert(0, widths[0] // _WIDENING)
        lines = (beam_search(table, self._weights, width) for width in widths)
        return next(filter(None, lines), []), True


class SolverAgent(LineFollower):
    name = "solver"

    def find_line(self, table: Tables, effort: float) -> tuple[Sequence[int], bool]:
        verdict, actions, _ = search(table, Limits(nodes=round(_POSITIONS * effort)))
        return actions, verdict == "unwinnable"
