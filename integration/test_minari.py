import errno
import json
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import minari
import numpy as np
import pytest

import easthaven_agents
from easthaven_env import DEAL, EasthavenError, action_to_text, evaluate
from easthaven_env.datasets import save_dataset


@pytest.fixture(autouse=True)
def root(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Path:
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "datasets"))
    return tmp_path / "datasets"


def easthaven(command: str, *paths: Path) -> Any:
    arguments = [sys.executable, "-m", "easthaven_experiments", *command.split(), *paths, "--json"]
    done = subprocess.run(arguments, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def assert_equal_to_a_replay(dataset: minari.MinariDataset) -> None:
    env = dataset.recover_environment()
    stored = dataset.storage.get_episode_metadata(dataset.episode_indices)
    for episode, metadata in zip(dataset, stored, strict=True):
        obs, info = env.reset(options=metadata["options"])
        steps = [env.step(action) for action in episode.actions]
        observations, rewards, terminations, truncations, infos = zip(*steps, strict=True)
        equal = np.testing.assert_array_equal
        equal(episode.observations, np.array([obs, *observations]), strict=True)
        equal(episode.rewards, rewards)
        equal(episode.terminations, terminations)
        equal(episode.truncations, truncations)
        for key in info:
            equal(episode.infos[key], np.array([i[key] for i in (info, *infos)]), strict=True)


def test_an_agents_games_load_back_unchanged() -> None:
    deals = f"0-9,{2**64 - 1},pysol:20001"
    options = f"--deals {deals} --rules kings --reveal --reward sparse"
    summary = easthaven(f"dataset greedy easthaven/greedy-v0 {options}")
    assert list(minari.list_local_datasets()) == ["easthaven/greedy-v0"]
    dataset = minari.load_dataset("easthaven/greedy-v0")
    rows = evaluate(easthaven_agents.load("greedy"), deals, "kings").rows
    assert [tuple(map(action_to_text, e.actions)) for e in dataset] == [r.moves for r in rows]
    assert [e.rewards.sum() for e in dataset] == [row.won for row in rows]
    assert (summary["episodes"], summary["steps"]) == (12, sum(row.steps for row in rows))
    assert_equal_to_a_replay(dataset)


def test_the_solvers_lines_are_recorded_as_wins(tmp_path: Path) -> None:
    lines = tmp_path / "lines.jsonl"
    easthaven("solve --deals 0-19 --nodes 20000 --out", lines)
    summary = easthaven(f"dataset {lines} solver-v0")
    assert summary["episodes"] == lines.read_text().count('"winnable"') > 0
    dataset = minari.load_dataset("solver-v0")
    assert all(episode.infos["is_success"][-1] for episode in dataset)
    assert_equal_to_a_replay(dataset)


def test_weighted_rewards_and_solutions_under_any_name(tmp_path: Path) -> None:
    easthaven("solve 25 --out", lines := tmp_path / "lines.json")
    easthaven(f'dataset {lines} solver-v0 --reward {{"win":3}}')
    dataset = minari.load_dataset("solver-v0")
    assert dataset[0].rewards.sum() == 3
    assert_equal_to_a_replay(dataset)


def test_an_unfinished_line_is_truncated_and_an_empty_one_left_out() -> None:
    (episode,) = save_dataset("short-v0", [(0, []), (1, ["deal", "deal"])])
    assert episode.actions.tolist() == [DEAL, DEAL]
    assert episode.truncations.tolist() == [False, True]
    assert not episode.terminations.any()


def test_a_dataset_is_replaced_only_when_asked_and_only_by_a_whole_one(root: Path) -> None:
    def full_disk(_: int) -> None:
        raise OSError(errno.ENOSPC, "No space left on device")

    save_dataset("mine-v0", [(1, ["deal"])])
    longer = [(1, ["deal", "deal"])]
    with pytest.raises(EasthavenError, match="exists"):
        save_dataset("mine-v0", longer)
    with pytest.raises(EasthavenError, match="deal 2: move 1, resign, is illegal"):
        save_dataset("mine-v0", [*longer, (2, ["resign"])], overwrite=True)
    with pytest.raises(EasthavenError, match="No space left"):
        save_dataset("mine-v0", longer, overwrite=True, progress=full_disk)
    assert minari.load_dataset("mine-v0").total_steps == 1
    assert save_dataset("mine-v0", longer, overwrite=True).total_steps == 2
    assert [path.name for path in root.iterdir()] == ["mine-v0"]


def test_a_folder_that_is_no_dataset_is_never_replaced(root: Path) -> None:
    (root / "notes-v0").mkdir(parents=True)
    with pytest.raises(EasthavenError, match="is not a Minari dataset"):
        save_dataset("notes-v0", [(1, ["deal"])], overwrite=True)


@pytest.mark.parametrize("name", ["", "no-version", "two words-v0", "../outside-v0"])
def test_a_bad_id_is_refused(name: str) -> None:
    with pytest.raises(EasthavenError, match="is not a Minari id"):
        save_dataset(name, [(1, ["deal"])])


def test_behaviour_cloning(run_example: Callable[..., str], learn: bool) -> None:
    easthaven(f"dataset greedy easthaven/greedy-v0 --deals {'0-999' if learn else '0-49'}")
    run_example("behaviour_cloning.py", "easthaven/greedy-v0")


def test_a_relative_folder_and_a_report_given_as_an_agent(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MINARI_DATASETS_PATH", "data/sets")
    printed = easthaven("dataset greedy mine/greedy-v0 --deals 0-2")
    assert Path(printed["folder"]) == tmp_path / "data/sets/mine/greedy-v0"
    assert [path.name for path in (tmp_path / "data/sets").iterdir()] == ["mine"]
    assert minari.load_dataset("mine/greedy-v0").total_episodes == 3
    evaluate(easthaven_agents.load("greedy"), 0).save("report.json")
    with pytest.raises(AssertionError, match="is a report, not an agent"):
        easthaven("dataset report.json other-v0")


def test_the_recovered_env_has_the_level_of_the_games() -> None:
    assert save_dataset("low-v0", [("level2:7", "deal")]).recover_environment().unwrapped.level == 2
