"""Whatever happens to the kernel cache, a kernel is compiled again and gives the right answer."""

import errno
import os
import runpy
import subprocess
import sys
from pathlib import Path

import numba
import pytest

from easthaven_env.engine.compiler import cache, notice
from easthaven_env.engine.jit import signature_of
from easthaven_experiments import compiling
from helpers import run_python

HELPERS = """
import numpy as np
from easthaven_env.engine.jit import inline, routine

FACTORS = np.array([3, 4])
ZERO = 0

@inline
def factor():
    return FACTORS[ZERO]

@routine
def times(x):
    return factor() * x
"""
KERNELS = """
import tiny_helpers as h
from easthaven_env.engine.jit import kernel

@kernel
def triple(x):
    return h.times(x)

@kernel
def negate(x):
    return -x
"""


@pytest.fixture
def define(tmp_path, monkeypatch):
    """Defines the kernels anew, as a new process would."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "tiny_helpers.py").write_text(HELPERS)
    (tmp_path / "tiny.py").write_text(KERNELS)

    def define():
        sys.modules.pop("tiny_helpers", None)
        return runpy.run_path(str(tmp_path / "tiny.py"), run_name=__name__)

    return define


@pytest.fixture
def fresh(define):
    """Calls both overloads of a new kernel, and counts those found in the cache."""

    def fresh():
        triple = define()["triple"]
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


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_file_is_never_used_and_is_replaced(fresh, tmp_path, damage):
    assert (fresh(), fresh()) == (0, 2)
    for path in list(tmp_path.rglob("*.nbc")):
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

    monkeypatch.setattr(os, "fsync", full)
    assert (fresh(), fresh()) == (0, 0)
    assert not list(tmp_path.rglob("*.nbc*"))


def test_a_folder_that_cannot_be_written_to_is_still_read(fresh, tmp_path, monkeypatch):
    fresh()
    (tmp_path / "blocked").touch()
    places = [tmp_path / "blocked/cache", *cache.folders()]
    monkeypatch.setattr(cache, "folders", lambda: places)
    assert fresh() == 2


@pytest.mark.parametrize(
    ("file", "old", "new", "results", "compiled"),
    [
        ("tiny_helpers.py", "[3, 4]", "[5, 4]", [10, -2], ["triple"]),
        ("tiny_helpers.py", "ZERO = 0", "ZERO = 1", [8, -2], ["triple"]),
        ("tiny_helpers.py", "FACTORS[ZERO]", "7", [14, -2], ["triple"]),
        ("tiny.py", "-x", "-2 * x", [6, -4], ["negate"]),
        ("tiny.py", "import tiny", "# A comment.\nimport tiny", [6, -2], []),
    ],
)
def test_an_edit_compiles_only_what_uses_it(define, tmp_path, file, old, new, results, compiled):
    def call():
        kernels = {name: kernel for name, kernel in define().items() if hasattr(kernel, "stats")}
        return [k(2) for k in kernels.values()], [
            n for n, k in kernels.items() if k.stats.cache_misses
        ]

    assert call() == ([6, -2], ["triple", "negate"])
    (tmp_path / file).write_text((tmp_path / file).read_text().replace(old, new))
    assert call() == (results, compiled)
    assert len(list(tmp_path.rglob("*.nbc"))) == 2  # The old code is gone.


def test_processes_that_start_cold_at_once_leave_a_whole_cache_and_say_so_once(define, tmp_path):
    (tmp_path / "workers.py").write_text("""
import multiprocessing, tiny
from easthaven_env.engine.compiler import notice
notice.PATIENCE = 0

def work(barrier):
    barrier.wait()
    assert tiny.triple(2) == 6
    print(tiny.triple.stats.cache_hits.total(), flush=True)

if __name__ == "__main__":
    barrier = multiprocessing.Barrier(3)
    workers = [multiprocessing.Process(target=work, args=[barrier]) for _ in range(3)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()  # The barrier is gone once this process starts to exit.
""")
    variables = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache"), "EASTHAVEN_QUIET": "0"}
    cold, warm = (
        subprocess.run(
            [sys.executable, "workers.py"], cwd=tmp_path, env=variables, capture_output=True
        )
        for _ in range(2)
    )
    assert cold.stderr.count(b"\n") == cold.stderr.count(b"compiling kernels") == 1
    assert (warm.stdout.count(b"1"), warm.stderr) == (3, b"")


@pytest.mark.parametrize(("patience", "quiet", "lines"), [(0, "", 1), (0, "1", 0), (600, "", 0)])
def test_only_a_long_wait_is_announced(fresh, monkeypatch, capsys, patience, quiet, lines):
    for name, value in {"PATIENCE": patience, "_waited": 0, "_said": False}.items():
        monkeypatch.setattr(notice, name, value)
    monkeypatch.setenv("EASTHAVEN_QUIET", quiet)
    fresh()
    out, err = capsys.readouterr()
    assert not out and err.count("will be cached") == lines


def test_compile_caches_each_kernel_under_its_signature(run):
    run("compile")
    assert run("compile").startswith("Compiled 0 of")
    script = """
from easthaven_env.engine.jit import signature_of
from easthaven_experiments.compiling import every_kernel
for kernel in every_kernel():
    kernel.compile(signature_of(kernel))
    print(kernel.stats.cache_misses.total())
"""
    misses = run_python("-c", script).split()
    assert set(misses) == {"0"} and len(misses) > 40


def test_compile_says_when_nothing_could_be_cached(run, tmp_path, monkeypatch):
    (tmp_path / "blocked").touch()
    smallest = min(compiling.every_kernel(), key=lambda kernel: len(signature_of(kernel)))
    monkeypatch.setattr(compiling, "every_kernel", lambda: [smallest])
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "blocked"))
    assert "NUMBA_CACHE_DIR" in run("compile", fails=True)


def test_without_the_compiler_one_line_names_the_variable():
    script = """
import gymnasium, pytest, easthaven_env
with pytest.raises(easthaven_env.EasthavenError, match="NUMBA_DISABLE_JIT"):
    gymnasium.make("Easthaven-v0").reset(seed=0)
"""
    run_python("-c", script, NUMBA_DISABLE_JIT=1)


@pytest.mark.parametrize(
    "change",
    [
        "del compiler.CompileResult._rebuild, compiler.CompileResult._reduce",
        "compiler.compile_extra = lambda *given: usual(*given[:6], locals={}, wrong=None)",
        "compiler.Flags = None",
    ],
)
def test_kernels_compile_in_numbas_own_way_once_its_internals_change(define, tmp_path, change):
    script = f"""
import numba
from numba.core import compiler
flags, usual = compiler.Flags, compiler.compile_extra
{change}
import tiny
compiler.Flags, compiler.compile_extra = flags, usual
print(tiny.triple(2), tiny.negate(2))
"""
    assert run_python("-c", script, cwd=tmp_path, NUMBA_CACHE_DIR=tmp_path / "cache") == "6 -2"


def test_other_options_for_the_compiler_give_another_fingerprint(monkeypatch):
    before, read = cache._compiler.__wrapped__(), Path.read_bytes
    monkeypatch.setattr(Path, "read_bytes", lambda p: read(p).replace(b'"_nrt": False', b""))
    assert cache._compiler.__wrapped__() != before
