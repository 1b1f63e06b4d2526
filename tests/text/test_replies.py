"""The forms in which models answer."""

import random

import pytest

from easthaven_env import Game
from easthaven_env.text.prompts import Scene
from easthaven_env.text.replies import CutOff, RefusedError, read_reply
from helpers import build

GAME = Game(
    build("[KS] 9H", "JS", "QH", "[KH] TS", "[QS] 9S", "[JH] TH", "", foundations=(13, 13, 8, 8))
)
SCENE = Scene.of(GAME.observation(), GAME.action_mask())

UNDERSTOOD = {
    "9H>4": [
        "9H>4", "9H>4.", " 9h 4\n", "9H -> 4", "9H → 4", "9H => col 4", "9H-4", "9H &gt; 4",
        "`9H>4`", "Move 9H to column 4", "9♥ on 10♠", "9♥️ onto the T♠",
        "Move the 9H from column 1 to column 4.",
        "I'll move the nine of hearts onto the ten of spades.",
        "Move the 9 of Hearts to the 4th column", "Move 9H (column 1) to pile #4",
        r"\boxed{9H>4}", r"$\boxed{\text{9H>4}}$", r"\[ \boxed{9H \to 4} \]",
        r"\boxed{\texttt{9H}\rightarrow 4}", r"\boxed{9\heartsuit > 4}",
        "<answer>\n9H>4\n</answer>", "<answer>9H>4", "**9H>4**", "[9H>4]", "**Answer:** 9H>4",
        "**Final answer: 9H>4**", '{"move": "9H>4"}', "```\n9H>4\n```",
        "Move **9H** to column **4**", "<think>Maybe JS>3, or \\boxed{JS>3}.</think>9H>4",
        "\\boxed{9H>4} since JS>3 can wait.", "\\boxed{JS>3}\n\\boxed{9H>4}", "My move is 9H>4.",
        "<answer>\\boxed{9H>4}</answer>", '{"move":"9H>4","reason":"better than JS>3"}',
        "1. **9H>4** is good\n2. **JS>3** is slow\n\n**Best move: 9H>4**",
        "1. **9H>4** is good\n2. **JS>3** is slow\n\n**Final Answer**\n9H>4",
        "\\boxed{9H>4}\n\nNext comes **JS>3**.", "Move 9H on column 1 over to column 4",
        r"\boxed{JS>3} is weak. So: \boxed{\text{\textbf{9H>4}}}",
        "[THINK]\\boxed{JS>3}[/THINK]9H>4", "so \\boxed{JS>3}</think>\n9H>4",
        r"It is JS>3 or 9H>4. \boxed{9H>4}", r"\boxed{9H>4}, or else the nine is stuck",
        "\\boxed{9H>4}\nThe move is good.\nFinal answer: 9H>4, as it flips", "JS>3\nAnswer: 9H>4",
        r"\boxed{JS>3} is weak. \fbox{9H>4}", "Answer: see below\n9H>4",
        r"\boxed{9H>4} \boxed{9h 4}",
    ],
    "9H>F": [
        "9H>F", "9h to foundation", "Put 9H on the foundation.", "9♥ to the hearts foundation",
        "9H on 8H",
    ],
    "TH>7": ["10H>7", "Move 10♥ to the empty column", "TH to empty column 7"],
    "resign": ["resign", "I give up.", r"\boxed{\text{Resign}}"],
}  # fmt: skip


@pytest.mark.parametrize(
    ("reply", "move"), [(r, m) for m, replies in UNDERSTOOD.items() for r in replies]
)
def test_a_reply_gives_its_answer(reply, move):
    assert read_reply(reply, SCENE) == move


@pytest.mark.parametrize("reply", ["deal", "Deal!", "**DEAL**", "I will deal.", "[deal]"])
def test_a_deal(reply):
    game = Game(0)
    assert read_reply(reply, Scene.of(game.observation(), game.action_mask())) == "deal"


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        ("", "no move"),
        ("I would move the 9H.", "no move"),
        ("<think>\\boxed{9H>4} looks good, and", "no move"),
        ("[THINK]9H>4", "no move"),
        ("9H>4 is a bad idea", "no move"),
        ("I pick 9H>4; later on we can deal.", "no move"),
        ("JS>3 is poor.\nFinal answer: 9H 4", "no move"),
        ("9H>4 or JS>3", "no move"),
        ("9H>4?", "no move"),
        ("Options:\n- JS>3\n- 9H>4", "no move"),
        ("\u212aS>7", "no move"),
        (r"9H>4 looks good. \boxed{move}", "not one move"),
        (r"\boxed{JS>3} or rather \boxed{9H>4", "not one move"),
        (r"\boxed{9H>4, JS>3}", "not one move"),
        ('{"move": null}\n9H>4', "not one move"),
        (r"\boxed{9H>4} <think>or rather", "no move"),
        (CutOff("\\boxed{9H>4} but then"), "cut off"),
        ("9H>8", "no column 8"),
        ("9H>45", "no column 45"),
        ("9H on KS", "KS is not the last card"),
        ("9H>2", "9H does not go on JS"),
        ("KS>7", "KS is not face up"),
        ("deal", "the stock is empty"),
        (CutOff("We could play JS>3, but"), "cut off"),
    ],
)
def test_a_doubtful_reply_is_refused_with_the_reason(reply, reason):
    with pytest.raises(RefusedError, match=reason):
        read_reply(reply, SCENE)


@pytest.mark.parametrize(
    "reply",
    [
        r"\boxed{9H>4} or \boxed{JS>3}", r"\(\boxed{9H>4}\) OR \(\boxed{JS>3}\)",
        r"\boxed{9H>4}, \boxed{JS>3}", r"\boxed{9H>4} is better than \boxed{JS>3}",
        r"\boxed{9H>4} or JS>3", r"9H>4 \text{ or } \boxed{JS>3}", r"9H>4. Not $\boxed{JS>3}$",
        '{"move": "9H>4",\n"worse": {"move": "JS>3"}}', "\\boxed{JS>3} is weak.\n9H>4",
        "\\boxed{JS>3} is weak.\nFinal answer: 9H>4", "\\boxed{JS>3}\nFinal answer: none",
        "\\boxed{JS>3}\nWait, no. My move is 9H>4 as it flips.\nGood luck!",
        "Final answer: 9H>4\nThe worst would be:\nJS>3", "Options:\n* JS>3\n\n* 9H>4",
    ],
)  # fmt: skip
def test_a_reply_with_two_answers_plays_neither(reply):
    with pytest.raises(RefusedError, match="several"):
        read_reply(reply, SCENE)


@pytest.mark.parametrize(
    "marks",
    [
        "<think>...</think>", "◁think▷...◁/think▷", "<seed:think>...</seed:think>",
        "<ifm|think_fast>...</ifm|think_fast>", "<think:6a>...</think:6a>",
        '<thinking mode="long">...</thinking>', "<|START_THINKING|>...<|END_THINKING|>",
        "<|channel>thought\n...<channel|>", "<|open|>think<|sep|>...<|close|>think<|sep|>",
        "<|channel|>analysis<|message|>...<|end|><|channel|>final<|message|>",
        "<|channel|>analysis...assistantfinal", "to=self<|message|>...<|eom|>",
    ],
)  # fmt: skip
def test_no_move_comes_from_reasoning(marks):
    (start, end), thought = marks.split("..."), r"\boxed{JS>3}"
    for opening in start, "":  # A template may have opened it.
        assert read_reply(f"{opening}{thought}{end}9H>4", SCENE) == "9H>4"
    for reply in start + thought, start + thought + end:
        with pytest.raises(RefusedError, match="no move"):
            read_reply(reply, SCENE)


SCRAPS = [
    "\\boxed{", "<answer>", "</answer>", "<think>", "**", "[", "]", "{", "}", "9H", ">",
    "4", " ", "\n", "deal", " to ", "Answer: ", "not ", "\ud800", "\0", "٣", "\u212a", "\u017f",
    "\u0130", "♥", " of spades", "9" * 5000, "\\boxed{9H>4}", " or ", ". ",
]  # fmt: skip


def test_any_string_gets_a_move_or_a_plain_reason():
    rng = random.Random(0)
    replies = ["".join(rng.choices(SCRAPS, k=rng.randint(0, 12))) for _ in range(3000)]
    # A pattern that was quadratic would never finish these.
    for reply in replies + [
        scrap * (30_000 // len(scrap)) for scrap in (*SCRAPS, "[9H>4]", "9H>4 ", "\nMove: deal")
    ]:
        try:
            assert read_reply(reply, SCENE) in SCENE.moves
        except RefusedError as error:
            assert str(error).isascii() and len(str(error)) < 200


def test_only_the_answer_is_played_whatever_else_is_mentioned():
    rng = random.Random(0)
    asides = ["{} is a bad idea.", "I could play {}, or not.", "**{}** can wait.", "Why not {}?"]
    thoughts = ["<think>\\boxed{{{}}}</think>", "[THINK]Answer: {}[/THINK]", "{}\n</think>", ""]
    marks = ["\\boxed{{\\text{{{}}}}}", "<answer>{}</answer>", '{{"move": "{}"}}']

    def mentions(forms, most):
        return [rng.choice(forms).format(rng.choice(SCENE.moves)) for _ in range(most)]

    for _ in range(500):
        move, before = rng.choice(SCENE.moves), mentions(thoughts, 1) + mentions(asides, 3)
        marked = [*before, rng.choice(marks).format(move), *mentions(asides, 2)]
        labelled = [*before, rng.choice(["{}", "Final answer: {}"]).format(move)]
        assert [read_reply("\n".join(lines), SCENE) for lines in (marked, labelled)] == [move] * 2
        with pytest.raises(RefusedError, match="no move"):
            read_reply("\n".join(before), SCENE)
