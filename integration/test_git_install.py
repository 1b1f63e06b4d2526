import json
import os
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from clean_install import CHECKOUT, CleanInstall, uv


def test_the_last_commit_installs_from_a_git_url_and_trains(tmp_path: Path) -> None:
    clean = CleanInstall(tmp_path)
    if index := os.environ.get("TORCH_INDEX"):
        with suppress(subprocess.CalledProcessError):  # The default build does as well.
            clean.install("--no-deps", "--index-url", index, "torch")
    url = CHECKOUT.as_uri().replace("file://", "git+file://localhost")  # Older pips want a host.
    clean.install(f"easthaven-env[train] @ {url}")

    clean.run("easthaven", "train", "--minutes", "0.1", "--out", "run")
    output = clean.run("easthaven", "evaluate", "run", "--deals", "0-49", "--json")
    (report,) = json.loads(output)["reports"]
    assert (report["games"], report["illegal_moves"]) == (50, 0)
    clean.check_env_and_solver()
    clean.check_planner()
    clean.check_weights()
    clean.check_verdicts()


@pytest.mark.parametrize("source", ["git", "wheel"])
def test_uv_installs_it_too(source: str, tmp_path: Path) -> None:
    clean, wanted = CleanInstall(tmp_path), f"easthaven-env @ git+{CHECKOUT.as_uri()}"
    if source == "wheel":
        uv("build", "--wheel", "--out-dir", tmp_path, CHECKOUT)
        (wanted,) = map(str, tmp_path.glob("*.whl"))
    clean.install(wanted, tool="uv")
    clean.check_env_and_solver()
    clean.check_planner()
