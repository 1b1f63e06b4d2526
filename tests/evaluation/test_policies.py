"""Any policy: with memory, of any array library, and with its own exceptions."""

import json
import traceback

import numpy as np
import pytest

from easthaven_agents import load
from easthaven_env import EasthavenError, Game, evaluate
from easthaven_experiments.play.saves import SaveFile
from easthaven_experiments.play.sitting import Sitting


class Remembering:
    """Chooses by everything that its game has shown, and answers nonsense for a finished one."""

    def begin_games(self, count):
        self.memory, self.last = np.zeros(count, np.int64), None

    def __call__(self, observations, masks):
        assert len(masks) == len(self.memory) and masks.any(axis=1).all()
        self.memory = (31 * self.memory + observations @ np.arange(438)) % 1009
        actions = [np.flatnonzero(m)[n % m.sum()] for m, n in zip(masks, self.memory, strict=True)]
        finished = self.last is not None and (observations == self.last).all(axis=1)
        self.last = observations
        return np.where(finished, -1, actions)


remembering = Remembering()


def alone(deal):
    policy, game = Remembering(), Game(deal, allow_repeats=False)
    policy.begin_games(1)
    while not game.over:
        game.play(policy(game.observation()[None], game.action_mask()[None])[0])
    return tuple(game.moves)


@pytest.mark.parametrize("split", [{"batch_size": 1}, {"batch_size": 4}, {}, {"jobs": 2}])
def test_a_policy_with_memory_plays_as_it_does_alone(split):
    rows = evaluate(remembering, "0-16", **split).rows
    assert [row.moves for row in rows] == [alone(deal) for deal in range(17)]
    assert len({row.steps for row in rows}) > 5


def test_watching_a_policy_with_memory(run):
    shown = run("watch", "test_policies:remembering", "--deal", 3).splitlines()
    assert tuple(line[11:] for line in shown if line.startswith("last move: ")) == alone(3)


def test_hints_from_a_policy_with_memory_survive_undo_and_a_new_game(tmp_path):
    sitting = Sitting(SaveFile(tmp_path / "save.json"), "mine", remembering, 2)
    sitting.hint()
    sitting.new_game(3)
    for _ in range(6):
        sitting.play(sitting.hint())
        sitting.hint()
        sitting.undo()
        sitting.play(sitting.hint())
    assert tuple(sitting.game.moves) == alone(3)[:6]


@pytest.mark.parametrize("library", ["torch", "jax.numpy"])
def test_actions_as_another_librarys_array(library):
    asarray, greedy = pytest.importorskip(library).asarray, load("greedy")
    converted = evaluate(lambda obs, masks: asarray(greedy(obs, masks)), "0-1")
    assert converted.rows == evaluate(greedy, "0-1").rows


class NoCount(Remembering):
    def begin_games(self):
        pass


no_count = NoCount()
COMMANDS = {
    "evaluate": ["evaluate", "greedy", "{}", "--deals", "0-1"],
    "watch": ["watch", "{}"],
    "play": ["play", "--text", "--save", "save.json", "--agent", "{}"],
    "dataset": ["dataset", "{}", "mine-v0"],
}


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("test_policies:Remembering", "is a class"),
        ("test_policies:alone", "policy(observations, masks)"),
        ("test_policies:no_count", "begin_games(count)"),
        ("test_policies:absent", "has no attribute"),
        ("test_policies:remembering,budget=2", "takes no options"),
        ("network,path=5", "cannot read 5"),
        ("planner,budget=1,budget=2", "given twice"),
    ],
)
def test_every_command_refuses_what_is_no_policy(run, tmp_path, command, name, cause):
    assert cause in run(*(word.format(name) for word in COMMANDS[command]), fails=True)
    assert not list(tmp_path.iterdir())


def failing(observations, masks):
    raise failing.error


@pytest.mark.parametrize("command", ["evaluate", "watch", "play"])
@pytest.mark.parametrize(
    "kind", [FileNotFoundError, BrokenPipeError, EOFError, MemoryError, EasthavenError, SystemExit]
)
def test_a_policys_own_exception_keeps_its_traceback(run, monkeypatch, command, kind):
    failing.error = kind(32, "mine")
    monkeypatch.setattr("builtins.input", lambda _, lines=["hint", "quit"]: lines.pop(0))
    with pytest.raises(Exception) as caught:
        run(*(word.format("test_policies:failing") for word in COMMANDS[command]))
    assert failing.error in (caught.value, caught.value.__cause__)
    assert "raise failing.error" in "".join(traceback.format_exception(caught.value))


def test_an_exception_on_importing_a_policy_keeps_its_traceback(run, tmp_path):
    (tmp_path / "unlucky.py").write_text("weights = open('absent.pt')\n")
    with pytest.raises(EasthavenError) as caught:
        run("watch", "unlucky:policy")
    assert 'unlucky.py", line 1' in "".join(traceback.format_exception(caught.value))


def test_an_exception_that_cannot_be_rebuilt_still_comes_back_from_a_worker():
    class Awkward(OSError):
        def __init__(self, first, second):
            super().__init__(f"{first} {second}")

    def policy(observations, masks):
        raise Awkward("my", "fault")

    with pytest.raises(RuntimeError, match="Awkward: my fault") as caught:
        evaluate(policy, 0, jobs=2)
    assert ", in policy" in str(caught.value.__cause__)


def test_a_run_named_like_a_built_in_agent_is_not_taken_for_it(run, tmp_path):
    (tmp_path / "network").mkdir()
    assert json.loads(run("evaluate", "network", "--deals", 0, "--json"))["reports"]
    (tmp_path / "network" / "checkpoint.npz").touch()
    assert "write ./network" in run("watch", "network", fails=True)
    assert "such as network, or use easthaven compare" in run("watch", ".", fails=True)


@pytest.mark.parametrize("name", ["network", "planner,budget=2", "test_policies:remembering"])
def test_a_stray_file_does_not_hide_an_agent(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    rows = evaluate(load(name), "0-1").rows
    (tmp_path / name).write_text("notes")
    assert evaluate(load(name), "0-1").rows == rows
