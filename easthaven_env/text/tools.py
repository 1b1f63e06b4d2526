"""The text env as a tool that a model calls, for training on whole games."""

import re
from typing import Any

import gymnasium

from easthaven_env._util.checks import switch
from easthaven_env.engine.table import LEVELS
from easthaven_env.errors import EasthavenError, ResetNeededError
from easthaven_env.game.deals import Deal
from easthaven_env.game.meter import held_out
from easthaven_env.game.rules import RulesLike
from easthaven_env.game.settings import RewardLike
from easthaven_env.text.prompts import HOW_TO_ANSWER, answer_text
from easthaven_env.wrappers import EndWhenLost

_HOW_TO_CALL = "Call the tool `play` with one move at a time, until the game ends."
_OVER = "The game is over. Make no more calls."


# TRL offers the model every public method but `reset` and `get_reward`, so add none.
class GameTools:
    """One game at a time behind the tool `play`, for TRL's `environment_factory`.

    The games, rewards and endings are those of `Easthaven-Text-v0`.

    Args:
        level: From 1, the easiest, to 5, the whole game, for deals whose names have no level.
        reveal: Whether the text names the face-down and stock cards.
        rules: A preset's name or a `Rules`.
        reward: `"shaped"`, `"sparse"`, or weights. A model can stop calling whenever it likes, so
            a negative weight teaches it to stop.
        show_moves: Whether tables list the allowed moves.
        max_refusals: So many refused moves in a row end the game.
        end_when_lost: End a game once it cannot be won, as the wrapper `EndWhenLost` does.

    Raises:
        EasthavenError: An argument is bad.

    Example:
        ```python
        rows = Dataset.from_dict({"deal": parse_deals("level1:train[:1000]")})
        GRPOTrainer(model, train_dataset=rows, environment_factory=GameTools).train()
        ```
    """

    def __init__(
        self,
        *,
        level: int = LEVELS,
        reveal: bool = False,
        rules: RulesLike = "standard",
        reward: RewardLike = "shaped",
        show_moves: bool = True,
        max_refusals: int = 3,
        end_when_lost: bool = False,
    ) -> None:
        game: dict[str, Any] = {"level": level, "reveal": reveal, "rules": rules, "reward": reward}
        env = gymnasium.make(
            "Easthaven-Text-v0", show_moves=show_moves, max_refusals=max_refusals, **game
        )
        self._env = EndWhenLost(env) if switch("end_when_lost", end_when_lost) else env
        self._return: float | None = None
        self._ended = False

    def reset(self, /, **row: Any) -> str:
        """Start the game `row["deal"]`, and return the rules and its table.

        The deal is in the dataset's row so that a group of samples shares it. Other columns are
        ignored.

        Raises:
            EasthavenError: The row has no deal, a bad one, or one of the `benchmark` deals.
        """
        if row.get("deal") is None:
            raise EasthavenError(
                "each row of the dataset needs a `deal`; parse_deals('train[:1000]') lists some"
            )
        if "benchmark" in held_out([deal := Deal.of(row["deal"])]):
            raise EasthavenError(
                f"{deal} is in benchmark; train on train, and evaluate on validation"
            )
        # The seed gives a group the same cards where a position leaves some unknown.
        prompt, _ = self._env.reset(seed=0, options={"deal": row["deal"]})
        self._return, self._ended = 0.0, False
        return prompt.replace(HOW_TO_ANSWER, _HOW_TO_CALL)

    # The model reads this docstring.
    def play(self, move: str) -> str:
        """Play one move of Easthaven.

        Args:
            move: One move, such as 9H>4, AS>F or deal.

        Returns:
            The table after the move, or why it was refused.
        """
        so_far = self.get_reward()
        if self._ended:
            return _OVER
        table, reward, terminated, truncated, _ = self._env.step(answer_text(move))
        self._return, self._ended = so_far + float(reward), terminated or truncated
        table = re.sub(r"\\boxed\{(.*?)\}", r"\1", table)  # A refusal's examples need no box here.
        return f"{table}\n{_OVER}" if self._ended else table

    def get_reward(self) -> float:
        """The sum of the game's rewards. One that is left unfinished keeps what it has earned.

        Raises:
            gymnasium.error.ResetNeeded: No game has been started.
        """
        if self._return is None:
            raise ResetNeededError("no game is under way; call reset() first")
        return self._return
