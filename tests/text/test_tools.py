"""`GameTools` keeps TRL's contract. integration/test_language.py gives it to TRL itself."""

import inspect
import re

import gymnasium as gym
import pytest

from easthaven_agents import load
from easthaven_env import EasthavenError, Game, evaluate
from easthaven_env.errors import ResetNeededError
from easthaven_env.text import GameTools
from easthaven_env.wrappers import EndWhenLost

TEXT = "easthaven_env:Easthaven-Text-v0"
OVER = "The game is over. Make no more calls."


def test_play_is_the_only_tool():
    methods = {name for name, _ in inspect.getmembers(GameTools, inspect.isfunction)}
    assert {name for name in methods if name[0] != "_"} == {"reset", "play", "get_reward"}


@pytest.mark.parametrize("end_when_lost", [False, True])
@pytest.mark.parametrize("options", [{}, {"reveal": True, "reward": "sparse", "show_moves": False}])
def test_one_instance_plays_the_envs_games_in_turn(options, end_when_lost):
    tools, env = (
        GameTools(level=3, end_when_lost=end_when_lost, **options),
        gym.make(TEXT, **options),
    )
    env, early = EndWhenLost(env) if end_when_lost else env, 0
    report = evaluate(load("greedy"), "level3:0-19")
    for number, row in enumerate(report.rows):
        prompt = tools.reset(deal=number, prompt=[], self="another column")
        first, _ = env.reset(options={"deal": row.deal})
        differing = set(prompt.splitlines()) - set(first.splitlines())
        assert len(differing) == 1 and "`play`" in differing.pop() and "boxed" not in prompt
        total, ended = 0, False
        for move in row.moves:
            if ended:
                early += 1
                assert tools.play(move) == OVER
            else:
                table, reward, ended, _, _ = env.step(move)
                total += reward
                assert tools.play(move) == table + f"\n{OVER}" * ended
            assert tools.get_reward() == total
        assert (total >= 1) == row.won
    assert 0 < report.wins < 20 and bool(early) == end_when_lost


def test_no_text_names_a_hidden_card():
    tools = GameTools(end_when_lost=True)
    table = tools.reset(deal=7).partition("\nfoundations:")[2]
    assert len(set(re.findall(r"\b[2-9ATJQK][CDHS]\b", table))) == 7


@pytest.mark.parametrize("move", [None, 4, "", ["9H>4", "deal"], "9H>4\ndeal", "not 9H>4", "9H>1"])
def test_a_bad_argument_is_a_refusal_and_three_end_the_game(move):
    tools = GameTools()
    table = tools.reset(deal="level1:7").partition("\nfoundations:")[2]
    answers = [tools.play(move) for _ in range(3)]
    assert all("refused" in text and table in text and "boxed" not in text for text in answers)
    assert [text.endswith(OVER) for text in answers] == [False, False, True]
    assert tools.play("9H>4") == OVER and tools.get_reward() == 0
    tools.reset(deal="level1:7")
    assert "refused" not in tools.play("\\boxed{9H>4}") and tools.get_reward() == 1 / 128


def test_the_step_limit_ends_a_game():
    tools = GameTools(max_refusals=1000)
    tools.reset(deal=7)
    assert [tools.play("").endswith(OVER) for _ in range(500)] == [False] * 499 + [True]


def test_a_group_shares_the_unknown_cards_of_a_position():
    position, tables = Game(7).to_text(reveal=False), set()
    for tools in GameTools(), GameTools():
        tools.reset(deal=position)
        tables.add(tools.play("deal"))
    assert "??" in position and len(tables) == 1


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"prompt": "Play."}, "needs a `deal`"),
        ({"deal": "train[:5]"}, "one deal is needed"),
        ({"deal": "pysol:7"}, "in benchmark"),
        ({"deal": "level1:pysol:ms7"}, "in benchmark"),
    ],
)
def test_a_bad_row_starts_no_game(row, message):
    tools = GameTools()
    with pytest.raises(EasthavenError, match=message):
        tools.reset(**row)
    with pytest.raises(ResetNeededError):
        tools.play("deal")
