"""Counts of ranges of values, which later passes can replace by finer ones."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from polars_lgbin.counts.value_counts import Counts
from polars_lgbin.runtime.arrays import (
    Flags,
    Floats,
    FloatsOut,
    Indices,
    Ints,
    offsets_after,
)
from polars_lgbin.runtime.jit import Kernel


@dataclass(frozen=True, eq=False)
class Ranges:
    """Counts whose entries may be ranges, and the number of rows in each."""

    counts: Counts
    rows: Floats

    @classmethod
    def from_table(cls, table: Floats, group_ids: Indices, missing: Floats, units: Floats) -> Self:
        """The filled cells of a tally. `group_ids` holds the group of each cell."""
        filled = np.flatnonzero(table[:, 0] <= table[:, 1])
        low, high, rows, weights = table.take(filled, axis=0).T.copy()
        offsets = group_ids[filled].searchsorted(np.arange(len(units) + 1))
        weights = weights if weights.any() else rows
        return cls(Counts(low, high, weights, offsets, missing, units), rows)

    def replacing(self, opened: Flags, insides: Self) -> Self:
        """These ranges, with those marked `opened` replaced by what was found inside them."""
        old, new = self.counts, insides.counts
        offsets = offsets_after(~opened, old.offsets) + new.offsets
        low, high, weights, rows = np.empty((4, offsets[-1]))
        _splice(
            old.low, old.high, old.weights, self.rows, old.offsets, opened,
            new.low, new.high, new.weights, insides.rows, new.offsets,
            low, high, weights, rows,
        )  # fmt: skip
        return type(self)(replace(old, low=low, high=high, weights=weights, offsets=offsets), rows)


@Kernel
def _splice(
    old_low: Floats, old_high: Floats, old_weights: Floats, old_rows: Floats, old_offsets: Ints,
    opened: Flags,
    new_low: Floats, new_high: Floats, new_weights: Floats, new_rows: Floats, new_offsets: Ints,
    low: FloatsOut, high: FloatsOut, weights: FloatsOut, rows: FloatsOut,
) -> None:  # fmt: skip
    at = new = np.uint64(0)
    one = np.uint64(1)
    for group in range(len(old_offsets) - 1):
        stop = np.uint64(new_offsets[group + 1])
        for old in range(old_offsets[group], old_offsets[group + 1]):
            limit = old_high[old]
            while new < stop and new_low[new] <= limit:
                low[at], high[at] = new_low[new], new_high[new]
                weights[at], rows[at] = new_weights[new], new_rows[new]
                at, new = at + one, new + one
            if not opened[old]:
                low[at], high[at] = old_low[old], limit
                weights[at], rows[at] = old_weights[old], old_rows[old]
                at += one
