"""Count a column's distinct values by sorting. This is the plain route, which needs no kernel."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_lgbin._core.arrays import (
    NO_FLAGS,
    NO_FLOATS,
    Floats,
    Indices,
    Ints,
    offsets_of,
    one_group,
)
from polars_lgbin._greedy.cells import CountedCells
from polars_lgbin._greedy.weights import WeightRounding

# NumPy has the lower cost for a call. But on some common processors its sorts are six times slower
# than on others, so longer arrays go to Polars.
_ROWS_FOR_POLARS = 1 << 13
_CELLS_A_BIN = 8


@dataclass(frozen=True, eq=False)
class Counts:
    """Each group's cells in ascending order, with the weight of each."""

    low: Floats
    high: Floats
    """With `low`, each cell's extremes. They are equal for a single distinct value."""
    weights: Floats
    offsets: Ints
    missing: Floats
    """The weight of each group's null and NaN rows."""
    row_weights: Floats
    """For each group, the weight that stands for one row, as `min_data_in_bin` counts rows."""
    rounding: WeightRounding | None = None

    def weighed(self, rounding: WeightRounding | None) -> Counts:
        """Note that these counts are sums of weights which were rounded in this way."""
        return (
            self
            if rounding is None
            else replace(self, row_weights=rounding.row_weights, rounding=rounding)
        )


class Block(NamedTuple):
    """Some rows of a column, with NaN for missing. If `group_ids` is None, all are in group 0."""

    values: Floats
    weights: Floats | None = None
    group_ids: Indices | None = None


def sorted_cells(values: Floats, max_bin: int, writable: bool) -> tuple[CountedCells, int]:
    """Sort one group without weights into cells that are all open. Also return its count of NaN.

    This spares finding every distinct value, as the walk reads only a few of them.
    """
    rows = _sorted(values, writable)
    rows = rows[: rows.searchsorted(np.inf, side="right")]
    step = 1 + len(rows) // (_CELLS_A_BIN * max_bin)
    stops = rows.searchsorted(rows[::-step][::-1], side="right")
    stops = stops[np.diff(stops, prepend=0) > 0]
    spans = np.column_stack([np.append(0, stops)[:-1], stops])
    low, high, cumulative = rows[spans[:, 0]], rows[stops - 1], stops.astype(np.float64)
    filled, heaviest = (
        np.array([len(rows)]),
        np.array([np.diff(cumulative, prepend=0).max(initial=0)]),
    )
    counted = CountedCells(
        low, high, cumulative, spans.ravel(), rows, NO_FLOATS, filled, heaviest, NO_FLAGS, NO_FLOATS
    )
    return counted, len(values) - len(rows)


def count_rows(rows: Block, groups: int) -> Counts:
    """Count the distinct values of rows in any order, with any weights.

    Rows of weight 0 drop out.
    """
    values, weights, group_ids = rows
    group_ids = None if groups == 1 else group_ids
    if weights is None and group_ids is None:
        values = _sorted(values, writable=False)
    else:
        order = _order(values)
        if weights is not None:
            order = order[weights.take(order) > 0]
        if group_ids is not None:
            order = order.take(group_order(group_ids.take(order), groups))
            group_ids = group_ids.take(order)
        values, weights = values.take(order), None if weights is None else weights.take(order)

    absent = np.isnan(values)
    opens = np.ones(len(values), np.bool_)
    opens[1:] = (values[1:] != values[:-1]) & ~absent[:-1]
    if group_ids is not None:
        opens[1:] |= group_ids[1:] != group_ids[:-1]
    starts = np.flatnonzero(opens)
    if weights is None:
        sums = np.diff(starts, append=len(values)).astype(np.float64)
    else:
        sums = np.add.reduceat(weights, starts)

    absent = absent[starts]
    starts, absent_starts = starts[~absent], starts[absent]
    if group_ids is None:
        missing, offsets = sums[absent].sum(keepdims=True), one_group(len(starts))
    else:
        missing = np.zeros(groups)
        missing[group_ids[absent_starts]] = sums[absent]
        offsets = offsets_of(np.bincount(group_ids[starts], minlength=groups))
    distinct = values[starts]
    return Counts(distinct, distinct, sums[~absent], offsets, missing, np.ones(groups))


def _sorted(values: Floats, writable: bool) -> Floats:
    """Sort, with NaN last."""
    if len(values) < _ROWS_FOR_POLARS:
        return np.sort(values)
    return pl.Series(values).sort().to_numpy(writable=writable)


def _order(values: Floats) -> Ints:
    if len(values) < _ROWS_FOR_POLARS:
        return values.argsort()
    return pl.Series(values).arg_sort().to_numpy().astype(np.int64)


def group_order(group_ids: Indices, groups: int) -> Indices:
    """The order that puts rows group after group, and keeps their order within each.

    NumPy's stable sort takes linear time on 16 bits, so this sorts 16 at a time.
    """
    order = group_ids.astype(np.uint8 if groups <= 256 else np.uint16).argsort(kind="stable")
    if groups > 1 << 16:
        order = order.take((group_ids.take(order) >> 16).astype(np.uint16).argsort(kind="stable"))
    return order.astype(np.uint32)
