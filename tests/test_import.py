"""What importing the package costs and needs, and the kernel cache."""

import shutil

import pytest

from easthaven_env import EasthavenError
from easthaven_env._util.checks import require
from helpers import ROOT, run_python

# Run beside a copy of the package, which the working folder puts first on the path.
RUN_A_KERNEL = """
import os, numpy, easthaven_env
assert os.path.samefile(os.path.dirname(easthaven_env.__file__), "easthaven_env")
print(easthaven_env.sample_actions([0] * 417 + [1], numpy.random.default_rng()))
"""


@pytest.fixture
def package(tmp_path):
    skip = shutil.ignore_patterns("__pycache__")
    return shutil.copytree(ROOT / "easthaven_env", tmp_path / "easthaven_env", ignore=skip)


def test_making_and_stepping_an_env_imports_no_heavy_library():
    script = """
import sys, gymnasium
env = gymnasium.make("easthaven_env:Easthaven-v0")
env.reset(seed=0)
env.step(416)
print(*{name.partition(".")[0] for name in sys.modules})
"""
    loaded = set(run_python("-c", script).split())
    heavy = "torch stable_baselines3 matplotlib pygame PIL rich typer pysol_cards loky msgspec"
    assert "easthaven_env" in loaded
    assert not loaded & {*heavy.split(), "easthaven_agents", "easthaven_experiments"}


def test_a_missing_extra_names_the_install_command():
    with pytest.raises(EasthavenError, match=r"no_such_library: run pip install .*\[train\]"):
        require("no_such_library", "train")


def test_it_works_with_no_writable_cache(package, tmp_path):
    # A file in a folder's place stops even root, which permissions would not.
    blocked = tmp_path / "blocked"
    for path in [blocked, *(init.parent / "__pycache__" for init in package.rglob("__init__.py"))]:
        path.touch()
    places = dict.fromkeys(["NUMBA_CACHE_DIR", "XDG_CACHE_HOME", "HOME"], blocked / "cache")
    assert run_python("-c", RUN_A_KERNEL, cwd=tmp_path, **places) == "417"
    assert not list(tmp_path.rglob("*.nbc"))
