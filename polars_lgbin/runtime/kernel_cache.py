"""Keep Numba from loading cache files that it did not finish writing, or that changed since.

Numba does not check its files. Damaged machine code crashes the process. It also writes a kernel's
index before its code, so a disk that fills in between leaves a new index that names old code.
"""

import hashlib
import inspect
from contextlib import suppress
from pathlib import Path
from typing import Any


def compile_through_cache(dispatcher: Any, signature: tuple[Any, ...]) -> Any:
    """Compile or load `signature`. Files that do not match their recorded digest are replaced."""
    function, folder = dispatcher.py_func, Path(dispatcher.stats.cache_path)
    name = f"{Path(inspect.getfile(function)).stem}.{function.__qualname__}"
    record = folder / f"{name}.sha256"

    def files() -> list[Path]:
        return sorted(folder.glob(f"{name}-*.nb[ic]"))

    def digest() -> bytes:
        return hashlib.sha256(b"".join(file.read_bytes() for file in files())).digest()

    if not record.exists() or record.read_bytes() != digest():
        for file in files():
            file.unlink(missing_ok=True)
    with suppress(OSError):  # Numba keeps the code that it compiled but could not save.
        dispatcher.compile(signature)
        if dispatcher.stats.cache_misses:
            record.write_bytes(digest())
    dispatcher.compile(signature)  # This raises if the error came before the code was ready.
    return dispatcher
