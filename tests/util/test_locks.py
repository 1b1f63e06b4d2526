import errno
import os

import pytest

from easthaven_env import EasthavenError
from easthaven_env._util.files import LOCK, exclusively, write_atomically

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


def test_a_disk_that_cannot_lock_is_refused(tmp_path, monkeypatch):
    def unsupported(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(fcntl, "flock", unsupported)
    with pytest.raises(EasthavenError, match="cannot lock"), exclusively(tmp_path):
        pass


def test_another_users_lock_file_is_a_refusal(tmp_path, monkeypatch):
    (tmp_path / LOCK).touch(0o644)

    def not_ours(path, *_):
        raise PermissionError(errno.EACCES, "Permission denied")

    with monkeypatch.context() as patch:
        patch.setattr(os, "open", not_ours)
        with pytest.raises(EasthavenError, match="cannot lock"), exclusively(tmp_path):
            pass


@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_a_file_that_is_replaced_keeps_its_mode(tmp_path, mode):
    (path := tmp_path / "report.json").touch()
    path.chmod(mode)
    write_atomically(path, "new")
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", mode)
