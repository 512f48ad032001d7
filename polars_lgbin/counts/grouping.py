"""Put rows group after group, keeping their order within each group."""

from __future__ import annotations

import numpy as np

from polars_lgbin.runtime.arrays import (
    Floats,
    FloatsOut,
    Indices,
    IndicesOut,
    IntsOut,
    aligned_empty,
    blocks,
    offsets_of,
)
from polars_lgbin.runtime.caching import cached
from polars_lgbin.runtime.jit import Kernel
from polars_lgbin.runtime.threads import parallel_map, rows_per_thread


class RowGrouper:
    """Finds each row's place once. Any number of columns can then be arranged out."""

    def __init__(self, group_ids: Indices, groups: int) -> None:
        parts = list(enumerate(blocks(len(group_ids), rows_per_thread(len(group_ids)))))
        self._places = places = aligned_empty(len(group_ids), np.uint32)
        free = np.zeros((len(parts), groups), np.int64)
        number = _number.for_size(len(group_ids))

        def run(part: tuple[int, slice]) -> None:
            number(group_ids[part[1]], free[part[0]], places[part[1]])

        parallel_map(run, parts)  # Only counts each part's rows of each group.
        self.offsets = offsets_of(free.sum(axis=0))
        free = free.cumsum(axis=0) - free + self.offsets[:-1]
        parallel_map(run, parts)

    def arrange(self, values: Floats) -> Floats:
        arranged = aligned_empty(len(values), np.float64)
        scatter = _scatter.for_size(len(values) // 4)
        parts = blocks(len(values), rows_per_thread(len(values)))
        parallel_map(lambda rows: scatter(values[rows], self._places[rows], arranged), parts)
        return arranged

    @cached
    def order(self) -> Indices:
        """The row that goes to each place."""
        return self.arrange(np.arange(len(self._places), dtype=np.float64)).astype(np.uint32)


@Kernel
def _number(group_ids: Indices, free: IntsOut, places: IndicesOut) -> None:
    """Give each row the next free place of its group."""
    for row in range(len(group_ids)):
        places[row] = place = free[group_ids[row]]
        free[group_ids[row]] = place + 1


@Kernel
def _scatter(values: Floats, places: Indices, arranged: FloatsOut) -> None:
    for row in range(len(values)):
        arranged[places[row]] = values[row]
