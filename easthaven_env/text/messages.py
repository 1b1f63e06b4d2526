"""Games as chat messages, for training a language model. The format is in docs/files.md."""

import json
from collections.abc import Iterator, Sequence

from easthaven_env.game import Game
from easthaven_env.game.deals import Deal
from easthaven_env.game.rules import RulesLike
from easthaven_env.text.prompts import Scene, answer_text

FORMAT, VERSION = "easthaven-chat", 1


def chat_line(prompt: str, reply: str, **more: object) -> bytes:
    messages = [{"role": "user", "content": prompt}, {"role": "assistant", "content": reply}]
    line = {"format": FORMAT, "version": VERSION, "messages": messages} | more
    return json.dumps(line).encode() + b"\n"


def game_lines(deal: Deal, moves: Sequence[str], rules: RulesLike, reveal: bool) -> Iterator[bytes]:
    """A line for each move, with the prompt that `as_policy` would give."""
    game, prompts = Game(deal, rules, allow_repeats=False), []
    for move in moves:
        prompts.append(Scene.of(game.observation(reveal), game.action_mask()).text(True, True))
        game.play(move)
    for prompt, move in zip(prompts, moves, strict=True):
        yield chat_line(prompt, answer_text(move), deal=str(deal), won=game.won)
