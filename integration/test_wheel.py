import zipfile
from pathlib import Path

import pytest

from clean_install import CHECKOUT, CleanInstall, pip


@pytest.fixture(scope="module")
def wheel(tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("wheel")
    pip("wheel", "--no-deps", "--wheel-dir", folder, CHECKOUT)
    (built,) = folder.iterdir()
    return built


@pytest.fixture(scope="module")
def bare(wheel: Path, tmp_path_factory: pytest.TempPathFactory) -> CleanInstall:
    clean = CleanInstall(tmp_path_factory.mktemp("bare"))
    clean.install(wheel)
    return clean


def test_the_wheel_holds_three_typed_packages_and_no_compiled_cache(wheel: Path) -> None:
    with zipfile.ZipFile(wheel) as archive:
        names = [name for name in archive.namelist() if ".dist-info/" not in name]
    packages = {name.partition("/")[0] for name in names}
    assert packages == {"easthaven_env", "easthaven_agents", "easthaven_experiments"}
    assert {f"{package}/py.typed" for package in packages} <= set(names)
    assert not [name for name in names if "__pycache__" in name]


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


@pytest.mark.parametrize(
    ("command", "extra"),
    [
        ("train --minutes 0.1 --out run", "train"),
        ("dataset greedy greedy-v0", "minari"),
        ("evaluate greedy --ray auto", "ray"),
    ],
)
def test_a_missing_extra_is_named_in_one_line(bare: CleanInstall, command: str, extra: str) -> None:
    (line,) = bare.run("easthaven", *command.split(), status=1).splitlines()
    assert f"[{extra}]" in line
