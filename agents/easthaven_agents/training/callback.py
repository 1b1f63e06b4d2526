"""A Stable-Baselines3 callback that scores a model on held-out deals as it learns."""

import io
import pickle
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from easthaven_agents.players.sb3 import ModelPolicy, env_task
from easthaven_env import MAX_EPISODE_STEPS, EasthavenError, Policy, Report, evaluate
from easthaven_env._util.checks import brief, require, whole_number
from easthaven_env._util.files import PathLike, check_writable, write_atomically
from easthaven_env.game.deals import DealsLike, deal_set
from easthaven_env.game.rules import RulesLike
from easthaven_env.game.tasks import Task

if TYPE_CHECKING:
    from stable_baselines3.common.callbacks import BaseCallback
else:
    BaseCallback = require("stable_baselines3.common.callbacks", "train").BaseCallback

__all__ = ["HeldOutCallback"]


class HeldOutCallback(BaseCallback):
    """Plays the same held-out deals with `easthaven_env.evaluate`, and keeps the best model.

    It works with any model of Stable-Baselines3 or sb3-contrib, by its argmax actions: masked
    if the model takes masks, and with its memory if it has one. It scores between updates and when
    `learn` ends, and draws no random number, so training goes exactly as it would without it.

    The model's logger gets `held_out/win_rate`, its 95% interval as `held_out/low` and
    `held_out/high`, and `held_out/` `foundation_cards`, `truncations` and `illegal_moves`.

    Args:
        every: Training steps between two scorings.
        deals: By default the first 1,000 of `validation`. Train with `deals="train"`, which never
            yields them. Deals whose names have no level are played at the training env's highest.
        best_path: A `.zip` file, replaced with the model whenever it wins more deals than it has
            before. Ties go to more foundation cards. A `VecNormalize` is saved beside it, as
            `NAME.vecnormalize.pkl`.
        rules: By default those of the training env, as are the next two.
        allow_repeats: Allow moves that repeat a position.
        reveal: Show the hidden cards.
        max_episode_steps: A game that reaches it is lost.
        policy: A function from the model to a policy. Needed only if your own wrappers change
            what the model sees or does.
        verbose: 1 prints each result.

    Attributes:
        history: A dict for each scoring, of `steps`, `games`, `wins`, the figures logged, and the
            `seconds` that it took.
        best: The best of them, or None. Being the highest of many, its rate is a little flattering.

    Raises:
        EasthavenError: For a bad argument, or when `learn` begins if the model cannot be played.

    Example:
        ```python
        model = MaskablePPO(CardPolicy, EasthavenVecEnv(256, deals="train"), n_steps=32)
        model.learn(1_000_000, callback=HeldOutCallback(100_000, best_path="best.zip"))
        ```
    """

    def __init__(
        self,
        every: int = 100_000,
        deals: DealsLike = "validation[:1000]",
        *,
        best_path: PathLike | None = None,
        rules: RulesLike | None = None,
        allow_repeats: bool | None = None,
        reveal: bool | None = None,
        max_episode_steps: int = MAX_EPISODE_STEPS,
        policy: Callable[[Any], Policy] = ModelPolicy,
        verbose: int = 0,
    ) -> None:
        super().__init__(verbose)
        self.history: list[dict[str, float]] = []
        self._every = whole_number("every", every, 1, 2**62)
        self._deals = deal_set(deals, level=None)
        self._best_path = None if best_path is None else _writable_zip(best_path)
        self._named = {"rules": rules, "allow_repeats": allow_repeats, "reveal": reveal}
        self._task = Task.choose({}, **self._named)
        self._limit = whole_number("max_episode_steps", max_episode_steps, 1, 10**6)
        if not callable(policy):
            raise EasthavenError(f"policy must be a function of the model, not {brief(policy)}")
        self._policy = policy
        self._looked = self._first_of_task = 0

    @property
    def best(self) -> dict[str, float] | None:
        """The row of `history` whose model was kept."""
        return best_of(self.history[self._first_of_task :])

    def score(self) -> Report:
        """Score the model now, log the result, and keep the model if it is the best.

        Returns:
            The report of its games.
        """
        start = time.perf_counter()
        report = self._play(self._deals, self._limit)
        self.history.append(row := held_out_row(self.model, report, start))
        if self.best is row:
            self._keep()
        for name in "win_rate", "low", "high", "foundation_cards", "truncations", "illegal_moves":
            self.logger.record(f"held_out/{name}", row[name])
        self.logger.dump(self.model.num_timesteps)
        if self.verbose:
            print(f"After {self.model.num_timesteps:,} steps, {report}")
        return report

    def _play(self, deals: DealsLike, limit: int) -> Report:
        player, task = self._policy(self.model), self._task.arguments()
        return evaluate(player, deals, batch_size=1024, max_episode_steps=limit, **task)

    def _keep(self) -> None:
        if self._best_path is None:
            return
        content = io.BytesIO()
        self.model.save(content)
        write_atomically(self._best_path, content.getvalue())
        if (scaler := self.model.get_vec_normalize_env()) is not None:
            write_atomically(self._best_path.with_suffix(".vecnormalize.pkl"), pickle.dumps(scaler))

    def _init_callback(self) -> None:
        named = {name: value for name, value in self._named.items() if value is not None}
        wanted = env_task(self.training_env) | named
        for name in (name for name, value in wanted.items() if value is None):
            raise EasthavenError(f"the training games differ in {name}; give {name}=")
        if (task := Task.choose({}, **wanted)) != self._task:  # Earlier scores are no match now.
            self._task, self._first_of_task = task, len(self.history)
        self._play(self._deals[:1], 1)  # A model that cannot be played fails before it trains.
        self._looked = self.model.num_timesteps

    def _on_step(self) -> bool:
        return True

    def _on_rollout_start(self) -> None:
        # Weights change only between rollouts.
        if self.model.num_timesteps // self._every > self._looked // self._every:
            self.score()
        self._looked = self.model.num_timesteps

    def _on_training_end(self) -> None:
        self.score()


def held_out_row(model: Any, report: Report, began: float) -> dict[str, float]:
    """The figures of a scoring that `began` at that reading of `time.perf_counter`."""
    row = {"steps": model.num_timesteps, "games": report.games, "wins": report.wins}
    row |= {"win_rate": report.win_rate, "low": report.interval[0], "high": report.interval[1]}
    for name in "foundation_cards", "truncations", "illegal_moves":
        row[name] = getattr(report, name)
    return row | {"seconds": round(time.perf_counter() - began, 3)}


def best_of(history: list[dict[str, float]]) -> dict[str, float] | None:
    """The best score on as many deals as the latest. A run that is made longer plays more."""
    alike = [row for row in history if row["games"] == history[-1]["games"]]
    return max(alike, key=lambda row: (row["wins"], row["foundation_cards"]), default=None)


def _writable_zip(path: PathLike) -> Path:
    if not isinstance(path, str | Path) or Path(path).suffix != ".zip":
        raise EasthavenError(f"best_path must name a .zip file, not {brief(path)}")
    check_writable(path)
    return Path(path)
