import errno
import os

import pytest

from easthaven_env import EasthavenError
from easthaven_env._plumbing.locks import exclusively

fcntl = pytest.importorskip("fcntl")


@pytest.mark.parametrize("name", [".", "results.jsonl"])
def test_the_lock_holds_on_network_disks_and_leaves_nothing(tmp_path, monkeypatch, name):
    flock, data = fcntl.flock, tmp_path / "results.jsonl"
    data.touch()

    def networked(descriptor, operation):
        if fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY:
            raise OSError(errno.EBADF, "NFS locks only what is open for writing")
        assert not os.path.samestat(os.fstat(descriptor), data.stat()), "SMB would block writes"
        flock(descriptor, operation)

    monkeypatch.setattr(fcntl, "flock", networked)
    for _ in range(2):
        refused = pytest.raises(EasthavenError, match="another run")
        with exclusively(tmp_path / name), refused, exclusively(tmp_path / name):
            pass
    assert list(tmp_path.iterdir()) == [data]


def test_a_disk_that_cannot_lock_is_pointed_out(tmp_path, monkeypatch):
    def unsupported(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(fcntl, "flock", unsupported)
    with pytest.warns(UserWarning, match="no second run"), exclusively(tmp_path):
        pass
