"""The games that a trainer learns from, with the rewards that it learns from."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from stable_baselines3.common.vec_env import VecEnvWrapper

from easthaven_agents.core.playouts import surprises
from easthaven_agents.training.settings import MIXED, Settings
from easthaven_env import views
from easthaven_env._util.workers import in_halves
from easthaven_env.game.observation import Observation, read_tables
from easthaven_env.sb3 import EasthavenVecEnv

_SHARES = {"standard": 5 / 8, "strict": 2 / 8, "kings": 1 / 8}


def _unseen_cards(obs: Observation) -> NDArray[np.uint8]:
    parts = views(obs)
    return parts.face_down.sum(axis=1, dtype=np.uint8) + parts.stock


class TrainingGames(VecEnvWrapper):
    """`train` deals under one preset or a mix. Adjusts the rewards, and counts how games end.

    Each reward loses `step_cost`. Given `critic`, a flip's or a deal's also loses its luck: that
    has mean zero, so it changes no expected return, but it is most of the noise in an advantage.
    """

    def __init__(self, settings: Settings) -> None:
        self._settings = s = settings
        shares = _SHARES if s.rules == MIXED else {s.rules: 1.0}
        self._ends = np.ceil(np.cumsum([*shares.values()]) * s.num_envs).astype(int)
        options: dict[str, Any] = {"reward": s.reward, "reveal": s.reveal, "deals": "train"}
        options |= {"allow_repeats": s.allow_repeats, "full_infos": False, "level": s.level}
        self._parts = [
            EasthavenVecEnv(size, rules=rules, **options)
            for rules, size in zip(shares, np.diff(self._ends, prepend=0).tolist(), strict=True)
            if size
        ]
        super().__init__(self._parts[0])
        self.num_envs = s.num_envs
        if s.rules == MIXED:  # A model takes its task from here, which names the first preset.
            del vars(self.observation_space)["easthaven_task"]["rules"]
        self.step_cost = 0.0
        self.critic: NDArray[np.void] | None = None
        self._rng = np.random.default_rng(0)
        self._clear()

    def _clear(self) -> None:
        self._steps = self._truncations = 0
        self._endings: list[int] = []

    def seed(self, seed: int | None = None) -> list[Any]:
        self._rng = np.random.default_rng(seed)
        return [each for part in self._parts for each in part.seed(int(self._rng.integers(2**62)))]

    def reset(self) -> Observation:
        self._obs = np.concatenate([part.reset() for part in self._parts])
        return self._obs

    def env_method(self, method_name: str, *args: Any, indices: Any = None, **kwargs: Any) -> Any:
        if len(self._parts) == 1:
            return self.venv.env_method(method_name, *args, indices=indices, **kwargs)
        every = [x for part in self._parts for x in part.env_method(method_name, *args, **kwargs)]
        return every if indices is None else [every[game] for game in self._get_indices(indices)]

    def step_async(self, actions: NDArray[np.int64]) -> None:
        self._actions = actions
        for part, own in zip(self._parts, np.split(actions, self._ends[:-1]), strict=False):
            part.step_async(own)

    def step_wait(self) -> Any:
        *arrays, lists = zip(*(part.step_wait() for part in self._parts), strict=True)
        obs, rewards, dones = map(np.concatenate, arrays)
        infos = [info for own in lists for info in own]
        ended, outcomes = np.flatnonzero(dones).tolist(), obs.copy()
        for game in ended:
            outcomes[game] = infos[game]["terminal_observation"]
            self._truncations += infos[game]["TimeLimit.truncated"]
        self._endings += views(outcomes[ended]).foundations.sum(axis=1).tolist()
        self._steps += len(dones)
        rewards -= np.float32(self.step_cost)
        if self.critic is not None:
            gambles = np.flatnonzero(_unseen_cards(outcomes) != _unseen_cards(self._obs))
            rewards[gambles] -= self._settings.gamma * self._luck(gambles, outcomes[gambles])
        self._obs = obs
        return obs, rewards, dones, infos

    def _luck(self, games: NDArray[np.intp], outcomes: Observation) -> NDArray[np.float32]:
        before, after = read_tables(self._obs[games]), read_tables(outcomes)
        actions, s = self._actions[games].astype(np.int64), self._settings
        seeds = self._rng.bit_generator.random_raw(len(games))

        def work(half: int, rows: slice) -> Any:
            steps = before[rows], actions[rows], after[rows]
            return surprises(*steps, seeds[rows], s.luck_draws, self.critic)

        return np.concatenate(in_halves(work, len(games), s.threads), dtype=np.float32)

    def take(self) -> dict[str, float]:
        """The figures since the last call."""
        games = len(self._endings)
        figures = {
            "games": games,
            "wins": self._endings.count(52),
            "foundation_cards": round(sum(self._endings) / max(games, 1), 2),
            "game_length": round(self._steps / max(games, 1), 1),
            "truncations": self._truncations,
        }
        self._clear()
        return figures
