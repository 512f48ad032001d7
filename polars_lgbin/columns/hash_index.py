"""Find a column's values among known ones of the same type."""

from __future__ import annotations

from itertools import count

import numpy as np
import polars as pl

from polars_lgbin.runtime.arrays import Indices, IndicesOut, Ints
from polars_lgbin.runtime.jit import Kernel


class HashIndex:
    """Matches by Polars' hash, then compares the values themselves.

    It is built once and serves every batch, and beats both a join and a cast to an Enum.
    """

    def __init__(self, known: pl.Series) -> None:
        """`known` has no repeats and no nulls."""
        self._seed = next(seed for seed in count() if known.hash(seed).n_unique() == len(known))
        self._hashes = self._hashed(known)
        self._known = pl.concat([known, known.clear(1)], rechunk=True)
        self._slots = np.full(1 << max(12, (3 * len(known)).bit_length()), len(known), np.uint32)
        place_hashes.or_interpreted(len(known))(self._hashes, self._slots)

    def find(self, column: pl.Series) -> Indices:
        """Each value's position, or the number of known values. That of a null means nothing."""
        found = np.empty(len(column), np.uint32)
        probe_hashes.or_interpreted(len(column))(
            self._hashed(column), self._hashes, self._slots, found
        )
        same = self._known.gather(found) == column
        if not same.all():
            found[same.not_().arg_true().to_numpy()] = len(self._hashes)
        return found

    def _hashed(self, column: pl.Series) -> Ints:
        return column.hash(self._seed).to_numpy().view(np.int64)


@Kernel
def place_hashes(hashes: Ints, slots: IndicesOut) -> None:
    mask = len(slots) - 1
    for position in range(len(hashes)):
        slot = (hashes[position] >> 20) & mask
        while slots[slot] != len(hashes):
            slot = (slot + 1) & mask
        slots[slot] = position


@Kernel
def probe_hashes(hashes: Ints, known: Ints, slots: Indices, found: IndicesOut) -> None:
    mask = len(slots) - 1
    for row in range(len(hashes)):
        slot = (hashes[row] >> 20) & mask
        while slots[slot] != len(known) and known[slots[slot]] != hashes[row]:
            slot = (slot + 1) & mask
        found[row] = slots[slot]
