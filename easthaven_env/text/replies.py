"""Find the move in what a language model wrote. Every pattern takes time linear in its text."""

import re
from contextlib import suppress
from itertools import pairwise

from easthaven_env.engine.table import COLUMNS
from easthaven_env.errors import EasthavenError
from easthaven_env.game.notation import CARD_NAMES, MOVE_NAMES, RANKS, text_to_action, text_to_card
from easthaven_env.game.position import Position
from easthaven_env.game.refusals import why_forbidden
from easthaven_env.text.prompts import Scene


class RefusedError(EasthavenError):
    """Its message is for the model, and holds none of the model's own text."""


class CutOff(str):
    """A reply that was stopped before its end. Only a box or answer tags in it count."""


_RANK_NAMES = "ace two three four five six seven eight nine ten jack queen king".split()  # noqa: SIM905
_NOISE = re.compile(r"\\(?:text\w{0,2}|math\w{2,3}|left|right)\b|\\[ ,;!()]|[$`\ufe0e\ufe0f\u200b]")
_ARROW = re.compile(
    r"\\(?:to|gt|textgreater|(?:long)?rightarrow|mapsto)\b|\\?(?:[-=]{1,2}>|[→⇒➔➜➡⟶\uff1e])|\\>",
    re.I,
)
_SUIT = re.compile(r"\\(club|diamond|heart|spade)suit")
_SPELLED = re.compile(
    rf"\b({'|'.join(_RANK_NAMES)}|10|[2-9ATJQK]) (?:of )?(club|diamond|heart|spade)s?\b", re.I
)
_CARD = r"(?:10|[2-9ATJQK])(?: ?[♣♦♥♠♧♢♡♤]|[CDHS](?!\w))"
_COLUMN = r"(?:tableau )?(?:column|col\.?|pile|tableau) ?#?"
_MOVE = re.compile(
    rf"(?<!\w)(?:(?P<card>{_CARD})(?: \([^()\n]{{0,30}}\))?"
    rf"(?: (?:from|in|on) (?:the )?(?:{_COLUMN}[1-7]|[1-7]|foundations?))?"
    rf"(?: ?> ?|-| (?:(?:goes|moves|back|up|over|across) )?(?P<word>to|onto|on top of|on|into) )"
    r"(?:(?:the|its|an) )?(?:(?:club|diamond|heart|spade)s? )?"
    rf"(?:(?P<onto>{_CARD})|(?P<home>f|foundations?)"
    rf"|(?:empty )?(?:{_COLUMN}|c)?(?P<column>[0-9]{{1,3}})(?! onto\b)(?:st|nd|rd|th column)?"
    r"|(?P<empty>empty column))"
    r"|(?P<deal>deal|draw from the stock)(?! with)|(?P<resign>resign|give up))(?!\w)",
    re.I,
)
# "A good deal" and "the next deal" name no move.
_NOUN = re.compile(
    r"\b(?:a|the|this|that|next|last|first|good|great|big|each|every|per|another"
    r"|new|final|second) $",
    re.I,
)
_NEGATED = re.compile(
    r"(?:\bnot|\bno|n['\u2019]t|\bcannot|\bnever|\bavoid|\bthan|\binstead of"
    r"|\bbefore|\bwithout)"
    r"(?: (?:i|we|to|want|need|reason|having|play|playing|move|moving|do|the)){0,3} \**$",
    re.I,
)
_DISMISSED = re.compile(
    r"\** (?:is|would be|seems)(?:n['\u2019]t| not| (?:il|im|un)(?:legal|possible|available|wise)"
    r"| bad| worse| a mistake)\b",
    re.I,
)
_LISTED = re.compile(r"[ ,;/]*(?:(?:or|and|then|and then|followed by)(?: play| move)? )?", re.I)
_STRONG = re.compile(
    r"\\?boxed ?\{((?:[^{}]|\{[^{}]{0,40}\}){0,200})\}"
    r"|<answer>((?:(?!</?answer>).){0,400})(?:</answer>|$)",
    re.I | re.S,
)
_WEAK = re.compile(r"\*\*([^*\n]{1,60})\*\*|__([^_\n]{1,60})__|\[([^\[\]\n]{1,60})\]")
_LABEL = re.compile(
    r"(?:\b(?:answer|(?:final|my|chosen|best) (?:move|choice))(?: is)?[*\"]*(?::|\n)"
    r"|(?:^[ *]{0,4}|\")(?:move|action)[*\"]*:)[\s*]{0,5}\"?([^\n.\"]{1,80})",
    re.I | re.M,
)
# A sentence that settles on a move, as against one that plans or supposes.
_CHOSEN = re.compile(
    r"(?:^|[.!:\n] ?)(?:(?:so|therefore|thus|overall),? )?(?:(?:i|we)(?: will|['\u2019]ll)? )?"
    r"(?:choose|pick|play|go with) (?:to )?(?:the )?\Z",
    re.I,
)
_FILLER = re.compile(r"\b(?:final|my|answer|move|play|action|is|the)\b|[\s.:!'\"*]", re.I)
_SECOND_THOUGHTS = re.compile(r"\b(?:wait[,.!]|actually\b|instead[,.]|correction\b|no[,:.!])", re.I)
_ONE_MOVE = "write exactly one, as in \\boxed{9H>4}, \\boxed{AS>F} or \\boxed{deal}"


def _standard_card(match: re.Match[str]) -> str:
    rank = match[1].lower()
    return (RANKS[_RANK_NAMES.index(rank)] if rank in _RANK_NAMES else rank.upper()) + match[2][
        0
    ].upper()


def _tidy(reply: str) -> str:
    """The reply after its reasoning, with one spelling for arrows and cards."""
    text = re.split(r"</think(?:ing)?>", reply)[-1]
    text = re.split(r"<think(?:ing)?>", text, maxsplit=1)[0]
    text = _ARROW.sub(">", re.sub("&gt;", ">", text))
    text = _NOISE.sub("", _SUIT.sub(lambda suit: suit[1][0].upper(), text))
    return _SPELLED.sub(_standard_card, re.sub(r"[^\S\n]+", " ", text))


def _moves_in(text: str) -> list[re.Match[str]]:
    def is_move(match: re.Match[str]) -> bool:
        if match["deal"]:
            return not _NOUN.search(_words_before(text, match))
        # In "as to 4 of them", the first word is no ace of spades.
        return not (
            match["word"]
            and match["card"] in ("as", "As", "ah", "Ah", "ad")
            and match["column"]
            and "col" not in match[0]
        )

    return list(filter(is_move, _MOVE.finditer(text)))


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


def _bare_move(text: str) -> str | None:
    """Forms such as `9h 4`, which are safe only with nothing around them."""
    with suppress(EasthavenError):
        return MOVE_NAMES[text_to_action(text.strip(" \n.!'\""))] if len(text) < 40 else None
    return None


def _words_before(text: str, match: re.Match[str]) -> str:
    return text[max(match.start() - 50, 0) : match.start()]


def _is_ruled_out(text: str, match: re.Match[str]) -> bool:
    return bool(_NEGATED.search(_words_before(text, match)) or _DISMISSED.match(text, match.end()))


def _last_move(text: str, position: Position, only: bool) -> str:
    """With `only`, the text is a marked answer, and may name no other move."""
    if move := _bare_move(text):
        return move
    if not (matches := _moves_in(text)):
        raise RefusedError(f"{'the answer' if only else 'it'} holds no move; {_ONE_MOVE}")
    last = matches[-1]
    if _is_ruled_out(text, last):
        raise RefusedError(f"its last move is one that it rules out; {_ONE_MOVE}")
    move = _named(last, position)
    for one, other in pairwise(matches if only else matches[-2:]):
        gap = text[one.end() : other.start()]
        if (only or (len(gap) < 30 and _LISTED.fullmatch(gap))) and _named(one, position) != move:
            raise RefusedError(f"it gives several moves; {_ONE_MOVE}")
    return move


def _is_only_moves(text: str) -> bool:
    """Bold type and brackets also mark headings, emphasis and face-down cards."""
    rest = _FILLER.sub("", _MOVE.sub(" ", text))
    return bool(_bare_move(text) or (_moves_in(text) and rest.lower() in ("", ",", "or", "/")))


def _last_mark(text: str, marks: list[re.Match[str]]) -> tuple[int, str] | None:
    """Where the last mark ends, and its words. Two with `or` between them are one answer."""
    if not (marks := [mark for mark in marks if not _is_ruled_out(text, mark)]):
        return None
    words = [mark[mark.lastindex or 0] for mark in marks[-2:]]
    is_pair = len(words) == 2 and text[marks[-2].end() : marks[-1].start()].strip(" ,") == "or"
    return marks[-1].end(), " or ".join(words) if is_pair else words[-1]


def _marked_answer(text: str, is_whole: bool) -> str | None:
    """Reasoning uses bold type and labels too, so those yield to a box and to a later decision."""
    boxed = _last_mark(text, list(_STRONG.finditer(text)))
    if not is_whole or (boxed and not _SECOND_THOUGHTS.search(text, boxed[0])):
        return boxed and boxed[1]
    stressed = [mark for mark in _WEAK.finditer(text) if _is_only_moves(mark[mark.lastindex or 0])]
    answers = [answer for answer in (boxed, _last_mark(text, stressed)) if answer]
    for label in [label for label in _LABEL.finditer(text) if _moves_in(label[1])][-1:]:
        is_marked = any(label.start() < end <= label.end() for end, _ in answers)
        if not is_marked and not _SECOND_THOUGHTS.search(text, label.end()):
            answers.append((label.end(), label[1]))
    if not answers:
        return None
    end, answer = max(answers)
    later = _moves_in(rest := text[end:])
    return None if later and _CHOSEN.search(_words_before(rest, later[-1])) else answer


def read_reply(reply: str, scene: Scene) -> str:
    """The allowed move that a reply gives. Raises `RefusedError`."""
    text = _tidy(reply)
    answer = _marked_answer(text, not isinstance(reply, CutOff))
    if answer is None and isinstance(reply, CutOff):
        raise RefusedError(f"it was cut off before its answer; be brief, and {_ONE_MOVE}")
    plain = re.sub(r"\\?boxed|[*{}]", "", text if answer is None else answer)
    move = _last_move(re.sub(" +", " ", plain), scene.position, answer is not None)
    if move not in scene.moves:
        reason = why_forbidden(scene.position, scene.rules, move, bans_repeats=True)
        raise RefusedError(f"{move} is not allowed: {reason}")
    return move
