"""The Python in the docs' pages on other libraries runs, on whichever versions are installed."""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from easthaven_agents import load
from easthaven_env import Games, compare, evaluate


def run_page(name: str, learn: bool) -> dict:
    """Run a page's Python blocks in order, and return the names that they leave."""
    page = (Path(__file__).parent.parent / "docs" / name).read_text("utf-8")
    code = "\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL))
    if not learn:
        code = code.replace("400_000", "4096").replace('"validation"', '"2000000-2000009"')
    names: dict = {}
    exec(code, names)
    return names


def test_the_integrations_page(
    learn: bool, capsys: pytest.CaptureFixture[str], tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    names = run_page("integrations.md", learn)
    wins, games = map(int, re.findall(r"(\d+) of (\d+) won", capsys.readouterr().out)[0])
    print(wins, "of", games, "won")
    assert names["model"].num_timesteps >= 4096 and games == (10_000 if learn else 10)
    if learn:  # At any length, tests/agents/test_learning.py shows that this policy learns.
        assert wins > 0.2 * games
    rescaled = names["obs"]
    assert rescaled.max() == 1 and len(np.unique(rescaled)) > 2
    (episode,) = names["dataset"]
    assert episode.infos["action_mask"].shape == (len(episode) + 1, 418)
    assert names["deals"] == [7]


def test_the_network_page(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    pytest.importorskip("onnxruntime")
    monkeypatch.chdir(tmp_path)
    names = run_page("network.md", True)
    network, session = names["network"], names["session"]
    assert np.array_equal(names["actions"], network.act(*names["inputs"].values()))
    assert [path.name for path in tmp_path.iterdir()] == ["easthaven.onnx"] and network.training
    assert b".py" not in Path("easthaven.onnx").read_bytes()  # No path of this machine.
    for games in Games(0), Games("0-2999"):
        for _ in range(12):
            obs, masks = games.observations(), games.masks()
            logits, values = session.run(None, {"observations": obs, "masks": masks})
            assert np.array_equal(logits.argmax(1), network.act(obs, masks))
            games.step(load("greedy")(obs, masks))
        assert np.allclose(values, network(names["torch"].tensor(obs))[1].detach(), atol=1e-4)


def test_the_exam_page(
    capsys: pytest.CaptureFixture[str], tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.chdir(tmp_path)
    short = "train --set network=torch --set reveal=true --steps 4096 --out runs/open"
    subprocess.run([Path(sys.executable).with_name("easthaven"), *short.split()], check=True)
    names = run_page("exam.md", True)
    page = (Path(__file__).parent.parent / "docs/exam.md").read_text("utf-8")
    assert f"| `network` | {names['result'].score:.1%} " in page
    assert "lost the game" in capsys.readouterr().out and Path("critic.png").exists()


def test_the_jax_page() -> None:
    names = run_page("jax.md", False)
    assert names["rewards"].shape == (100, 1024, 1) and names["obs"][434] == 24


def test_the_readmes_first_learner_beats_foundation(learn: bool) -> None:
    pytest.importorskip("torch").set_num_threads(1)
    page = (Path(__file__).parent.parent / "README.md").read_text("utf-8")
    (code,) = [b for b in re.findall(r"```python\n(.*?)```", page, re.DOTALL) if ".learn(" in b]
    floor = evaluate(load("foundation"), "level1:validation[:1000]")
    for seed in range(5 if learn else 1):
        names: dict = {}
        exec(code.replace("seed=0", f"seed={seed}"), names)
        assert compare(names["report"], floor).interval[0] > 0


def test_the_tutorials_notebook_beats_the_floor_and_joins_the_scoreboard(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    pytest.importorskip("torch").set_num_threads(1)  # Two wait on each other beside other jobs.
    notebook = json.loads((Path(__file__).parent.parent / "docs/tutorial.ipynb").read_bytes())
    monkeypatch.chdir(tmp_path)
    names: dict = {}
    for cell in notebook["cells"]:
        if cell["cell_type"] == "code":
            exec("".join(cell["source"]), names)
    assert names["report"].interval[0] > names["baseline"].interval[1]
    assert list(names["board"].learners)[-2:] == ["trainer", "my-ppo"]
    assert Path("runs/tutorial/scoreboard.png").stat().st_size > 10_000
