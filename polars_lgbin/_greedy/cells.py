"""What the greedy walk reads: running totals of cells, and a way to look inside one.

A *cell* is a stretch of neighbouring values that were counted together, or a single distinct value.
To *open* a cell is to list its distinct values. The walk opens only the few that it must, in one of
three ways:

- If the column was sorted, every cell is open from the start.
- If it was counted on a grid, each cell's rows are linked in a *chain*, and are sorted on demand.
- If it is streamed, the cell is marked as `undecided`, and a later pass collects its rows.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from polars_lgbin._core.arrays import (
    NO_FLOATS,
    NO_INDICES,
    NO_INTS,
    SCATTER,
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
"""The most rows that `_rank_rows` sorts at once. Arrays need this much space after their rows."""


class CountedCells(NamedTuple):
    """The cells of one or more groups, in ascending order.

    Most fields have an item for each cell.
    """

    low: FloatsOut
    high: FloatsOut
    """With `low`, each cell's extremes. Both are empty if they were not worked out."""
    cumulative: FloatsOut
    """The total weight of a group's cells, up to and including each."""
    spans: IntsOut
    """For each cell, the start and stop of its values in `inner`. Both are 0 while closed."""
    inner: FloatsOut
    """The distinct values of the open cells; or all rows, if the column was sorted without weights.
    """
    inner_cumulative: FloatsOut
    """Like `cumulative`, for the distinct values in `inner`. It is empty if that holds all rows."""
    inner_size: IntsOut
    """A single item: how much of `inner` is in use."""
    heaviest: FloatsOut
    """A single item: a weight that no cell exceeds."""
    undecided: FlagsOut
    """Marks each cell that the walk had to open, but could not."""
    overshoot: FloatsOut
    """For such a cell with a cut in it, the share of its weight that probably lies past the cut."""


@kernel_inline
def step_up(value: float) -> float:
    return math.nextafter(value, math.inf)


@kernel_inline
def adjacent(below: float, above: float) -> bool:
    """Whether `above` is at most one float step above `below`."""
    # The first test only spares most values the second, which is slow.
    return not above > below + abs(below) * 1e-15 + 1e-300 and above <= step_up(below)


@kernel_inline
def first_past(ascending: Floats, start: int, stop: int, limit: float, or_at: bool) -> int:
    """The first position in `start:stop` whose value exceeds `limit`, or equals it if `or_at`.

    It is `stop` if there is none.
    """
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
    """Open a cell, and find the value at which the running total reaches `goal`.

    `before` is the total below the cell. The result is the total below that value, the total
    through it, the value, and the next value in the cell or else NaN. A cell that cannot be opened
    is marked, and counts as one value.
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
    """The total weight of the values under `limit`, in the group whose cells are `first:stop`."""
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
    """Sort a cell's chained rows into `inner`."""
    start = counted.inner_size[0]
    count = gather_cell(
        chains.values, chains.weights, chains.heads[cell:], cell_count(chains.grid), chains.lanes,
        chains.links, chains.rows, counted.inner[start:], counted.inner_cumulative[start:], before,
    )  # fmt: skip
    counted.spans[2 * cell], counted.spans[2 * cell + 1] = start, start + count
    counted.inner_size[0] = start + count


class Chains(NamedTuple):
    """The rows of each cell of a grid, as linked lists.

    A link is a row plus one, so 0 ends a chain.
    """

    values: Floats
    weights: Floats
    """The weight of each row, or empty if there are none."""
    grid: Grid
    lanes: int
    """The rows are split into this many stretches, or *lanes*, each with chains of its own.

    Threads fill them side by side. It is 0 if there are no chains.
    """
    heads: IntsOut
    """For each lane and cell: its row count in the upper 32 bits, and in the lower its last link.
    """
    links: IndicesOut
    """For each row, the link to the row before it in its chain."""
    rows: IndicesOut
    """Scratch space for the rows of any one cell, and one more item for each lane."""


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
    """Count rows into one lane's chains, and write each one's cell.

    They are the column's rows from `first_row` on.

    `first_row` numbers the first.
    """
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
    """Make a row the head of its cell's chain, and count it."""
    cell = cells[np.uint64(place)]
    # The link keeps the head's lower 32 bits. Setting those to all ones and adding the row plus two
    # then carries one into the count, and leaves the row plus one below it.
    links[np.uint64(place)] = head = heads[cell]
    heads[cell] = (head | 0xFFFFFFFF) + (first_row + place + 2)


@kernel_inline
def rows_in(head: int) -> int:
    """The row count in an item of `Chains.heads`."""
    return signed(np.uint64(head) >> np.uint64(32))


@kernel_inline
def follow_chains(
    heads: IntsOut, cells: int, lanes: int, links: IndicesOut, rows: IndicesOut
) -> int:
    """Write one cell's rows into `rows`, and return their number.

    `heads` must start at that cell.
    """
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

    It takes the arrays one by one, as copying whole named tuples into the call would double its
    cost.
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
    """Append the distinct values of rows `low:high` to the first `written`; return the count.

    Each row goes to the position given by the number of smaller rows, in the space at `spare`.
    Equal values meet there, so this sorts and counts with no branch to mispredict.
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
    """Replace the first `count` rows by their distinct values, and `weights` by running totals.

    The totals go on from `total`, and the result is the number of values. This is quicksort, down
    to parts that are small enough for `_rank_rows`.
    """
    low, high, depth, written = signed(0), count, 0, signed(0)
    while low < count:
        if high - low > SPARE_ROWS:
            pivot = values[low + ((low + 3 * high) * SCATTER & 0xFFFF) * (high - low) // 0x10000]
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
