"""Each row's bin among the bounds, as an array."""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_lgbin.columns.floats import float_reader, to_floats
from polars_lgbin.counts.grid import Finder, find_in_groups
from polars_lgbin.rules.bounds import Bounds
from polars_lgbin.runtime.arrays import (
    BLOCK_ROWS,
    Floats,
    Indices,
    Ints,
    blocks,
    group_ids_of,
    group_runs,
)
from polars_lgbin.runtime.caching import cached
from polars_lgbin.runtime.jit import worth_compiling
from polars_lgbin.runtime.threads import parallel_map

_ROWS_FOR_A_TABLE = 1000


class Search:
    """Fills an array with bins. Each method returns how many rows were null or NaN."""

    def __init__(self, bounds: Bounds, missing_bins: Ints, specials: tuple[float, ...]) -> None:
        self._bounds = bounds
        self._missing_bins = np.maximum(missing_bins, 0)
        self._specials = specials

    def one_group(self, column: pl.Series, bins: NDArray[Any]) -> int:
        uppers, missing_bin = self._bounds.uppers, int(self._missing_bins[0])
        tabled = len(column) >= _ROWS_FOR_A_TABLE and worth_compiling(len(column) // 8)
        finder, floats = self._finder if tabled else None, float_reader(column)

        def fill(rows: slice) -> int:
            values = floats(rows)
            if finder is None:
                absent = np.isnan(values)
                bins[rows] = np.where(absent, missing_bin, uppers.searchsorted(values))
                nans = int(absent.sum())
            elif bins.dtype == np.uint32:
                nans = finder.find(values, missing_bin, bins[rows])
            else:
                found = np.empty(len(values), np.uint32)
                nans = finder.find(values, missing_bin, found)
                bins[rows] = found
            self._mark_specials(values, 0, bins[rows])
            return nans

        return sum(parallel_map(fill, blocks(len(column))))

    def in_runs(self, column: pl.Series, offsets: Ints, bins: NDArray[Any]) -> int:
        """For rows that lie group after group."""

        def fill(run: tuple[int, int]) -> int:
            first, stop = run
            rows = slice(offsets[first], offsets[stop])
            part = column.slice(rows.start, rows.stop - rows.start)
            if stop == first + 1 and len(part) >= BLOCK_ROWS // 8:
                alone = Search(self._bounds.only(first), self._missing_bins[first:], self._specials)
                return alone.one_group(part, bins[rows])
            group_ids = group_ids_of(offsets[first : stop + 1]) + np.uint32(first)
            return self._fill(to_floats(part), group_ids, bins[rows])

        return sum(parallel_map(fill, group_runs(offsets)))

    def by_row(self, column: pl.Series, group_ids: Indices, bins: NDArray[Any]) -> int:
        """For rows in any order, given the group of each."""
        floats = float_reader(column)

        def fill(rows: slice) -> int:
            return self._fill(floats(rows), group_ids[rows], bins[rows])

        return sum(parallel_map(fill, blocks(len(column))))

    @cached
    def _finder(self) -> Finder:
        return Finder(self._bounds.uppers)

    def _fill(self, values: Floats, group_ids: Indices, bins: NDArray[Any]) -> int:
        search = find_in_groups if worth_compiling(len(values) // 4) else _bisect
        bins[:] = search(values, group_ids, self._bounds.uppers, self._bounds.offsets)
        absent = np.flatnonzero(np.isnan(values))
        bins[absent] = self._missing_bins[group_ids[absent]]
        self._mark_specials(values, group_ids, bins)
        return len(absent)

    def _mark_specials(self, values: Floats, group_ids: Indices | int, bins: NDArray[Any]) -> None:
        for rank, special in enumerate(self._specials):
            at = np.flatnonzero(values == special)
            groups = group_ids if isinstance(group_ids, int) else group_ids[at]
            bins[at] = self._bounds.listed_sizes[groups] + rank


def _bisect(values: Floats, group_ids: Indices, uppers: Floats, offsets: Ints) -> Ints:
    start = offsets[group_ids]
    low, high = start, offsets[1:][group_ids] - 1
    while (low < high).any():
        middle = (low + high) // 2
        above = uppers[middle] < values
        low, high = np.where(above, middle + 1, low), np.where(above, high, middle)
    return low - start
