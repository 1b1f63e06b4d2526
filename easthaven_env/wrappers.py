"""Put the action mask in the observation, as each library asks for it, and end lost games early."""

from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict
from gymnasium.utils import RecordConstructorArgs
from gymnasium.vector import VectorEnv, VectorWrapper
from gymnasium.vector.utils import batch_space
from numpy.typing import NDArray

from easthaven_env._util.checks import brief, one_of
from easthaven_env.engine.table import ACTIONS
from easthaven_env.env import EasthavenEnv
from easthaven_env.errors import EasthavenError
from easthaven_env.game.games import records_of
from easthaven_env.solver.values import NODES, Prover

__all__ = ["DictMask", "EndWhenLost", "VectorDictMask"]

MaskedObservation = dict[str, NDArray[Any]]


class _Layout(NamedTuple):
    obs_key: str
    obs_type: type | None
    """None keeps the wrapped environment's."""
    mask_key: str
    mask_type: type

    def space(self, inner: gymnasium.Space[Any]) -> Dict:
        if not isinstance(inner, Box):
            kind = type(inner).__name__
            raise EasthavenError(f"the mask is added to a Box observation, not to a {kind}")
        dtype: Any = self.obs_type or inner.dtype
        mask_type: Any = self.mask_type
        space = Dict(
            {
                self.obs_key: Box(inner.low.astype(dtype), inner.high.astype(dtype), dtype=dtype),
                self.mask_key: Box(0, 1, (ACTIONS,), mask_type),
            }
        )
        vars(space)["easthaven_task"] = getattr(inner, "easthaven_task", {})
        return space

    def join(self, obs: Any, mask: Any) -> MaskedObservation:
        return {
            self.obs_key: np.asarray(obs, self.obs_type),
            self.mask_key: mask.astype(self.mask_type),
        }


_LAYOUTS = {
    "tianshou": _Layout("obs", None, "mask", np.bool_),
    "torchrl": _Layout("observation", None, "action_mask", np.bool_),
    # RLlib's default encoder hands observations to a linear layer as they come.
    "rllib": _Layout("observations", np.float32, "action_mask", np.float32),
}


class DictMask(gymnasium.Wrapper[MaskedObservation, Any, Any, Any], RecordConstructorArgs):
    """One environment whose observation is a dict of the original and the mask.

    Args:
        env: An environment with a `Box` observation and `info["action_mask"]`.
        library: Decides the keys. `"tianshou"` has `obs` and a bool `mask`; `"torchrl"` has
            `observation` and a bool `action_mask`; `"rllib"` has `observations` and
            `action_mask`, both `float32`.

    Raises:
        EasthavenError: The library is unknown, or `env` is not such an environment.
    """

    def __init__(self, env: gymnasium.Env[Any, Any], library: str) -> None:
        if not isinstance(env, gymnasium.Env):
            raise EasthavenError(
                f"DictMask wraps one environment, not {brief(env)}; VectorDictMask wraps a batch"
            )
        RecordConstructorArgs.__init__(self, library=library)
        super().__init__(env)
        self._layout = _LAYOUTS[one_of("library", library, _LAYOUTS)]
        self.observation_space: Any = self._layout.space(env.observation_space)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[MaskedObservation, dict[str, Any]]:
        """Reset the environment, and put the mask in its observation."""
        obs, info = self.env.reset(seed=seed, options=options)
        return self._layout.join(obs, info["action_mask"]), info

    def step(self, action: Any) -> tuple[MaskedObservation, Any, bool, bool, dict[str, Any]]:
        """Step the environment, and put the mask in its observation."""
        obs, reward, terminated, truncated, info = self.env.step(action)
        return self._layout.join(obs, info["action_mask"]), reward, terminated, truncated, info


class VectorDictMask(VectorWrapper):
    """`DictMask` for a vector environment in any autoreset mode. It wraps `final_obs` too.

    Args:
        env: A vector environment with `Box` observations and `info["action_mask"]`.
        library: As for `DictMask`.

    Raises:
        EasthavenError: The library is unknown, or `env` is not such an environment.
    """

    def __init__(self, env: VectorEnv, library: str) -> None:
        if not isinstance(env, VectorEnv):
            raise EasthavenError(
                f"VectorDictMask wraps a vector environment, not {brief(env)}; DictMask wraps one"
            )
        super().__init__(env)
        self._layout = _LAYOUTS[one_of("library", library, _LAYOUTS)]
        self.single_observation_space = self._layout.space(env.single_observation_space)
        self.observation_space = batch_space(self.single_observation_space, env.num_envs)
        self.autoreset_mode = env.metadata["autoreset_mode"]  # TorchRL reads the attribute.
        self._masks = np.zeros((env.num_envs, ACTIONS), np.int8)

    def reset(
        self, *, seed: Any = None, options: dict[str, Any] | None = None
    ) -> tuple[MaskedObservation, dict[str, Any]]:
        """Reset the environments, and put the masks in their observations."""
        obs, infos = self.env.reset(seed=seed, options=options)
        # After a partial reset the infos hold no mask for the games that go on.
        fresh = infos["_action_mask"]
        self._masks[fresh] = infos["action_mask"][fresh]
        return self._layout.join(obs, self._masks), infos

    def step(self, actions: Any) -> tuple[MaskedObservation, Any, Any, Any, dict[str, Any]]:
        """Step the environments, and put the masks in their observations."""
        obs, rewards, terminated, truncated, infos = self.env.step(actions)
        self._masks[:] = infos["action_mask"]
        if "final_obs" in infos:
            final_obs, final_masks = infos["final_obs"], infos["final_info"]["action_mask"]
            for game in np.flatnonzero(infos["_final_obs"]):
                final_obs[game] = self._layout.join(final_obs[game], final_masks[game])
        return self._layout.join(obs, self._masks), rewards, terminated, truncated, infos


class EndWhenLost(gymnasium.Wrapper[Any, Any, Any, Any], RecordConstructorArgs):
    """Terminate a game at the move after which the solver proves that it cannot be won.

    No policy's chance of winning changes, even with hidden cards, but no step is spent on a lost
    game, and the move that lost it is its last. A deal that cannot be won ends at its first step.
    A step takes about 0.3 ms on average, so this suits learners whose own steps are dear.

    `info["winnable"]` is False once the game is lost. It reads the hidden cards, so a fair policy
    must not. Where the search reaches its limit the game goes on, with `info["winnable"]` and
    `info["undecided"]` both True.

    Args:
        env: One numeric or text environment. Put wrappers that count episodes outside this one.
        nodes: The most positions that the search may see after each move.

    Raises:
        EasthavenError: `env` is not such an environment, or `nodes` is not a positive number.
    """

    def __init__(self, env: gymnasium.Env[Any, Any], nodes: int = NODES) -> None:
        base = getattr(env, "unwrapped", None)
        numeric = getattr(base, "_env", base)  # The text env plays on a numeric one.
        if not isinstance(numeric, EasthavenEnv):
            raise EasthavenError(
                f"EndWhenLost wraps one numeric or text Easthaven env, not {brief(env)}; "
                "for a batch, give it to make_vec in wrappers, with vectorization_mode='sync'"
            )
        RecordConstructorArgs.__init__(self, nodes=nodes)
        super().__init__(env)
        self._numeric, self._prover = numeric, Prover(nodes)

    def _judged(self, info: dict[str, Any], terminated: bool = False) -> dict[str, Any]:
        game = self._numeric._batch.get_state()
        table = records_of(game).lanes["table"].copy()
        value = float(game.won[0]) if terminated else self._prover.value(table)
        return info | {"winnable": value != 0, "undecided": value not in (0, 1)}

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Reset the environment, and say in `info` whether its deal can be won."""
        obs, info = self.env.reset(seed=seed, options=options)
        self._prover.forget()
        return obs, self._judged(info)

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        """Step the environment, and terminate the game if it can no longer be won."""
        obs, reward, terminated, truncated, info = self.env.step(action)
        info = self._judged(info, terminated)
        if not (terminated or info["winnable"]):
            terminated = True
            if isinstance(obs, str):
                obs += "\n\nThe game is lost: no line of play can win it from here."
            if self._numeric.report_deal:
                info["deal"] = self._numeric._deal()
        return obs, reward, terminated, truncated, info
