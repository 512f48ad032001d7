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
    fresh,
    offsets_of,
)
from polars_lgbin.runtime.caching import cached
from polars_lgbin.runtime.jit import Kernel
from polars_lgbin.runtime.threads import parallel_map, share_size


class Dealer:
    """Finds each row's place once. Any number of columns can then be dealt out."""

    def __init__(self, owners: Indices, groups: int) -> None:
        parts = list(enumerate(blocks(len(owners), share_size(len(owners)))))
        self._places = places = fresh(len(owners), np.uint32)
        free = np.zeros((len(parts), groups), np.int64)
        number = _number.for_size(len(owners))

        def run(part: tuple[int, slice]) -> None:
            number(owners[part[1]], free[part[0]], places[part[1]])

        parallel_map(run, parts)  # Only counts each part's rows of each group.
        self.offsets = offsets_of(free.sum(axis=0))
        free = free.cumsum(axis=0) - free + self.offsets[:-1]
        parallel_map(run, parts)

    def deal(self, values: Floats) -> Floats:
        dealt = fresh(len(values), np.float64)
        scatter = _scatter.for_size(len(values) // 4)
        parts = blocks(len(values), share_size(len(values)))
        parallel_map(lambda rows: scatter(values[rows], self._places[rows], dealt), parts)
        return dealt

    @cached
    def order(self) -> Indices:
        """The row that goes to each place."""
        return self.deal(np.arange(len(self._places), dtype=np.float64)).astype(np.uint32)


@Kernel
def _number(owners: Indices, free: IntsOut, places: IndicesOut) -> None:
    """Give each row the next free place of its group."""
    for row in range(len(owners)):
        places[row] = place = free[owners[row]]
        free[owners[row]] = place + 1


@Kernel
def _scatter(values: Floats, places: Indices, dealt: FloatsOut) -> None:
    for row in range(len(values)):
        dealt[places[row]] = values[row]
