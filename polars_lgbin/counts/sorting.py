"""Count by sorting: for short columns, many groups, and values that come with their counts."""

from __future__ import annotations

import numpy as np

from polars_lgbin.counts.value_counts import Counts, Rows
from polars_lgbin.runtime.arrays import (
    Floats,
    FloatsOut,
    Ints,
    IntsOut,
    group_ids_of,
    offsets_of,
    one_group,
    sizes_of,
)
from polars_lgbin.runtime.jit import Kernel, worth_compiling
from polars_lgbin.runtime.threads import parallel_map

_LONG_GROUP = 4096
_LONG_COLUMN = 1 << 22


def count_groups(values: Floats, offsets: Ints) -> Counts:
    """Count unweighted rows that lie group after group."""
    groups = len(offsets) - 1
    if not worth_compiling(len(values) // (8 if groups == 1 else 2)):
        return count_rows(
            Rows(values, None, None if groups == 1 else group_ids_of(offsets)), groups
        )
    distinct = _sort_in_place(values.copy()) if groups == 1 else _sort_groups(values, offsets)
    counts, missing = np.empty(len(values)), np.empty(groups)
    new_offsets = np.zeros(groups + 1, np.int64)
    _collapse_runs(distinct, offsets, counts, new_offsets, missing)
    distinct, counts = distinct[: new_offsets[-1]], counts[: new_offsets[-1]]
    return Counts(distinct, distinct, counts, new_offsets, missing, np.ones(groups))


def count_rows(rows: Rows, groups: int) -> Counts:
    """Count rows in any order, with any weights. Rows of weight 0 drop out."""
    values, weights, group_ids = rows
    if weights is None and group_ids is None:
        values = np.sort(values)
    else:
        order = values.argsort()
        if weights is not None:
            order = order[weights[order] > 0]
        if group_ids is not None:
            narrow = group_ids[order].astype(np.min_scalar_type(groups))  # Allows a radix sort.
            order = order[narrow.argsort(kind="stable")]
            group_ids = group_ids[order]
        values, weights = values[order], None if weights is None else weights[order]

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


def _sort_in_place(values: Floats) -> Floats:
    """Sort, NaN last. A long column is halved about its median, so that threads can share it."""
    if len(values) < _LONG_COLUMN:
        values.sort()
    else:
        half = len(values) // 2
        values.partition(half)
        parallel_map(_sort_in_place, [values[:half], values[half:]])
    return values


def _sort_groups(values: Floats, offsets: Ints) -> Floats:
    """Sort each group, NaN last.

    NumPy's vectorised sort beats Numba's, but costs a call. So short groups of about one length
    are padded into the rows of a matrix, which takes one call.
    """
    result = values.copy()
    sizes = sizes_of(offsets)
    for group in np.flatnonzero(sizes >= _LONG_GROUP):
        result[offsets[group] : offsets[group + 1]].sort()
    length_class = np.where(sizes < _LONG_GROUP, np.frexp(sizes - 1)[1] * (sizes > 1), 0)
    for chosen in np.flatnonzero(np.bincount(length_class)[1:]) + 1:
        members = np.flatnonzero(length_class == chosen)
        width = sizes[members].max()
        matrix = np.full(len(members) * width, np.nan)
        _exchange(result, offsets, members, matrix, True)
        matrix.reshape(-1, width).sort()
        _exchange(result, offsets, members, matrix, False)
    return result


@Kernel
def _exchange(
    values: FloatsOut, offsets: Ints, members: Ints, matrix: FloatsOut, into_matrix: bool
) -> None:
    """Copy the groups in `members` into the rows of `matrix`, or back."""
    width = len(matrix) // len(members)
    for row in range(len(members)):
        group = values[offsets[members[row]] : offsets[members[row] + 1]]
        padded = matrix[row * width :]
        for i in range(len(group)):
            if into_matrix:
                padded[i] = group[i]
            else:
                group[i] = padded[i]


@Kernel
def _collapse_runs(
    values: FloatsOut, offsets: Ints, counts: FloatsOut, new_offsets: IntsOut, missing: FloatsOut
) -> None:
    """Move each sorted group's distinct values to the front of `values`."""
    written = 0
    for group in range(len(missing)):
        start, stop = offsets[group], offsets[group + 1]
        while stop > start and np.isnan(values[stop - 1]):
            stop -= 1
        missing[group] = offsets[group + 1] - stop
        previous, run = np.nan, 0
        for i in range(start, stop):
            value = values[np.uint64(i)]
            opens = int(value != previous)  # No branch, as ties come at random.
            written += opens
            run = (run & (opens - 1)) + 1
            values[np.uint64(written - 1)] = previous = value
            counts[np.uint64(written - 1)] = run
        new_offsets[group + 1] = written
