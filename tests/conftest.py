import os
import signal
import sys

import pytest

from easthaven_env.engine.jit import KERNELS, signature_of
from easthaven_experiments.cli import main


def pytest_configure():
    os.environ["EASTHAVEN_QUIET"] = "1"  # What a command prints must not depend on its speed.
    # The tests already run on every core, so a library's threads would only spin for their turn.
    os.environ |= {"OMP_NUM_THREADS": "1", "OMP_WAIT_POLICY": "PASSIVE"}
    # Started in the background, we inherit an ignored Ctrl-C, and the commands we start would too.
    if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True, scope="module")
def only_the_signatures_that_compile_caches():
    """A kernel called with other types would make a user wait even after `easthaven compile`."""
    yield
    for kernel in KERNELS:
        if kernel.__module__.startswith("easthaven_"):
            assert set(kernel.signatures) <= {signature_of(kernel)}, kernel.__name__


@pytest.fixture
def held_open():
    """`os.replace` as on Windows, while viewers hold a run's tables and pictures open."""
    replace = os.replace

    def refusing(partial, target):
        if str(target).endswith((".csv", ".png")):
            raise PermissionError(13, "Access is denied")
        replace(partial, target)

    return refusing


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run the command in a scratch folder. Returns what it prints, or its error.

    Its other lines on standard error are left in `run.notes`.
    """
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def run(*words, fails=False):
        monkeypatch.setattr(sys, "argv", ["easthaven", *map(str, words)])
        with pytest.raises(SystemExit) as ending:
            main()
        out, err = capsys.readouterr()
        assert bool(ending.value.code) == fails, err
        *run.notes, last = err.splitlines(keepends=True) + [""] * (not fails)
        assert not fails or last.startswith("error: ")
        assert not fails or all(line.startswith(("note: ", "warning: ")) for line in run.notes)
        return last if fails else out

    return run
