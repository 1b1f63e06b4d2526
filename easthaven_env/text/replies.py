"""A language model as a policy: its move is the answer that it gives, never guessed from prose."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import accumulate
from typing import Any

import numpy as np

from easthaven_env._util.checks import brief, switch, whole_number
from easthaven_env.engine.table import ACTIONS, COLUMNS
from easthaven_env.errors import EasthavenError
from easthaven_env.evaluation.policies import Answers, Policy
from easthaven_env.game.notation import CARD_NAMES, MOVE_NAMES, RANKS, text_to_action, text_to_card
from easthaven_env.game.observation import OBSERVATION_SIZE, byte_rows
from easthaven_env.game.position import Position
from easthaven_env.game.refusals import why_forbidden
from easthaven_env.text.prompts import Scene


class RefusedError(EasthavenError):
    """Its message is for the model, and holds none of the model's own text."""

    def __init__(self, message: str, cause: str = "not allowed") -> None:
        super().__init__(message)
        self.cause = cause


class CutOff(str):
    """A reply that was stopped before its end, and so has no final answer."""


_RANK_NAMES = "ace two three four five six seven eight nine ten jack queen king".split()  # noqa: SIM905
_REASONING = (
    r"(?:\w+[:|])?(?:think(?:ing)?|thoughts?|reason(?:ing)?|analysis|scratch_?pad)"
    r"(?:[_:]\w+| \w+=[^<>\n]{0,40})?"
)
_THOUGHT_START = re.compile(
    rf"[<\[◁]{_REASONING}[>\]▷]|<\|(?:begin_of_thought|start_thinking)\|>|to=self<\|message\|>"
    r"|<\|(?:channel|open)\|?>(?:analysis|thought|think)",
    re.I,
)
_THOUGHT_END = re.compile(
    rf"[<\[◁]/{_REASONING}[>\]▷]|<\|(?:end_of_thought|end_thinking|eom)\|>|<channel\|>"
    r"|<\|channel\|>final<\|message\|>|assistantfinal|<\|close\|>think<\|sep\|>",
    re.I,
)
_MARK = re.compile(r'(?:boxed|fbox)\s*\{|<answer>|"move" ?:', re.I)
_SENTENCE_END = re.compile(r"[.!?]\s|\n")
_NOISE = re.compile(
    r"\\(?:text\w{0,2}|math\w{2,3}|left|right)\b|\\[ ,;!()\[\]]|[$`*{}\ufe0e\ufe0f\u200b]|__"
)
_ARROW = re.compile(
    r"\\(?:to|gt|textgreater|(?:long)?rightarrow|mapsto)\b|\\?(?:[-=]{1,2}>|[→⇒➔➜➡⟶\uff1e])|\\>"
    r"|&gt;"
)
_SUIT = re.compile(r"\\(club|diamond|heart|spade)suit")
_SPELLED = re.compile(
    rf"\b({'|'.join(_RANK_NAMES)}|10|[2-9ATJQK]) (?:of )?(club|diamond|heart|spade)s?\b",
    re.I | re.A,
)
_CARD = r"(?:10|[2-9ATJQK])(?: ?[♣♦♥♠♧♢♡♤]|[CDHS](?!\w))"
_COLUMN = r"(?:tableau )?(?:column|col\.?|pile|tableau) ?#?"
_MOVE = re.compile(
    r"(?:i(?: will|['\u2019]ll)? )?(?:(?:move|put|play|place) )?(?:the )?"
    rf"(?:(?P<card>{_CARD})(?: \({_COLUMN}[1-7]\))?"
    rf"(?: (?:from|in|on) (?:the )?(?:{_COLUMN}[1-7]|[1-7]|foundations?))?"
    r"(?: ?> ?|-| (?:(?:goes|moves|back|up|over|across) )?(?:to|onto|on top of|on|into) )"
    r"(?:(?:the|its|an) )?(?:(?:club|diamond|heart|spade)s? )?"
    rf"(?:(?P<onto>{_CARD})|f|foundations?"
    rf"|(?:empty )?(?:{_COLUMN}|c)?(?P<column>[0-9]{{1,3}})(?:(?:st|nd|rd|th) column)?"
    r"|(?P<empty>empty column))"
    r"|(?P<deal>deal|draw from the stock)|resign|give up)",
    re.I | re.A,
)
_LABEL = re.compile(
    r"(?:(?:my|the) )?(?:(?:final|best|chosen) )?(?:answer|move|action|choice)(?: is:?| ?:) ?", re.I
)
_LONGEST_ANSWER = 400
_ONE_MOVE = "end with exactly one, as in \\boxed{9H>4}, \\boxed{AS>F} or \\boxed{deal}"


def _standard_card(match: re.Match[str]) -> str:
    rank, suit = match[1].lower(), match[2][0]
    return (RANKS[_RANK_NAMES.index(rank)] if rank in _RANK_NAMES else rank) + suit


def _plain(text: str) -> str:
    """Without markup, and with one spelling for arrows and cards."""
    text = _SUIT.sub(lambda suit: suit[1][0], _ARROW.sub(">", text))
    text = _SPELLED.sub(_standard_card, " ".join(_NOISE.sub("", text).split()))
    return text.strip(" .!'\"[]")


def _named(match: re.Match[str], position: Position) -> str:
    """A match in the standard notation."""
    if not match["card"]:
        return "deal" if match["deal"] else "resign"
    card, ends = text_to_card(match["card"]), [cards[-1:] for cards in position.columns]
    target = "F"
    if match["column"]:
        if not 1 <= int(target := match["column"]) <= COLUMNS:
            raise RefusedError(f"there is no column {int(target)}; the columns are 1 to {COLUMNS}")
    elif match["empty"]:
        if ends.count(()) != 1:
            raise RefusedError(f"{ends.count(())} columns are empty; give a column's number")
        target = str(ends.index(()) + 1)
    elif match["onto"] and (onto := text_to_card(match["onto"])) != card - 4:
        if (CARD_NAMES[onto],) not in ends:
            raise RefusedError(f"{CARD_NAMES[onto]} is not the last card of any column")
        target = str(ends.index((CARD_NAMES[onto],)) + 1)
    return f"{CARD_NAMES[card]}>{target.lstrip('0')}"


def _only_move(text: str, position: Position) -> str | None:
    """The move that some text is, with or without a label. None if it is anything more."""
    label = _LABEL.match(text := _plain(text) if len(text) <= _LONGEST_ANSWER else "")
    if move := _MOVE.fullmatch(text[label.end() :].strip("'\"[]") if label else text):
        return _named(move, position)
    with suppress(EasthavenError):  # Forms such as `9h 4` need to stand quite alone.
        return MOVE_NAMES[text_to_action(text)]
    return None


def _marked(mark: re.Match[str]) -> str:
    """What a mark holds. Empty if it is never closed."""
    rest = mark.string[mark.end() :]
    if mark[0].lower() == "<answer>":
        return re.split("</answer>", rest, maxsplit=1, flags=re.I)[0]
    if mark[0].endswith(":"):
        return quoted[1] if (quoted := re.match(r'\s*"([^"]*)"', rest)) else ""
    depths = accumulate((character == "{") - (character == "}") for character in rest)
    return rest[: next((place for place, depth in enumerate(depths) if depth < 0), 0)]


def _last_labelled(text: str, position: Position) -> str | None:
    """What the last sentence with a label starts by answering, even if that is no move."""
    for sentence in reversed(_SENTENCE_END.split(text)):
        if label := _LABEL.match(plain := _plain(sentence[:_LONGEST_ANSWER])):
            if move := _MOVE.match(plain, label.end()):
                return _named(move, position)
            if ":" in label[0]:
                return _only_move(plain, position) or plain[label.end() :] or None
    return None


def _rivals(marks: list[re.Match[str]], position: Position) -> Iterator[str | None]:
    """What else is offered as the answer, beside the last mark or after it."""
    last, text = marks[-1], marks[-1].string
    for earlier in marks[-2:-1]:
        are_keys = earlier[0].endswith(":") and last[0].endswith(":")
        if are_keys or not _SENTENCE_END.search(text, earlier.end(), last.start()):
            yield _only_move(_marked(earlier), position)
    before = _SENTENCE_END.split(text[: last.start()][-40:])[-1]
    after = text[last.end() + len(_marked(last)) :]
    if hedge := re.search(r"\b(?:or|not)[ \\]*$", _plain(before), re.I):
        yield hedge[0]
    if other := re.match(r"(?:</answer>)?,? ?or (.*)", _plain(after[:40]), re.I):
        yield other[1] if _MOVE.match(other[1]) else None
    yield _last_labelled(after, position)


def _answer(reply: str, position: Position) -> str:
    if _THOUGHT_START.search(text := _THOUGHT_END.split(reply)[-1]):
        raise RefusedError(f"it gives no move as its answer; {_ONE_MOVE}", "unfinished reasoning")
    lines = [line for line in text.rstrip("`$ \t\r\n").splitlines() if line.strip()]
    *_, above, last_line = "", "", *lines
    if marks := list(_MARK.finditer(text)):
        if not (move := _only_move(_marked(marks[-1]), position)):
            raise RefusedError(f"its answer is not one move; {_ONE_MOVE}", "not a move")
        rivals = {*_rivals(marks, position), _only_move(last_line, position)}
    elif move := _only_move(last_line, position):
        listed = None if _LABEL.match(_plain(last_line)) else _only_move(above, position)
        rivals = {listed, _last_labelled(text, position)} & {*MOVE_NAMES}
    else:
        raise RefusedError(f"it gives no move as its answer; {_ONE_MOVE}", "no answer")
    if rivals - {None, move}:
        raise RefusedError(f"it gives several answers; {_ONE_MOVE}", "several answers")
    return move


def read_reply(reply: str, scene: Scene) -> str:
    """The allowed move that a reply gives as its answer. Raises `RefusedError`.

    Outside any reasoning, that is its last marked answer, or else a last line that is only a move.
    """
    if isinstance(reply, CutOff):
        raise RefusedError(f"it was cut off before its end; be brief, and {_ONE_MOVE}", "cut off")
    move = _answer(reply, scene.position)
    if move not in scene.moves:
        reason = why_forbidden(scene.position, scene.rules, move, bans_repeats=True)
        raise RefusedError(f"{move} is not allowed: {reason}")
    return move


Complete = Callable[[list[str]], Sequence[str]]


def check_refusals(max_refusals: Any) -> int:
    return whole_number("max_refusals", max_refusals, 1, 1000)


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
        A callable `(observations, masks) -> actions`. Its `replies` counts those that were
        `accepted`, and the others by cause of refusal.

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
    counts: Counter[str] = Counter(accepted=0)

    def policy(observations: Any, masks: Any) -> Answers:
        rows = byte_rows("observations", observations, OBSERVATION_SIZE)
        masks = byte_rows("masks", masks, ACTIONS)
        scenes = [Scene.of(obs, mask) for obs, mask in zip(rows, masks, strict=True)]
        answers = masks.argmin(axis=1).view(Answers)
        answers.refusals = refusals = np.zeros(len(scenes), np.int64)
        waiting: dict[int, str | None] = dict.fromkeys(range(len(scenes)))
        for _ in range(max_refusals):
            prompts = [scenes[row].text(True, show_moves, why) for row, why in waiting.items()]
            replies = _replies(complete, prompts) if prompts else ()
            for row, reply in zip(list(waiting), replies, strict=True):
                try:
                    answers[row] = text_to_action(read_reply(reply, scenes[row]))
                    del waiting[row]
                    counts["accepted"] += 1
                except RefusedError as error:
                    waiting[row] = str(error)
                    refusals[row] += 1
                    counts[error.cause] += 1
        return answers

    policy.__name__ = getattr(complete, "__name__", "text")
    vars(policy)["replies"] = counts
    return policy
