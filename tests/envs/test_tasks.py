"""The six tasks, and levels wherever deals go."""

import hashlib
import io
import json
import random
import warnings
from collections import Counter
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils.env_checker import check_env

from easthaven_agents import load
from easthaven_env import (
    DEAL,
    PRESETS,
    TASKS,
    EasthavenEnv,
    EasthavenError,
    EasthavenVectorEnv,
    Game,
    Games,
    compare,
    evaluate,
    load_reports,
    parse_deals,
    solve,
    views,
)
from easthaven_env.game.deal_lists import parse_deal_list
from easthaven_env.game.verdicts import verdicts as shipped
from helpers import DECK, assert_same, play_against_referee, player

LEVELS = range(1, 6)
PLAYTHROUGHS = json.loads((Path(__file__).parents[1] / "data/playthroughs.json").read_text())


def playthrough(task):
    """A digest of seeded play, which no release may change."""
    digest, rng = hashlib.sha256(), np.random.RandomState(0)
    seeds = {None: [5, 6, 7], "train": 5, "pysol:1-7": 0, "level1:train, level4:train": 5}
    for deals, seed in seeds.items():
        envs = gym.make_vec(task, 3, deals=deals, share_deals=True)
        obs, info = envs.reset(seed=seed)
        for _ in range(150):
            digest.update(obs.tobytes() + info["action_mask"].tobytes())
            obs, *results, info = envs.step((rng.rand(3, 418) * info["action_mask"]).argmax(1))
            digest.update(b"".join(result.tobytes() for result in results))
    return digest.hexdigest()[:16]


def test_the_tasks_are_in_order():
    levels = [f"Easthaven-Level{level}-v0" for level in range(1, 5)]
    assert (*levels, "Easthaven-v0", "Easthaven-Open-v0") == TASKS


@pytest.mark.parametrize("task", TASKS)
def test_a_task_plays_its_recorded_games(task):
    assert playthrough(task) == PLAYTHROUGHS[task]


@pytest.mark.parametrize("deal", [7, "pysol:7", "pysol:40000"])
@pytest.mark.parametrize("level", LEVELS)
def test_a_level_deals_the_cards_that_are_not_given_in_the_same_order(deal, level):
    def dealing_order(position):
        return [*(cards[row] for row in range(3) for cards in position.columns), *position.stock]

    whole, ours = (Game(name).position(reveal=True) for name in (deal, f"level{level}:{deal}"))
    given = DECK[: 7 * (5 - level)]
    assert dealing_order(ours) == [card for card in dealing_order(whole) if card not in given]
    assert ours.foundations == tuple(sum(card[1] == s for card in given) for s in "CDHS")
    assert Games([f"level{level}:{deal}", ours]).keys().tolist() == Games(ours).keys().tolist() * 2


@pytest.mark.parametrize("rules", PRESETS)
@pytest.mark.parametrize("task", TASKS)
def test_a_task_follows_the_referee(task, rules):
    env, rng = gym.make(task).unwrapped, random.Random(0)
    for deal, style in enumerate(["greedy", "sloppy", "random"]):
        name, choose = f"level{env.level}:{deal}", player(style, rng)
        assert np.array_equal(env.reset(seed=deal)[0], Game(name).observation(env.reveal))
        play_against_referee(name, PRESETS[rules], False, choose, reveal=env.reveal)


@pytest.mark.parametrize("task", TASKS)
def test_a_task_works_wherever_gymnasium_ids_do(task):
    with warnings.catch_warnings(action="error"):
        check_env(gym.make(task).unwrapped, skip_render_check=True)
    rebuilt = gym.make(EnvSpec.from_json(gym.make(task).spec.to_json()))
    native, plain = gym.make_vec(task, 2), gym.make_vec(task, 2, vectorization_mode="sync")
    first = plain.reset(seed=3)
    assert_same(native.reset(seed=[3, 4]), first)
    assert_same(rebuilt.reset(seed=3)[0], first[0][0])
    for step in range(30):
        actions = [416 + step % 2] * 2
        assert_same(native.step(actions), plain.step(actions))
    make_vec_env = pytest.importorskip("stable_baselines3.common.env_util").make_vec_env
    assert_same(make_vec_env(f"easthaven_env:{task}", 2, seed=3).reset(), first[0])


@pytest.mark.parametrize(
    ("text", "deals"),
    [
        ("level2:7", ["level2:7"]),
        ("9, Level 2 : PySol:7-8", [9, "level2:pysol:7", "level2:pysol:8"]),
        ("level5:7 level1:7", [7, "level1:7"]),
        ("level3:validation[:1]", ["level3:2000000"]),
        ("level4:benchmark[1:2]", ["level4:pysol:2"]),
        ("level1:train[:1]", [f"level1:{2**32}"]),
    ],
)
def test_a_level_is_part_of_a_name(text, deals):
    assert (
        parse_deals(text)
        == parse_deal_list(text)
        == parse_deal_list(f"Level 2 deals\n{text}")
        == deals
    )


@pytest.mark.parametrize("level", [0, 6, -1, 2.5, "two", None, True])
def test_a_bad_level_names_the_range(level):
    calls = [lambda: gym.make("Easthaven-v0", level=level), lambda: Game(f"level{level}:7")]
    calls += [
        lambda: EasthavenVectorEnv(deals=f"level{level}:train"),
        lambda: parse_deals(f"level{level}:0-9"),
    ]
    for call in calls:
        with pytest.raises(EasthavenError, match=r"level must be (from 1 to 5|a whole number)"):
            call()


def reported(steps=1, **arguments):
    envs = EasthavenVectorEnv(
        64, max_episode_steps=1, report_deal=True, autoreset_mode="SameStep", **arguments
    )
    obs, _ = envs.reset(seed=0)
    names = []
    for _ in range(steps):
        after, *_, info = envs.step([DEAL] * 64)
        assert np.array_equal(Games(info["final_info"]["deal"].tolist()).observations(), obs)
        obs, names = after, [*names, *info["final_info"]["deal"]]
    return names


def test_an_envs_level_applies_to_the_deals_that_name_none():
    assert reported(level=2)[:2] == ["level2:0", "level2:1"]
    for deals in "validation[:1], level5:7, level1:7", ["2000000", "level5:7", "level1:7"]:
        assert reported(level=2, deals=deals, share_deals=True)[:3] == [
            "level2:2000000",
            7,
            "level1:7",
        ]
    env = EasthavenEnv(level=2, deals=["level5:7"])
    env.deals = list(env.deals)
    assert views(env.reset()[0]).stock == 31
    env.set_deals("0-9")
    assert [
        views(env.reset(options=o)[0]).stock for o in (None, {"deal": 7}, {"deal": "level1:7"})
    ] == [10, 10, 3]
    with pytest.raises(EasthavenError, match="fixed"):
        env.level = 3


def test_streams_of_train_mix_evenly_and_avoid_the_scored_deals():
    names = reported(20, level=3, deals="level1:train, level2:train, train")
    levels, numbers = zip(*(name.split(":") for name in names), strict=True)
    assert Counter(levels) == pytest.approx({f"level{n}": 1280 / 3 for n in (1, 2, 3)}, rel=0.12)
    assert min(map(int, numbers)) >= 2**32
    with pytest.raises(EasthavenError, match="endless"):
        EasthavenVectorEnv(deals="7, level1:train")


def test_a_report_says_its_level_and_levels_are_never_mixed_unnoticed(tmp_path):
    greedy = load("greedy")
    second, whole = (
        evaluate(greedy, "level2:benchmark[:40]", jobs=2),
        evaluate(greedy, "benchmark[:40]"),
    )
    assert (second.level, second.summary()["level"], whole.level) == (2, 2, 5)
    assert "level2:benchmark[:40]" in repr(second) and second.among_winnable["games"] >= 38
    with pytest.raises(EasthavenError, match="level 2 with games of level 5"):
        compare(second, whole)
    pooled = evaluate(greedy, "level1:0-4, level2:0-4")
    assert pooled.level is None and "of levels 1 and 2" in repr(pooled)
    for name in "report.json", "report.csv":
        second.save(tmp_path / name)
        assert load_reports(tmp_path / name)[0].rows == second.rows


@pytest.mark.parametrize("level", LEVELS)
def test_the_shipped_verdicts_are_the_solvers(level):
    verdicts = [(f"pysol:{n}", v) for n, v in enumerate(shipped("benchmark", level)[:2000], 1)]
    assert len(verdicts) == 2000 and sum(v == "unknown" for _, v in verdicts) <= 4
    lost = [entry for entry in verdicts if entry[1] == "unwinnable"]
    for deal, verdict in verdicts[:10] + lost[:3]:
        assert solve(f"level{level}:{deal}", nodes=100_000).verdict in (verdict, "unknown")


def test_a_seed_does_not_give_away_the_deal_of_its_number_at_any_level():
    games = [Game(f"level{1 + deal % 4}:{deal}") for deal in range(400)]
    drawn = [Game(game.position(), seed=deal) for deal, game in enumerate(games)]
    last = [[game.position(reveal=True).stock[-1] for game in each] for each in (games, drawn)]
    assert np.mean(np.equal(*last)) < 0.08  # Chance gives 4%.


def test_the_commands_take_levels(run, monkeypatch):
    assert "winnable" in run("solve", "level2:7")
    assert "Won" in run("watch", "solver", "--deal", "level4:pysol:1", "--delay", 0)
    run("evaluate", "greedy", "--deals", "level2:0-9", "--luck", "--out", "r.json")
    assert "stock 10" in run("replay", "r.json", "--deal", "level2:3", "--delay", 0)
    assert json.loads(run("review", "r.json", "--deal", "level2:3", "--json"))["turns"][0]["luck"]
    monkeypatch.setattr("sys.stdin", io.StringIO("deal\nquit\n"))
    run("play", "--text", "--deal", "level1:7", "--save", "s.json", "--agent", "greedy")
    assert json.loads(Path("s.json").read_text())["deal"] == "level1:7"
