"""Other Pythons, Windows under Wine, ARM under QEMU, and the wheels for macOS.

These need micromamba, and Debian's wine, qemu-user-static and libc6-arm64-cross.
"""

import os
import re
import shutil
import subprocess
from pathlib import Path
from typing import Any

import pytest

from clean_install import CHECKOUT, pip, uv

HOME = CHECKOUT / ".venv-platforms"
PINNED_GAMES = "tests/envs/test_tasks.py", "tests/agents/test_pinned_agents.py"
PINNED_NAMES = "recorded_games or same_games"


def run(*command: object, **variables: str) -> None:
    environment = {n: v for n, v in os.environ.items() if n != "PYTHONPATH"} | variables
    # Python under Wine starts only if its streams are pipes.
    streams: Any = {
        "stdin": subprocess.PIPE,
        "stdout": subprocess.PIPE,
        "stderr": subprocess.STDOUT,
    }
    done = subprocess.run(list(map(str, command)), cwd=CHECKOUT, env=environment, **streams)
    print(done.stdout.decode(errors="replace"))
    assert done.returncode == 0


def conda(name: str, *arguments: str) -> Path:
    if not (HOME / name / "conda-meta").exists():
        run("micromamba", "create", "-q", "-y", "-p", HOME / name, "-c", "conda-forge", *arguments)
    return HOME / name


@pytest.fixture(scope="module")
def wheel(tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("wheel")
    uv("build", "--wheel", "--out-dir", folder, CHECKOUT)
    return next(folder.glob("*.whl"))


@pytest.mark.parametrize("version", ["3.12", "3.13", "3.14"])
def test_python(version: str) -> None:
    """Torch comes from conda-forge, which has a build without CUDA."""
    python = conda(version, f"python={version}", "pip", "pytorch-cpu") / "bin" / "python"
    pip("--python", python, "install", "--no-compile", "-e", f"{CHECKOUT}[train,render,chat,test]")
    run(python, "-m", "easthaven_experiments", "compile")
    run(python, "-m", "pytest", "-q", "-n", "2", "--dist", "worksteal")


def test_windows(wheel: Path) -> None:
    """Python 3.11, since later ones ask for a system service that Wine 8 lacks."""
    home = conda("windows", "--platform", "win-64", "python=3.11", "pip")
    # NumPy needs more of the C library than Wine's own has.
    overrides = "ucrtbase=n,b;winedbg.exe=d"
    wine = {"WINEPREFIX": str(HOME / "wine"), "WINEDEBUG": "-all", "WINEDLLOVERRIDES": overrides}
    wine["KMP_AFFINITY"] = "disabled"  # Wine cannot tell torch's OpenMP how the cores are laid out.
    run("wine", "winecfg", "-v", "win10", **wine)
    site = home / "Lib" / "site-packages"
    target = "--python-platform", "windows", "--python-version", "3.11", "--target", site
    options = "--only-binary", ":all:", "--reinstall-package", "easthaven-env"
    # Typer needs pydantic, whose later releases ask for that service too.
    uv(
        "pip",
        "install",
        *target,
        *options,
        f"{wheel}[train]",
        "pytest",
        "hypothesis",
        "pydantic<2.7",
    )
    # -P keeps the checkout off the path, so that the wheel is what runs.
    pytest_there = "wine", home / "python.exe", "-P", "-m", "pytest", "-q"
    run(*pytest_there, "tests/test_anywhere.py", "tests/util/test_locks.py", **wine)
    run(*pytest_there, *PINNED_GAMES, "-k", PINNED_NAMES, **wine)


def test_arm(wheel: Path) -> None:
    home = conda("arm", "--platform", "linux-aarch64", "python=3.12")
    site = home / "lib" / "python3.12" / "site-packages"
    target = "--python-platform", "aarch64-manylinux_2_28", "--python-version", "3.12"
    options = "--target", site, "--only-binary", ":all:", "--reinstall-package", "easthaven-env"
    uv("pip", "install", *target, *options, wheel, "pytest", "hypothesis")
    qemu = "qemu-aarch64-static", "-L", "/usr/aarch64-linux-gnu"
    run(
        *qemu,
        home / "bin" / "python",
        "-P",
        "-m",
        "pytest",
        "-q",
        *PINNED_GAMES,
        "-k",
        PINNED_NAMES,
    )


@pytest.mark.parametrize(("system", "extras"), [("x86_64", ""), ("arm64", "[train]")])
def test_macos_wheels(
    wheel: Path, system: str, extras: str, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    """uv lists the packages, since pip reads their markers for this machine and would add CUDA."""
    torch = re.findall("^torch==.*", (CHECKOUT / "constraints.txt").read_text(), re.M) * bool(
        extras
    )
    wanted = f"easthaven-env{extras} @ {wheel.as_uri()}", *torch
    (tmp_path / "wanted.in").write_text("\n".join(wanted))
    monkeypatch.setenv("MACOSX_DEPLOYMENT_TARGET", "14.0")
    files = tmp_path / "wanted.in", "-o", tmp_path / "picked.txt"
    chip = system.replace("arm64", "aarch64")
    uv(
        "pip",
        "compile",
        *files,
        "--python-platform",
        f"{chip}-apple-darwin",
        "--python-version",
        "3.12",
    )
    target = "--platform", f"macosx_14_0_{system}", "--python-version", "3.12", "--no-deps"
    pip("download", "--only-binary", ":all:", *target, "--dest", tmp_path, "-r", files[-1])
    assert [*tmp_path.glob("numba-*macosx*.whl")]
    assert bool([*tmp_path.glob("torch-*macosx*.whl")]) == bool(extras)


def test_the_workflow() -> None:
    run(shutil.which("actionlint") or conda("actionlint", "actionlint") / "bin" / "actionlint")
