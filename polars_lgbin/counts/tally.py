"""Tally rows into cells: the lowest and highest value of each, its rows and its weight."""

from __future__ import annotations

import numpy as np

from polars_lgbin.counts.grid import CENTRE_CELLS, STRIDE, Grid, fill_cells, stream_length
from polars_lgbin.runtime.arrays import NO_FLOATS, Floats, FloatsOut, Indices, IndicesOut
from polars_lgbin.runtime.jit import Kernel, helper, routine

LOW, HIGH, ROWS, WEIGHT = range(4)
"""The fields of a cell. Rows without weights add nothing to the last."""


def empty_table(cells: int) -> Floats:
    table = np.zeros((cells, 4))
    table[:, LOW], table[:, HIGH] = np.inf, -np.inf
    return table


def merge_tables(table: Floats, other: Floats) -> Floats:
    with np.errstate(all="ignore"):  # The sums of the extremes are overwritten.
        merged = table + other
    np.minimum(table[:, LOW], other[:, LOW], out=merged[:, LOW])
    np.maximum(table[:, HIGH], other[:, HIGH], out=merged[:, HIGH])
    return merged


def weights_of(table: Floats) -> Floats:
    return table[:, WEIGHT if table[:, WEIGHT].any() else ROWS]


def tally_cells(values: Floats, weights: Floats | None, cells: Indices, table: Floats) -> None:
    _add_rows(values, NO_FLOATS if weights is None else weights, cells, table.ravel())


def tally_values(values: Floats, weights: Floats | None, grid: Grid, table: Floats) -> None:
    weights = NO_FLOATS if weights is None else weights
    _tally_on_grid(values, weights, grid, np.empty(STRIDE, np.uint32), table.ravel())


@helper
def clear_cells(table: FloatsOut, cells: int) -> None:
    for cell in range(cells):
        table[4 * cell + LOW], table[4 * cell + HIGH] = np.inf, -np.inf
        table[4 * cell + ROWS] = table[4 * cell + WEIGHT] = 0.0


@helper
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


@routine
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
