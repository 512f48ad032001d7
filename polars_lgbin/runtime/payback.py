"""When a kernel has earned the time that it takes to load or compile.

Each call that could use a kernel adds what that would have saved to the kernel's account. Once the
savings would have paid for it, it is loaded. So a short script never touches Numba, and a long one
loses at most about that time once more.
"""

import os
import sys
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

_SECONDS_TO_IMPORT = 0.45
_SECONDS_TO_LOAD = 0.02


class Terms(NamedTuple):
    nanoseconds_saved: float
    """For each unit of work, against the route without the kernel."""
    seconds_to_compile: float


# A kernel that is not listed has no other route. It serves a listed one, or data too large to hold.
TERMS = {
    "fit_groups": Terms(18, 12.0),  # A row. `CUT_IN_ROWS` counts the walk.
    "link_rows": Terms(18, 12.0),  # The same, with all that a long column needs.
    "find_cuts": Terms(5000, 8.0),  # A cut.
    "find_edges": Terms(8, 2.0),  # A row.
    "find_in_groups": Terms(50, 0.5),  # A row.
    "round_cuts": Terms(1500, 0.3),  # A cut.
    "place_rows": Terms(12, 0.3),  # A row.
    "scatter_rows": Terms(3, 0.2),  # A row.
    "fill_seconds": Terms(8, 0.2),  # A row.
    "place_hashes": Terms(300, 0.2),  # A known value.
    "probe_hashes": Terms(8, 0.2),  # A row.
    "draw_in_order": Terms(200, 0.2),  # A row.
    "draw_at_random": Terms(500, 0.2),  # A sampled row.
    "scan_splits": Terms(2000, 0.5),  # A category.
    "add_to_cells": Terms(4, 0.2),  # A row.
    "join_groups": Terms(35_000, 4.0),  # A bin.
    "add_up_rows": Terms(4, 0.3),  # A row.
}
CUT_IN_ROWS = TERMS["find_cuts"].nanoseconds_saved / TERMS["fit_groups"].nanoseconds_saved

always: bool | None = False if os.environ.get("NUMBA_DISABLE_JIT", "0") != "0" else None
"""One answer for every call, in place of the accounts."""

_saved: Counter[str] = Counter()


def credit(kernel: str, work: float, is_cached: Callable[[], bool]) -> bool:
    """Note what `kernel` would save on this much work, and say whether it has now paid off."""
    terms = TERMS[kernel]
    _saved[kernel] += int(work * terms.nanoseconds_saved)
    own, together = _saved[kernel] / 1e9, sum(list(_saved.values())) / 1e9
    shared_cost = 0 if "numba" in sys.modules else _SECONDS_TO_IMPORT
    if own < _SECONDS_TO_LOAD or together < shared_cost:
        return False
    compiling = terms.seconds_to_compile
    return (own >= compiling and together >= compiling + shared_cost) or is_cached()
