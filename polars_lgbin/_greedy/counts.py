"""What the rules read: each group's distinct values in order, with their counts."""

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
    low: Floats
    high: Floats
    """An entry with `low < high` is a range of values that were only counted together."""
    weights: Floats
    offsets: Ints
    missing: Floats
    """The weight of each group's null and NaN rows."""
    row_weights: Floats
    """The weight that stands for one row, in each group."""
    rounding: WeightRounding | None = None

    def weighed(self, rounding: WeightRounding | None) -> Counts:
        """These counts, as sums of weights that were rounded so."""
        return (
            self
            if rounding is None
            else replace(self, row_weights=rounding.row_weights, rounding=rounding)
        )


class Block(NamedTuple):
    """A block of a column. NaN is missing; without `group_ids`, all rows are in group 0."""

    values: Floats
    weights: Floats | None = None
    group_ids: Indices | None = None


def sorted_cells(values: Floats, max_bin: int, writable: bool) -> tuple[CountedCells, int]:
    """Unweighted rows of one group as ranges that are all open, and how many rows are NaN."""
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
    """Count rows in any order, with any weights. Rows of weight 0 drop out."""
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
    """NaN comes last."""
    if len(values) < _ROWS_FOR_POLARS:
        return np.sort(values)
    return pl.Series(values).sort().to_numpy(writable=writable)


def _order(values: Floats) -> Ints:
    if len(values) < _ROWS_FOR_POLARS:
        return values.argsort()
    return pl.Series(values).arg_sort().to_numpy().astype(np.int64)


def group_order(group_ids: Indices, groups: int) -> Indices:
    """The rows group after group. NumPy sorts 16 bits at a time in linear time."""
    order = group_ids.astype(np.uint8 if groups <= 256 else np.uint16).argsort(kind="stable")
    if groups > 1 << 16:
        order = order.take((group_ids.take(order) >> 16).astype(np.uint16).argsort(kind="stable"))
    return order.astype(np.uint32)
