"""Each row's bin among ranges and special values."""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_lgbin.columns.floats import float_reader, to_floats
from polars_lgbin.counts.edges import Finder, find_edges, search_edges, search_groups
from polars_lgbin.model.column_model import ColumnModel
from polars_lgbin.model.intervals import Intervals
from polars_lgbin.model.matching import SpecialMatcher, exceeds
from polars_lgbin.runtime.arrays import (
    BLOCK_ROWS,
    NO_RANGE,
    Floats,
    Indices,
    Ints,
    blocks,
    group_ids_of,
    group_runs,
)
from polars_lgbin.runtime.caching import cached
from polars_lgbin.runtime.threads import parallel_map

_ROWS_FOR_A_TABLE = 1000


class RangeFinder:
    """Finds the bins of columns of one type."""

    def __init__(self, model: ColumnModel, dtype: pl.DataType) -> None:
        assert isinstance(model.matcher, Intervals)
        self._model, self._intervals, self._layout = model, model.matcher, model.layout
        self._dtype = dtype
        self._thresholds = self._intervals.thresholds(dtype)
        self._needs_units = self._intervals.bounds.needs_units(dtype)
        specials = self._intervals.specials
        self._specials = SpecialMatcher(specials, dtype) if len(specials) else None

    def fill(
        self, column: pl.Series, bins: NDArray[Any], offsets: Ints | None, group_ids: Indices | None
    ) -> int:
        """Write each row's bin, and return how many rows are null or NaN."""
        if self._layout.groups == 1:
            return self._one_group(column, bins)
        if offsets is not None:
            return self._in_runs(column, offsets, bins)
        assert group_ids is not None
        floats = float_reader(column)

        def fill(rows: slice) -> int:
            return self._many_groups(column, rows, floats(rows), group_ids[rows], bins[rows])

        return sum(parallel_map(fill, blocks(len(column))))

    def fill_from_fit(self, ranges: Indices, group_ids: Indices | None) -> int:
        """As `fill`, in place, where a fit has left each of its rows' ranges."""
        specials = len(self._intervals.specials)

        def fill(rows: slice) -> int:
            part = ranges[rows]
            at = np.flatnonzero(part >= NO_RANGE - specials)
            extras = part.take(at) - np.uint32(NO_RANGE - specials)
            if group_ids is None:
                part[at] = self._layout.extra_bins[0].take(extras)
            else:
                part[at] = self._layout.extra_bins[group_ids[rows].take(at), extras]
            return int(np.count_nonzero(extras == specials))

        return sum(parallel_map(fill, blocks(len(ranges), 4 * BLOCK_ROWS)))

    def _one_group(self, column: pl.Series, bins: NDArray[Any]) -> int:
        tabled = len(column) >= _ROWS_FOR_A_TABLE and find_edges.chosen_for(len(column))
        table, floats = self._table if tabled else None, float_reader(column)
        is_final = not self._needs_units and self._layout.reordered is None
        for_nan = int(self._layout.missing_bins[0]) if is_final else 0

        def fill(rows: slice) -> int:
            values, out = floats(rows), bins[rows]
            found: NDArray[Any]
            if table is None:
                found, absent = search_edges(values, self._thresholds), np.isnan(values)
                if nans := int(np.count_nonzero(absent)):
                    found = np.where(absent, for_nan, found)
            else:
                found = out if out.dtype == np.uint32 else np.empty(len(values), np.uint32)
                nans = table.find(values, for_nan, found)
            if not is_final:
                found = self._bins_of(found, column, rows, values, 0)
                found = np.where(np.isnan(values), self._layout.missing_bins[0], found)
            if found is not out:
                out[:] = found
            self._mark_specials(out, column, rows, values, 0)
            return nans

        return sum(parallel_map(fill, blocks(len(column))))

    def _in_runs(self, column: pl.Series, offsets: Ints, bins: NDArray[Any]) -> int:
        """For rows that lie group after group."""

        def fill(run: tuple[int, int]) -> int:
            first, stop = run
            rows = slice(offsets[first], offsets[stop])
            part = column.slice(rows.start, rows.stop - rows.start)
            if stop == first + 1 and len(part) >= BLOCK_ROWS // 8:
                alone = RangeFinder(self._model.take(np.array([first])), self._dtype)
                return alone._one_group(part, bins[rows])
            group_ids = group_ids_of(offsets[first : stop + 1]) + np.uint32(first)
            return self._many_groups(column, rows, to_floats(part), group_ids, bins[rows])

        return sum(parallel_map(fill, group_runs(offsets)))

    @cached
    def _table(self) -> Finder:
        return Finder(self._thresholds)

    def _many_groups(
        self, column: pl.Series, rows: slice, values: Floats, group_ids: Indices, out: NDArray[Any]
    ) -> int:
        found = search_groups(values, group_ids, self._thresholds, self._layout.offsets)
        out[:] = self._bins_of(found, column, rows, values, group_ids)
        absent = np.flatnonzero(np.isnan(values))
        out[absent] = self._layout.missing_bins[group_ids[absent]]
        self._mark_specials(out, column, rows, values, group_ids)
        return len(absent)

    def _bins_of(
        self,
        ranges: NDArray[Any],
        column: pl.Series,
        rows: slice,
        values: Floats,
        group_ids: Indices | int,
    ) -> NDArray[Any]:
        """From the range that each row's float is in, to its bin."""
        reordered = self._layout.reordered
        if reordered is None and not self._needs_units:
            return ranges
        starts = self._layout.offsets[group_ids]
        at = ranges + starts
        tied = np.flatnonzero(self._thresholds.take(at) == values) if self._needs_units else at[:0]
        while len(tied):
            entries, places = np.unique(at[tied], return_inverse=True)
            limits = self._intervals.limits(entries, self._dtype)
            tied = tied[exceeds(column.gather(rows.start + tied), limits, places)]
            at[tied] += 1
            tied = tied[self._thresholds[at[tied]] == values[tied]]
        return at - starts if reordered is None else reordered.take(at)

    def _mark_specials(
        self,
        bins: NDArray[Any],
        column: pl.Series,
        rows: slice,
        values: Floats,
        group_ids: Indices | int,
    ) -> None:
        if self._specials is not None:
            at, ranks = self._specials.find(column, rows.start, values)
            groups = group_ids if isinstance(group_ids, int) else group_ids[at]
            bins[at] = self._layout.extra_bins[groups, ranks]
