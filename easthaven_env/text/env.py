"""The text environment: the single env, with words in and out."""

import string
from collections.abc import Sequence
from typing import Any

import gymnasium
from gymnasium.spaces import Text
from gymnasium.vector.utils import read_from_shared_memory

from easthaven_env._util.checks import brief, one_of, switch
from easthaven_env.engine.table import LEVELS
from easthaven_env.env import EasthavenEnv
from easthaven_env.errors import EasthavenError, ResetNeededError
from easthaven_env.game.deals import DealsLike
from easthaven_env.game.notation import text_to_action
from easthaven_env.game.rules import RulesLike
from easthaven_env.game.settings import RewardLike, reward_weights
from easthaven_env.text.prompts import Scene
from easthaven_env.text.replies import RefusedError, check_refusals, read_reply

_OF_THE_GAME = "level", "reveal", "rules", "deals", "deal_order", "reward"
_CHARACTERS = string.digits + string.ascii_letters + string.punctuation + " \n"


class Prompts(Text):
    def __init__(self) -> None:
        super().__init__(4096, charset=_CHARACTERS)


class Replies(Text):
    """Any string at all. Its samples are short ones."""

    def __init__(self) -> None:
        super().__init__(64, min_length=0, charset=_CHARACTERS)

    def contains(self, x: Any) -> bool:
        return isinstance(x, str)


class _SharedPrompts(Sequence[str]):
    """`AsyncVectorEnv` reads shared memory once, and then copies the result at every step.

    For arrays that result is a view, but for `Text` it is strings, which would never change.
    """

    def __init__(self, space: Prompts, memory: Any, count: int) -> None:
        self._source = space, memory, count

    def __deepcopy__(self, memo: Any) -> Any:
        return read_from_shared_memory.dispatch(Text)(*self._source)

    def __getitem__(self, index: Any) -> Any:
        return self.__deepcopy__(None)[index]

    def __len__(self) -> int:
        return self._source[2]


@read_from_shared_memory.register(Prompts)
def _read_prompts(space: Prompts, shared_memory: Any, n: int = 1) -> Any:
    return _SharedPrompts(space, shared_memory, n)


class EasthavenTextEnv(gymnasium.Env[str, str]):
    """`Easthaven-Text-v0`: the games, rewards and endings of `Easthaven-v0`, in words.

    The first observation holds the rules and the table, and later ones the table. An action is a
    model's whole reply. One that gives no allowed move changes no card, and the next observation
    says why. The last one says how the game ended. The arguments are attributes, as in
    `EasthavenEnv`. `info` has `legal_moves`, `illegal_action` and `is_success`.

    Args:
        level: From 1, the easiest, to 5, the whole game, for deals whose names have no level.
        reveal: Whether the text names the face-down and stock cards.
        rules: A preset's name or a `Rules`.
        deals: `"train"`, or a set such as `"validation"`. With `None`, seed `n` is deal `n`.
        deal_order: A set is played as `"listed"`, or sampled at `"random"`.
        reward: `"shaped"`, `"sparse"`, or weights. A refused reply earns the weight `step`.
        show_moves: Whether observations list the allowed moves.
        max_refusals: So many refused replies in a row truncate the game.
        render_mode: With `"ansi"`, `render` returns the table.

    Raises:
        EasthavenError: An argument is bad.

    Example:
        ```python
        env = gymnasium.make("easthaven_env:Easthaven-Text-v0", level=1, deals="train")
        prompt, info = env.reset(seed=0)
        table, reward, terminated, truncated, info = env.step("I will deal.")
        ```
    """

    metadata: dict[str, Any] = {"render_modes": ["ansi"], "render_fps": 2}  # noqa: RUF012

    def __init__(
        self,
        *,
        level: int = LEVELS,
        reveal: bool = False,
        rules: RulesLike = "standard",
        deals: DealsLike | None = None,
        deal_order: str = "listed",
        reward: RewardLike = "shaped",
        show_moves: bool = True,
        max_refusals: int = 3,
        render_mode: str | None = None,
    ) -> None:
        self._env = EasthavenEnv(
            rules, reveal=reveal, reward=reward, deals=deals, deal_order=deal_order, level=level
        )
        self.show_moves = switch("show_moves", show_moves)
        self.max_refusals = check_refusals(max_refusals)
        self.render_mode = render_mode and one_of("render_mode", render_mode, ["ansi"])
        self.metadata = dict(self.metadata)  # Gymnasium 1.2's vector envs write into it.
        self.observation_space, self.action_space = Prompts(), Replies()
        self._scene: Scene | None = None
        self._refusals, self._ended = 0, True

    def __getattr__(self, name: str) -> Any:
        if name not in _OF_THE_GAME:
            raise AttributeError(f"the environment has no attribute {name!r}")
        return getattr(self._env, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _OF_THE_GAME:
            setattr(self._env, name, value)
        else:
            super().__setattr__(name, value)

    def _info(self, scene: Scene) -> dict[str, Any]:
        won, refused = sum(scene.position.foundations) == 52, self._refusals > 0
        return {"legal_moves": list(scene.moves), "illegal_action": refused, "is_success": won}

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[str, dict[str, Any]]:
        """Start a game, as `EasthavenEnv.reset` does. Returns the rules and table, and `info`."""
        obs, info = self._env.reset(seed=seed, options=options)
        super().reset(seed=None if seed is None else int(seed))
        self._scene = scene = Scene.of(obs, info["action_mask"])
        self._refusals, self._ended = 0, False
        return scene.text(True, self.show_moves), self._info(scene)

    def step(self, action: str) -> tuple[str, float, bool, bool, dict[str, Any]]:
        """Play the move in a reply, which may be any string.

        Returns:
            The table, the reward, `terminated`, `truncated` and `info`.

        Raises:
            EasthavenError: The action is not a string.
            gymnasium.error.ResetNeeded: No game is under way.
        """
        if not isinstance(action, str):
            raise EasthavenError(f"an action is a reply as text, not {brief(action)}")
        if (scene := self._scene) is None or self._ended:
            raise ResetNeededError("no game is under way; call reset() first")
        try:
            move, refusal = read_reply(action, scene), None
        except RefusedError as error:
            refusal, self._refusals = str(error), self._refusals + 1
            reward, terminated = reward_weights(self._env.reward).step, scene.moves == ["resign"]
        else:
            obs, reward, terminated, _, info = self._env.step(text_to_action(move))
            self._scene = scene = Scene.of(obs, info["action_mask"])
            self._refusals = 0
        truncated = self._refusals >= self.max_refusals
        self._ended = terminated or truncated
        text, info = scene.text(False, self.show_moves, refusal), self._info(scene)
        if self._ended:
            lost = "no move is left" if scene.moves == ["resign"] else "you resigned"
            lost = lost if terminated else "too many replies were refused"
            text += "\nThe game is " + ("won." if info["is_success"] else f"lost: {lost}.")
        return text, reward, terminated, truncated, info

    def render(self) -> Any:
        """The table under `render_mode="ansi"`, and otherwise `None`."""
        return self._scene.text(False, False) if self._scene and self.render_mode else None
