"""Write a file without risking the one that it replaces."""

import os
import shutil
from pathlib import Path
from uuid import uuid4


def write_whole(path: str | Path, text: str) -> None:
    """Write beside the file and then swap, so that a failure leaves the old one as it was."""
    path = Path(path).resolve()
    if not path.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: its folder does not exist")
    draft = path.with_name(f".{uuid4().hex}.tmp")
    try:
        with draft.open("x", encoding="utf-8", newline="\n") as file:
            if path.exists():
                shutil.copymode(path, draft)
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
