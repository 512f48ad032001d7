"""Find each value among known ones: ascending edges, hashes, or the values counted so far."""

from typing import Any

import numpy as np
from cython import cast, cclass, cfunc, exceptval, final, nogil
from cython.cimports.libc.math import INFINITY
from cython.cimports.polars_lgbin._kernels.common import (
    SHORT_STRIDE,
    STRIDE,
    Bool,
    Flags,
    Floats,
    Indices,
    IndicesOut,
    Int,
    Ints,
    UInt32,
    Void,
)
from cython.cimports.polars_lgbin._kernels.grid import Grid, lay_formula


@final
@cclass
class EdgeSearch:
    """Finds the first of some ascending edges that each value does not exceed.

    A grid over the edges gives each value the first edge to try, which leaves a step or two of
    binary search.
    """

    given: object
    edges: Floats
    """The given ones, and then enough infinities that a search never leaves the array."""
    grid: Grid
    first: IndicesOut
    """For each cell, the first edge in or after it."""
    depth: Int
    """How many steps of binary search the fullest cell needs."""

    def __init__(self, edges: Any) -> None:
        self.given, self.grid = edges, Grid(pieces=0)
        lay_formula(self.grid, edges, min(16 * len(edges), max(1 << 16, 2 * len(edges))), 1.0)
        self.first = np.empty(self.grid.size, np.uint32)
        cells: Indices = self.grid.cells_of(edges)
        edge: Int = 0
        for cell in range(self.grid.size):
            self.first[cell] = edge
            while edge < len(cells) and cells[edge] == cell:
                edge += 1
            while (edge - self.first[cell]) >> self.depth:
                self.depth += 1
        self.edges = np.concatenate([edges, np.full(1 << self.depth, INFINITY)])

    def __reduce__(self) -> tuple[Any, ...]:
        return EdgeSearch, (self.given,)

    def find(self, values: Floats, for_nan: UInt32, found: IndicesOut) -> Int:
        """Write each value's edge to `found`, or `for_nan` for NaN. Return how many were NaN."""
        nans: Int = 0
        cells: IndicesOut = np.empty(SHORT_STRIDE, np.uint32)
        with nogil:
            for stride in range((len(values) + SHORT_STRIDE - 1) // SHORT_STRIDE):
                start = stride * SHORT_STRIDE
                part: Floats = values[start : start + SHORT_STRIDE]
                out: IndicesOut = found[start:]
                if self._share_an_edge(part, out):
                    continue
                # This short loop goes first, as it fetches the values from memory fastest.
                missing = _count_nans(part)
                self.grid.find_cells(part, cells)
                self._search(part, cells, out)
                for row in range(len(part) if missing else 0):
                    edge = out[row]
                    out[row] = edge if part[row] == part[row] else for_nan
                nans += missing
        return nans

    @cfunc
    @nogil
    @exceptval(-1)
    def _share_an_edge(self, values: Floats, found: IndicesOut) -> Bool:
        """Settle values that all lie between the same two edges, as stretches of sorted data do."""
        edge = self.first[self.grid.cell_of(values[0])]
        floor, ceiling = self.edges[edge - 1] if edge else -INFINITY, self.edges[edge]
        if not floor < values[len(values) - 1] <= ceiling:
            return False
        inside: Int = 0
        for row in range(len(values)):
            inside += (values[row] > floor) & (values[row] <= ceiling)
            found[row] = edge
        return inside == len(values)

    @cfunc
    @nogil
    @exceptval(-1)
    def _search(self, values: Floats, cells: IndicesOut, found: IndicesOut) -> Void:
        if self.depth <= 1:  # That is usual, and takes a single loop.
            for row in range(len(values)):
                edge = self.first[cells[row]]
                found[row] = edge + (self.edges[edge] < values[row])
        else:
            for row in range(len(values)):
                found[row] = self.first[cells[row]]
            # All rows take each step together, so that their look-ups overlap.
            for level in range(self.depth - 1, -1, -1):
                step: UInt32 = 1 << level
                for row in range(len(values)):
                    found[row] += step * (self.edges[found[row] + step - 1] < values[row])


@cfunc
@nogil
def _count_nans(values: Floats) -> Int:
    nans: Int = 0
    for row in range(len(values)):
        nans += values[row] != values[row]
    return nans


def search_groups(values: Floats, group_ids: Indices, edges: Floats, offsets: Ints) -> Any:
    """Each value's position among its own group's edges, which must end in inf. NaN gets 0."""
    result = np.empty(len(values), np.uint32)
    found: IndicesOut = result
    lasts: IndicesOut = np.empty(SHORT_STRIDE, np.uint32)
    with nogil:
        for stride in range(len(values) // SHORT_STRIDE + 1):
            start = stride * SHORT_STRIDE
            stop: Int = min(start + SHORT_STRIDE, len(values))
            widest: UInt32 = 0
            for row in range(start, stop):
                found[row] = offsets[group_ids[row]]
                lasts[row - start] = offsets[group_ids[row] + 1] - 1
                widest |= lasts[row - start] - found[row]
            step: UInt32 = 1
            while step <= widest >> 1:
                step <<= 1
            # All rows take each step of the search together, so their waits for memory overlap.
            while step:
                for row in range(start, stop):
                    probe: UInt32 = min(cast(UInt32, found[row] + step - 1), lasts[row - start])
                    found[row] += step * (edges[probe] < values[row])
                step >>= 1
            for row in range(start, stop):
                found[row] -= offsets[group_ids[row]]
    return result


def rows_in_cells(values: Floats, grid: Grid, wanted: Flags) -> Any:
    """The positions of the values that lie in the `wanted` cells."""
    result = np.empty(len(values) + 1, np.uint32)
    positions: IndicesOut = result
    cells: IndicesOut = np.empty(STRIDE, np.uint32)
    taken: Int = 0
    with nogil:
        for stride in range(len(values) // STRIDE + 1):
            start = stride * STRIDE
            part: Floats = values[start : start + STRIDE]
            grid.find_cells(part, cells)
            for row in range(len(part)):
                positions[taken] = start + row
                taken += wanted[cells[row]]  # An unwanted row is overwritten by the next.
    return result[:taken]


@final
@cclass
class HashTable:
    """Finds the position of each hash among known ones, which must all differ."""

    known: Ints
    places: IndicesOut
    """The position of the hash that lies in each place. The number of hashes marks an empty one."""

    def __init__(self, known: Any) -> None:
        self.known = known
        self.places = np.full(1 << max(12, (3 * known.size).bit_length()), len(known), np.uint32)
        with nogil:
            for position in range(len(self.known)):
                self.places[self._place_of(self.known[position])] = position

    def find(self, hashes: Ints) -> Any:
        """Each hash's position, or the number of known ones."""
        result = np.empty(len(hashes), np.uint32)
        found: IndicesOut = result
        with nogil:
            for row in range(len(hashes)):
                found[row] = self.places[self._place_of(hashes[row])]
        return result

    @cfunc
    @nogil
    @exceptval(-1)
    def _place_of(self, wanted: Int) -> Int:
        """The place that holds this hash, or else the empty one where it belongs."""
        mask = len(self.places) - 1
        place = (wanted >> 20) & mask
        while self.places[place] != len(self.known) and self.known[self.places[place]] != wanted:
            place = (place + 1) & mask
        return place
