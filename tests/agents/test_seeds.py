import shutil

import pytest

pytest.importorskip("torch")

from easthaven_agents.checkpoint import Checkpoint
from easthaven_agents.training import run as runs
from easthaven_agents.training import seeds as many
from easthaven_agents.training.settings import Settings
from easthaven_env import EasthavenError
from easthaven_env._util.files import exclusively
from runs_helpers import SMALL, SMALL_WORDS, files_in, same_weights

SETTINGS = Settings(steps=256, **SMALL)


@pytest.fixture(scope="module")
def two_seeds(tmp_path_factory):
    folder = tmp_path_factory.mktemp("method")
    many.train_seeds(folder, SETTINGS, range(2))
    return folder


def test_a_seed_is_the_same_run_alone_in_turn_or_in_a_worker(two_seeds, tmp_path):
    runs.train(tmp_path / "alone", Settings(steps=256, seed=1, **SMALL))
    shares = []
    many.train_seeds(tmp_path / "a", SETTINGS, "0-1", jobs=2, progress=shares.append)
    assert shares == [0, 0.5, 0.5]
    assert same_weights(tmp_path / "alone", two_seeds / "seed-1", tmp_path / "a/seed-1")
    assert not same_weights(two_seeds / "seed-0", two_seeds / "seed-1")


def test_stopped_seeds_resume_and_more_can_be_added(two_seeds, run, tmp_path):
    def stop_after_the_first(share):
        if (tmp_path / "a/seed-0/best.npz").exists():
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        many.train_seeds("a", SETTINGS, "0-1", progress=stop_after_the_first)
    assert "seed-1 is unfinished" in run("compare", "a", "--deals", "0-1")
    finished = files_in(tmp_path / "a/seed-0")
    run("train", "--out", "a", "--resume")
    assert same_weights(tmp_path / "a/seed-1", two_seeds / "seed-1")
    assert "already complete" in run("train", "--out", "a", "--resume")
    run("train", "--out", "a", "--seeds", "0,2", "--steps", 256, *SMALL_WORDS, "--resume")
    assert files_in(tmp_path / "a/seed-0") == finished
    assert Checkpoint.load(tmp_path / "a/seed-2").header["steps"] == 256


def test_tasks_with_no_shared_disk_may_be_run_twice(two_seeds, tmp_path, monkeypatch):
    legs = []

    def cluster(work, tasks, jobs=1, ray=None):
        for index, task in enumerate(tasks):
            before = files_in(tmp_path)
            work(task)
            legs.append(work(task))
            assert files_in(tmp_path) == before
            yield index, legs[-1]

    monkeypatch.setattr(runs, "run_tasks", cluster)
    shutil.copytree(two_seeds / "seed-0", tmp_path / "start")
    (folder,) = many.train_seeds(tmp_path / "a", SETTINGS, [1], ray="head:6379")
    assert same_weights(folder, two_seeds / "seed-1")
    assert files_in(folder).keys() >= {"best.npz", "curve.png", "metrics.csv", "settings.json"}
    monkeypatch.setattr(runs, "STEPS_A_TASK", 128)
    legs.clear()
    many.resume_seeds(tmp_path / "a", ray="head:6379", steps=512)
    assert sum(isinstance(leg, dict) for leg in legs) == 2
    assert [row["steps"] for row in Checkpoint.load(folder).header["metrics"]][-2:] == [384, 512]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--seeds 0-1", "not empty"),
        ("--seeds 0 --overwrite", "seed-1 is a run that this would not replace"),
        ("--overwrite", "seed-0 is a run that this would"),
        ("--resume --steps 100", "already trained for 256 steps"),
        ("--resume --seeds 0-2 --set gamma=0.5", "gamma=0.995"),
        ("--resume --steps 512 --jobs 0", "jobs"),
        ("--resume --steps 512 --ray nowhere", "Ray address"),
        ("--resume --steps 512 --device cuda:99", "cuda"),
    ],
)
def test_a_refused_command_changes_no_seed(two_seeds, run, words, cause):
    before = files_in(two_seeds)
    assert cause in run("train", "--out", two_seeds, *words.split(), fails=True)
    assert files_in(two_seeds) == before


def test_a_seed_that_is_being_trained_alone_is_left_alone(two_seeds):
    before = files_in(two_seeds)
    with exclusively(two_seeds / "seed-1"), pytest.raises(EasthavenError, match="another run"):
        many.resume_seeds(two_seeds, steps=512)
    assert files_in(two_seeds) == before


def test_seeds_are_read_as_typed():
    assert many.parse_seeds("7, 0 - 2 9") == [7, 0, 1, 2, 9]
    for bad in ("", "4-0", "1,000", "0-2,1", "-1", "0-999999999999", "a", 5, [0.5]):
        with pytest.raises(EasthavenError):
            many.parse_seeds(bad)
