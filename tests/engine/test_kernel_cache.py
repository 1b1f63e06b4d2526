"""Whatever happens to the kernel cache, a kernel is compiled again and gives the right answer."""

import errno
import os
import runpy

import numba
import pytest

SOURCE = """
from easthaven_env.engine.jit import kernel

@kernel
def triple(x):
    return 3 * x
"""


@pytest.fixture
def fresh(tmp_path, monkeypatch):
    """Defines the kernel anew, calls both its overloads, and counts those found in the cache."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "tiny.py").write_text(SOURCE)

    def fresh():
        triple = runpy.run_path(str(tmp_path / "tiny.py"), run_name=__name__)["triple"]
        assert (triple(2), triple(0.5)) == (6, 1.5)
        return triple.stats.cache_hits.total()

    return fresh


def flip_a_byte(path):
    content = bytearray(path.read_bytes())
    content[content.find(b"\x7fELF") + 80] ^= 1  # Inside the machine code, where there is any.
    path.write_bytes(content)


def make_a_folder(path):
    path.unlink()
    path.mkdir()


DAMAGE = {
    "empty": lambda path: path.write_bytes(b""),
    "cut": lambda path: path.write_bytes(path.read_bytes()[:-40]),
    "flipped": flip_a_byte,
    "folder": make_a_folder,
}


@pytest.mark.parametrize("ending", ["nbi", "nbc"])
@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_file_is_never_used_and_is_replaced(fresh, tmp_path, ending, damage):
    assert (fresh(), fresh()) == (0, 2)
    for path in list(tmp_path.rglob(f"*.{ending}")):
        DAMAGE[damage](path)
    assert fresh() == 0
    assert damage == "folder" or fresh() == 2


def test_swapped_files_are_never_used(fresh, tmp_path):
    fresh()
    first, second = tmp_path.rglob("*.nbc")
    content = first.read_bytes()
    first.write_bytes(second.read_bytes())
    second.write_bytes(content)
    assert fresh() == 0


def test_a_full_disk_stops_nothing(fresh, tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "replace", full)
    assert (fresh(), fresh()) == (0, 0)
    assert not list(tmp_path.rglob("*.nb*"))
