"""What the greedy walk reads: running totals of ascending values, which it opens where it must.

An *entry* is one distinct value, or a range of values that were only counted together. The walk
needs single values only at its cuts and where one may be heavy, so most ranges stay closed. A range
is opened from sorted rows, or from chains. With neither, it is marked for a later
pass.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from polars_lgbin._core.arrays import (
    NO_FLOATS,
    NO_INDICES,
    NO_INTS,
    FlagsOut,
    Floats,
    FloatsOut,
    Indices,
    IndicesOut,
    IntsOut,
    read_only,
)
from polars_lgbin._core.grid import (
    NO_GRID,
    STRIDE,
    Grid,
    cell_count,
    cell_of,
    fill_cells,
    stream_length,
)
from polars_lgbin._core.kernels import kernel_function, kernel_inline, signed

SPARE_ROWS = 48
"""The most rows that are ranked at once. The arrays need this much room after the rows."""


class CountedCells(NamedTuple):
    low: FloatsOut
    high: FloatsOut
    """Both are empty where any entry may be a range."""
    cumulative: FloatsOut
    """The weight of a group's entries up to and including each."""
    spans: IntsOut
    """The start and stop of each entry's values in `inner`. The stop is 0 while it is closed."""
    inner: FloatsOut
    inner_cumulative: FloatsOut
    """As `cumulative`, for `inner`. Empty where that holds unweighted rows, ties and all."""
    inner_size: IntsOut
    """One number: how much of `inner` is filled."""
    heaviest: FloatsOut
    """One number: a weight that no entry exceeds."""
    undecided: FlagsOut
    """Marks each range that had to be opened, but could not be."""
    overshoot: FloatsOut
    """Of such a range that a cut falls in, the share that probably lies past the cut."""


@kernel_inline
def step_up(value: float) -> float:
    return math.nextafter(value, math.inf)


@kernel_inline
def adjacent(below: float, above: float) -> bool:
    """Whether `above` is at most one float step up."""
    # The first test only spares most values the second, which is slow.
    return not above > below + abs(below) * 1e-15 + 1e-300 and above <= step_up(below)


@kernel_inline
def first_past(ascending: Floats, start: int, stop: int, limit: float, or_at: bool) -> int:
    """The first place in `start:stop` whose value is above `limit`, or at it too; else `stop`."""
    size = stop - start
    if size > 16 and ascending[start + 16] > limit:  # The walk mostly takes short steps.
        size = 16
    while size > 0:
        half = size >> 1
        value = ascending[start + half]
        before = value < limit if or_at else value <= limit
        start = start + size - half if before else start
        size = half
    return start


@kernel_inline
def may_hold_several(counted: CountedCells, cell: int) -> bool:
    return not len(counted.low) or counted.low[cell] < counted.high[cell]


@kernel_inline
def value_at(
    counted: CountedCells, chains: Chains, cell: int, before: float, goal: float
) -> tuple[float, float, float, float]:
    """The value of a range at which the total reaches `goal`, given the total `before` the range.

    Returns the totals before and through that value, the value, and the next if it is in the range
    or else NaN. A range that cannot be opened stands as one value.
    """
    if not counted.spans[2 * cell + 1]:
        if not chains.lanes:
            counted.undecided[cell] = True
            return before, counted.cumulative[cell], counted.high[cell], math.nan
        _open(counted, chains, cell, before)
    start, stop, inner = counted.spans[2 * cell], counted.spans[2 * cell + 1], counted.inner
    if len(counted.inner_cumulative):
        first = first_past(counted.inner_cumulative, start, stop, goal, True)
        after, through = first + 1, counted.inner_cumulative[first]
        before = counted.inner_cumulative[first - 1] if first > start else before
    else:
        first = start + math.ceil(goal - before) - 1
        after = first + 1
        if after < stop and inner[after] == inner[first]:
            after = first_past(inner, after, stop, inner[first], False)
        if first > start and inner[first - 1] == inner[first]:
            first = first_past(inner, start, first, inner[first], True)
        before, through = before + (first - start), before + (after - start)
    return before, through, inner[first], inner[after] if after < stop else math.nan


@kernel_function
def weight_below(
    counted: CountedCells, chains: Chains, first: int, stop: int, limit: float
) -> float:
    """The weight of the values under `limit`, in the group of entries `first:stop`."""
    if chains.lanes:
        cell = cell_of(limit, chains.grid)
    else:
        cell = first_past(counted.high, first, stop, limit, True)
    before = counted.cumulative[cell - 1] if cell > first else 0.0
    if cell == stop or counted.cumulative[cell] == before:
        return before
    if len(counted.low) and not counted.low[cell] < limit <= counted.high[cell]:
        return counted.cumulative[cell] if counted.low[cell] < limit else before
    value_at(counted, chains, cell, before, counted.cumulative[cell])
    start, end = counted.spans[2 * cell], counted.spans[2 * cell + 1]
    if not end:
        return counted.cumulative[cell]
    after = first_past(counted.inner, start, end, limit, True)
    if after == start:
        return before
    return (
        counted.inner_cumulative[after - 1]
        if len(counted.inner_cumulative)
        else before + (after - start)
    )


@kernel_inline
def _open(counted: CountedCells, chains: Chains, cell: int, before: float) -> None:
    start = counted.inner_size[0]
    count = gather_cell(
        chains.values, chains.weights, chains.heads[cell:], cell_count(chains.grid), chains.lanes,
        chains.links, chains.rows, counted.inner[start:], counted.inner_cumulative[start:], before,
    )  # fmt: skip
    counted.spans[2 * cell], counted.spans[2 * cell + 1] = start, start + count
    counted.inner_size[0] = start + count


class Chains(NamedTuple):
    """The rows of each cell, as linked lists. A link is a row plus one, so that 0 ends a chain."""

    values: Floats
    weights: Floats
    """Empty where there are none."""
    grid: Grid
    lanes: int
    """How many stretches of the rows have chains of their own."""
    heads: IntsOut
    """For each lane and cell: its count in the upper 32 bits, and the link to its last row."""
    links: IndicesOut
    """For each row, the link to the one before it."""
    rows: IndicesOut
    """Scratch space for the rows of any one cell, and one more for each lane."""


NO_CHAINS = Chains(
    *(read_only(NO_FLOATS), read_only(NO_FLOATS)),
    NO_GRID,
    0,
    NO_INTS,
    NO_INDICES,
    NO_INDICES,
)


@kernel_function
def link_rows(
    values: Floats, grid: Grid, first_row: int, heads: IntsOut, cells: IndicesOut, links: IndicesOut
) -> None:
    """Add rows, numbered from `first_row`, to one lane. Also writes each one's cell."""
    for start in range(0, len(values), STRIDE):
        own_cells, own_links = cells[start : min(start + STRIDE, len(values))], links[start:]
        fill_cells(values[start : start + STRIDE], grid, own_cells)
        length = stream_length(own_cells)
        for i in range(length):
            for stream in range(4):
                _link(own_cells, own_links, heads, first_row + start, stream * length + i)
        for i in range(4 * length, len(own_cells)):
            _link(own_cells, own_links, heads, first_row + start, i)


@kernel_inline
def _link(cells: Indices, links: IndicesOut, heads: IntsOut, first_row: int, place: int) -> None:
    cell = cells[np.uint64(place)]
    links[np.uint64(place)] = head = heads[cell]
    heads[cell] = (head | 0xFFFFFFFF) + (first_row + place + 2)


@kernel_inline
def rows_in(head: int) -> int:
    return signed(np.uint64(head) >> np.uint64(32))


@kernel_inline
def follow_chains(
    heads: IntsOut, cells: int, lanes: int, links: IndicesOut, rows: IndicesOut
) -> int:
    """List the rows of the cell at which `heads` starts, and return how many they are."""
    one = np.uint32(1)
    if lanes == 1:
        row, count = np.uint32(heads[0]), rows_in(heads[0])
        for i in range(count):
            rows[i] = row = np.uint32(row - one)
            row = links[row]
        return count
    found, width = 0, lanes
    for lane in range(width):
        rows[lane] = heads[lane * cells]
    # Every lane takes a step before any result is looked at, so their waits for memory overlap.
    while width:
        step, kept = rows[found:], np.uint64(0)
        for i in range(width):
            link = step[i]
            step[kept] = link - one
            kept += np.uint64(link > 0)
        width = signed(kept)
        for i in range(width):
            step[width + i] = links[step[i]]
        found += width
    return found


@kernel_function
def gather_cell(
    values: Floats,
    weights: Floats,
    heads: IntsOut,
    cells: int,
    lanes: int,
    links: IndicesOut,
    rows: IndicesOut,
    distinct: FloatsOut,
    totals: FloatsOut,
    total: float,
) -> int:
    """Write a cell's distinct values and their running totals, and return how many there are.

    It takes arrays singly, as copying whole records into the call would take as long as its work.
    """
    count = np.uint64(0)
    for i in range(follow_chains(heads, cells, lanes, links, rows)):
        distinct[count] = values[rows[i]]
        if len(weights):
            totals[count] = weights[rows[i]]
            count += np.uint64(weights[rows[i]] > 0)
        else:
            totals[count] = 1.0
            count += np.uint64(1)
    return sort_rows(distinct, totals, signed(count), total, rows)


@kernel_inline
def _rank_rows(
    values: FloatsOut,
    weights: FloatsOut,
    low: int,
    high: int,
    spare: int,
    total: float,
    written: int,
) -> int:
    """Append the distinct values of rows `low:high` to the first `written`; return the new number.

    Equal values get one rank, so this sorts and counts without a branch to mispredict.
    """
    first, size, spare_start = np.uint64(low), np.uint64(high - low), np.uint64(spare)
    for i in range(size):
        weights[spare_start + i] = 0.0
    for i in range(size):
        value, rank = values[first + i], spare_start
        for j in range(size):
            rank += np.uint64(values[first + j] < value)
        values[rank] = value
        weights[rank] += weights[first + i]
    at = np.uint64(written)
    for i in range(size):
        weight = weights[spare_start + i]
        total += weight
        values[at], weights[at] = values[spare_start + i], total
        at += np.uint64(weight > 0)
    return signed(at)


@kernel_inline
def sort_rows(
    values: FloatsOut, weights: FloatsOut, count: int, total: float, stack: IndicesOut
) -> int:
    """Turn the first `count` rows into distinct values and their totals, which go on from `total`.

    Returns how many values there are. It is quicksort, down to parts that can be ranked.
    """
    low, high, depth, written = signed(0), count, 0, signed(0)
    while low < count:
        if high - low > SPARE_ROWS:
            pivot = values[low + ((low + 3 * high) * 40503 & 0xFFFF) * (high - low) // 0x10000]
            middle = _partition(values, weights, low, high, pivot, False)
            if middle > low:
                stack[depth], high = high, middle
                depth += 1
                continue
            middle = _partition(values, weights, low, high, pivot, True)
            for i in range(low, middle):
                total += weights[i]
            values[written], weights[written] = pivot, total
            low, written = middle, written + 1
        else:
            low, written = high, _rank_rows(values, weights, low, high, count, total, written)
            total = weights[written - 1]
        if low == high and depth:
            depth -= 1
            high = signed(stack[depth])
    return written


@kernel_inline
def _partition(
    values: FloatsOut, weights: FloatsOut, low: int, high: int, pivot: float, or_equal: bool
) -> int:
    """Move the values below `pivot` to the front of `low:high`; return where the others start."""
    front = np.uint64(low)
    for at in range(low, high):
        i = np.uint64(at)
        value, weight = values[i], weights[i]
        values[i], weights[i] = values[front], weights[front]
        values[front], weights[front] = value, weight
        front += np.uint64(value <= pivot if or_equal else value < pivot)
    return signed(front)
