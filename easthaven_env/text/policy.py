"""A language model as a policy."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from easthaven_env._util.checks import brief, switch
from easthaven_env.engine.table import ACTIONS
from easthaven_env.errors import EasthavenError
from easthaven_env.evaluation.policies import Answers, Policy
from easthaven_env.game.notation import text_to_action
from easthaven_env.game.observation import OBSERVATION_SIZE, byte_rows
from easthaven_env.text.env import check_refusals
from easthaven_env.text.prompts import Scene
from easthaven_env.text.replies import RefusedError, read_reply

Complete = Callable[[list[str]], Sequence[str]]


def _replies(complete: Complete, prompts: list[str]) -> Sequence[str]:
    replies = complete(prompts)
    is_list = isinstance(replies, list | tuple | np.ndarray) and len(replies) == len(prompts)
    if not is_list or not all(isinstance(reply, str) for reply in replies):
        raise EasthavenError(
            f"complete must return a list of {len(prompts)} strings, one for each prompt, "
            f"not {brief(replies)}"
        )
    return replies


def as_policy(complete: Complete, *, show_moves: bool = True, max_refusals: int = 3) -> Policy:
    """Make a policy of a function that answers prompts, for `evaluate` and the commands.

    Each prompt stands alone: the rules, which a server can cache, and then one game's table. A
    refused reply is asked for again, with the reason. The report counts refusals under
    `illegal_moves`, and a game that ends for them under `truncations`.

    Args:
        complete: Takes a list of prompts, and returns a list with a reply to each.
        show_moves: Whether prompts list the allowed moves.
        max_refusals: After so many refused replies in a row, the policy gives a masked action, and
            `evaluate` ends the game as lost.

    Returns:
        A callable `(observations, masks) -> actions`.

    Raises:
        EasthavenError: An argument is bad.

    Example:
        ```python
        policy = as_policy(lambda prompts: [my_model(prompt) for prompt in prompts])
        print(evaluate(policy, "level1:validation[:100]"))
        ```
    """
    if not callable(complete):
        raise EasthavenError(
            f"as_policy needs a function of a list of prompts, not {brief(complete)}"
        )
    show_moves, max_refusals = switch("show_moves", show_moves), check_refusals(max_refusals)

    def policy(observations: Any, masks: Any) -> Answers:
        rows, masks = (
            byte_rows("observations", observations, OBSERVATION_SIZE),
            byte_rows("masks", masks, ACTIONS),
        )
        scenes = [Scene.of(obs, mask) for obs, mask in zip(rows, masks, strict=True)]
        answers = masks.argmin(axis=1).view(Answers)
        answers.refusals = refusals = np.zeros(len(scenes), np.int64)
        waiting: dict[int, str | None] = dict.fromkeys(range(len(scenes)))
        for _ in range(max_refusals):
            prompts = [scenes[row].text(True, show_moves, why) for row, why in waiting.items()]
            for row, reply in zip(
                list(waiting), _replies(complete, prompts) if prompts else (), strict=True
            ):
                try:
                    answers[row] = text_to_action(read_reply(reply, scenes[row]))
                    del waiting[row]
                except RefusedError as error:
                    waiting[row] = str(error)
                    refusals[row] += 1
        return answers

    policy.__name__ = getattr(complete, "__name__", "text")
    return policy
