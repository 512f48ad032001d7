"""The steps of a fit on a grid: from counted cells to the walk's input, and from bounds to rows.

`on_grid` puts them together. A *tally* is a table with four numbers for each cell. Weighted fits
need one, and so do streamed fits, which cannot keep chains.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from polars_lgbin._core.arrays import (
    NO_FLAGS,
    NO_FLOATS,
    NO_RANGE,
    Floats,
    FloatsOut,
    Indices,
    IndicesOut,
    large_empty,
)
from polars_lgbin._core.grid import (
    CENTRE_CELLS,
    MOST_PIECES,
    STRIDE,
    Grid,
    cell_count,
    cell_of,
    fill_cells,
    own_cells,
    stream_length,
)
from polars_lgbin._core.kernels import Kernel, kernel_function, kernel_inline, signed
from polars_lgbin._greedy.cells import (
    SPARE_ROWS,
    Chains,
    CountedCells,
    adjacent,
    first_past,
    follow_chains,
    rows_in,
)

LOW, HIGH, ROWS, WEIGHT = range(4)
"""The columns of a tally: a cell's extremes, its rows, and its weight if rows have weights."""


def scratch_cells(cumulative: Floats, rows: int, allocate: Callable[..., Floats]) -> CountedCells:
    """Allocate `CountedCells` in which this many rows can be opened. It has no extremes."""
    inner, inner_cumulative = allocate(
        2 * (1 + MOST_PIECES + rows + SPARE_ROWS), np.float64
    ).reshape(2, -1)
    return CountedCells(
        low=NO_FLOATS,
        high=NO_FLOATS,
        cumulative=cumulative,
        spans=large_empty(2 * len(cumulative), np.int64),
        inner=inner,
        inner_cumulative=inner_cumulative,
        inner_size=np.empty(1, np.int64),
        heaviest=np.empty(1),
        undecided=NO_FLAGS,
        overshoot=NO_FLOATS,
    )


@kernel_inline
def cells_for(rows: int, max_bin: int) -> int:
    """How many cells to ask for.

    More leave fewer rows to sort at each cut, but take longer to scan.
    """
    return max(4, min(rows // 2, int(3 * math.sqrt(rows * max_bin))))


@kernel_function
def count_cells(chains: Chains, weights: FloatsOut) -> float:
    """Write each cell's row count. Return how many rows the average row shares its cell with.

    Cells that are known to hold one value are left out of that figure, as they are never sorted.
    """
    cells, centre = cell_count(chains.grid), chains.grid.below
    for cell in range(cells):
        weights[cell] = 0.0
    squares = 0
    for lane in range(chains.lanes):
        heads = chains.heads[lane * cells :]
        for cell in range(cells):
            weights[cell] += rows_in(heads[cell])
    for cell in range(cells - 1):
        rows = int(weights[cell]) * (not centre <= cell < centre + CENTRE_CELLS)
        squares += rows * rows
    edges, width = own_cells(chains.grid)
    for cell in range(0, len(edges) * width, width):
        squares -= int(weights[cell]) ** 2 * (cell != centre)
    return squares / max(1, len(chains.values))


@kernel_function
def find_extremes(values: Floats, cells: Indices, low: FloatsOut, high: FloatsOut) -> None:
    """Write each cell's lowest and highest value.

    A tally has those too, but it writes for every row. Among heavy ties that takes up to twice as
    long.
    """
    for cell in range(len(low)):
        low[cell], high[cell] = math.inf, -math.inf
    for row in range(len(values)):
        value, own = values[row], cells[row]
        if value < low[own]:
            low[own] = value
        if value > high[own]:
            high[own] = value


@kernel_function
def read_tally(tables: Floats, counted: CountedCells) -> None:
    """Copy each cell's extremes and weight into `counted`, from tallies put end to end."""
    cells = len(counted.low)
    for cell in range(cells):
        lowest, highest, weight = math.inf, -math.inf, 0.0
        for at in range(4 * cell, len(tables), 4 * cells):
            lowest, highest = min(lowest, tables[at + LOW]), max(highest, tables[at + HIGH])
            weight += tables[at + WEIGHT]
        counted.low[cell], counted.high[cell], counted.cumulative[cell] = lowest, highest, weight


@kernel_function
def sorting_is_faster(counted: CountedCells, max_bin: int) -> bool:
    """Whether the cuts are likely to open over a quarter of the rows.

    It needs the cells' extremes.
    """
    total = opened = 0.0
    for cell in range(len(counted.low) - 1):
        total += counted.cumulative[cell]
    for cell in range(len(counted.low) - 1):
        if counted.low[cell] < counted.high[cell]:
            opened += counted.cumulative[cell] * min(
                1.0, counted.cumulative[cell] / total * max_bin
            )
    return opened > total / 4


@kernel_function
def add_up_cells(chains: Chains, counted: CountedCells) -> float:
    """Turn the cells' weights into running totals, and return the weight of the NaN cell.

    Cells that hold a single known value are marked as open, and all others as closed.
    """
    cells, centre, cumulative = cell_count(chains.grid) - 1, chains.grid.below, counted.cumulative
    for spare in range(centre + 1, centre + CENTRE_CELLS):
        cumulative[centre] += cumulative[spare]
        cumulative[spare] = 0.0
    total = heaviest = 0.0
    for cell in range(cells):
        total, heaviest = total + cumulative[cell], max(heaviest, cumulative[cell])
        cumulative[cell] = total
    for at in range(2 * cells):
        counted.spans[at] = 0
    counted.inner[0], counted.inner_cumulative[0] = chains.grid.centre, cumulative[centre]
    counted.spans[2 * centre + 1] = counted.inner_size[0] = 1
    edges, width = own_cells(chains.grid)
    for piece in range(1, len(edges)):
        cell, at = piece * width, counted.inner_size[0]
        if cell != centre and cumulative[cell] > cumulative[cell - 1]:
            counted.inner[at], counted.inner_cumulative[at] = edges[piece], cumulative[cell]
            counted.spans[2 * cell], counted.spans[2 * cell + 1] = at, at + 1
            counted.inner_size[0] = at + 1
    if len(counted.low):
        counted.low[centre] = counted.high[centre] = chains.grid.centre
    counted.heaviest[0] = heaviest
    return cumulative[cells]


@kernel_function
def has_adjacent_values(counted: CountedCells, count: int) -> bool:
    """Whether LightGBM would join two values that the walk has seen.

    The grid cannot follow that.
    """
    found, total, highest = False, 0.0, math.nan
    for cell in range(count):
        if counted.cumulative[cell] > total:
            found |= adjacent(highest, counted.low[cell])
            total, highest = counted.cumulative[cell], counted.high[cell]
    inner = counted.inner
    for i in range(1, counted.inner_size[0]):
        found |= inner[i - 1] < inner[i] and adjacent(inner[i - 1], inner[i])
    return found


@kernel_function
def number_cells(
    counted: CountedCells, chains: Chains, bounds: Floats, table: IndicesOut, cut_cells: IndicesOut
) -> int:
    """Fill `table` with the range of each cell's lowest value.

    The cells that a bound runs through are listed in `cut_cells`, and the result is their number.
    """
    done = count = 0
    for first in range(len(bounds) - 1):
        cell = cell_of(bounds[first], chains.grid)
        if cell < done:
            continue
        _fill(table[done:cell], first)
        lowest, highest = -math.inf, math.inf
        if counted.spans[2 * cell + 1]:
            lowest = counted.inner[counted.spans[2 * cell]]
            highest = counted.inner[counted.spans[2 * cell + 1] - 1]
        elif len(counted.low):
            lowest, highest = counted.low[cell], counted.high[cell]
        place = first
        while bounds[place] < lowest:
            place += 1
        table[cell], cut_cells[count], done = place, cell, cell + 1
        count += bounds[place] < highest
    _fill(table[done:], len(bounds) - 1)
    centre = chains.grid.below
    _fill(table[centre + 1 : centre + CENTRE_CELLS], table[centre])
    table[len(table) - 1] = NO_RANGE
    return count


@kernel_inline
def _fill(table: IndicesOut, place: int) -> None:
    for cell in range(len(table)):
        table[cell] = place


@kernel_inline
def look_up_cells(table: Indices, cells: IndicesOut) -> None:
    for row in range(len(cells)):
        cells[row] = table[cells[row]]


@kernel_function
def settle_cut_cells(
    chains: Chains, bounds: Floats, table: Indices, cut_cells: Indices, ranges: IndicesOut
) -> None:
    """Correct the ranges of the rows in the cells that a bound runs through."""
    for cell in cut_cells:
        first = table[cell]
        heads, cells = chains.heads[cell:], len(table)
        for i in range(follow_chains(heads, cells, chains.lanes, chains.links, chains.rows)):
            row = chains.rows[i]
            value = chains.values[row]
            place = np.uint64(first) + np.uint64(bounds[first] < value)
            if bounds[place] < value:
                place = np.uint64(first_past(bounds, signed(place), len(bounds), value, True))
            ranges[row] = place


def empty_table(cells: int) -> Floats:
    """A tally of no rows, of shape (cells, 4)."""
    table = np.zeros((cells, 4))
    table[:, LOW], table[:, HIGH] = np.inf, -np.inf
    return table


def merge_tables(table: Floats, other: Floats) -> Floats:
    with np.errstate(all="ignore"):  # The sums of the extremes are overwritten.
        merged = table + other
    np.minimum(table[:, LOW], other[:, LOW], out=merged[:, LOW])
    np.maximum(table[:, HIGH], other[:, HIGH], out=merged[:, HIGH])
    return merged


def tallied_weights(table: Floats) -> Floats:
    """Each cell's weight, or its rows if there are no weights."""
    return table[:, WEIGHT if table[:, WEIGHT].any() else ROWS]


def tally_cells(values: Floats, weights: Floats | None, cells: Indices, table: Floats) -> None:
    """Add rows whose cells are known to a tally."""
    _add_rows(values, NO_FLOATS if weights is None else weights, cells, table.ravel())


def tally_values(values: Floats, weights: Floats | None, grid: Grid, table: Floats) -> None:
    """Add rows to a tally of the cells of `grid`."""
    weights = NO_FLOATS if weights is None else weights
    _tally_on_grid(values, weights, grid, np.empty(STRIDE, np.uint32), table.ravel())


@kernel_inline
def clear_cells(table: FloatsOut, cells: int) -> None:
    for cell in range(cells):
        table[4 * cell + LOW], table[4 * cell + HIGH] = np.inf, -np.inf
        table[4 * cell + ROWS] = table[4 * cell + WEIGHT] = 0.0


@kernel_inline
def _add_row(values: Floats, weights: Floats, cells: Indices, table: FloatsOut, place: int) -> None:
    row = np.uint64(place)
    at, value = 4 * np.int64(cells[row]), values[row]
    if len(weights):
        if weights[row] == 0:
            return
        table[at + WEIGHT] += weights[row]
    lowest, highest = table[at + LOW], table[at + HIGH]
    table[at + LOW] = value if value < lowest else lowest
    table[at + HIGH] = value if value > highest else highest
    table[at + ROWS] += 1


@kernel_function
def add_rows(values: Floats, weights: Floats, cells: Indices, table: FloatsOut) -> None:
    length = stream_length(cells[: len(values)])
    for i in range(length):
        for stream in range(4):
            _add_row(values, weights, cells, table, stream * length + i)
    for i in range(4 * length, len(values)):
        _add_row(values, weights, cells, table, i)


_add_rows = Kernel(add_rows)


@Kernel
def _tally_on_grid(
    values: Floats, weights: Floats, grid: Grid, cells: IndicesOut, table: FloatsOut
) -> None:
    for start in range(0, len(values), STRIDE):
        part = values[start : start + STRIDE]
        fill_cells(part, grid, cells)
        add_rows(part, weights[start:], cells, table)
    home = 4 * grid.below
    for at in range(home + 4, home + 4 * CENTRE_CELLS, 4):
        if table[at + ROWS]:
            table[home + LOW] = table[home + HIGH] = grid.centre
            table[home + ROWS] += table[at + ROWS]
            table[home + WEIGHT] += table[at + WEIGHT]
            clear_cells(table[at:], 1)
