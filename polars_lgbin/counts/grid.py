"""Find, without a search, roughly where values lie; and from there, exactly.

A grid maps values to cells in ascending order. Cells are evenly spaced near its centre and widen
with the distance from it, as floats do, so one formula fits bells, long tails, narrow ranges and
far outliers. The centre has a cell of its own.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from polars_lgbin.runtime.arrays import Flags, Floats, FloatsOut, Indices, IndicesOut, Ints
from polars_lgbin.runtime.jit import Kernel, helper

# Kernels work through this many values at a time, in several simple loops: the compiler can then
# vectorise some loops, and the processor overlap the steps of the others.
_STRIDE = 16384
_SHORT_STRIDE = 1024  # Where a stride can be skipped whole, or takes many loops.
# Adding to one cell twice in a row makes the processor wait. So a tally reads several far-apart
# streams in turn, for sorted data, and spreads the centre over spare cells, for zero-heavy data.
_STREAMS = 4
_CENTRE_CELLS = 8
_NO_WEIGHTS = np.empty(0)


class Grid(NamedTuple):
    centre: float
    scale: float
    """Cells are evenly spaced up to about this far from the centre."""
    shift: int
    below: int
    above: int

    @classmethod
    def over(cls, points: Floats, cells: int) -> Grid:
        """About `cells` cells that part the ascending `points` as well as possible."""
        return cls(*_choose(points, cells))

    @property
    def cells(self) -> int:
        """The last one holds NaN."""
        return self.below + _CENTRE_CELLS + self.above + 1

    def cells_of(self, values: Floats) -> Indices:
        cells = np.empty(len(values), np.uint32)
        _fill_cells(values, *self, cells)
        return cells

    def tally(self, values: Floats, weights: Floats | None, table: Floats) -> None:
        """Add rows to `table`, from `empty_table(self.cells)`."""
        _tally_on_grid(values, _NO_WEIGHTS if weights is None else weights, *self, table.ravel())

    def select(self, values: Floats, wanted: Flags) -> Indices:
        """The positions of the values that lie in the `wanted` cells."""
        positions = np.empty(len(values) + 1, np.uint32)
        return positions[: _select(values, *self, wanted, positions)]


class Finder:
    """Finds the first of some ascending edges that a value does not exceed."""

    def __init__(self, edges: Floats) -> None:
        self._grid = Grid.over(edges, min(16 * len(edges), max(1 << 16, 2 * len(edges))))
        self._first = np.empty(self._grid.cells, np.uint32)
        self._depth = _index_edges(self._grid.cells_of(edges), self._first).bit_length()
        self._edges = np.concatenate([edges, np.full(1 << self._depth, np.inf)])

    def find(self, values: Floats, for_nan: int, found: Indices) -> int:
        """Fill `found`, and return how many values were NaN."""
        return _find(values, *self._grid, self._first, self._edges, self._depth, for_nan, found)


def empty_table(cells: int) -> Floats:
    """Lowest value, highest value, rows and weight of each cell. Unweighted rows add no weight."""
    table = np.zeros((cells, 4))
    table[:, 0], table[:, 1] = np.inf, -np.inf
    return table


def tally_cells(values: Floats, weights: Floats | None, cells: Indices, table: Floats) -> None:
    _tally_cells(values, _NO_WEIGHTS if weights is None else weights, cells, table.ravel())


def find_in_groups(values: Floats, group_ids: Indices, edges: Floats, offsets: Ints) -> Indices:
    """For each value, the first of its group's edges that it does not exceed.

    Each group's edges end in inf. NaN gets the first.
    """
    found = np.empty(len(values), np.uint32)
    _find_in_groups(values, group_ids, edges, offsets, found)
    return found


@helper
def _distance(offset: float, scale: float) -> Any:
    """How many floats lie between `scale` and `scale + |offset|`."""
    return np.float64(abs(offset) + scale).view(np.int64) - np.float64(scale).view(np.int64)


@helper
def _cell(value: float, centre: float, scale: float, shift: int, below: int, above: int) -> int:
    offset = value - centre
    steps = (_distance(offset, scale) >> shift) + 1
    cell = below + _CENTRE_CELLS - 1 + (min(steps, above) if offset > 0 else above + 1)
    cell = below - min(steps, below) if offset < 0 else cell
    return below if offset == 0 else cell


@Kernel
def _choose(points: Floats, cells: int) -> tuple[float, float, int, int, int]:
    """Try a few centres and scales; keep the pair that leaves the fewest points sharing a cell."""
    start, stop = 0, len(points)
    while start < stop and not points[start] > -1e307:
        start += 1
    while start < stop and not points[stop - 1] < 1e307:
        stop -= 1
    best, least = (0.0, 1.0, 0, 1, 1), np.inf
    if start == stop:
        return best
    points = points[start:stop]
    count = len(points)
    mode, longest, run = points[count // 2], count // 64, 0
    for i in range(1, count):
        run = run + 1 if points[i] == points[i - 1] else 0
        if run > longest:
            mode, longest = points[i], run

    trial = np.empty(count, np.int64)
    for centre in (mode, points[0], 0.0):
        # A value that repeats a lot needs the centre's own cell.
        if centre != mode and longest > count // 64:
            break
        near = max(abs(points[count // 4] - centre), abs(points[3 * count // 4] - centre))
        span = max(centre - points[0], points[count - 1] - centre)
        for wanted in (span, near / 2, near / 16, near / 512, near / 32768, near / 1e9):
            scale = max(wanted, 1e-300)
            down = _distance(min(points[0] - centre, 0.0), scale)
            up = _distance(max(points[count - 1] - centre, 0.0), scale)
            shift = 0
            while down >> shift > cells - (up >> shift):
                shift += 1
            below, above = (down >> shift) + 2, (up >> shift) + 2
            for i in range(count):
                trial[i] = _cell(points[i], centre, scale, shift, below, above)
            crowding = 0
            for reach in (1, 2, 4, 8, 16, 32):
                for i in range(count - reach):
                    crowding += reach * reach * (trial[i] == trial[i + reach])
            if crowding < least:
                best, least = (centre, scale, shift, below, above), crowding
            if crowding == 0:
                return best
    return best


@helper
def _cells(
    values: Floats, centre: float, scale: float, shift: int, below: int, above: int, out: IndicesOut
) -> None:
    for i in range(len(values)):
        out[i] = _cell(values[i], centre, scale, shift, below, above)


@Kernel
def _fill_cells(
    values: Floats, centre: float, scale: float, shift: int, below: int, above: int, out: IndicesOut
) -> None:
    _cells(values, centre, scale, shift, below, above, out)


@helper
def _tally(values: Floats, weights: Floats, cells: Indices, streams: int, table: FloatsOut) -> None:
    rows = table.reshape(-1, 4)
    length = len(values) // streams
    for i in range(length):
        for stream in range(streams):
            row = np.uint64(stream * length + i)
            cell = cells[row]
            if len(weights):
                if weights[row] == 0:
                    continue
                rows[cell, 3] += weights[row]
            value, lowest, highest = values[row], rows[cell, 0], rows[cell, 1]
            rows[cell, 0] = value if value < lowest else lowest
            rows[cell, 1] = value if value > highest else highest
            rows[cell, 2] += 1


@Kernel
def _tally_cells(values: Floats, weights: Floats, cells: Indices, table: FloatsOut) -> None:
    _tally(values, weights, cells, 1, table)


@Kernel
def _tally_on_grid(
    values: Floats,
    weights: Floats,
    centre: float,
    scale: float,
    shift: int,
    below: int,
    above: int,
    table: FloatsOut,
) -> None:
    for start in range(0, len(values), _STRIDE):
        part = values[start : start + _STRIDE]
        cells = np.empty(len(part), np.uint32)
        for i in range(len(part)):
            spare = i & (_CENTRE_CELLS - 1) if part[i] == centre else 0
            cells[i] = _cell(part[i], centre, scale, shift, below, above) + spare
        repeats = 0
        for i in range(min(64, len(part) - 1)):
            repeats += cells[i] == cells[i + 1]
        done = len(part) // _STREAMS * _STREAMS if repeats > 16 else 0
        _tally(part[:done], weights[start:], cells, _STREAMS, table)
        _tally(part[done:], weights[start + done :], cells[done:], 1, table)
    home = 4 * below
    for at in range(home + 4, home + 4 * _CENTRE_CELLS, 4):
        if table[at + 2]:
            table[home] = table[home + 1] = centre
            table[home + 2] += table[at + 2]
            table[home + 3] += table[at + 3]
            table[at], table[at + 1], table[at + 2], table[at + 3] = np.inf, -np.inf, 0, 0


@Kernel
def _select(
    values: Floats,
    centre: float,
    scale: float,
    shift: int,
    below: int,
    above: int,
    wanted: Flags,
    positions: IndicesOut,
) -> int:
    cells = np.empty(_STRIDE, np.uint32)
    taken = np.uint64(0)
    for start in range(0, len(values), _STRIDE):
        part = values[start : start + _STRIDE]
        _cells(part, centre, scale, shift, below, above, cells)
        for i in range(len(part)):
            positions[taken] = start + i
            taken += np.uint64(wanted[cells[i]])
    return int(taken)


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


@helper
def _all_between(values: Floats, floor: float, ceiling: float) -> bool:
    inside = 0
    for i in range(len(values)):
        inside += (values[i] > floor) & (values[i] <= ceiling)
    return inside == len(values)


@Kernel
def _find(
    values: Floats,
    centre: float,
    scale: float,
    shift: int,
    below: int,
    above: int,
    first: Indices,
    edges: Floats,
    depth: int,
    for_nan: int,
    found: IndicesOut,
) -> int:
    """Look up each value's first candidate, then finish with `depth` steps of binary search."""
    cells = np.empty(_SHORT_STRIDE, np.uint32)
    nans = 0
    for start in range(0, len(values), _SHORT_STRIDE):
        part, out = values[start : start + _SHORT_STRIDE], found[start : start + _SHORT_STRIDE]
        # In sorted data, whole stretches fall between the same two edges.
        edge = first[_cell(part[0], centre, scale, shift, below, above)]
        floor, ceiling = edges[edge - 1] if edge else -np.inf, edges[edge]
        if floor < part[-1] <= ceiling and _all_between(part, floor, ceiling):
            out[:] = edge
            continue
        _cells(part, centre, scale, shift, below, above, cells)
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
def _find_in_groups(
    values: Floats, group_ids: Indices, edges: Floats, offsets: Ints, found: IndicesOut
) -> None:
    last = np.empty(_SHORT_STRIDE, np.uint32)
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
