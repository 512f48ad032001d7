"""`save` treats what is at its path as `open` would."""

import errno
import os
import stat

import pytest
from subprocesses import output_of, start

from polars_lgbin import Binner

BINNER = Binner.from_bounds({"x": [1]})
SOMEONE, SOMEONE_ELSE = 54321, 54322

as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as other users")

# The folders above a test's own are closed to other users, so the child names it from inside.
SAVE_AS_A_USER = f"""
import os, resource, sys, polars_lgbin as lgbin

binner = lgbin.Binner.from_bounds({{"x": [1]}})
lgbin.warm_up()  # The other user may be unable to read what a save imports.
if os.geteuid() == 0:
    os.setgid({SOMEONE})
    os.setuid({SOMEONE})
resource.setrlimit(resource.RLIMIT_FSIZE, (int(sys.argv[1]),) * 2)
try:
    binner.save("bins.json")
except OSError as error:
    print(type(error).__name__)
"""


def save_as_a_user(folder, largest_file=1 << 20):
    return output_of(start(["-c", SAVE_AS_A_USER, str(largest_file)], folder))


@pytest.fixture
def path(tmp_path):
    tmp_path.chmod(0o777)
    (tmp_path / "bins.json").write_text("old")
    return tmp_path / "bins.json"


def test_a_read_only_file_is_refused(path):
    path.chmod(0o444)
    assert save_as_a_user(path.parent) == ["PermissionError"]
    assert path.read_text() == "old"


@as_root
def test_root_leaves_a_file_to_its_owner(path):
    os.chown(path, SOMEONE, SOMEONE_ELSE)
    path.chmod(0o640)
    os.utime(path, (0, 0))
    BINNER.save(path)
    found = path.stat()
    assert (found.st_uid, found.st_gid, found.st_mode & 0o777) == (SOMEONE, SOMEONE_ELSE, 0o640)
    assert found.st_mtime > 0
    assert Binner.load(path) == BINNER


@as_root
@pytest.mark.parametrize("folder_mode", [0o777, 0o555])
def test_a_file_that_another_user_shares(path, folder_mode):
    os.chown(path, SOMEONE_ELSE, SOMEONE)
    path.chmod(0o664)
    path.parent.chmod(folder_mode)
    assert save_as_a_user(path.parent, largest_file=20) == ["OSError"]
    assert path.read_text() == "old"
    assert save_as_a_user(path.parent) == []
    assert (Binner.load(path), path.stat().st_uid) == (BINNER, SOMEONE_ELSE)
    assert list(path.parent.iterdir()) == [path]


def test_a_named_pipe_is_written_to(tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        BINNER.save(pipe)
        assert stat.S_ISFIFO(pipe.stat().st_mode)
        assert Binner.from_json(reader.read()) == BINNER


@pytest.mark.parametrize("call", ["chown", "chmod", "utime", "replace"])
@pytest.mark.parametrize("code", [errno.ENOSYS, errno.EOPNOTSUPP])
def test_a_file_system_that_lacks_a_call(path, monkeypatch, call, code):
    def fail(*args, **options):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(os, call, fail)
    new = path.with_name("new.json")
    BINNER.save(path)
    BINNER.save(new)
    assert Binner.load(path) == Binner.load(new) == BINNER
    assert sorted(path.parent.iterdir()) == [path, new]
