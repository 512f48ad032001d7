"""Put rows group after group, keeping their order within each group."""

from __future__ import annotations

import numpy as np

from polars_lgbin.runtime.arrays import (
    Floats,
    FloatsOut,
    Indices,
    IndicesOut,
    IntsOut,
    blocks,
    offsets_of,
)
from polars_lgbin.runtime.caching import cached
from polars_lgbin.runtime.jit import Kernel
from polars_lgbin.runtime.memory import large_empty
from polars_lgbin.runtime.threads import parallel_map, rows_per_thread


class RowGrouper:
    """Finds each row's place once. Any number of columns can then be arranged."""

    def __init__(self, group_ids: Indices, groups: int) -> None:
        self._parts = blocks(len(group_ids), rows_per_thread(len(group_ids)))
        self._in_order = all(
            _ascends(group_ids[rows.start : rows.stop + 1]) for rows in blocks(len(group_ids))
        )
        if self._in_order:
            self.offsets = group_ids.searchsorted(np.arange(groups + 1, dtype=np.uint32))
            return
        self._places = places = large_empty(len(group_ids), np.uint32)
        if not place_rows.chosen_for(len(group_ids)):
            self.offsets = offsets_of(np.bincount(group_ids, minlength=groups))
            places[group_order(group_ids, groups)] = np.arange(len(places), dtype=np.uint32)
            return
        free = np.zeros((len(self._parts), groups), np.int64)

        def run(part: int) -> None:
            place_rows(group_ids[self._parts[part]], free[part], places[self._parts[part]])

        parallel_map(run, range(len(free)))  # Only counts each part's rows of each group.
        self.offsets = offsets_of(free.sum(axis=0))
        free = free.cumsum(axis=0) - free + self.offsets[:-1]
        parallel_map(run, range(len(free)))

    def arrange(self, values: Floats) -> Floats:
        if self._in_order:
            return values
        arranged = large_empty(len(values), np.float64)
        scatter = scatter_rows if scatter_rows.chosen_for(len(values)) else _put
        parallel_map(lambda rows: scatter(values[rows], self._places[rows], arranged), self._parts)
        return arranged

    def restore(self, arranged: Indices) -> Indices:
        """The inverse of `arrange`."""
        if self._in_order:
            return arranged
        restored = large_empty(len(arranged), np.uint32)

        def take(rows: slice) -> None:
            arranged.take(self._places[rows], out=restored[rows], mode="clip")

        parallel_map(take, blocks(len(arranged)))
        return restored

    @cached
    def order(self) -> Indices:
        """The row that goes to each place."""
        return self.arrange(np.arange(self.offsets[-1], dtype=np.float64)).astype(np.uint32)


def _ascends(group_ids: Indices) -> bool:
    return bool((group_ids[1:] >= group_ids[:-1]).all())


def group_order(group_ids: Indices, groups: int) -> Indices:
    """The rows group after group. NumPy sorts 16 bits at a time in linear time."""
    order = group_ids.astype(np.uint8 if groups <= 256 else np.uint16).argsort(kind="stable")
    if groups > 1 << 16:
        order = order.take((group_ids.take(order) >> 16).astype(np.uint16).argsort(kind="stable"))
    return order.astype(np.uint32)


@Kernel
def place_rows(group_ids: Indices, free: IntsOut, places: IndicesOut) -> None:
    """Give each row the next free place of its group."""
    for row in range(len(group_ids)):
        places[row] = place = free[group_ids[row]]
        free[group_ids[row]] = place + 1


@Kernel
def scatter_rows(values: Floats, places: Indices, arranged: FloatsOut) -> None:
    for row in range(len(values)):
        arranged[places[row]] = values[row]


def _put(values: Floats, places: Indices, arranged: Floats) -> None:
    arranged[places] = values
