"""The main jobs, as whole programs, with nothing that only some systems have."""

import json
import os
import re
import subprocess
import sys

import pytest

from easthaven_agents import load
from easthaven_env import Rules, __version__, evaluate, load_reports
from easthaven_env._util.files import exclusively
from easthaven_experiments.play.saves import Saved, SaveFile
from helpers import ROOT


@pytest.fixture(autouse=True)
def in_a_folder_with_an_awkward_name(tmp_path, monkeypatch):
    (tmp_path / "Jörg's runs").mkdir()
    monkeypatch.chdir(tmp_path / "Jörg's runs")


def python(*words, status=0, typed=b"", **variables):
    done = subprocess.run(
        [sys.executable, *words], input=typed, capture_output=True, env=os.environ | variables
    )
    assert done.returncode == status, done.stderr
    return (done.stderr if status else done.stdout).decode(errors="replace")


def easthaven(line, **options):
    return python("-m", "easthaven_experiments", *line.split(), **options)


def test_the_readmes_first_example():
    code = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.S)[0]
    assert re.search(r"greedy: 3[0-9]{3} of 10000 won", python("-c", code))


def test_workers_play_the_same_games_as_one_process():
    easthaven("evaluate greedy --deals 0-199 --jobs 2 --out r.json")
    assert load_reports("r.json")[0].rows == evaluate(load("greedy"), "0-199").rows


def test_envs_and_agents_work_in_a_programs_own_processes():
    with open("program.py", "w") as file:
        file.write("""
import functools, multiprocessing, gymnasium, easthaven_agents, easthaven_env
if __name__ == "__main__":
    multiprocessing.set_start_method("spawn")
    envs = gymnasium.make_vec("easthaven_env:Easthaven-v0", 2, "async")
    assert envs.reset(seed=0)[0].shape == (2, 438) and envs.step([416, 416])[0][0, 434] == 24
    envs.close()
    play = functools.partial(easthaven_env.evaluate, easthaven_agents.load("greedy"))
    with multiprocessing.Pool(1) as pool:
        print(pool.apply(play, ["0-19"]).rows == play("0-19").rows)
""")
    assert python("program.py").strip() == "True"


def test_solving_is_saved_locked_and_resumed(run):
    words = "solve", "--deals", "pysol:56-58", "--out", "solved.jsonl"
    run(*words)
    with open("solved.jsonl", "r+b") as file:
        file.truncate(len(file.read()) - 5)  # As a kill in the last line leaves it.
    with exclusively("solved.jsonl"):
        assert "another run is writing" in easthaven(" ".join(words), status=1)
    run(*words)
    with open("solved.jsonl") as file:
        _, *solved = map(json.loads, file)
    assert [row["deal"] for row in solved] == ["pysol:56", "pysol:57", "pysol:58"]


def test_a_game_is_saved_and_taken_up_again():
    SaveFile("game.json").write(Saved(25, Rules(), ("AH>F",)))
    shown = easthaven("play --text --agent greedy --save game.json", typed=b"5S>5\nquit\n")
    assert "foundations -- -- AH --" in shown and "last move: 5S>5" in shown
    assert SaveFile("game.json").read().moves == ("AH>F", "5S>5")


@pytest.mark.skipif(sys.platform != "win32", reason="only Windows guards an open file")
def test_training_goes_on_while_a_spreadsheet_holds_its_table():
    pytest.importorskip("sb3_contrib")
    small = "--set num_envs=16 --set rollout_steps=16 --set batch_size=256"
    easthaven(f"train --level 1 --steps 256 {small} --out run")
    with open("run/metrics.csv"):  # On Windows, this stops the file from being replaced.
        easthaven("train --resume --steps 512 --out run")
    from easthaven_agents.checkpoint import Checkpoint

    assert Checkpoint.load("run").header["steps"] == 512


def test_a_pipe_need_not_have_every_symbol():
    output = easthaven(
        "play --text --agent greedy --deal 25 --save ♥.json", PYTHONIOENCODING="ascii"
    )
    assert "u2665" in output and os.path.exists("♥.json")
    assert "evaluate" in easthaven("--help", PYTHONIOENCODING="cp437")


def test_a_bug_report_gets_the_versions_and_the_machine(run):
    about = dict(line.split(": ", 1) for line in run("--about").splitlines())
    assert about["easthaven"] == __version__
    assert {"python", "CPU", "numba", "kernel cache"} <= about.keys()
