import random
import zipfile
from concurrent.futures import ThreadPoolExecutor
from itertools import permutations

import numpy as np
import pytest

from easthaven_agents import load
from easthaven_agents.checkpoint import SHIPPED, Checkpoint
from easthaven_agents.players.catalogue import BUILT_IN
from easthaven_env import (
    PRESETS,
    RESIGN,
    EasthavenError,
    Game,
    Position,
    action_to_text,
    evaluate,
    text_to_action,
)
from helpers import (
    ALL_RULES,
    CHECKING_BOUNDS,
    DEAD_END,
    ROOMY,
    WON,
    build,
    random_position,
    run_python,
    with_unseen_shuffled,
)

AGENTS = [name + ",budget=0.05" * (name == "expert") for name in BUILT_IN]
AGENTS += ["network,sample=true"]


def choice(agent, game, reveal=False):
    return int(agent(game.observation(reveal)[None], game.action_mask()[None])[0])


@pytest.mark.parametrize("name", AGENTS)
def test_shuffling_or_showing_the_unseen_cards_changes_no_choice(name):
    rng, agent = random.Random(0), load(name)
    for deal in range(3):
        game = Game(deal)
        while not game.over and len(game.moves) < 40:
            twin = Game(with_unseen_shuffled(game.position(reveal=True), rng))
            action = choice(agent, game)
            assert choice(load(name), twin) == choice(agent, twin, reveal=True) == action
            game.play(action)


@pytest.mark.parametrize("name", AGENTS)
def test_games_do_not_depend_on_batch_size_or_order(name):
    deals, agent = list(range(14)), load(name, seed=3)
    together = evaluate(agent, deals).rows
    assert evaluate(load(name, seed=3), deals, batch_size=1).rows == together
    assert evaluate(agent, deals[::-1], batch_size=7).rows[::-1] == together


@pytest.mark.parametrize("name", ["random", "foundation", *AGENTS[-2:]])
def test_the_seed_matters_to_agents_that_draw(name):
    assert evaluate(load(name, seed=1), "0-7").rows != evaluate(load(name, seed=2), "0-7").rows


def test_an_expert_does_not_take_over_the_opinions_of_one_with_other_weights(tmp_path):
    shipped = Checkpoint.load(SHIPPED / "value.npz")
    upside_down = {"network.value_out": -shipped.arrays["network.value_out"]}
    Checkpoint(shipped.header, shipped.arrays | upside_down).save(tmp_path / "value.npz")

    def play(agent):
        return evaluate(load(agent, budget=0.01), "0-1", max_episode_steps=30).rows

    with ThreadPoolExecutor(1) as fresh_thread:
        alone = fresh_thread.submit(play, tmp_path / "value.npz").result()
    assert play("expert") != alone == play(tmp_path / "value.npz")


@pytest.mark.parametrize("rules", PRESETS)
@pytest.mark.parametrize("name", AGENTS)
def test_every_preset_is_played_legally(name, rules):
    for allow_repeats in (False, True):
        report = evaluate(load(name), "0-7", rules, allow_repeats=allow_repeats)
        assert report.illegal_moves == 0


@pytest.mark.parametrize("name", AGENTS)
def test_any_position_and_any_mask_get_an_allowed_action(name):
    rng, agent = random.Random(1), load(name)
    positions = [WON, DEAD_END, *(random_position(rng) for _ in range(60))]
    games = [Game(position, rng.choice(ALL_RULES)) for position in positions]
    obs = np.array([game.observation() for game in games])
    legal = np.array([game.action_mask() for game in games])
    unrelated = np.random.default_rng(0).random(legal.shape) < 0.05
    for masks in legal, unrelated, np.ones_like(legal):
        assert masks[np.arange(len(games)), agent(obs, masks)].all()


@pytest.mark.parametrize("name", ["greedy", "planner", "network", "expert"])
def test_an_open_position_is_won(name):
    assert evaluate(load(name), [ROOMY]).wins == 1


def test_the_expert_does_not_wander_among_sure_wins():
    position = (
        "foundations: 2C JD 4H KS / 1: 4C / 2: - / 3: [3C] [QH] KD / 4: KC QD JC TH 9C 8H 7C 6H 5C"
        " / 5: - / 6: 8C 7H 6C 5H / 7: KH QC JH TC 9H / stock: 0"
    )
    assert evaluate(load("expert"), [position], max_episode_steps=40).wins == 1


THREE_SPACES = (
    "foundations: 7C 4D QH KS / 1: - / 2: QD JC TD 9C 8D / 3: KC / 4: KD / 5: - / 6: -"
    " / 7: QC JD TC 9D 8C 7D / stock: "
)


@pytest.mark.parametrize("name", ["greedy", "planner", "expert"])
def test_empty_columns_are_filled_for_a_deal_that_needs_them(name):
    starts = [THREE_SPACES + " ".join(order) for order in permutations(["5D", "6D", "KH"])]
    assert evaluate(load(name), starts, "strict", max_episode_steps=60).wins == 6


@pytest.mark.parametrize("name", ["greedy", "planner", "expert,budget=0.001"])
def test_no_card_goes_home_that_the_last_deal_needs_in_a_column(name):
    start = build(
        "KC QH", "KD", "KH", "KS", "QC", "QD", foundations=(10, 11, 11, 10), stock="JC JS QS"
    )
    assert evaluate(load(name), [start], "strict", max_episode_steps=30).wins == 1
    assert evaluate(load(name), "2000000-2000149", "strict").truncations == 0


def test_the_expert_does_not_go_from_one_way_of_filling_the_columns_to_the_next():
    assert evaluate(load("expert"), "pysol:160", "strict", max_episode_steps=200).truncations == 0


@pytest.mark.parametrize("name", ["planner", "expert"])
def test_a_move_that_can_wait_is_kept_until_after_the_flip(name):
    start = build(
        "[8S] 9H", "TS", "9C QH", "KC", "[9S] TC JC QC", "JS QS KS", "TH JH KH",
        foundations=(8, 13, 8, 7),
    )  # fmt: skip
    game = Game(start)
    assert "QH>4" in game.legal_moves()
    assert action_to_text(choice(load(name), game)).startswith("9H>")


@pytest.mark.parametrize("name", AGENTS)
def test_threads_that_share_an_agent_get_the_games_it_plays_alone(name):
    agent, sets = load(name), ["0-5", "6-11", "0-5", "6-11"]
    with ThreadPoolExecutor(4) as pool:
        shared = list(pool.map(lambda deals: evaluate(agent, deals).rows, sets))
    assert shared == [evaluate(load(name), deals).rows for deals in sets[:2]] * 2


@pytest.mark.parametrize("name", ["planner", "expert"])
def test_searchers_resign_when_nothing_can_be_gained(name):
    game = Game(DEAD_END, "strict")
    game.play("KH>F")
    assert choice(load(name), game) == RESIGN


@pytest.mark.parametrize(("fuller", "move"), [(0, "8S>3"), (1, "8C>3")])
def test_greedy_turns_a_card_in_the_column_with_most_face_down(fuller, move):
    columns = [["JC", "8S"], ["JS", "8C"], ["9H"], ["9C", "9S"], ["TC", "TS"], ["QC", "QS"]]
    columns[fuller].insert(0, "7S")
    last = ["7C", "TH", "JH", "QH", "KH", "KC", "KS"]
    face_down = [len(column) - 1 for column in columns] + [0]
    game = Game(Position([*columns, last], face_down, (6, 13, 8, 6), []), "strict")
    assert {"8S>3", "8C>3", "9H>F"} <= set(game.legal_moves())
    assert choice(load("greedy"), game) == text_to_action(move)


@pytest.mark.parametrize("name", BUILT_IN)
def test_bad_batches_are_refused(name):
    agent, game = load(name), Game(0)
    obs, mask = game.observation()[None], game.action_mask()[None]
    for arguments, cause in [
        ((obs[0], mask[0]), "shape"),
        ((obs, np.repeat(mask, 2, axis=0)), "2 masks"),
        ((obs, np.zeros_like(mask)), "no action"),
        ((np.full_like(obs, 200), mask), "possible position"),
        ((obs / 255, mask), "normalised"),
    ]:
        with pytest.raises(EasthavenError, match=cause):
            agent(*arguments)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("genius", "unknown agent"),
        ("", "unknown agent"),
        (7, "a name, a path"),
        ("expert,budget=0", "budget"),
        ("expert,budget=lots", "budget"),
        ("greedy,budget=2", "unknown greedy option"),
        ("no_such_module:policy", "cannot load"),
        ("math:pi", "not callable"),
    ],
)
def test_what_names_no_agent(name, cause):
    with pytest.raises(EasthavenError, match=cause):
        load(name)


def test_playing_needs_no_torch():
    script = (
        "import sys, easthaven_agents as a, easthaven_env as e\n"
        "for name in a.BUILT_IN: e.evaluate(a.load(name), 0)\n"
        "print('torch' in sys.modules)"
    )
    assert run_python("-c", script) == "False"


def test_the_shipped_weights_are_small_and_say_what_made_them():
    files = list(SHIPPED.iterdir())
    assert sum(file.stat().st_size for file in files) < 5e6
    for file in files:
        header = Checkpoint.load(file).header
        assert header["env"] == "Easthaven-v0" and "seed" in header["settings"]


class Trap:
    def __reduce__(self):
        return pytest.fail, ("the file was unpickled",)


def test_damaged_or_foreign_weights_are_refused(tmp_path):
    good, path = Checkpoint.load(SHIPPED / "network.npz"), tmp_path / "weights.npz"
    name = "network.card_facts"
    for header, arrays, cause in [
        ({"env": "Easthaven-v9"}, {}, "made for 'Easthaven-v9'"),
        ({"version": 3}, {}, "version 3"),
        ({"network": "other"}, {}, "not a policy"),
        ({}, {name: good.arrays[name][1:]}, name),
        ({}, {name: good.arrays[name] * np.nan}, "not finite"),
        ({}, {name: np.array([Trap()])}, "damaged"),
    ]:
        Checkpoint(good.header | header, good.arrays | arrays).save(path)
        with pytest.raises(EasthavenError, match=cause):
            load(path)
    whole = (SHIPPED / "network.npz").read_bytes()
    for content in b"", whole[: len(whole) // 2], whole[:9000] + b"?" * 9 + whole[9009:]:
        path.write_bytes(content)
        with pytest.raises(EasthavenError, match="damaged"):
            load(path)
    zipfile.ZipFile(path, "w").close()
    with pytest.raises(EasthavenError, match="not a checkpoint"):
        load(path)
    with pytest.raises(EasthavenError, match=r"checkpoint\.npz"):
        load(tmp_path)


def test_weights_trained_on_revealed_cards_refuse_hidden_ones(tmp_path):
    good = Checkpoint.load(SHIPPED / "network.npz")
    Checkpoint(good.header | {"settings": {"reveal": True}}, good.arrays).save(tmp_path / "w.npz")
    agent = load(tmp_path / "w.npz")
    assert evaluate(agent, "0-3", reveal=True).illegal_moves == 0
    with pytest.raises(EasthavenError, match="reveal=True"):
        evaluate(agent, "0-3", reveal=False)


BOUNDS_CHECKED = """
import random
import numpy as np
import easthaven_agents
from easthaven_agents.core.passes import CardPass
from easthaven_agents.core.network import load_value_weights
from easthaven_agents.core.playouts import self_play
from easthaven_agents.core.playouts import surprises
from easthaven_env import Game, Games, evaluate, solve
from easthaven_env.game.deals import deal_list, lay_out
from easthaven_env.game.observation import read_tables
from helpers import *

rng = random.Random(0)
starts = [WON, ROOMY, build(" ".join(DECK)), *(random_position(rng) for _ in range(24))]
games = [Game(start, rules) for start, rules in zip(starts, ALL_RULES * 4)]
obs = np.array([game.observation() for game in games])
for name in easthaven_agents.BUILT_IN:
    agent = easthaven_agents.load(name)
    evaluate(agent, "0-2")
    agent(obs, [game.action_mask() for game in games])
    agent(obs, np.ones((len(games), 418), bool))
for game in games:
    solve(game, nodes=40_000)
weights, masks = load_value_weights(), np.array([game.action_mask() for game in games])
for learned in None, weights:
    self_play(lay_out(deal_list(range(6))), learned, 300)
done = CardPass(weights, read_tables(obs), masks, keep=True)
done.gradients(np.ones_like(done.values), np.ones_like(done.logits))
done.sample(np.random.default_rng(0), np.zeros(masks.shape, "u1"))
before = read_tables(Games("0-3").observations())
surprises(before, np.full(4, 416), np.zeros(4), np.arange(4, dtype="u8"), 99, weights)
reviewed = easthaven_agents.review(evaluate(easthaven_agents.load("greedy"), "0-9"), budget=0.2)
reviewed.costliest(1)[0].play_out(8)
for name, rules in ("expert,budget=0.2", "standard"), ("expert,budget=0.05", "strict"):
    print([row.moves for row in evaluate(easthaven_agents.load(name), "0-9", rules).rows])
print([row.moves for row in evaluate(easthaven_agents.load("network"), "0-199").rows])
"""


def test_agents_stay_in_bounds_and_play_the_same_games_on_another_cpu():
    plays = [("expert,budget=0.2", "0-9", "standard"), ("expert,budget=0.05", "0-9", "strict")]
    here = [evaluate(load(name), *rest).rows for name, *rest in [*plays, ("network", "0-199")]]
    expected = [str([row.moves for row in rows]) for rows in here]
    assert run_python("-c", BOUNDS_CHECKED, **CHECKING_BOUNDS).splitlines() == expected
