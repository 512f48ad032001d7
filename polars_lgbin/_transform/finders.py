"""Find each row's bin: among ranges and special values, or among categories."""

from __future__ import annotations

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_lgbin._bins.model import ColumnModel
from polars_lgbin._bins.numbers import SpecialFinder, exceeds
from polars_lgbin._core.arrays import (
    BLOCK_ROWS,
    NO_RANGE,
    Floats,
    Indices,
    IndicesOut,
    Ints,
    blocks,
    cached,
    group_ids_of,
    group_runs,
)
from polars_lgbin._core.floats import float_reader, to_floats
from polars_lgbin._core.grid import Grid, cell_of, find_cells
from polars_lgbin._core.kernels import Kernel, kernel_inline
from polars_lgbin._core.lookup import Lookup, narrower_float, pair_up
from polars_lgbin._core.series import nan_to_null
from polars_lgbin._core.threads import parallel_map

_ROWS_FOR_A_TABLE = 1000

# Sorted values that all lie between two edges are settled this many at a time.
_SHORT_STRIDE = 1024
_ROWS_FOR_POLARS = 1000


class RangeFinder:
    """Finds the bins of a numeric model, for columns of one type."""

    def __init__(self, model: ColumnModel, dtype: pl.DataType) -> None:
        self._model, self._ranges, self._layout = model, model.ranges, model.layout
        self._dtype = dtype
        self._thresholds = self._ranges.thresholds(dtype)
        self._needs_units = self._ranges.bounds.needs_units(dtype)
        specials = self._ranges.specials
        self._specials = SpecialFinder(specials, dtype) if len(specials) else None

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
        """Like `fill`, for rows whose `ranges` a fit has noted.

        Those become their bins, in place.
        """
        specials = len(self._ranges.specials)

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
        """Fill the bins of rows that lie group after group.

        A long group gets the faster search of one.
        """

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
    def _table(self) -> EdgeSearch:
        return EdgeSearch(self._thresholds)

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
        """Turn the range that each row's float is in into its bin.

        Where a float is too coarse, a row that ties with a bound is first moved up if its stored
        value is above it.
        """
        reordered = self._layout.reordered
        if reordered is None and not self._needs_units:
            return ranges
        starts = self._layout.offsets[group_ids]
        at = ranges + starts
        tied = np.flatnonzero(self._thresholds.take(at) == values) if self._needs_units else at[:0]
        while len(tied):
            entries, places = np.unique(at[tied], return_inverse=True)
            limits = self._ranges.limits(entries, self._dtype)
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
            at, which = self._specials.find(column, rows.start, values)
            groups = group_ids if isinstance(group_ids, int) else group_ids[at]
            bins[at] = self._layout.extra_bins[groups, which]


class CategoryFinder:
    """Finds the bins of a categorical model, for columns of any comparable type."""

    def __init__(self, model: ColumnModel, dtype: pl.DataType | None) -> None:
        """`dtype` is the type of the columns if they are floats, and otherwise None."""
        self._values, self._layout = model.categories.values, model.layout
        if dtype is not None and self._values.dtype.is_float() and model.layout.groups > 1:
            # Floats meet at the narrower width, where categories of two groups can be one.
            self._values = self._values.cast(narrower_float(dtype, self._values.dtype))

    def fill(
        self, column: pl.Series, bins: NDArray[Any], offsets: Ints | None, group_ids: Indices | None
    ) -> int:
        """Write each row's bin, and return how many rows are null or NaN."""
        column, layout = nan_to_null(column), self._layout
        table = self._table.astype(bins.dtype, copy=False)
        if layout.groups == 1:
            self._distinct.translate(column, table, bins)
            return column.null_count()
        if group_ids is None:
            assert offsets is not None
            group_ids = group_ids_of(offsets)
        pairs = pair_up(group_ids, self._distinct.positions(column), self._distinct.size)
        if self._others_share_a_number:
            self._pairs.translate(pairs, table, bins)
        else:
            entries = self._pairs.positions(pairs)
            others = layout.extra_bins[:, 0].take(group_ids)
            bins[:] = np.where(entries < len(self._values), table.take(entries), others)
        absent = column.is_null().arg_true().to_numpy()
        bins[absent] = layout.missing_bins[group_ids[absent]]
        return len(absent)

    @cached
    def _table(self) -> Indices:
        """The bin of each entry, and then those of the first group's rare and missing rows."""
        return np.append(self._layout.entry_bins, self._layout.extra_bins[0]).astype(np.uint32)

    @cached
    def _others_share_a_number(self) -> bool:
        return not np.ptp(self._layout.extra_bins[:, 0])

    @cached
    def _distinct(self) -> Lookup:
        return Lookup(self._values if self._layout.groups == 1 else self._values.unique())

    @cached
    def _pairs(self) -> Lookup:
        """Finds an entry by its group and its position in `_distinct`."""
        codes = self._distinct.positions(self._values)
        pairs = pair_up(group_ids_of(self._layout.offsets), codes, self._distinct.size)
        # If two floats became one, the first wins.
        unmatched = pl.Series(-1 - np.arange(len(pairs)))
        return Lookup(pairs.zip_with(pairs.is_first_distinct(), unmatched))


class EdgeSearch:
    """Finds the first of some ascending edges that each value does not exceed.

    A grid over the edges gives each value the first edge to try, which leaves a step or two of
    binary search.
    """

    def __init__(self, edges: Floats) -> None:
        self._grid = Grid.by_formula(edges, min(16 * len(edges), max(1 << 16, 2 * len(edges))))
        self._first = np.empty(self._grid.cells, np.uint32)
        self._depth = _index_edges(self._grid.cells_of(edges), self._first).bit_length()
        self._edges = np.concatenate([edges, np.full(1 << self._depth, np.inf)])

    def find(self, values: Floats, for_nan: int, found: Indices) -> int:
        """Write each value's edge to `found`, or `for_nan` for NaN.

        Return how many values were NaN.
        """
        return find_edges(
            values, self._grid, self._first, self._edges, self._depth, for_nan, _scratch(), found
        )


def search_edges(values: Floats, edges: Floats) -> Indices:
    """Like `EdgeSearch.find`, without a kernel. NaN gets an arbitrary edge."""
    if len(values) < _ROWS_FOR_POLARS:
        return edges.searchsorted(values).astype(np.uint32)
    found = pl.Series(edges).search_sorted(pl.Series(values))  # It is several times NumPy's speed.
    return found.to_numpy().astype(np.uint32, copy=False)


def search_groups(values: Floats, group_ids: Indices, edges: Floats, offsets: Ints) -> Indices:
    """Each value's position among its own group's edges, which must end in inf.

    NaN gets the first.
    """
    if find_in_groups.chosen_for(len(values)):
        found = np.empty(len(values), np.uint32)
        find_in_groups(values, group_ids, edges, offsets, _scratch(), found)
        return found
    at, last = offsets.take(group_ids), offsets[1:].take(group_ids) - 1
    start = at.copy()
    for level in reversed(range(int((last - at).max(initial=0)).bit_length())):
        at += (edges.take(np.minimum(at + ((1 << level) - 1), last)) < values) << level
    return (at - start).astype(np.uint32)


def _scratch() -> Indices:
    return np.empty(_SHORT_STRIDE, np.uint32)


@Kernel
def _index_edges(edge_cells: Indices, first: IndicesOut) -> int:
    """Note the first edge at or after each cell; return the most edges that share a cell."""
    edge = most = 0
    for cell in range(len(first)):
        first[cell] = edge
        while edge < len(edge_cells) and edge_cells[edge] == cell:
            edge += 1
        most = max(most, edge - first[cell])
    return most


@kernel_inline
def _all_between(values: Floats, floor: float, ceiling: float) -> bool:
    inside = 0
    for i in range(len(values)):
        inside += (values[i] > floor) & (values[i] <= ceiling)
    return inside == len(values)


@Kernel
def find_edges(
    values: Floats,
    grid: Grid,
    first: Indices,
    edges: Floats,
    depth: int,
    for_nan: int,
    cells: IndicesOut,
    found: IndicesOut,
) -> int:
    """Look up each value's first candidate, then finish with `depth` steps of binary search."""
    nans = 0
    for start in range(0, len(values), _SHORT_STRIDE):
        part, out = values[start : start + _SHORT_STRIDE], found[start : start + _SHORT_STRIDE]
        # In sorted data, whole stretches fall between the same two edges.
        edge = first[cell_of(part[0], grid)]
        floor, ceiling = edges[edge - 1] if edge else -np.inf, edges[edge]
        if floor < part[-1] <= ceiling and _all_between(part, floor, ceiling):
            for i in range(len(part)):
                out[i] = edge
            continue
        find_cells(part, grid, cells)
        if depth <= 1:
            for i in range(len(part)):
                edge = first[cells[i]]
                out[i] = edge + np.uint32(edges[edge] < part[i])
        else:
            for i in range(len(part)):
                out[i] = first[cells[i]]
            for level in range(depth - 1, -1, -1):
                probes = edges[(1 << level) - 1 :]
                for i in range(len(part)):
                    out[i] += np.uint32(probes[out[i]] < part[i]) << level
        before = nans
        for i in range(len(part)):
            nans += np.isnan(part[i])
        if nans > before:
            for i in range(len(part)):
                out[i] = for_nan if np.isnan(part[i]) else out[i]
    return nans


@Kernel
def find_in_groups(
    values: Floats,
    group_ids: Indices,
    edges: Floats,
    offsets: Ints,
    last: IndicesOut,
    found: IndicesOut,
) -> None:
    """The kernel of `search_groups`.

    Many rows take each step together, so their waits for memory overlap.
    """
    stops = offsets[1:]
    for start in range(0, len(values), _SHORT_STRIDE):
        part, out = values[start : start + _SHORT_STRIDE], found[start : start + _SHORT_STRIDE]
        groups = group_ids[start : start + _SHORT_STRIDE]
        widest = 0
        for i in range(len(part)):
            out[i] = offsets[groups[i]]
            last[i] = stops[groups[i]] - 1
            widest |= stops[groups[i]] - 1 - offsets[groups[i]]
        level = 0
        while widest >> level:
            level += 1
        while level:
            level -= 1
            reach = np.uint32((1 << level) - 1)
            for i in range(len(part)):
                probe = min(np.uint32(out[i] + reach), last[i])
                out[i] += np.uint32(edges[probe] < part[i]) << level
        for i in range(len(part)):
            out[i] -= offsets[groups[i]]
