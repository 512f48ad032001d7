"""Passes over the rows that tally ranges of values, or look inside chosen ones.

A pass is a *probe*. Its partial results add up, so blocks may be read by any thread or machine,
in any order.
"""

from dataclasses import dataclass
from typing import Protocol, Self, TypeVar

import numpy as np

from polars_lgbin.counts.edges import Finder, search_groups
from polars_lgbin.counts.grid import Grid
from polars_lgbin.counts.ranges import Ranges
from polars_lgbin.counts.sorting import count_rows
from polars_lgbin.counts.tally import empty_table, merge_tables, tally_cells
from polars_lgbin.counts.value_counts import Counts, Rows
from polars_lgbin.runtime.arrays import (
    Flags,
    Floats,
    Indices,
    Ints,
    group_ids_of,
    offsets_of,
    ranks_of,
)
from polars_lgbin.runtime.caching import cached

State = TypeVar("State")

Block = TypeVar("Block", contravariant=True)


class Probe(Protocol[Block, State]):
    def start(self) -> State: ...
    def add(self, state: State, block: Block, /) -> State: ...
    def merge(self, state: State, other: State, /) -> State: ...


@dataclass(frozen=True, eq=False)
class _Inside:
    """Picks out the rows that lie inside some ranges, and the cell of each.

    Each range is parted into right-closed cells. The gaps between ranges are cells too.
    """

    edges: Floats
    offsets: Ints
    wanted: Flags
    sieve: tuple[Grid, Flags] | None
    """A grid, and its cells that touch a range: a quick way to drop most rows."""

    @classmethod
    def of(cls, counts: Counts, opened: Flags, pieces: Ints | None, grid: Grid | None) -> Self:
        chosen = np.flatnonzero(opened)
        low, high = counts.low[chosen], counts.high[chosen]
        spans = offsets_of(np.full(len(chosen), 2) if pieces is None else pieces + 1)
        edges = np.empty(spans[-1]) if pieces is None else _part(low, high, spans)
        with np.errstate(over="ignore"):
            edges[spans[:-1]] = np.nextafter(low, -np.inf)
        edges[spans[1:] - 1] = high
        wanted = np.ones(len(edges), np.bool_)
        wanted[spans[:-1]] = low == -np.inf  # No edge can lie below that.
        ends = spans[chosen.searchsorted(counts.offsets)]
        sieve = None
        if grid is not None:
            changes = np.bincount(grid.cells_of(low), minlength=grid.cells)
            changes -= np.bincount(grid.cells_of(high) + 1, minlength=grid.cells)
            sieve = grid, changes.cumsum() > 0
        return cls(
            np.insert(edges, ends[1:], np.inf),
            ends + np.arange(len(ends)),
            np.insert(wanted, ends[1:], False),
            sieve,
        )

    @cached
    def _finder(self) -> Finder:
        return Finder(self.edges)

    def sift(self, rows: Rows) -> Rows:
        return (
            rows
            if self.sieve is None
            else _take(rows, self.sieve[0].select(rows.values, self.sieve[1]))
        )

    def cells_of(self, rows: Rows) -> Indices:
        """NaN goes to the last cell, which is never wanted."""
        if rows.group_ids is None:
            cells = np.empty(len(rows.values), np.uint32)
            self._finder.find(rows.values, len(self.edges) - 1, cells)
        else:
            cells = search_groups(rows.values, rows.group_ids, self.edges, self.offsets)
            cells += self.offsets.astype(np.uint32).take(rows.group_ids)
            cells[np.isnan(rows.values)] = len(self.edges) - 1
        return cells


def _take(rows: Rows, positions: Indices | Ints) -> Rows:
    values, weights, group_ids = rows
    return Rows(
        values.take(positions),
        None if weights is None else weights.take(positions),
        None if group_ids is None else group_ids.take(positions),
    )


def _ordinals(values: Floats) -> Ints:
    """Integers in the order of the floats. The mapping of bits is its own inverse."""
    bits = values.view(np.int64)
    return bits ^ ((bits >> 63) & np.int64(2**63 - 1))


def _part(low: Floats, high: Floats, spans: Ints) -> Floats:
    """Ascending edges from `low` to `high`, for each range.

    Most are evenly spaced. A quarter are evenly spaced among the floats, which copes with long
    tails and infinities, and leaves fewer floats in every piece than there were in the range.
    """
    group_ids, ranks = group_ids_of(spans), ranks_of(spans)
    count = np.diff(spans)[group_ids]
    first, last = _ordinals(low + 0.0)[group_ids], _ordinals(high + 0.0)[group_ids]
    width = (last - first).view(np.uint64)  # The subtraction may wrap; the result is still right.
    parts = (count // 4 + 2).astype(np.uint64)
    steps = (ranks // 4 + 1).astype(np.uint64)
    among_floats = first + (width // parts * steps + width % parts * steps // parts).view(np.int64)
    edges = _ordinals(among_floats.view(np.float64)).view(np.float64)
    with np.errstate(invalid="ignore", over="ignore"):
        share = ranks / count
        even = low[group_ids] * (1 - share) + high[group_ids] * share
    usable = (ranks % 4 != 1) & (even >= low[group_ids]) & (even <= high[group_ids])
    edges = np.where(usable, even, edges)
    order = edges.argsort()
    return edges[order[group_ids[order].argsort(kind="stable")]]


@dataclass(frozen=True, eq=False)
class Split:
    """Tallies pieces of some ranges. Its memory does not depend on how many rows they hold."""

    inside: _Inside

    @classmethod
    def of(cls, counts: Counts, opened: Flags, pieces: Ints, grid: Grid | None) -> Self:
        return cls(_Inside.of(counts, opened, np.maximum(pieces, 3), grid))

    def start(self) -> Floats:
        return empty_table(len(self.inside.edges))

    def add(self, table: Floats, rows: Rows) -> Floats:
        rows = self.inside.sift(rows)
        tally_cells(rows.values, rows.weights, self.inside.cells_of(rows), table)
        return table

    merge = staticmethod(merge_tables)

    def finish(self, table: Floats, counts: Counts) -> Ranges:
        group_ids, wanted = group_ids_of(self.inside.offsets), self.inside.wanted
        return Ranges.from_table(table[wanted], group_ids[wanted], counts.missing, counts.units)


@dataclass(frozen=True, eq=False)
class Gather:
    """Collects the rows inside some ranges, to count their distinct values."""

    inside: _Inside
    sieve_is_exact: bool

    @classmethod
    def of(cls, counts: Counts, opened: Flags, grid: Grid | None) -> Self:
        inside = _Inside.of(counts, opened, None, grid)
        exact = False
        if inside.sieve is not None:
            grid, wanted = inside.sieve
            cells = grid.cells_of(counts.low)
            exact = np.array_equal(cells, grid.cells_of(counts.high))
            exact = exact and np.array_equal(wanted[cells], opened)
        return cls(inside, exact)

    def start(self) -> list[Rows]:
        return []

    def add(self, parts: list[Rows], rows: Rows) -> list[Rows]:
        rows = self.inside.sift(rows)
        if rows.weights is not None:  # The budget did not count rows of weight 0.
            rows = _take(rows, np.flatnonzero(rows.weights))
        if not self.sieve_is_exact:
            rows = _take(rows, np.flatnonzero(self.inside.wanted.take(self.inside.cells_of(rows))))
        parts.append(rows)
        return parts

    def merge(self, parts: list[Rows], others: list[Rows]) -> list[Rows]:
        return parts + others

    def finish(self, parts: list[Rows], counts: Counts) -> Ranges:
        rows = concat_rows(parts)
        found = count_rows(rows, len(counts.units))
        return Ranges(found, found.weights if rows.weights is None else np.ones(len(found.low)))


def concat_rows(parts: list[Rows]) -> Rows:
    values, weights, group_ids = (
        None if field[0] is None else np.concatenate(field) for field in zip(*parts, strict=True)
    )
    assert values is not None
    return Rows(values, weights, group_ids)
