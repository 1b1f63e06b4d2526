"""The main jobs, as whole programs, with nothing that only some systems have."""

import json
import multiprocessing
import os
import re
import subprocess
import sys

import pytest

from easthaven_env import __version__, load_reports
from easthaven_env._util.files import exclusively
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
    for jobs in 1, 2:
        easthaven(f"evaluate greedy --deals 0-199 --jobs {jobs} --out {jobs}.json")
    assert load_reports("1.json")[0].rows == load_reports("2.json")[0].rows


@pytest.mark.parametrize("way", ["spawn", "forkserver"])
def test_envs_and_agents_work_in_a_programs_own_processes(way):
    if way not in multiprocessing.get_all_start_methods():
        pytest.skip(f"needs {way}")
    with open("program.py", "w") as file:
        file.write(f"""
import functools, multiprocessing, gymnasium, easthaven_agents, easthaven_env
if __name__ == "__main__":
    multiprocessing.set_start_method({way!r})
    envs = gymnasium.make_vec("easthaven_env:Easthaven-v0", 2, "async")
    assert envs.reset(seed=0)[0].shape == (2, 438) and envs.step([416, 416])[0][0, 434] == 24
    envs.close()
    play = functools.partial(easthaven_env.evaluate, easthaven_agents.load("greedy"))
    with multiprocessing.Pool(1) as pool:
        print(pool.apply(play, ["0-19"]).rows == play("0-19").rows)
""")
    assert python("program.py").strip() == "True"


def test_solving_is_saved_locked_and_resumed():
    easthaven("solve --deals pysol:56-58 --out solved.jsonl")
    with open("solved.jsonl", "r+b") as file:
        file.truncate(len(file.read()) - 5)  # As a kill in the last line leaves it.
    with exclusively("solved.jsonl"):
        refusal = easthaven("solve --deals pysol:56-58 --out solved.jsonl", status=1)
    assert "another run is writing" in refusal
    easthaven("solve --deals pysol:56-58 --out solved.jsonl")
    with open("solved.jsonl") as file:
        _, *solved = map(json.loads, file)
    assert [row["deal"] for row in solved] == ["pysol:56", "pysol:57", "pysol:58"]


def test_a_game_is_saved_and_taken_up_again():
    easthaven("play --text --deal 25 --save game.json", typed=b"AH>F\nquit\n")
    shown = easthaven("play --text --save game.json", typed=b"5S>5\nquit\n")
    assert "foundations -- -- AH --" in shown and "last move: 5S>5" in shown


@pytest.mark.skipif(sys.platform != "win32", reason="only Windows guards an open file")
def test_training_goes_on_while_a_spreadsheet_holds_its_table():
    pytest.importorskip("sb3_contrib")
    small = "--set num_envs=16 --set rollout_steps=16 --set batch_size=256"
    easthaven(f"train --level 1 --steps 256 {small} --out run")
    with open("run/metrics.csv"):  # On Windows, this stops the file from being replaced.
        easthaven("train --resume --steps 512 --out run")
    from easthaven_agents.checkpoint import Checkpoint

    assert Checkpoint.load("run").header["steps"] == 512


@pytest.mark.parametrize("encoding", ["ascii", "cp437"])
def test_a_pipe_need_not_have_every_symbol(encoding):
    output = easthaven("evaluate greedy --deals 0-9 --out ♥.json", PYTHONIOENCODING=encoding)
    assert "greedy" in output and os.path.exists("♥.json")
    assert "u2665" in easthaven("hint 9♥.txt", status=1, PYTHONIOENCODING=encoding)
    assert "evaluate" in easthaven("--help", PYTHONIOENCODING=encoding)


def test_the_version_is_one_line_and_a_bug_report_gets_more():
    assert easthaven("--version").splitlines() == [f"easthaven {__version__}"]
    about = dict(line.split(": ", 1) for line in easthaven("--about").splitlines())
    assert {"python", "CPU", "numba", "kernel cache"} <= about.keys()
