"""Models of Stable-Baselines3 and sb3-contrib as policies. Torch is imported only on loading."""

import inspect
import math
from contextlib import ExitStack
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Dict, Discrete
from numpy.typing import NDArray

from easthaven_agents.core.players import check_begun
from easthaven_agents.players.portable import hidden_cards
from easthaven_env import ACTIONS, ENV_ID, OBSERVATION_SIZE, EasthavenError, Rules, views
from easthaven_env._util.checks import brief, require, switch
from easthaven_env._util.files import PathLike
from easthaven_env.evaluation.identity import digest
from easthaven_env.evaluation.policies import BuiltInPolicy
from easthaven_env.game.observation import observation_space
from easthaven_env.game.tasks import LEVELS

# Where actor-critics, DQN and QR-DQN score their actions.
_HEADS = ("action_net", "q_net", "quantile_net")
# Playing needs none of these, and their pickled code does not load under another Python.
_SCHEDULES = ("learning_rate", "lr_schedule", "clip_range", "clip_range_vf", "exploration_schedule")
_OWN_WRAPPER = "write a policy that prepares its observations, and give that instead"


def _check_spaces(observations: Any, actions: Any) -> None:
    if actions != Discrete(ACTIONS):
        raise EasthavenError(f"the model was not made for {ENV_ID}: its actions are {actions}")
    ours = observation_space()
    for part in observations.values() if isinstance(observations, Dict) else [observations]:
        if not isinstance(part, Box) or not (
            part.shape == (ACTIONS,) or np.array_equal(part.high, ours.high)
        ):
            raise EasthavenError(
                f"the model takes a {type(part).__name__} of shape {part.shape}, not {ENV_ID}'s "
                f"{OBSERVATION_SIZE} bytes as they are; {_OWN_WRAPPER}"
            )


def env_task(env: Any) -> dict[str, Any]:
    """What a `VecEnv`'s games play now. They give the highest level, and None where they differ."""
    if env is None or getattr(env.unwrapped, "closed", False):
        return {}
    # Each single env has its own, beneath any wrappers.
    spaces = env.get_attr("_space") if env.has_attr("_space") else [env.unwrapped.observation_space]
    tasks = [getattr(space, "easthaven_task", {}) for space in spaces]
    agreed = {k: v if all(t.get(k) == v for t in tasks) else None for k, v in tasks[0].items()}
    return agreed and agreed | {"level": max(task["level"] for task in tasks)}


def _stored_task(model: dict[str, Any]) -> dict[str, Any]:
    """The task that our env put on a model's space, corrected by the model's last observations.

    Earlier releases put none there, and a model that is loaded with another env keeps its space.
    """
    task = dict(getattr(model["observation_space"], "easthaven_task", {}))
    last: Any = model.get("_last_original_obs")
    last = model.get("_last_obs") if last is None else last
    for obs in last.values() if isinstance(last, dict) else [last]:
        if np.shape(obs)[1:] == (OBSERVATION_SIZE,):
            seen, hidden = views(obs), hidden_cards(obs)
            played = {Rules(*map(bool, row)).name for row in seen.rules}
            task["rules"] = played.pop() if len(played) == 1 else None
            if hidden.any():
                task["reveal"] = bool(seen.cards[hidden].any())
            # Level n starts with n deals in the stock, and 7 cards home for each that it lacks.
            if (deals := math.ceil(seen.stock.max() / 7)) > task.get("level", LEVELS):
                task["level"] = max(deals, LEVELS - round(seen.foundations.sum(1).min() / 7))
    return _known(task)


def _known(task: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in task.items() if value is not None}


class ModelPolicy(BuiltInPolicy):
    """A model's most probable actions, as `predict(deterministic=True)` gives them.

    A maskable model gets the masks, and so does one whose Dict observation holds them. With
    `mask=True`, any other is kept to the allowed actions too. A recurrent one keeps its memory.
    """

    def __init__(self, model: Any, mask: bool = False) -> None:
        self.network = getattr(model, "policy", model)
        if not hasattr(self.network, "predict") or not hasattr(self.network, "observation_space"):
            raise EasthavenError(f"{brief(model)} is not a Stable-Baselines3 model")
        _check_spaces(self.network.observation_space, self.network.action_space)
        self.name = type(model).__name__
        self._normaliser = getattr(model, "get_vec_normalize_env", lambda: None)()
        self._takes_masks = "action_masks" in inspect.signature(self.network.predict).parameters
        self._head = None
        if switch("mask", mask) and not self._takes_masks:
            self._head = next((name for name in _HEADS if hasattr(self.network, name)), None)
            if self._head is None:
                raise EasthavenError(f"cannot mask the actions of a {type(self.network).__name__}")
        self._memory, self._begun = None, 0
        self.task = _known(env_task(getattr(model, "env", None))) or _stored_task(vars(model))

    def identity(self) -> dict[str, Any]:
        """The weights as they are now, and what else decides its actions."""
        arrays = [*self.network.state_dict().values()]
        scales = getattr(self._normaliser, "obs_rms", {})
        for scale in scales.values() if isinstance(scales, dict) else [scales]:
            arrays += [scale.mean, scale.var]
        return {"network": repr(self.network), "weights": digest(arrays), "mask": bool(self._head)}

    @property
    def begin_games(self) -> Any:
        """None unless the model is recurrent, so that the others are spared finished games."""
        return self._forget if hasattr(self.network, "lstm_actor") else None

    def _forget(self, count: int) -> None:
        self._memory, self._begun = None, count

    def _inputs(self, observations: Any, masks: Any) -> Any:
        def fill(part: Any) -> Any:
            return np.asarray(masks if part.shape == (ACTIONS,) else observations, part.dtype)

        space = self.network.observation_space
        inputs = {k: fill(v) for k, v in space.items()} if isinstance(space, Dict) else fill(space)
        return inputs if self._normaliser is None else self._normaliser.normalize_obs(inputs)

    def __call__(self, observations: Any, masks: Any) -> NDArray[np.int64]:
        def hide_masked(_module: Any, _inputs: Any, scores: Any) -> Any:
            allowed = scores.new_tensor(masks).bool()
            return scores.masked_fill(~(allowed[:, None] if scores.ndim == 3 else allowed), -1e8)

        if self.begin_games:
            check_begun(self.name, self._begun, len(masks))
        given = {"action_masks": masks} if self._takes_masks else {}
        with ExitStack() as stack:
            if self._head:
                stack.enter_context(
                    getattr(self.network, self._head).register_forward_hook(hide_masked)
                )
            actions, self._memory = self.network.predict(
                self._inputs(observations, masks), self._memory, deterministic=True, **given
            )
        return actions


def _was_normalised(data: dict[str, Any]) -> bool:
    """A model trained behind `VecNormalize` keeps its last observation in both forms."""
    raw, seen = data.get("_last_original_obs"), data.get("_last_obs")
    if raw is None or seen is None:
        return False
    # Off-policy models keep both in any case, and then they are a step apart.
    parts = seen.values() if isinstance(seen, dict) else [seen]
    return any((part != np.round(part)).any() for part in parts)


def load_model(path: PathLike, mask: bool = False) -> ModelPolicy:
    """Unpickle what `model.save` wrote. That runs whatever code the file holds."""
    saving = require("stable_baselines3.common.save_util", "train")
    try:
        data, parameters, _ = saving.load_from_zip_file(
            path, custom_objects=dict.fromkeys(_SCHEDULES), device="cpu"
        )
        spaces = data["observation_space"], data["action_space"]
        _check_spaces(*spaces)
        if _was_normalised(data):
            raise EasthavenError(
                f"it was trained behind VecNormalize, whose statistics it lacks; {_OWN_WRAPPER}"
            )
        network = data["policy_class"](*spaces, lambda _: 0.0, **data["policy_kwargs"])
        network.load_state_dict(parameters["policy"])
    except EasthavenError as error:
        raise EasthavenError(f"{path}: {error}") from error
    except ImportError as error:
        raise EasthavenError(f"{path} needs code that cannot be imported: {error}") from error
    except Exception as error:  # Unpickling can raise anything.
        cause = f"{type(error).__name__}: {error}"
        raise EasthavenError(f"{path} is a damaged or unusable SB3 model: {cause}") from error
    policy = ModelPolicy(network, mask)
    policy.task = _stored_task(data)
    return policy
