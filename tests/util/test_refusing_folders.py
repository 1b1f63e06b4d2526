"""What Windows does to files, acted out."""

import os

import pytest

from easthaven_env import EasthavenError
from easthaven_env._util import files


def test_a_folder_that_refuses_files_is_asked_once(tmp_path, monkeypatch):
    asked = []

    def refuse(path, *arguments, **options):
        asked.append(path)
        raise PermissionError(13, "Permission denied")

    with monkeypatch.context() as patch:
        patch.setattr("os.open", refuse)
        with pytest.raises(EasthavenError, match=r"cannot write .*Permission denied"):
            files.check_writable(tmp_path / "report.json")
    assert len(asked) == 1


def test_a_table_held_open_costs_a_run_nothing(tmp_path, monkeypatch, held_open):
    pytest.importorskip("sb3_contrib")
    from easthaven_agents.training import run

    monkeypatch.setattr(os, "replace", held_open)
    settings = run.Settings(steps=256, num_envs=16, rollout_steps=16, batch_size=256, level=1)
    with pytest.warns(UserWarning, match="another program has it open"):
        run.train(tmp_path, settings)
    assert run.Checkpoint.load(tmp_path).header["steps"] == 256
