"""A game in words: the prompts that a model reads, and the same as chat messages."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from easthaven_env.game import Game
from easthaven_env.game.deals import Name
from easthaven_env.game.notation import MOVE_NAMES
from easthaven_env.game.observation import decode, views
from easthaven_env.game.position import Position
from easthaven_env.game.position_text import format_position
from easthaven_env.game.rules import Rules, RulesLike

_RULES = """\
You are playing Easthaven solitaire. Win by moving all 52 cards to the foundations.
A card is a rank (A 2-9 T J Q K) and a suit. C and S are black; D and H are red.
Each of the columns 1 to 7 is listed from its buried end to its open end. ?? is a face-down card, \
and [4S] is a face-down card that you know. It turns up once uncovered. "foundations" lists each \
suit's top card. "stock" gives the number of cards left, or the cards in dealing order.
Moves:
- 9H>F: a column's last card goes to its foundation, which is built by suit from ace to king.
- 9H>4: the card goes onto column 4's last card, which must be one rank higher and of the other \
colour. Any cards on top of it go too, and must descend in alternating colours. {empty} {returns}
- deal: one stock card goes onto each column in turn, fitting or not. {deal} \
There is no second pass.
- resign: give up, once the stock is empty.
A move that repeats a position since the last flip or deal is refused.
{answer}
"""
HOW_TO_ANSWER = "Answer with one move, written last in your reply as \\boxed{move}."


def rules_text(rules: Rules) -> str:
    return _RULES.format(
        empty=f"{'Only a king' if rules.kings_only else 'Any card'} may go to an empty column.",
        returns=f"A foundation's top card may {'not ' * (not rules.foundation_returns)}come back.",
        deal=f"You may {'not ' * (not rules.deal_with_empty_column)}deal while a column is empty.",
        answer=HOW_TO_ANSWER,
    )


@dataclass(frozen=True)
class Scene:
    """All that the text is made from, which is only what an observation and its mask show."""

    position: Position
    rules: Rules
    moves: list[str]

    @classmethod
    def of(cls, obs: Any, mask: Any) -> "Scene":
        rules = Rules(*(bool(on) for on in views(obs).rules))
        return cls(decode(obs), rules, [MOVE_NAMES[action] for action in np.flatnonzero(mask)])

    def text(self, with_rules: bool, show_moves: bool, refusal: str | None = None) -> str:
        lines = [rules_text(self.rules)] * with_rules
        lines += [f"Your last reply was refused: {refusal}."] * bool(refusal)
        lines += format_position(self.position).splitlines()[1:]
        lines += [f"Allowed moves: {' '.join(self.moves)}"] * show_moves
        return "\n".join(lines)


def answer_text(move: str) -> str:
    """A reply in the form that the rules ask for."""
    return f"\\boxed{{{move}}}"


FORMAT, VERSION = "easthaven-chat", 1


def chat_line(prompt: str, reply: str, **more: object) -> bytes:
    messages = [{"role": "user", "content": prompt}, {"role": "assistant", "content": reply}]
    line = {"format": FORMAT, "version": VERSION, "messages": messages} | more
    return json.dumps(line).encode() + b"\n"


def game_lines(deal: Name, moves: Sequence[str], rules: RulesLike, reveal: bool) -> Iterator[bytes]:
    """A line for each move, with the prompt that `as_policy` would give."""
    game, prompts = Game(deal, rules, allow_repeats=False), []
    for move in moves:
        prompts.append(Scene.of(game.observation(reveal), game.action_mask()).text(True, True))
        game.play(move)
    for prompt, move in zip(prompts, moves, strict=True):
        yield chat_line(prompt, answer_text(move), deal=str(deal), won=game.won)
