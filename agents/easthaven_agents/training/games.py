"""The games that a run trains on."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from stable_baselines3.common.vec_env import VecEnvWrapper

from easthaven_agents.training.settings import MIXED, Settings
from easthaven_env import views
from easthaven_env.game.observation import Observation
from easthaven_env.sb3 import EasthavenVecEnv

_SHARES = {"standard": 5 / 8, "strict": 2 / 8, "kings": 1 / 8}


class TrainingGames(VecEnvWrapper):
    """`train` deals under one preset or a mix. Takes `step_cost` from each reward.

    It counts how the `counted` games end. The card network's loop stops the others early.
    """

    def __init__(self, settings: Settings) -> None:
        s = settings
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
        self.counted = np.arange(s.num_envs) % (4 if s.network == "cards" else 1) == 0
        self.wins = 0  # Of the counted games, ever.
        self._clear()

    def _clear(self) -> None:
        self._steps = self._truncations = 0
        self._endings: list[int] = []

    def seed(self, seed: int | None = None) -> list[Any]:
        rng = np.random.default_rng(seed)
        return [each for part in self._parts for each in part.seed(int(rng.integers(2**62)))]

    def reset(self) -> Observation:
        self.obs = np.concatenate([part.reset() for part in self._parts])
        return self.obs

    def masks(self) -> NDArray[np.uint8]:
        return np.concatenate([part.action_masks() for part in self._parts]).view(np.uint8)

    def env_method(self, method_name: str, *args: Any, indices: Any = None, **kwargs: Any) -> Any:
        if len(self._parts) == 1:
            return self.venv.env_method(method_name, *args, indices=indices, **kwargs)
        every = [x for part in self._parts for x in part.env_method(method_name, *args, **kwargs)]
        return every if indices is None else [every[game] for game in self._get_indices(indices)]

    def step_async(self, actions: NDArray[np.int64]) -> None:
        for part, own in zip(self._parts, np.split(actions, self._ends[:-1]), strict=False):
            part.step_async(own)

    def step_wait(self) -> Any:
        *arrays, lists = zip(*(part.step_wait() for part in self._parts), strict=True)
        obs, rewards, dones = map(np.concatenate, arrays)
        infos = [info for own in lists for info in own]
        if ended := [infos[game] for game in np.flatnonzero(dones & self.counted)]:
            lasts = np.array([info["terminal_observation"] for info in ended])
            cards = views(lasts).foundations.sum(axis=1).tolist()
            self._endings += cards
            self.wins += cards.count(52)
            self._truncations += sum(info["TimeLimit.truncated"] for info in ended)
        self._steps += int(self.counted.sum())
        self.obs = obs
        return obs, rewards - np.float32(self.step_cost), dones, infos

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
