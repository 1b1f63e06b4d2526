"""A policy plays its own task, and saved games are continued only by the one that played them."""

import importlib
import sys
from functools import partial

import numpy as np
import pytest

from easthaven_agents import load
from easthaven_env import EasthavenError, evaluate, sample_actions
from easthaven_env.evaluation.evaluator import evaluate_all
from easthaven_env.evaluation.identity import identity

DEALS = "level1:0-39"


def scored_by(weights):
    return lambda obs, masks: np.where(masks, weights, -np.inf).argmax(axis=1)


def drawn_with(weights):
    rng = np.random.default_rng()
    return lambda obs, masks: scored_by(weights + rng.gumbel(size=masks.shape))(obs, masks)


def weights(seed):
    return np.random.default_rng(seed).normal(size=418)


def stop_early(policy, path):
    ended = []

    def stop(count):
        ended.append(count)
        if sum(ended) >= 20:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        evaluate(policy, DEALS, resume=path, batch_size=8, progress=stop)
    return path.read_bytes()


@pytest.mark.parametrize(
    ("first", "other"),
    [
        (lambda: scored_by(weights(0)), lambda: scored_by(weights(1))),
        (lambda: drawn_with(weights(0)), lambda: drawn_with(weights(1))),
        (lambda: load("random", seed=0), lambda: load("random", seed=9)),
        (lambda: load("greedy"), lambda: load("foundation")),
        (lambda: load("greedy"), lambda: scored_by(weights(0))),
    ],
)
def test_only_the_same_policy_goes_on(tmp_path, first, other):
    before = stop_early(first(), path := tmp_path / "journal")
    with pytest.raises(EasthavenError, match="cannot be resumed"):
        evaluate(other(), DEALS, resume=path)
    assert path.read_bytes() == before
    assert evaluate(first(), DEALS, resume=path).games == 40


def test_a_report_is_continued_only_by_its_maker():
    part = evaluate(scored_by(weights(0)), "level1:0-9")
    with pytest.raises(EasthavenError, match="cannot be resumed"):
        evaluate(scored_by(weights(1)), DEALS, resume=part)
    assert evaluate(scored_by(weights(0)), DEALS, resume=part).rows[:10] == part.rows


def test_a_tiny_change_to_a_networks_weights_is_noticed(tmp_path):
    torch = pytest.importorskip("torch")
    layer = torch.nn.Linear(438, 418).requires_grad_(False)

    def policy(obs, masks):
        return scored_by(layer(torch.tensor(obs).float()).numpy())(obs, masks)

    stop_early(policy, tmp_path / "journal")
    layer.bias[0] += 1e-3
    with pytest.raises(EasthavenError, match="made with weights"):
        evaluate(policy, DEALS, resume=tmp_path / "journal")


def test_a_file_that_the_policy_reads_as_it_plays_is_covered_by_a_replay(tmp_path):
    def policy(obs, masks):
        return scored_by(np.load(tmp_path / "w.npy"))(obs, masks)

    np.save(tmp_path / "w.npy", weights(0))
    stop_early(policy, tmp_path / "journal")
    np.save(tmp_path / "w.npy", weights(1))
    with pytest.raises(EasthavenError, match="does not play"):
        evaluate(policy, DEALS, resume=tmp_path / "journal")


def test_a_journal_without_an_identity_goes_on_only_if_a_replay_agrees(tmp_path):
    text = stop_early(load("greedy"), path := tmp_path / "journal").decode()
    path.write_text(text.replace('"made_by"', '"other"').replace('"version": 2', '"version": 1'))
    with pytest.raises(EasthavenError, match="does not play"):
        evaluate(load("random"), DEALS, resume=path, name="greedy")
    assert evaluate(load("greedy"), DEALS, resume=path).rows == evaluate(load("greedy"), DEALS).rows


def test_the_code_is_every_file_of_the_users_that_it_imports(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "my_learner", raising=False)
    (tmp_path / "my_learner.py").write_text("def learn():\n    from my_parts import rates\n")
    (tmp_path / "my_parts").mkdir()
    (tmp_path / "my_parts/rates.py").write_text("from .deep import GAMMA\n")
    learn, found = importlib.import_module("my_learner").learn, []
    for name, gamma in ("deep", 0.9), ("unused", 0.5), ("deep", 0.5):
        (tmp_path / f"my_parts/{name}.py").write_text(f"GAMMA = {gamma}\n")
        found.append(identity(learn)["code"])
    assert found[0] == found[1] != found[2]


def test_settings_are_what_a_function_reads_and_not_what_it_records():
    def make(config):
        calls, seen = [], {}

        def learn(seed, rate=0.1):
            calls.append(seed)
            seen[seed] = config["gamma"] * rate

        return learn

    learn = make({"gamma": 0.9})
    before = identity(learn)
    learn(0)
    assert identity(learn) == before == identity(make({"gamma": 0.9}))
    assert identity(make({"gamma": 0.5})) != before != identity(partial(learn, rate=0.2))


class MadeFor:
    def __init__(self, task):
        self.task, self.rng = task, np.random.default_rng(0)

    def __call__(self, observations, masks):
        return sample_actions(masks, self.rng)


def played(report):
    return report.rules.name, report.level, report.reveal, report.allow_repeats


def test_a_policy_plays_its_own_task_but_for_what_is_named():
    policy = MadeFor({"rules": "kings", "level": 2, "reveal": True})
    for way in policy, policy.__call__, partial(policy):
        assert played(evaluate(way, "0-1")) == ("kings", 2, True, False)
    assert played(evaluate(policy, "level5:0-1", reveal=False)) == ("kings", 5, False, False)
    assert played(evaluate(policy, [0, 1], "strict", level=3)) == ("strict", 3, True, False)
    assert evaluate(MadeFor("easthaven_env:Easthaven-Level1-v0"), "0-1").level == 1
    with pytest.raises(EasthavenError, match="unknown task"):
        evaluate(MadeFor("Easthaven-Level1"), "0-1")


def test_policies_of_different_tasks_are_refused_unless_one_is_named():
    players = {"a": MadeFor({"level": 1}), "b": MadeFor({"level": 2}), "c": load("greedy")}
    with pytest.raises(EasthavenError, match="a was made for level=1, and b for level=2"):
        evaluate_all(players, "0-1")
    for reports in evaluate_all(players, "level3:0-1"), evaluate_all(players, "0-1", level=3):
        assert [report.level for report in reports] == [3, 3, 3]


def test_a_function_around_an_agent_must_say_what_it_plays():
    inner = MadeFor({"level": 1, "reveal": True})
    with pytest.raises(EasthavenError, match="uses inner, which was made for reveal=True"):
        evaluate(lambda obs, masks: inner(obs, masks), "level1:0-1")
    report = evaluate(lambda obs, masks: inner(obs, masks), "level1:0-1", reveal=False)
    assert played(report) == ("standard", 1, False, False)


def test_memory_is_reset_through_a_method_and_never_hidden_by_a_function():
    class Remembering(MadeFor):
        begun = 0

        def begin_games(self, count):
            self.begun += count

    inner = Remembering({})
    evaluate(partial(inner.__call__), "0-2")
    assert inner.begun == 3
    with pytest.raises(EasthavenError, match="hides the begin_games of inner"):
        evaluate(lambda obs, masks: inner(obs, masks), "0-2")


def test_an_agent_may_change_until_it_has_played(tmp_path):
    def stop_after(games, second):
        ended, players = [], {"a": load("greedy"), "b": load("random", seed=second)}

        def stop(count):
            ended.append(count)
            assert sum(ended) < games, "stopped"

        evaluate_all(players, DEALS, resume=tmp_path / "journal", progress=stop)

    for games, seed in (20, 0), (60, 1):
        with pytest.raises(AssertionError, match="stopped"):
            stop_after(games, seed)
    with pytest.raises(EasthavenError, match="seed 1, not 0"):
        stop_after(99, 0)
    stop_after(99, 1)


def test_a_sampler_is_known_by_its_settings_and_not_by_what_it_counts(tmp_path):
    torch = pytest.importorskip("torch")

    class Sampler(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.temperature, self.calls = 100.0, 0

        def forward(self, obs, masks):
            self.calls += 1
            return drawn_with(weights(0) / self.temperature)(obs, masks)

    stop_early(policy := Sampler(), tmp_path / "journal")
    policy.temperature = 0.01
    with pytest.raises(EasthavenError, match="cannot be resumed"):
        evaluate(policy, DEALS, resume=tmp_path / "journal")
    policy.temperature = 100.0
    assert evaluate(policy, DEALS, resume=tmp_path / "journal").games == 40
