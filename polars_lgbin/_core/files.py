"""Write a file without risking the one that it replaces."""

import errno
import os
import shutil
import sys
from pathlib import Path
from uuid import uuid4

# We may write to the file, but not make another like it: it is someone else's, its folder is closed
# to us, it is mounted by itself, or its file system cannot rename files or set their owners.
_CANNOT_SWAP = {
    *(errno.EACCES, errno.EPERM, errno.EROFS, errno.EBUSY),
    *(errno.EINVAL, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP),
}


def write_safely(path: str | Path, text: str) -> None:
    """Write as `open` would, except that a failure leaves the old file as it was."""
    path, data = Path(path), text.encode()
    if path.exists() and not path.is_file():  # A pipe or a device has no contents to protect.
        path.write_bytes(data)
        return
    if path.is_symlink():
        path = path.resolve()
    if not path.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: its folder does not exist")
    if path.exists():  # A swap asks only the folder's permission, so ask for the file's first.
        path.open("r+b").close()
    try:
        _swap_in(path, data)
    except OSError as error:
        if error.errno not in _CANNOT_SWAP:
            raise
        if not path.exists():
            path.write_bytes(data)
            return
        old = path.read_bytes()
        try:
            _overwrite(path, data)
        except BaseException:
            _overwrite(path, old)
            raise


def _swap_in(path: Path, data: bytes) -> None:
    """Write a new file and rename it over the old one, with the same owner and permissions."""
    draft = path.with_name(f".{uuid4().hex}.tmp")
    try:
        draft.touch(exist_ok=False)
        if path.exists():
            if sys.platform != "win32":
                os.chown(draft, path.stat().st_uid, path.stat().st_gid)
            shutil.copystat(path, draft)
        _overwrite(draft, data)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _overwrite(path: Path, data: bytes) -> None:
    """Write in place.

    The file is shortened last, so a full disk still has space for the old contents.
    """
    with path.open("r+b") as file:
        file.write(data)
        file.truncate()
        file.flush()
        os.fsync(file.fileno())
