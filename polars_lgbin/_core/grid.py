"""A grid finds roughly where a value lies, by arithmetic and with no search.

It maps values to *cells* in ascending order. A fit counts the rows in each cell, and sorts only the
few cells that a cut falls in. How the cells are laid out changes the speed, and never a result.

One value, the *centre*, has a cell of its own, and the last cell holds NaN. The others are laid out
in one of two ways:

- By a *formula*: evenly near the centre, and wider with the distance from it, as floats are spaced.
  That suits bells, long tails and far outliers, and costs 0.3 ns a row.
- In *pieces* between a sample's quantiles, with even cells in each. That suits any shape, but costs
  2.8 ns a row. So it is used only if the sample crowds into a few of the formula's cells.
"""

from __future__ import annotations

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from polars_lgbin._core.arrays import NO_FLOATS, Flags, Floats, FloatsOut, Indices, IndicesOut, Ints
from polars_lgbin._core.kernels import Kernel, kernel_function, kernel_inline, signed

CENTRE_CELLS = 8
"""The centre is often the commonest value, such as zero, and its rows take turns among 8 cells.

A processor stalls if it adds to the same count twice in a row.
"""

STRIDE = 16384
"""Kernels take this many values at a time through several simple loops, in place of one long one.

The compiler can then vectorise some of the loops, and the processor can overlap the steps of
others.
"""

SAMPLE_ROWS = 2048
MOST_PIECES = 256

_FEWEST_PIECES = 16
_FEWEST_CELLS_A_PIECE = 2 * CENTRE_CELLS
FEWEST_CELLS_FOR_PIECES = _FEWEST_PIECES * _FEWEST_CELLS_A_PIECE
_FEWEST_TIES = 3
_SHORT_STRIDE = 1024
_MANY_RARE_VALUES = 64
# If the cuts would open more than this share of the rows, pieces are faster than the formula.
_CROWDED, _CROWDED_IF_SCATTERED = 0.12, 0.03
_MOST_SAMPLED_FOR_A_TRIAL = 512
_SCALES = (0.5, 64.0, 1 / 16, 1 / 512, 1 / 32768, 1e-9)
"""The widths to try for a formula's evenly spaced part, relative to the sample's spread."""


class _Formula(NamedTuple):
    """A `Grid` without its array, for use inside a kernel."""

    centre: float
    zoom: float
    shift: int
    below: int
    above: int


class Grid(NamedTuple):
    centre: float
    zoom: float
    """Cells are evenly spaced up to about `1 / zoom` from the centre."""
    shift: int
    """A cell of the formula spans `2**shift` steps of a Float32."""
    below: int
    """How many cells lie before the centre's. That is also the number of its first cell."""
    above: int
    """How many cells lie after the centre's, not counting that of NaN."""
    pieces: FloatsOut
    """Empty for the formula.

    Otherwise each piece's lowest value, and then each one's cells per unit.
    """

    @classmethod
    def by_formula(cls, sample: Floats, cells: int, margin: float = 1.0) -> Grid:
        """A formula that suits the ascending `sample`. See `choose_formula`."""
        return cls(*_choose_formula(sample, cells, margin), NO_FLOATS)

    @classmethod
    def over(
        cls,
        sample: Floats,
        cells: int,
        max_bin: int,
        margin: float = 1.0,
        *,
        is_scattered: bool = False,
    ) -> Grid:
        """A grid of about this many cells for values like the ascending `sample`.

        It has pieces if `max_bin` cuts would otherwise fall in full cells. See `is_crowded`.
        """
        grid = cls.by_formula(sample, cells, margin)
        if not _is_crowded(sample, grid, cells, max_bin, is_scattered):
            return grid
        values, counts = np.unique(sample[np.isfinite(sample)], return_counts=True)
        pieces = np.empty(2 * piece_count(len(sample), cells))
        return cls(*_lay_pieces(values, counts.cumsum(dtype=float), cells, pieces), pieces)

    @property
    def cells(self) -> int:
        return cell_count(self)

    def cells_of(self, values: Floats) -> Indices:
        cells = np.empty(len(values), np.uint32)
        _find_cells(values, self, cells)
        return cells

    def select(self, values: Floats, wanted: Flags) -> Indices:
        """The positions of the values that lie in the `wanted` cells."""
        positions = np.empty(len(values) + 1, np.uint32)
        return positions[: _select(values, self, wanted, np.empty(STRIDE, np.uint32), positions)]


NO_GRID = Grid(0.0, 1.0, 0, 1, 1, NO_FLOATS)


def sample_places(length: int, size: int = SAMPLE_ROWS) -> Ints:
    """The positions of a sample: scattered, ascending, and the same in every call."""
    return (_fractions(size) * length).astype(np.int64)


@cache
def _fractions(size: int) -> Floats:
    return np.sort(np.random.default_rng(0).random(size))


@kernel_inline
def cell_count(grid: Grid) -> int:
    return grid.below + CENTRE_CELLS + grid.above + 1


@kernel_inline
def own_cells(grid: Grid) -> tuple[Floats, int]:
    """Return each piece's lowest value, and the cells in a piece.

    That value has the first to itself.
    """
    count = len(grid.pieces) // 2
    return grid.pieces[:count], (cell_count(grid) - 1) // max(count, 1)


@kernel_inline
def most_cells(wanted: int) -> int:
    """The most cells that a grid can have, if it was asked for this many."""
    return wanted + CENTRE_CELLS + 5


@kernel_inline
def _distance(zoomed: Any) -> Any:
    """How many Float32 values lie between 1 and `1 + |zoomed|`. It grows like a logarithm."""
    one = np.float32(1)
    return np.int32(np.float32(abs(zoomed) + one).view(np.int32) - one.view(np.int32))


@kernel_function
def cell_of(value: float, grid: Grid) -> int:
    """The cell of one value. `find_cells` is faster for many."""
    if not len(grid.pieces):
        return signed(_by_formula(value, grid))
    edges, width = own_cells(grid)
    piece, step = 0, len(edges) // 2
    while step:
        piece, step = piece + step * (edges[piece + step] <= value), step // 2
    return signed(_in_piece(value, np.uint32(piece), edges, grid.pieces[len(edges) :], width))


@kernel_function
def find_cells(values: Floats, grid: Grid, cells: IndicesOut) -> None:
    """Write the cell of each value."""
    if not len(grid.pieces):
        for i in range(len(values)):
            cells[i] = _by_formula(values[i], grid)
        return
    edges, width = own_cells(grid)
    zooms = grid.pieces[len(edges) :]
    for start in range(0, len(values), _SHORT_STRIDE):
        part, found = values[start : start + _SHORT_STRIDE], cells[start : start + _SHORT_STRIDE]
        # Comparing with a few edges outright takes no look-up, so it beats a search's first steps.
        step = len(edges) // _FEWEST_PIECES
        for i in range(len(part)):
            passed = np.int32(0)
            for edge in range(1, _FEWEST_PIECES):
                passed = np.int32(passed + np.int32(edges[np.uint64(edge * step)] <= part[i]))
            found[i] = passed * np.int32(step)
        while step > 1:
            step //= 2
            probes = edges[step:]
            for i in range(len(part)):
                found[i] += np.uint32(step) * np.uint32(probes[found[i]] <= part[i])
        for i in range(len(part)):
            found[i] = _in_piece(part[i], found[i], edges, zooms, width)


@kernel_inline
def _in_piece(value: float, piece: Any, edges: Floats, zooms: Floats, width: int) -> Any:
    """The cell of a value whose piece is known.

    The piece's lowest value has the first cell to itself, as it may be a heavy tie or the centre.
    """
    offset, last = value - edges[piece], width - CENTRE_CELLS - 1.0
    zoomed = offset * zooms[piece]
    within = np.int32(zoomed if zoomed < last else last)  # An overflow can make it NaN.
    cell = np.int32(
        np.int32(piece) * np.int32(width) + (within + CENTRE_CELLS if offset > 0 else 0)
    )
    return cell if value == value else np.int32(len(zooms) * width)


@kernel_inline
def _by_formula(value: float, grid: Grid | _Formula) -> Any:
    """The cell of a value.

    The casts keep to 32 bits, so that a vector instruction takes twice as many.
    """
    offset, below, above = value - grid.centre, np.int32(grid.below), np.int32(grid.above)
    zoomed = np.float32(offset * grid.zoom)
    steps = np.int32(_shifted(_distance(zoomed), grid.shift) + 1)
    left = np.int32(below - min(steps, below))
    right = np.int32(below + CENTRE_CELLS - 1 + min(steps, above))
    cell = left if zoomed.view(np.int32) < 0 else right
    cell = cell if zoomed == zoomed else np.int32(below + CENTRE_CELLS + above)
    return below if offset == 0 else cell


@kernel_inline
def _shifted(number: Any, shift: int) -> Any:
    return np.int32(np.uint32(number) >> np.uint32(shift & 31))


@kernel_function
def fill_cells(values: Floats, grid: Grid, cells: IndicesOut) -> None:
    """Like `find_cells`, but rows at the centre take its `CENTRE_CELLS` in turn."""
    if not len(grid.pieces):
        for i in range(len(values)):
            cells[i] = _in_turn(_by_formula(values[i], grid), i, grid)
        return
    find_cells(values, grid, cells)
    for i in range(len(values)):
        cells[i] = _in_turn(np.int32(cells[i]), i, grid)


@kernel_inline
def _in_turn(cell: Any, row: int, grid: Grid) -> Any:
    turn = np.int32(np.int32(row) & (CENTRE_CELLS - 1))
    return np.int32(cell + turn) if cell == np.int32(grid.below) else cell


@kernel_inline
def stream_length(cells: Indices) -> int:
    """If the rows look sorted, return a quarter of their number, and otherwise 0.

    Sorted rows would add to one cell again and again, so callers take the four quarters in turn.
    """
    repeats = 0
    for i in range(min(64, len(cells) - 1)):
        repeats += cells[i] == cells[i + 1]
    return len(cells) // 4 if repeats > 32 else 0


@kernel_function
def choose_formula(sample: Floats, cells: int, margin: float) -> tuple[float, float, int, int, int]:
    """Find a formula of about `cells` cells that spreads the ascending `sample` evenly.

    It tries a few centres and scales, and keeps the one under which neighbours crowd least. The
    grid reaches `margin` times as far as the sample. The result is the fields of a `Grid` but for
    `pieces`, as a kernel cannot return an array.
    """
    start, stop = 0, len(sample)
    while start < stop and not sample[start] > -1e306:
        start += 1
    while start < stop and not sample[stop - 1] < 1e306:
        stop -= 1
    best, least = (0.0, 1.0, 0, 1, 1), np.inf
    if start == stop:
        return best
    sample = sample[start:stop]
    count = len(sample)
    longest, end, run = 0, 0, 0
    for i in range(count):
        run = run + 1 if i and sample[i] == sample[i - 1] else 1
        if run > longest:
            longest, end = run, i + 1
    # A value that repeats a lot is best made the centre. The quartiles are those of the other
    # values.
    repeated = longest if 1 + count // 32 < longest < count else 0
    others = count - repeated
    lower = _skipping(sample, others // 4, end - repeated, repeated)
    median = _skipping(sample, others // 2, end - repeated, repeated)
    upper = _skipping(sample, 3 * others // 4, end - repeated, repeated)

    step = 1 + count // _MOST_SAMPLED_FOR_A_TRIAL
    for trial in range(0 if repeated else len(_SCALES), 4 * len(_SCALES)):
        centre = (sample[end - 1], median, sample[0], 0.0)[trial // len(_SCALES)]
        lowest, highest = min(sample[0] - centre, 0.0), max(sample[count - 1] - centre, 0.0)
        near = max(abs(lower - centre), abs(upper - centre)) or max(-lowest, highest) / 4
        zoom = 1 / min(max(near * _SCALES[trial % len(_SCALES)], 1e-300), 1e306)
        down = signed(_distance(np.float32(margin * lowest * zoom)))
        up = signed(_distance(np.float32(margin * highest * zoom)))
        exponent = signed(np.float64((down + up) / cells).view(np.int64) >> 52)
        shift = min(max(0, exponent - 1022), 31)
        grid = _Formula(centre, zoom, shift, (down >> shift) + 2, (up >> shift) + 2)
        crowding, pairs, previous = 0.0, 0, _by_formula(sample[0], grid)
        for i in range(step, count, step):
            cell = _by_formula(sample[i], grid)
            differs = sample[i] != sample[i - step]
            crowding += differs / (cell - previous + 0.1)
            pairs, previous = pairs + differs, cell
        if repeated and centre != sample[end - 1]:
            crowding *= 4
        if crowding < least:
            best, least = (centre, zoom, shift, grid.below, grid.above), crowding
        if crowding <= 4 * pairs * pairs / cells:
            break
    return best


@kernel_inline
def _skipping(sample: Floats, at: int, start: int, skipped: int) -> float:
    """`sample[at]`, as if `skipped` values had been taken out from `start` on."""
    return sample[at + skipped if at >= start else at]


@kernel_function
def is_crowded(sample: Floats, formula: Grid, cells: int, max_bin: int, is_scattered: bool) -> bool:
    """Whether the cuts would have so many rows to sort under `formula` that pieces are faster.

    That is so sooner if the column `is_scattered`: too long for the cache, so that each row of a
    cell is fetched from memory.
    """
    size, first, alone, mixed, tied = len(sample), 0, 0, 0.0, 0.0
    if cells < FEWEST_CELLS_FOR_PIECES:
        return False
    for stop in range(1, size + 1):
        cell = _by_formula(sample[first], formula)
        if stop < size and _by_formula(sample[stop], formula) == cell:
            continue
        lowest, highest, count = sample[first], sample[stop - 1], stop - first
        opened = count * min(1.0, (count - 1) * max_bin / size)  # A cut may miss the cell.
        if np.isfinite(lowest):
            mixed += opened * (lowest < highest)
            tied += opened * (lowest == highest != formula.centre and count > _FEWEST_TIES)
            alone += count == 1
        first = stop
    if not is_scattered:
        return mixed > max(4.0, _CROWDED * size)
    # Among many rare values, one that repeats shares its cell, though a sample seldom shows it.
    return mixed + tied * (alone > _MANY_RARE_VALUES) > max(4.0, _CROWDED_IF_SCATTERED * size)


@kernel_inline
def piece_count(sample_rows: int, cells: int) -> int:
    """How many pieces to lay: a power of two that the sample and the cells can support."""
    count = MOST_PIECES
    while count > _FEWEST_PIECES and count > min(sample_rows // 4, cells // _FEWEST_CELLS_A_PIECE):
        count //= 2
    return count


@kernel_function
def lay_pieces(
    values: Floats, ends: Floats, cells: int, pieces: FloatsOut
) -> tuple[float, float, int, int, int]:
    """Fill `pieces` from a sample's distinct finite `values` and their running counts, `ends`.

    A piece ends at the next quantile, or sooner at a value that repeats or at a gap that would
    waste its cells. The value that repeats most becomes the centre. The result is as in
    `choose_formula`.
    """
    count = len(pieces) // 2
    edges, zooms, width = pieces[:count], pieces[count:], cells // count
    quantiles = count * 3 // 8
    step = 0.0 if len(values) < count else ends[-1] / quantiles
    edges[0], zooms[0] = -np.inf, 0.0  # All values below the sample share one cell.
    first, laid, spare, centre, heaviest = 0, 1, count - quantiles - 3, 1, 0.0
    while first < len(values):
        before, stop = ends[first - 1] if first else 0.0, first + 1
        while stop < len(values) and ends[stop - 1] - before < step:
            if spare and ends[stop] - ends[stop - 1] >= _FEWEST_TIES:
                break
            stop += 1
        if spare:
            stop = first + _before_wasteful_gap(values[first:stop])
        spare -= spare > 0 and ends[stop - 1] - before < step
        reach = 1.25 * (values[stop - 1] - values[first]) if stop > first + 1 else np.inf
        if stop < len(values):
            reach = min(reach, values[stop] - values[first])
        if ends[first] - before > heaviest:
            centre, heaviest = laid, ends[first] - before
        edges[laid], zooms[laid] = values[first], (width - CENTRE_CELLS) / reach
        first, laid = stop, laid + 1
    for piece in range(laid, count):
        edges[piece], zooms[piece] = np.inf, 0.0
    return edges[centre], 1.0, 0, centre * width, (count - centre) * width - CENTRE_CELLS


@kernel_inline
def _before_wasteful_gap(values: Floats) -> int:
    """How many of these values one piece should take, so that it does not span a wide empty gap."""
    count = len(values)
    while count > 3:
        narrow, huddled, widest = (values[count - 1] - values[0]) / (8 * count), 0, 1
        for at in range(1, count):
            huddled += values[at] - values[at - 1] < narrow
            if values[at] - values[at - 1] > values[widest] - values[widest - 1]:
                widest = at
        if 2 * huddled < count - 1:
            break
        count = widest
    return count


_find_cells = Kernel(find_cells)
_choose_formula = Kernel(choose_formula)
_is_crowded = Kernel(is_crowded)
_lay_pieces = Kernel(lay_pieces)


@Kernel
def _select(
    values: Floats, grid: Grid, wanted: Flags, cells: IndicesOut, positions: IndicesOut
) -> int:
    taken = np.uint64(0)
    for start in range(0, len(values), STRIDE):
        part = values[start : start + STRIDE]
        find_cells(part, grid, cells)
        for i in range(len(part)):
            positions[taken] = start + i
            taken += np.uint64(wanted[cells[i]])
    return int(taken)
