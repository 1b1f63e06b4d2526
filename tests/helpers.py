"""Positions, players and comparisons that several test files share."""

import os
import random
import subprocess
import sys
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np

import easthaven_agents
from easthaven_env import EasthavenEnv, Game, Position, Rules, action_to_text, text_to_action
from referee import RANKS, SUITS, Referee, fits

ROOT = Path(__file__).resolve().parents[1]
ENV = "easthaven_env:Easthaven-v0"
DECK = [rank + suit for rank in RANKS for suit in SUITS]
ALL_RULES = [Rules.from_bits(bits) for bits in range(8)]
CARD_REWARD = 1 / 128

# A win on deal 25 under the standard rules, with no repeated position.
WINNING_DEAL = 25
WINNING_LINE = """
    AH>F 5S>5 QD>2 deal AD>F 2D>F 3H>5 6H>4 7C>3 9D>4 deal TS>1 JH>5 7H>5 TC>1 JS>2 9H>1 JD>7 deal
    3D>F 8D>4 QC>2 9S>1 QS>3 deal AS>F 2H>F 2S>F 7S>4 9C>6 7D>7 3H>F KD>4 TD>3 4H>F JC>1 8H>1 5C>1
    8S>2 JC>7 KH>1 TH>2 4D>7 KS>6 6S>1 AC>F 2C>F 3C>F 4D>F 4S>2 6D>6 5H>1 4S>1 QH>5 deal 4C>F 5D>F
    3S>F 4S>F 5S>F 5H>F 5C>F 6C>F 6H>F 6D>F 6S>F 7C>F 7H>F 7D>F 7S>F 8C>F 8D>F 8H>F 8S>F 9C>F 9H>F
    9D>F 9S>F TC>F TD>F TH>F TS>F JC>F JD>F JS>F JH>F QC>F QH>F KC>F KH>F QD>F QS>F KD>F KS>F
""".split()  # noqa: SIM905


def build(*columns, foundations=(0, 0, 0, 0), stock=""):
    """A position from columns such as `[KS] 9H 8C`. Columns left out are empty."""
    piles = [text.split() for text in columns] + [[]] * (7 - len(columns))
    return Position(
        [[word.strip("[]") for word in pile] for pile in piles],
        [sum(word[0] == "[" for word in pile) for pile in piles],
        foundations,
        stock.split(),
    )


WON = build(foundations=(13, 13, 13, 13))
ONE_FROM_WINNING = build("KS", foundations=(13, 13, 13, 12))
# Cards can go round among the empty columns for thousands of moves without a repeat.
ROOMY = build("KC", "KD QC", "KH", "KS QD", "QH", "QS", foundations=(11, 11, 11, 11))
# After KH>F only `resign` is left, unless cards may leave a foundation.
DEAD_END = build("7C 8C", "JS 9C", "TC", "JC", "QC", "KC", "QS KS KH", foundations=(6, 13, 12, 10))


def random_position(rng):
    """Any position the format allows, with far more runs and empty columns than play meets."""
    heights = [rng.randint(0, rng.choice([0, 4, 11])) for _ in SUITS]
    cards = [card for card in DECK if RANKS.index(card[0]) >= heights[SUITS.index(card[1])]]
    rng.shuffle(cards)
    size = rng.choice([n for n in (31, 24, 17, 10, 3, 0, 0) if n < len(cards)])
    stock, cards = cards[:size], cards[size:]
    columns = [[] for _ in range(7)]
    used = rng.sample(columns, rng.randint(2, 7))
    while cards:
        column = rng.choice(used)
        fitting = [card for card in cards if column and fits(card, column[-1])]
        column.append(fitting[0] if fitting and rng.random() < 0.7 else cards[0])
        cards.remove(column[-1])
    face_down = [rng.randint(0, min(2, max(len(column) - 1, 0))) for column in columns]
    return Position(columns, face_down, heights, stock)


def with_unseen_shuffled(position, rng):
    piles = list(zip(position.columns, position.face_down, strict=True))
    unseen = [card for cards, down in piles for card in cards[:down]] + list(position.stock)
    rng.shuffle(unseen)
    columns = [[unseen.pop() for _ in range(down)] + list(cards[down:]) for cards, down in piles]
    return replace(position, columns=columns, stock=unseen)


def referee_for(position, rules, allow_repeats):
    return Referee(
        position.columns,
        position.stock,
        face_down=position.face_down,
        foundations=position.foundations,
        allow_repeats=allow_repeats,
        **asdict(rules),
    )


def moves_in(mask):
    return {action_to_text(action) for action in np.flatnonzero(mask)}


def expected_observation(referee, reveal=False):
    """The observation of a referee's game, worked out from scratch."""
    rows = {card: [0] * 8 for card in DECK}
    for index, (cards, down) in enumerate(zip(referee.columns, referee.face_down, strict=True)):
        for height, card in enumerate(cards):
            if height >= down:
                on_face_up = height > down
                fitting = on_face_up and fits(card, cards[height - 1])
                is_open, covers = card == cards[-1], height == down > 0
                blocks = on_face_up and not fitting
                rows[card] = [index + 1, height, 1, 0, is_open, fitting, blocks, covers]
            elif reveal:
                rows[card][:2] = index + 1, height
    for suit, height in zip(SUITS, referee.foundations, strict=True):
        for rank in RANKS[:height]:
            rows[rank + suit] = [8, 0, 0, 1, 0, 0, 0, 0]
    if reveal:
        for height, card in enumerate(reversed(referee.stock)):
            rows[card][:2] = 9, height
    return [
        *(value for card in DECK for value in rows[card]),
        *referee.face_down,
        *map(len, referee.columns),
        *referee.foundations,
        len(referee.stock),
        referee.foundation_returns,
        referee.deal_with_empty_column,
        referee.kings_only,
    ]


def player(style, rng):
    """`(obs, mask) -> move`. A `wanderer` avoids deals and foundations, for long histories."""
    greedy = easthaven_agents.load("greedy")

    def choose(obs, mask):
        if style == "greedy" or (style == "sloppy" and rng.random() < 0.8):
            return action_to_text(greedy(obs[None], mask[None])[0])
        moves = sorted(moves_in(mask))
        if style == "wanderer":
            moves = [move for move in moves if move[-1].isdigit()] or moves
        return rng.choice(moves)

    return choose


@dataclass
class Outcome:
    won: bool
    longest_history: int


def play_against_referee(start, rules, allow_repeats, choose, *, reveal=False, steps=120):
    """Play the environment, a `Game` and the referee together, and compare all they show."""
    game = Game(start, rules, allow_repeats=allow_repeats)
    referee = referee_for(game.position(reveal=True), rules, allow_repeats)
    env = EasthavenEnv(rules, allow_repeats, reveal)
    obs, info = env.reset(options={"deal": start})
    history = longest = 0
    terminated = False
    for _ in range(steps):
        legal = referee.legal_moves()
        assert moves_in(info["action_mask"]) == moves_in(env.action_masks()) == legal
        assert obs.tolist() == expected_observation(referee, reveal)
        assert obs.tolist() == game.observation(reveal).tolist()
        assert info["is_success"] == game.won == referee.won
        assert game.over == (referee.resigned or legal == {"resign"})
        if game.moves:
            assert terminated == game.over
        if terminated:
            break
        assert set(game.legal_moves()) == legal

        move = choose(obs, info["action_mask"])
        hidden, home = sum(referee.face_down), sum(referee.foundations)
        referee.play(move)
        game.play(move)
        obs, reward, terminated, _, info = env.step(text_to_action(move))
        flips = hidden - sum(referee.face_down)
        progress = flips + sum(referee.foundations) - home
        assert reward == progress * CARD_REWARD + (referee.won and progress > 0)
        assert not info["illegal_action"]
        history = 0 if flips or move == "deal" else history + 1
        longest = max(longest, history)
    for position in (game.position(reveal=True), env.position(reveal=True)):
        assert referee_for(position, rules, True).position() == referee.position()
    return Outcome(referee.won, longest)


def mixed_actions(obs, masks, rng):
    """Mostly greedy, so that games are won; sometimes any id at all, so that some are masked."""
    actions = easthaven_agents.load("greedy")(obs, masks)
    return np.where(rng.random(len(actions)) < 0.05, rng.integers(418, size=len(actions)), actions)


def wander(env, steps):
    """Keep every game of a vector env moving cards between the columns of ROOMY."""
    rng = random.Random(0)
    _, info = env.reset(options={"position": ROOMY})
    for _ in range(steps):
        between_columns = info["action_mask"][:, :416] * (np.arange(416) % 8 != 7)
        actions = [rng.choice(np.flatnonzero(row).tolist() or [0]) for row in between_columns]
        info = env.step(actions)[-1]
        yield actions, info


def assert_same(ours, theirs, where="result"):
    """Equal in structure, dtype and value."""
    if isinstance(theirs, dict):
        assert ours.keys() == theirs.keys(), where
        for key in theirs:
            assert_same(ours[key], theirs[key], f"{where}[{key!r}]")
    elif isinstance(theirs, list | tuple) or getattr(theirs, "dtype", None) == np.dtype(object):
        for index, pair in enumerate(zip(ours, theirs, strict=True)):
            assert_same(*pair, f"{where}[{index}]")
    else:
        assert type(ours) is type(theirs), where
        assert getattr(ours, "dtype", None) == getattr(theirs, "dtype", None), where
        assert np.array_equal(ours, theirs), where


def arrays_in(value):
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, np.ndarray) and value.dtype != object:
        yield value
    elif isinstance(value, list | tuple | np.ndarray):
        for item in value:
            yield from arrays_in(item)


def scribble_on(result):
    for array in arrays_in(result):
        array[...] = 1


# One set of options, so that the tests share their kernels. Little optimising is quick to compile.
CHECKING_BOUNDS = {"NUMBA_BOUNDSCHECK": 1, "NUMBA_CPU_NAME": "generic", "NUMBA_OPT": 0}


def run_python(*arguments, cwd=None, **variables):
    """Run a fresh interpreter that can import these helpers, and return what it printed."""
    path = os.pathsep.join([str(ROOT / "tests"), *filter(None, sys.path)])
    done = subprocess.run(
        [sys.executable, *map(str, arguments)],
        env=os.environ | {"PYTHONPATH": path} | {k: str(v) for k, v in variables.items()},
        cwd=cwd,
        capture_output=True,
        text=True,
        timeout=900,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


def share_streams(batch, singles):
    """Give single envs the later deals of a batch, which are not those of their own seeds."""
    for lane, env in zip(batch.unwrapped._batch._lanes, singles, strict=True):
        env.unwrapped._batch._lanes["stream"] = lane["stream"]
