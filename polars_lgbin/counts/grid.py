"""Find, without a search, roughly where values lie.

A grid maps values to cells in ascending order. Cells are evenly spaced near its centre and widen
with the distance from it, as floats do, so one formula fits bells, long tails, narrow ranges and
far outliers. The centre has a cell of its own, and the last cell holds NaN.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from polars_lgbin.runtime.arrays import Flags, Floats, Indices, IndicesOut
from polars_lgbin.runtime.jit import Kernel, helper, routine, signed

CENTRE_CELLS = 8
"""Adding to one cell twice in a row makes the processor wait, so a tally spreads the centre."""

STRIDE = 16384
"""Kernels work through this many values at a time, in several simple loops. The compiler can then
vectorise some loops, and the processor overlap the steps of the others."""

_MOST_POINTS = 512
_SCALES = (0.5, 64.0, 1 / 16, 1 / 512, 1 / 32768, 1e-9)


class Grid(NamedTuple):
    centre: float
    zoom: float
    """Cells are evenly spaced up to about `1 / zoom` from the centre."""
    shift: int
    below: int
    above: int

    @classmethod
    def over(cls, points: Floats, cells: int, margin: float = 1.0) -> Grid:
        """As `choose_grid`."""
        return _choose(points, cells, margin)

    @property
    def cells(self) -> int:
        return cell_count(self)

    def cells_of(self, values: Floats) -> Indices:
        cells = np.empty(len(values), np.uint32)
        _fill_cells(values, self, cells)
        return cells

    def select(self, values: Floats, wanted: Flags) -> Indices:
        """The positions of the values that lie in the `wanted` cells."""
        positions = np.empty(len(values) + 1, np.uint32)
        return positions[: _select(values, self, wanted, np.empty(STRIDE, np.uint32), positions)]


@helper
def cell_count(grid: Grid) -> int:
    return grid.below + CENTRE_CELLS + grid.above + 1


@helper
def most_cells(wanted: int) -> int:
    """The most cells that a grid has, if it was asked for this many."""
    return wanted + CENTRE_CELLS + 5


@helper
def _distance(zoomed: Any) -> Any:
    """How many Float32 values lie between 1 and `1 + |zoomed|`."""
    one = np.float32(1)
    return np.int32(np.float32(abs(zoomed) + one).view(np.int32) - one.view(np.int32))


@helper
def cell_of(value: float, grid: Grid) -> Any:
    """It keeps to 32 bits where it can, so that a vector instruction takes twice the values."""
    offset, below, above = value - grid.centre, np.int32(grid.below), np.int32(grid.above)
    zoomed = np.float32(offset * grid.zoom)
    steps = np.int32(_shifted(_distance(zoomed), grid.shift) + 1)
    left = np.int32(below - min(steps, below))
    right = np.int32(below + CENTRE_CELLS - 1 + min(steps, above))
    cell = left if zoomed.view(np.int32) < 0 else right
    cell = cell if zoomed == zoomed else np.int32(below + CENTRE_CELLS + above)
    return below if offset == 0 else cell


@helper
def _shifted(number: Any, shift: int) -> Any:
    return np.int32(np.uint32(number) >> np.uint32(shift & 31))


@routine
def fill_cells(values: Floats, grid: Grid, cells: IndicesOut) -> None:
    """Values at the centre take its cells in turn."""
    for i in range(len(values)):
        cell, turn = cell_of(values[i], grid), np.int32(np.int32(i) & (CENTRE_CELLS - 1))
        cells[i] = np.int32(cell + turn) if cell == np.int32(grid.below) else cell


@helper
def stream_length(cells: Indices) -> int:
    """Sorted rows add to one cell again and again, so they go as 4 streams of this length."""
    repeats = 0
    for i in range(min(64, len(cells) - 1)):
        repeats += cells[i] == cells[i + 1]
    return len(cells) // 4 if repeats > 32 else 0


@Kernel
def _fill_cells(values: Floats, grid: Grid, cells: IndicesOut) -> None:
    for i in range(len(values)):
        cells[i] = cell_of(values[i], grid)


@routine
def choose_grid(points: Floats, cells: int, margin: float) -> Grid:
    """About `cells` cells that part the ascending `points`, and reach `margin` times as far.

    It tries a few centres and scales, until one spreads the points about evenly.
    """
    start, stop = 0, len(points)
    while start < stop and not points[start] > -1e306:
        start += 1
    while start < stop and not points[stop - 1] < 1e306:
        stop -= 1
    best, least = Grid(0.0, 1.0, 0, 1, 1), np.inf
    if start == stop:
        return best
    points = points[start:stop]
    count = len(points)
    longest, end, run = 0, 0, 0
    for i in range(count):
        run = run + 1 if i and points[i] == points[i - 1] else 1
        if run > longest:
            longest, end = run, i + 1
    # A value that repeats a lot is best given the centre's own cell. The others decide the rest.
    repeated = longest if 1 + count // 32 < longest < count else 0
    others = count - repeated
    lower = _skipping(points, others // 4, end - repeated, repeated)
    median = _skipping(points, others // 2, end - repeated, repeated)
    upper = _skipping(points, 3 * others // 4, end - repeated, repeated)

    step = 1 + count // _MOST_POINTS
    for trial in range(0 if repeated else len(_SCALES), 4 * len(_SCALES)):
        centre = (points[end - 1], median, points[0], 0.0)[trial // len(_SCALES)]
        lowest, highest = min(points[0] - centre, 0.0), max(points[count - 1] - centre, 0.0)
        near = max(abs(lower - centre), abs(upper - centre)) or max(-lowest, highest) / 4
        zoom = 1 / min(max(near * _SCALES[trial % len(_SCALES)], 1e-300), 1e306)
        down = signed(_distance(np.float32(margin * lowest * zoom)))
        up = signed(_distance(np.float32(margin * highest * zoom)))
        exponent = signed(np.float64((down + up) / cells).view(np.int64) >> 52)
        shift = min(max(0, exponent - 1022), 31)
        grid = Grid(centre, zoom, shift, (down >> shift) + 2, (up >> shift) + 2)
        crowding, pairs, previous = 0.0, 0, cell_of(points[0], grid)
        for i in range(step, count, step):
            cell = cell_of(points[i], grid)
            differs = points[i] != points[i - step]
            crowding += differs / (cell - previous + 0.1)
            pairs, previous = pairs + differs, cell
        if repeated and centre != points[end - 1]:
            crowding *= 4
        if crowding < least:
            best, least = grid, crowding
        if crowding <= 4 * pairs * pairs / cells:
            break
    return best


@helper
def _skipping(points: Floats, at: int, start: int, skipped: int) -> float:
    """The point at place `at`, once `skipped` of them are taken out from `start`."""
    return points[at + skipped if at >= start else at]


_choose = Kernel(choose_grid)


@Kernel
def _select(
    values: Floats, grid: Grid, wanted: Flags, cells: IndicesOut, positions: IndicesOut
) -> int:
    taken = np.uint64(0)
    for start in range(0, len(values), STRIDE):
        part = values[start : start + STRIDE]
        for i in range(len(part)):
            cells[i] = cell_of(part[i], grid)
        for i in range(len(part)):
            positions[taken] = start + i
            taken += np.uint64(wanted[cells[i]])
    return int(taken)
