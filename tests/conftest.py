import os
import signal
import sys

import pytest

from easthaven_env.engine.jit import KERNELS, signature_of
from easthaven_experiments.cli import main


def pytest_configure():
    os.environ["EASTHAVEN_QUIET"] = "1"  # What a command prints must not depend on its speed.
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
def run(tmp_path, monkeypatch, capsys):
    """Run the command in a scratch folder. Returns what it prints, or its error."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def run(*words, fails=False):
        monkeypatch.setattr(sys, "argv", ["easthaven", *map(str, words)])
        with pytest.raises(SystemExit) as ending:
            main()
        out, err = capsys.readouterr()
        assert bool(ending.value.code) == fails, err
        assert not fails or (err.startswith("error: ") and err.count("\n") == 1)
        return err if fails else out

    return run
