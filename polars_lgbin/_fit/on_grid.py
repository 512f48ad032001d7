"""Fit bounds by counting rows on a grid, and note each row's range on the way.

1. Lay a grid over a sample.
2. Count each row into its cell, and link it into that cell's chain.
3. Run the greedy walk, which sorts only the cells that it cuts.
4. Look each row's range up by its cell, and correct the rows of the cells that were cut.

Groups of up to `MOST_SHORT_ROWS` take all four steps in one call to a kernel. A longer column takes
them one by one, so that threads can share the second and the fourth.
"""

from __future__ import annotations

import math
from collections import deque
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_lgbin._core.arrays import (
    BLOCK_ROWS,
    NO_FLOATS,
    NO_INDICES,
    SCATTER,
    Floats,
    FloatsOut,
    Indices,
    IndicesOut,
    Ints,
    IntsOut,
    blocks,
    large_empty,
    one_group,
    read_only,
)
from polars_lgbin._core.floats import to_floats, viewed_as_floats, write_floats
from polars_lgbin._core.grid import (
    CENTRE_CELLS,
    FEWEST_CELLS_FOR_PIECES,
    MOST_PIECES,
    SAMPLE_ROWS,
    Grid,
    cell_count,
    choose_formula,
    is_crowded,
    lay_pieces,
    most_cells,
    piece_count,
    sample_places,
)
from polars_lgbin._core.kernels import Kernel, kernel_function, kernel_inline
from polars_lgbin._core.threads import parallel_map, rows_per_thread
from polars_lgbin._fit.cell_steps import (
    add_rows,
    add_up_cells,
    cells_for,
    clear_cells,
    count_cells,
    find_extremes,
    has_adjacent_values,
    look_up_cells,
    number_cells,
    read_tally,
    scratch_cells,
    settle_cut_cells,
    sorting_is_faster,
    tally_cells,
)
from polars_lgbin._greedy.cells import Chains, CountedCells, link_rows, sort_rows
from polars_lgbin._greedy.cuts import Cuts, start_walk
from polars_lgbin._greedy.walk import Walk, cut_group, find_cuts
from polars_lgbin._greedy.weights import WeightRounding
from polars_lgbin.options import NumberRule

MOST_SHORT_ROWS = 1 << 20
"""A longer group is shared among threads."""

FEWEST_LANES = 4
"""Outside the cache, each step along a chain waits for memory. Several chains share that wait."""

MARGIN = 2.0
"""How much further than its sample a grid reaches."""

FORMULA, EITHER, PIECES = range(3)
"""Which layouts the grid may take. Under `FORMULA`, the fit gives up if the values crowd it."""

_ROWS_IN_CACHE = 1 << 18
_ROWS_FOR_POLARS_SORT = 20_000
_ROWS_IN_ONE_CELL = 40  # So few rows are sorted outright, with no sample.
_ROWS_IN_A_TIED_CELL = 40
_ROWS_A_SAMPLED_ONE = 32
# Past this share of the rows in cells that a cut falls in, it pays to learn which hold one value.
_SHORT_SHARE_FOR_EXTREMES = 0.2

MOST_LINKED_ROWS = 2**32 - 2
"""Chains number their rows in 32 bits."""

_FEWEST_ROWS_A_BIN = 200
_CELLS_IN_CACHE = 100_000
# Past this share of the rows in cells that a cut falls in, it pays to learn which hold one value.
_LONG_SHARE_FOR_EXTREMES = 0.025


_link_rows = Kernel(link_rows)
_count_cells = Kernel(count_cells)
_read_tally = Kernel(read_tally)
_add_up_cells = Kernel(add_up_cells)
_has_adjacent_values = Kernel(has_adjacent_values)
_number_cells = Kernel(number_cells)
_look_up_cells = Kernel(look_up_cells)
_settle_cut_cells = Kernel(settle_cut_cells)
_clear_cells = Kernel(clear_cells)
_sorting_is_faster = Kernel(sorting_is_faster)


class _Scratch(NamedTuple):
    """The arrays that `fit_groups` works in, for one group after another."""

    sample: FloatsOut
    pieces: FloatsOut
    table: FloatsOut
    heads: IntsOut
    cell_ranges: IndicesOut
    cut_cells: IndicesOut
    row_cells: IndicesOut
    links: IndicesOut
    rows: IndicesOut


_spare: deque[tuple[CountedCells, _Scratch]] = deque()
"""Scratch space that is kept between calls, as allocating it would take longer than a short fit."""


def fit_short_groups(
    values: Floats,
    weights: Floats | None,
    offsets: Ints,
    rule: NumberRule,
    rounding: WeightRounding | None,
    ranges: Indices | None,
    grid_kind: int,
) -> Cuts | None:
    """Fit groups of up to `MOST_SHORT_ROWS`, and fill `ranges` if that is given.

    The result is None if another route would be faster, or if LightGBM's rule needs sorted rows.
    """
    rows = len(values)
    counted, scratch = reused = _take_scratch(rows, rule.max_bin)
    walk = start_walk(rule, len(offsets) - 1, rows, rounding)
    is_done = fit_groups(
        values,
        NO_FLOATS if weights is None else weights,
        offsets,
        NO_FLOATS if rounding is None else rounding.row_weights,
        counted,
        scratch,
        walk,
        NO_INDICES if ranges is None else ranges,
        grid_kind,
    )
    if len(_spare) < pl.thread_pool_size():  # Asking on import would start Polars' threads.
        _spare.append(reused)
    return Cuts.of(walk, rounding) if is_done else None


def _take_scratch(rows: int, max_bin: int) -> tuple[CountedCells, _Scratch]:
    try:
        counted, scratch = _spare.pop()
        if len(scratch.links) >= rows and len(scratch.cut_cells) >= most_cells(
            cells_for(rows, max_bin)
        ):
            return counted, scratch
    except IndexError:
        pass
    rows = 1 << max(12, (rows - 1).bit_length())
    cells = most_cells(cells_for(rows, max(max_bin, 255)))
    counted = scratch_cells(np.empty(cells), rows, np.empty)
    return counted._replace(low=np.empty(cells), high=np.empty(cells)), _Scratch(
        sample=np.empty(math.isqrt(rows)),
        pieces=np.empty(2 * MOST_PIECES),
        table=np.empty(4 * cells),
        heads=np.empty(FEWEST_LANES * cells, np.int64),
        cell_ranges=np.empty(cells, np.uint32),
        cut_cells=np.empty(cells, np.uint32),
        row_cells=np.empty(rows, np.uint32),
        links=np.empty(rows, np.uint32),
        rows=np.empty(rows + FEWEST_LANES, np.uint32),
    )


@Kernel
def fit_groups(
    values: Floats,
    weights: Floats,
    offsets: Ints,
    row_weights: Floats,
    full_size: CountedCells,
    scratch: _Scratch,
    walk: Walk,
    ranges: IndicesOut,
    grid_kind: int,
) -> bool:
    """Take all four steps for each group. Return False on giving up."""
    for group in range(len(offsets) - 1):
        start, stop = offsets[group], offsets[group + 1]
        own, own_weights = values[start:stop], weights[start:stop]
        grid, crowded = _formula_for(own, walk.max_bin, scratch)
        if crowded and grid_kind == FORMULA:
            return False
        if crowded or grid_kind == PIECES:
            grid = _pieces_for(own, walk.max_bin, grid, full_size, scratch)
        cells = cell_count(grid)
        lanes = FEWEST_LANES if len(own) > _ROWS_IN_CACHE else 1
        for cell in range(lanes * cells):
            scratch.heads[cell] = 0
        # `ranges` holds each row's cell until the last step.
        row_cells = ranges[start:stop] if len(ranges) else scratch.row_cells[: stop - start]
        for lane in range(lanes):
            first, last = lane * len(own) // lanes, (lane + 1) * len(own) // lanes
            heads = scratch.heads[lane * cells :]
            link_rows(own[first:last], grid, first, heads, row_cells[first:], scratch.links[first:])
        chains = Chains(own, own_weights, grid, lanes, scratch.heads, scratch.links, scratch.rows)

        crowding = count_cells(chains, full_size.cumulative)
        is_tied = (
            crowding > _ROWS_IN_A_TIED_CELL
            and crowding * walk.max_bin > _SHORT_SHARE_FOR_EXTREMES * len(own)
        )
        with_extremes = cells if is_tied or len(weights) or walk.lightgbm else 0
        counted = CountedCells(
            full_size.low[:with_extremes], full_size.high[:with_extremes], full_size.cumulative,
            full_size.spans, full_size.inner, full_size.inner_cumulative, full_size.inner_size,
            full_size.heaviest, full_size.undecided, full_size.overshoot,
        )  # fmt: skip
        if len(weights):
            clear_cells(scratch.table, cells)
            add_rows(own, own_weights, row_cells, scratch.table)
            read_tally(scratch.table[: 4 * cells], counted)
        elif with_extremes:
            find_extremes(own, row_cells, counted.low, counted.high)
            may_give_up = is_tied and len(offsets) == 2 and len(own) > _ROWS_FOR_POLARS_SORT
            if may_give_up and sorting_is_faster(counted, walk.max_bin):
                return False
        missing, row_weight = (
            add_up_cells(chains, counted),
            row_weights[group] if len(row_weights) else 1.0,
        )
        # The last cell holds NaN, and takes no part.
        cut_group(counted, chains, 0, cells - 1, missing, row_weight, walk, group)
        if walk.lightgbm and has_adjacent_values(counted, cells - 1):
            return False
        if len(ranges):
            bounds = walk.bounds[walk.offsets[group] : walk.offsets[group + 1]]
            table = scratch.cell_ranges[:cells]
            count = number_cells(counted, chains, bounds, table, scratch.cut_cells)
            look_up_cells(table, row_cells)
            settle_cut_cells(chains, bounds, table, scratch.cut_cells[:count], row_cells)
    return True


@kernel_function
def _formula_for(values: Floats, max_bin: int, scratch: _Scratch) -> tuple[Grid, bool]:
    """Lay a formula over a small sample. Also return whether the values crowd it."""
    if len(values) <= _ROWS_IN_ONE_CELL:
        return Grid(0.0, 1.0, 0, 1, 1, scratch.pieces[:0]), False
    size, taken, sample = int(math.sqrt(len(values))) // 2 + 3, 0, scratch.sample
    for i in range(size):
        value = _sampled(values, i, size)
        if not math.isnan(value):
            at = taken
            while at and sample[at - 1] > value:
                sample[at] = sample[at - 1]
                at -= 1
            sample[at], taken = value, taken + 1
    cells = cells_for(len(values), max_bin)
    centre, zoom, shift, below, above = choose_formula(sample[:taken], cells, MARGIN)
    grid = Grid(centre, zoom, shift, below, above, scratch.pieces[:0])
    return grid, is_crowded(sample[:taken], grid, cells, max_bin, False)


@kernel_function
def _pieces_for(
    values: Floats, max_bin: int, formula: Grid, reused: CountedCells, scratch: _Scratch
) -> Grid:
    """Lay pieces over a larger sample, or keep the `formula` if that has too few values."""
    cells = cells_for(len(values), max_bin)
    size, taken = min(len(values) // _ROWS_A_SAMPLED_ONE, SAMPLE_ROWS), 0
    for i in range(size):
        reused.inner[taken], reused.inner_cumulative[taken] = _sampled(values, i, size), 1.0
        taken += math.isfinite(reused.inner[taken])
    taken = sort_rows(reused.inner, reused.inner_cumulative, taken, 0.0, scratch.rows)
    if taken < 2 or cells < FEWEST_CELLS_FOR_PIECES:
        return formula
    pieces = scratch.pieces[: 2 * piece_count(size, cells)]
    fields = lay_pieces(reused.inner[:taken], reused.inner_cumulative[:taken], cells, pieces)
    return Grid(fields[0], fields[1], fields[2], fields[3], fields[4], pieces)


@kernel_inline
def _sampled(values: Floats, place: int, size: int) -> float:
    """One of `size` sampled values. The steps are uneven, as data often repeats in a cycle."""
    return values[int((place + (place * SCATTER & 0xFFFF) / 0x10000) * (len(values) / size))]


def fit_long_column(
    column: pl.Series,
    weights: Floats | None,
    rule: NumberRule,
    rounding: WeightRounding | None,
    ranges: Indices | None,
) -> Cuts | None:
    """Fit one long group, and fill `ranges` if that is given.

    The result is None if sorting would be faster, or if LightGBM's rule needs sorted rows.
    """
    if len(column) < _FEWEST_ROWS_A_BIN * rule.max_bin:
        return None
    chains, cells = _link_column(column, weights, rule.max_bin, ranges)
    size, length = chains.grid.cells, len(column)
    counts = large_empty(size, np.float64)
    share = _count_cells(chains, counts) * rule.max_bin / length
    centre = chains.grid.below
    fullest = int(max(counts[:centre].max(), counts[centre + CENTRE_CELLS : -1].max()))
    chains = chains._replace(rows=large_empty(fullest + chains.lanes, np.uint32))
    # For each bin, the walk opens at most two cells to count values, one to look for heavy ones,
    # and two for its bound.
    opened = 5 * (rule.max_bin + len(rule.forced) + 3) * fullest
    counted = scratch_cells(counts, min(length, opened), large_empty)
    if share > _LONG_SHARE_FOR_EXTREMES or weights is not None or rule.lightgbm:
        counted = (_with_extremes if weights is None else _with_weights)(counted, chains, cells)
        if _sorting_is_faster(counted, rule.max_bin):
            return None

    walk = start_walk(rule, 1, length, rounding)
    missing = np.array([_add_up_cells(chains, counted)])
    row_weights = np.ones(1) if rounding is None else rounding.row_weights
    find_cuts(counted, chains, one_group(size - 1), missing, row_weights, walk)
    if rule.lightgbm and _has_adjacent_values(counted, size - 1):
        return None
    cuts = Cuts.of(walk, rounding)
    if ranges is not None:
        table, cut_cells = large_empty(2 * size, np.uint32).reshape(2, -1)
        count = _number_cells(counted, chains, cuts.uppers, table, cut_cells)
        look_up_in_place(table, ranges)

        def settle(part: slice) -> None:
            own = chains._replace(rows=np.empty_like(chains.rows))
            _settle_cut_cells(own, cuts.uppers, table, cut_cells[part], ranges)

        parallel_map(settle, blocks(count, 1 + count // pl.thread_pool_size()))
    return cuts


def look_up_in_place(table: Indices, cells: Indices) -> None:
    """Replace each item of `cells` by its entry in `table`, on our threads."""
    parallel_map(
        lambda rows: _look_up_cells(table, cells[rows]), blocks(len(cells), 4 * BLOCK_ROWS)
    )


def _link_column(
    column: pl.Series, weights: Floats | None, max_bin: int, cells: Indices | None
) -> tuple[Chains, Indices]:
    """Lay a grid and count the column into it. Return the chains, and each row's cell."""
    length = len(column)
    wanted = 2 * cells_for(length, max_bin)  # One thread opens the cells, so they are made finer.
    sample = np.sort(to_floats(column.gather(sample_places(length))))
    wanted = min(wanted, max(_CELLS_IN_CACHE, wanted // 4))
    grid = Grid.over(sample, wanted, max_bin, MARGIN, is_scattered=True)
    viewed = viewed_as_floats(column)
    values = large_empty(length, np.float64) if viewed is None else viewed
    links = large_empty(length, np.uint32)
    row_cells = large_empty(length, np.uint32) if cells is None else cells
    most_lanes = max(FEWEST_LANES, pl.thread_pool_size(), length.bit_length() - 19)
    lanes = blocks(length, -(-length // min(most_lanes, length // BLOCK_ROWS)))
    heads = large_empty(len(lanes) * grid.cells, np.int64).reshape(len(lanes), -1)

    def link_lane(lane: int) -> None:
        heads[lane] = 0
        for rows in blocks(lanes[lane].stop, BLOCK_ROWS, lanes[lane].start):
            if viewed is None:
                write_floats(column[rows], values[rows])
            _link_rows(values[rows], grid, rows.start, heads[lane], row_cells[rows], links[rows])

    parallel_map(link_lane, range(len(lanes)))
    weights = NO_FLOATS if weights is None else weights
    chains = Chains(
        read_only(values), read_only(weights), grid, len(lanes), heads.ravel(), links, NO_INDICES
    )
    return chains, row_cells


def _with_extremes(counted: CountedCells, chains: Chains, cells: Indices) -> CountedCells:
    """Add each cell's lowest and highest value, so that one of a single value is never opened."""

    def of_part(rows: slice) -> Floats:
        low, high = both = large_empty(2 * len(counted.cumulative), np.float64).reshape(2, -1)
        _find_extremes(chains.values[rows], cells[rows], low, high)
        return both

    (low, high), *others = parallel_map(of_part, blocks(len(cells), rows_per_thread(len(cells))))
    for other_low, other_high in others:
        np.minimum(low, other_low, out=low)
        np.maximum(high, other_high, out=high)
    return counted._replace(low=low, high=high)


def _with_weights(counted: CountedCells, chains: Chains, cells: Indices) -> CountedCells:
    """Replace each cell's rows by their weight, and add the extremes of the rows that have any."""
    parts, size = blocks(len(cells), rows_per_thread(len(cells))), len(counted.cumulative)
    tables = large_empty(len(parts) * size * 4, np.float64).reshape(len(parts), -1)

    def tally_part(part: int) -> None:
        _clear_cells(tables[part], size)
        for rows in blocks(parts[part].stop, BLOCK_ROWS, parts[part].start):
            tally_cells(chains.values[rows], chains.weights[rows], cells[rows], tables[part])

    parallel_map(tally_part, range(len(parts)))
    counted = counted._replace(low=large_empty(size, float), high=large_empty(size, float))
    _read_tally(tables.ravel(), counted)
    return counted


_find_extremes = Kernel(find_extremes)
