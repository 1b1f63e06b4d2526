"""The text env plays the numeric env's games, and shows all that is visible and nothing else."""

import random
import re
import warnings

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from easthaven_agents import load
from easthaven_env import EasthavenError, Game, Rules, action_to_text, evaluate, load_reports
from easthaven_env.errors import ResetNeededError
from easthaven_env.game.position_text import parse_position
from easthaven_env.text import EasthavenTextEnv, as_policy
from helpers import (
    ALL_RULES,
    DEAD_END,
    ENV,
    ONE_FROM_WINNING,
    ROOT,
    WON,
    assert_same,
    moves_in,
    random_position,
    with_unseen_shuffled,
)

TEXT = "easthaven_env:Easthaven-Text-v0"


def table_in(text):
    return parse_position(re.search(r"^foundations: .*^stock: [^\n]*", text, re.S | re.M)[0])


@pytest.mark.parametrize("arguments", [{}, {"level": 1, "reveal": True, "render_mode": "ansi"}])
def test_it_passes_gymnasiums_checker(arguments):
    with warnings.catch_warnings(action="error"):
        check_env(gym.make(TEXT, **arguments).unwrapped)


def test_sync_and_async_vector_envs_show_what_single_ones_do():
    replies = [["deal", "♠ " * 99], ["", "Deal!"], ["deal", "?"]]
    results = []
    for mode in "sync", "async":
        envs = gym.make_vec(TEXT, 2, mode, max_refusals=1)
        results.append([envs.reset(seed=3), *map(envs.step, replies)])
        envs.close()
    assert_same(*results)
    single = gym.make(TEXT)
    assert [single.reset(seed=3)[0], single.step("deal")[0]] == [r[0][0] for r in results[1][:2]]


@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"level": 2, "deals": "train", "rules": "strict"},
        {"reveal": True, "reward": {"step": -1, "win": 3}, "max_episode_steps": 30},
    ],
)
def test_the_same_moves_give_the_same_rewards_and_endings(arguments):
    text, numeric, greedy = (
        gym.make(TEXT, max_refusals=99, **arguments),
        gym.make(ENV, **arguments),
        load("greedy"),
    )
    rng = random.Random(0)
    for seed in range(6):
        (shown, ours), (obs, info), ended = text.reset(seed=seed), numeric.reset(seed=seed), False
        while not ended:
            assert table_in(shown) == numeric.unwrapped.position(arguments.get("reveal", False))
            assert set(ours["legal_moves"]) == moves_in(info["action_mask"])
            assert shown.endswith(" ".join(ours["legal_moves"])) and shown in text.observation_space
            action = (
                rng.randrange(418)
                if rng.random() < 0.1
                else greedy(obs[None], info["action_mask"][None])[0]
            )
            (shown, *results, ours), (obs, *expected, info) = (
                text.step(action_to_text(action)),
                numeric.step(action),
            )
            assert results == expected and ours["is_success"] == info["is_success"]
            assert ours["illegal_action"] == info["illegal_action"] == ("refused:" in shown)
            ended = any(expected[1:])


def test_no_text_changes_when_the_hidden_cards_are_shuffled():
    rng = random.Random(0)
    for rules in ALL_RULES[::3]:
        position, envs = (
            random_position(rng),
            [gym.make(TEXT, rules=rules, max_refusals=999).unwrapped for _ in "ab"],
        )
        starts = position, with_unseen_shuffled(position, rng)
        first, second = (
            env.reset(options={"position": p}) for env, p in zip(envs, starts, strict=True)
        )
        assert first == second
        replies = [action_to_text(action) for action in range(418)] + [
            f"KS on {r}H" for r in "A23456789TJQK"
        ]
        for reply in set(replies[:418]) - set(first[1]["legal_moves"]) | set(replies[418:]):
            assert envs[0].step(reply) == envs[1].step(reply)


def test_the_stated_rules_are_those_in_force_and_come_first_only():
    def opening(**arguments):
        return gym.make(TEXT, **arguments).reset(seed=0)[0]

    assert len({opening(rules=rules) for rules in ALL_RULES}) == 8
    assert re.search("Any card.*may come back.*may deal", opening(), re.S)
    assert re.search(
        "Only a king.*may not come back.*may not deal",
        opening(rules=Rules(False, False, True)),
        re.S,
    )
    env = gym.make(TEXT, show_moves=False)
    assert "Allowed" not in env.reset(seed=0)[0] and env.step("deal")[0].startswith("foundations")


def test_the_page_shows_the_frozen_text():
    shown = re.search(r"```text\n(.*?)\n```", (ROOT / "docs/text.md").read_text("utf-8"), re.S)[1]
    assert gym.make(TEXT, level=1).reset(seed=7)[0] == shown


def test_refusals_in_a_row_truncate_and_bad_calls_raise():
    env = gym.make(TEXT).unwrapped
    env.reset(seed=0)
    assert [env.step(reply)[3] for reply in ("", "", "deal", "", "", "")] == [False] * 5 + [True]
    with pytest.raises(ResetNeededError):
        env.step("deal")
    env.reset(options={"position": WON})
    with pytest.raises(EasthavenError, match="as text"):
        env.step(416)
    assert env.step("")[2]
    with pytest.raises(EasthavenError, match="max_refusals"):
        gym.make(TEXT, max_refusals=0)


def first_allowed(prompt):
    return re.search(r"Allowed moves: (\S+)", prompt)[1]


def test_a_refused_reply_is_asked_for_again_with_the_reason_and_is_counted(tmp_path):
    def slips_once(prompts):
        assert len({prompt.partition("\n\n")[0] for prompt in prompts}) == 1
        return [first_allowed(p) if "refused: it gives no move" in p else "Hmm." for p in prompts]

    plain = evaluate(lambda obs, masks: masks.argmax(axis=1), "level1:0-5")
    report = evaluate(as_policy(slips_once), "level1:0-5", max_episode_steps=1000)
    assert [row.moves for row in report.rows] == [row.moves for row in plain.rows]
    assert [row.illegal_moves for row in report.rows] == [row.steps for row in plain.rows]
    report.save(tmp_path / "report.json")
    assert load_reports(tmp_path / "report.json")[0].rows == report.rows
    assert evaluate(as_policy(slips_once), 0, max_episode_steps=6).rows[0].steps == 6


def test_a_model_that_never_answers_is_asked_only_so_often():
    asked = []
    report = evaluate(
        as_policy(lambda prompts: asked.extend(prompts) or [""] * len(prompts)), "0-3"
    )
    assert (len(asked), report.illegal_moves, report.truncations, report.steps) == (12, 12, 4, 3)
    game = Game(0)
    with pytest.raises(EasthavenError, match="list of 1 strings"):
        as_policy(lambda prompts: "deal")(game.observation()[None], np.ones((1, 418), bool))


@pytest.mark.parametrize(
    ("start", "replies", "ending"),
    [
        (ONE_FROM_WINNING, ["KS>F"], "won."),
        (ONE_FROM_WINNING, ["resign"], "lost: you resigned."),
        (ONE_FROM_WINNING, ["?"] * 3, "lost: too many replies were refused."),
        (DEAD_END, ["KH>F"], "lost: no move is left."),
    ],
)
def test_the_last_observation_says_how_the_game_ended(start, replies, ending):
    env = EasthavenTextEnv(rules="strict")
    env.reset(options={"position": start})
    *earlier, last = (env.step(reply)[0] for reply in replies)
    assert last.endswith(f"\nThe game is {ending}") and "The game is" not in "".join(earlier)


def test_its_arguments_are_attributes_that_take_effect():
    env = EasthavenTextEnv(deals="0-99", deal_order="random")
    assert env.deal_order == "random" and env.reset(seed=0) != EasthavenTextEnv().reset(seed=0)
    env.reward, env.deals = {"step": -1}, [8]
    assert env.reset() == EasthavenTextEnv().reset(seed=8)
    assert [env.step(reply)[1] for reply in ("deal", "?")] == [-1, -1]
