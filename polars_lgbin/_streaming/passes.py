"""Fit all columns of a source. Each pass over the rows serves all columns that still need one."""

import math
from collections.abc import Generator
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from polars_lgbin._bins.model import FrameModel
from polars_lgbin._bins.segments import Segments, distinct_keys
from polars_lgbin._core.arrays import Floats, group_ids_of
from polars_lgbin._core.batches import Batch, Source
from polars_lgbin._core.dtypes import describe, errors_about
from polars_lgbin._core.threads import parallel_map
from polars_lgbin._fit.categories import add_tallies, choose
from polars_lgbin._fit.frames import Result, assemble
from polars_lgbin._fit.plan import CategoryRecipe, ColumnPlan, FitPlan
from polars_lgbin._greedy.counts import count_rows
from polars_lgbin._greedy.cuts import apply_rule
from polars_lgbin._greedy.weights import WeightRounding, steps_for
from polars_lgbin._kernels.tally import read_table
from polars_lgbin._streaming.reading import (
    CHANGED,
    CountProbe,
    LightGBMSample,
    PassResult,
    Reader,
    SizeProbe,
    tallied_rows,
)
from polars_lgbin._streaming.refine import CellTally, refine
from polars_lgbin.options import record

# The rows that one pass may gather, for all columns together and for each.
_ROWS_IN_ALL = 1 << 24
_ROWS_EACH = (1 << 17, 1 << 22)
_MOST_DISTINCT = 1 << 18
_GRID_CELLS_PER_BIN = 256


def fit_streamed(source: Source, plan: FitPlan) -> FrameModel:
    """Run each column's `_fit_column` side by side, and check that all passes read alike."""
    segments = None
    group_counts = [1]
    if plan.by:
        segments = Segments.among(pl.concat(source.scan(_Keys(), plan.by)), plan.unseen)
        group_counts = [len(segments), 1] if plan.unseen == "overall" else [len(segments)]
    share = _ROWS_IN_ALL // (len(plan.columns) * len(group_counts))
    budget = min(max(share, _ROWS_EACH[0]), _ROWS_EACH[1])
    fits = [
        _fit_column(column, groups, budget, source.partitions)
        for column in plan.columns
        for groups in group_counts
    ]

    results: dict[int, Result] = {}
    readers = {at: next(fit) for at, fit in enumerate(fits)}
    digests: dict[tuple[int, int], int] = {}
    while readers:
        needed = replace(plan, columns=[reader.plan for reader in readers.values()]).needed
        pass_results = source.scan(_Pass(list(readers.values()), segments), needed)
        for (at, reader), result in zip(list(readers.items()), pass_results, strict=True):
            for kind, digest in enumerate(result.digests[: 2 if reader.sample else 1]):
                if digests.setdefault((at, kind), digest % 2**64) != digest % 2**64:
                    raise ValueError(CHANGED.format(describe(reader.plan.name)))
            try:
                with errors_about(reader.plan.name):
                    readers[at] = fits[at].send(result)
            except StopIteration as finished:
                results[at] = finished.value
                del readers[at]
    in_order = iter(results[at] for at in range(len(fits)))
    return assemble(plan, segments, [[next(in_order) for _ in group_counts] for _ in plan.columns])


def _fit_column(
    plan: ColumnPlan, groups: int, budget: int, partitions: int
) -> Generator[Reader, PassResult, Result]:
    """One column's fit, as a generator: it yields a `Reader` for each pass, and is sent the result.

    `budget` is the most rows that a pass may collect for this column.
    """
    recipe, weighted = plan.recipe, plan.weights is not None
    reader = Reader(plan, groups, SizeProbe(groups, by_partition=not weighted))
    rows = np.zeros(groups)
    if weighted:
        sizes = (yield reader).found
        rows += sizes.by_partition[0]
        reader = replace(reader, steps=steps_for(sizes.largest, sizes.totals, rows))
    elif recipe.rule.lightgbm:
        sizes = (yield reader).found
        reader = replace(reader, sample=LightGBMSample.of(sizes.by_partition, recipe.rule.lightgbm))

    def rounding(totals: Any, result: PassResult) -> WeightRounding | None:
        if reader.steps is None:
            return None
        return WeightRounding.of(totals, rows, reader.steps, np.zeros(groups) + result.blurred)

    if isinstance(recipe, CategoryRecipe):
        result = yield replace(reader, probe=CountProbe(groups, weighted, math.inf, 0))
        counted = add_tallies(result.found.tallies)
        sums = np.bincount(counted["group"], counted["weight"], groups)
        return choose(counted, groups, recipe, rounding(sums, result))

    rule = recipe.rule
    # The result can have this many bounds, so no pass can be held to less.
    floor = groups * rule.max_bin
    cells = min(_GRID_CELLS_PER_BIN * rule.max_bin, budget // 4) if groups == partitions == 1 else 0
    count = CountProbe(
        groups, weighted, min(budget // 2, _MOST_DISTINCT) + floor, cells, rule.max_bin
    )
    result = yield replace(reader, probe=count)
    first_counts = result.found
    cell_tally = None if first_counts.table is None else _cell_tally(first_counts.table, groups)
    counts = (
        cell_tally.counts
        if cell_tally
        else count_rows(tallied_rows(add_tallies(first_counts.tallies)), groups)
    )
    totals = np.bincount(group_ids_of(counts.offsets), counts.weights, groups) + counts.missing
    counts = counts.weighed(rounding(totals, result))
    if cell_tally is None:
        return apply_rule(counts, rule).cuts
    slack = min(8 * rule.max_bin, budget / (4 * floor))
    cell_tally = replace(cell_tally, counts=counts)
    return (
        yield from refine(reader, cell_tally, rule, budget + 4 * floor, slack, first_counts.grid)
    )


def _cell_tally(table: Floats, groups: int) -> CellTally:
    """The filled cells of the first pass. Each group's last cell holds its missing rows."""
    each = len(table) // groups
    group_ids = np.arange(len(table), dtype=np.uint32) // each
    *_, weights = read_table(table)
    return CellTally.from_table(table, group_ids, weights[each - 1 :: each].copy(), np.ones(groups))


class _Keys:
    """A probe that finds the distinct keys of the segments."""

    def start(self) -> list[pl.DataFrame]:
        return []

    def add(self, found: list[pl.DataFrame], batch: Batch) -> list[pl.DataFrame]:
        return self.merge(found, [batch.frame.unique()])

    def merge(self, found: list[pl.DataFrame], other: list[pl.DataFrame]) -> list[pl.DataFrame]:
        found = found + other
        return (
            [distinct_keys(pl.concat(found))]
            if sum(map(len, found[1:])) >= len(found[0])
            else found
        )


@record
class _Pass:
    """A probe that runs the readers of many columns on each batch."""

    readers: list[Reader]
    segments: Segments | None

    def start(self) -> list[PassResult]:
        return [reader.start() for reader in self.readers]

    def add(self, states: list[PassResult], batch: Batch) -> list[PassResult]:
        group_ids = None
        if self.segments:
            group_ids = self.segments.find([batch.frame[key] for key in self.segments.keys.columns])
            if group_ids.max(initial=0) == len(self.segments):
                raise ValueError(CHANGED.format("the segments"))
        pairs = list(zip(self.readers, states, strict=True))
        return parallel_map(lambda pair: pair[0].add(pair[1], batch, group_ids), pairs)

    def merge(self, states: list[PassResult], others: list[PassResult]) -> list[PassResult]:
        return list(map(Reader.merge, self.readers, states, others))
