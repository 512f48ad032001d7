"""Keep Numba from loading cache files that it did not finish writing, or that changed since.

Numba does not check its files. Damaged machine code crashes the process. It also writes a kernel's
index before its code, so a disk that fills in between leaves a new index that names old code.
And it notices changes only in a kernel's own file, not in those of the helpers that it calls.
"""

import hashlib
import inspect
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any


def compile_through_cache(dispatcher: Any, signature: tuple[Any, ...], sources: list[str]) -> Any:
    """Compile or load `signature`. Files that do not match their recorded digest are replaced."""
    function, folder = dispatcher.py_func, Path(dispatcher.stats.cache_path)
    name = _name(function)
    record = folder / f"{name}.sha256"

    def files() -> list[Path]:
        return sorted(folder.glob(f"{name}-*.nb[ic]"))

    def digest() -> bytes:
        return hashlib.sha256(
            b"".join(file.read_bytes() for file in (*files(), *map(Path, sources)))
        ).digest()

    if not record.exists() or record.read_bytes() != digest():
        for file in files():
            file.unlink(missing_ok=True)
    with suppress(OSError):  # Numba keeps the code that it compiled but could not save.
        dispatcher.compile(signature)
        if dispatcher.stats.cache_misses:
            record.write_bytes(digest())
    dispatcher.compile(signature)  # This raises if the error came before the code was ready.
    return dispatcher


def seems_cached(function: Callable[..., Any]) -> bool:
    """Whether a kernel was saved since its file changed, in a folder where Numba will look.

    Asking Numba would mean importing it. A wrong answer costs only time.
    """
    source, record = Path(inspect.getfile(function)), f"{_name(function)}.sha256"
    with suppress(OSError, RuntimeError):
        if chosen := os.environ.get("NUMBA_CACHE_DIR"):
            records = list(Path(chosen).glob(f"*/{record}"))
        else:
            home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
            records = [
                *source.parent.glob(f"__pycache__/{record}"),
                *home.glob(f"numba/*/{record}"),
            ]
        return any(each.stat().st_mtime >= source.stat().st_mtime for each in records)
    return False


def _name(function: Callable[..., Any]) -> str:
    return f"{Path(inspect.getfile(function)).stem}.{function.__qualname__}"
