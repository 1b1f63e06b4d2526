import re
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

from clean_install import CHECKOUT, CleanInstall, uv


@pytest.fixture(scope="module")
def wheel(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """Built from the source archive, which lies beside it."""
    folder = tmp_path_factory.mktemp("wheel")
    uv("build", "--out-dir", folder, CHECKOUT)
    (built,) = folder.glob("*.whl")
    return built


@pytest.fixture(scope="module")
def bare(wheel: Path, tmp_path_factory: pytest.TempPathFactory) -> CleanInstall:
    clean = CleanInstall(tmp_path_factory.mktemp("bare"))
    clean.install("--only-binary", ":all:", wheel)
    return clean


def test_the_wheel_holds_three_typed_packages_and_no_compiled_cache(wheel: Path) -> None:
    with zipfile.ZipFile(wheel) as archive:
        names = [name for name in archive.namelist() if ".dist-info/" not in name]
    packages = {name.partition("/")[0] for name in names}
    assert packages == {"easthaven_env", "easthaven_agents", "easthaven_experiments"}
    assert {f"{package}/py.typed" for package in packages} <= set(names)
    assert not [name for name in names if "__pycache__" in name]


def test_both_archives_are_ready_to_publish(wheel: Path) -> None:
    (source,) = wheel.parent.glob("*.tar.gz")
    subprocess.run([sys.executable, "-m", "twine", "check", "--strict", wheel, source], check=True)
    with zipfile.ZipFile(wheel) as archive:
        (name,) = [name for name in archive.namelist() if name.endswith("/METADATA")]
        page = archive.read(name).decode()
    assert "Easthaven solitaire" in page and not re.search(r"\]\((?!https?:)|<img", page)
    with tarfile.open(source) as archive:
        names = {name.partition("/")[2] for name in archive.getnames()}
    readme = (CHECKOUT / "README.md").read_text("utf-8")
    linked = set(re.findall(r'(?:\]\(|src=")(?!https?:)([^)#"]+)', readme))
    assert linked and linked <= names


@pytest.mark.parametrize(
    ("system", "extras"),
    [
        ("x86_64-apple-darwin", ""),  # torch has had no wheel for it since 2.2.
        ("aarch64-apple-darwin", "[train]"),
        ("x86_64-pc-windows-msvc", "[train]"),
        ("aarch64-manylinux_2_28", "[train]"),
    ],
)
def test_the_versions_that_a_system_would_pick_all_have_wheels(
    wheel: Path, system: str, extras: str, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setenv("MACOSX_DEPLOYMENT_TARGET", "14.0")
    (tmp_path / "wanted.in").write_text(f"easthaven-env{extras} @ {wheel.as_uri()}")
    command = ["pip", "compile", tmp_path / "wanted.in", "-o", tmp_path / "picked.txt"]
    uv(*command, "--python-platform", system, "--python-version", "3.12")
    picked = (tmp_path / "picked.txt").read_text()
    assert "numba==" in picked and ("torch==" in picked) == bool(extras)
    (tmp_path / "picked.txt").unlink()
    uv(*command, "--python-platform", system, "--python-version", "3.12", "--only-binary", ":all:")
    versions = re.compile(r"^(?:numba|llvmlite|numpy|torch)==.*", re.M)
    assert versions.findall((tmp_path / "picked.txt").read_text()) == versions.findall(picked)


def test_the_bare_install_has_no_torch(bare: CleanInstall) -> None:
    assert "No module named 'torch'" in bare.run("python", "-c", "import torch", status=1)


def test_the_env_and_the_solver_run(bare: CleanInstall) -> None:
    bare.check_env_and_solver()


def test_the_planner_plays(bare: CleanInstall) -> None:
    bare.check_planner()


def test_the_weights_are_shipped(bare: CleanInstall) -> None:
    bare.check_weights()


def test_the_verdicts_are_shipped(bare: CleanInstall) -> None:
    bare.check_verdicts()


def test_the_scoreboards_runs_are_shipped(wheel: Path) -> None:
    with zipfile.ZipFile(wheel) as archive:
        assert sum("-seed-" in name for name in archive.namelist()) == 120


@pytest.mark.parametrize(
    ("command", "extra"),
    [
        ("train --minutes 0.1 --out run", "train"),
        ("dataset greedy greedy-v0", "minari"),
        ("evaluate greedy --ray auto", "ray"),
        ("scoreboard --plot curves.png", "plot"),
    ],
)
def test_a_missing_extra_is_named_in_one_line(bare: CleanInstall, command: str, extra: str) -> None:
    (line,) = bare.run("easthaven", *command.split(), status=1).splitlines()
    assert f"[{extra}]" in line
