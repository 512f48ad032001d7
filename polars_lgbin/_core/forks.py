"""Tell whether a fork has left Polars without its threads.

Polars starts its threads once, for its first query. A fork copies none of them, so a query in the
child would wait for them forever.
"""

import os
import re
from contextlib import suppress
from pathlib import Path

_THREADS = Path("/proc/self/task")

_started_in: int | None = None
"""The process in which Polars' threads were first seen."""


def note_polars_threads(likely: bool) -> bool:
    """Return whether Polars' threads run in this process, and remember that for a forked child.

    Asking Polars would start them, so we read Linux's list of threads. On other systems the
    caller's guess, `likely`, decides.
    """
    global _started_in
    if _started_in is None and (_has_polars_threads() if _THREADS.exists() else likely):
        _started_in = os.getpid()
    return _started_in == os.getpid()


def polars_would_hang() -> bool:
    """Whether this process was forked from one in which Polars had started."""
    return _started_in not in (None, os.getpid())


def check_polars_runs(purpose: str, remedy: str, error: type[Exception] = RuntimeError) -> None:
    if polars_would_hang():
        raise error(
            f"{purpose} needs Polars, which cannot run in a process that was forked after it had"
            f" started; {remedy}"
        )


def _has_polars_threads() -> bool:
    """Polars names them `polars-0`, `polars-1` and so on. Linux keeps 15 bytes of a name."""
    prefix = os.fsencode(f"{os.environ.get('POLARS_THREAD_NAME', 'polars')}-")[:15]
    for thread in _THREADS.iterdir():
        with suppress(OSError):  # It has ended since it was listed.
            name = (thread / "comm").read_bytes().removesuffix(b"\n")
            if re.fullmatch(re.escape(prefix) + rb"\d*", name):
                return True
    return False
