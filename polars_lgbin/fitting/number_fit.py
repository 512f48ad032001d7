"""Fit bounds on a column that is in memory."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, reduce
from typing import TypeVar

import numpy as np
import polars as pl

from polars_lgbin.columns.floats import float_reader, to_floats
from polars_lgbin.columns.kinds import errors_about
from polars_lgbin.counts.grid import Grid
from polars_lgbin.counts.hashing import HashCounter
from polars_lgbin.counts.probes import Gather, GridTally, Probe, concat_rows
from polars_lgbin.counts.sorting import count_groups, count_rows
from polars_lgbin.counts.value_counts import Counts, Rows
from polars_lgbin.counts.weights import Rounding, make_exact
from polars_lgbin.fitting.recipes import NumberRecipe
from polars_lgbin.fitting.refine import refine
from polars_lgbin.fitting.rows import prepare_rows, take_sample
from polars_lgbin.options import NumberRule
from polars_lgbin.rules.cuts import Cuts, apply_rule
from polars_lgbin.runtime.arrays import (
    BLOCK_ROWS,
    Floats,
    Ints,
    blocks,
    group_ids_of,
    group_runs,
)
from polars_lgbin.runtime.jit import worth_compiling
from polars_lgbin.runtime.threads import parallel_map, run_workers

State = TypeVar("State")

_SAMPLE_ROWS = 4096


def fit_numbers(
    column: pl.Series, offsets: Ints, recipe: NumberRecipe, weight_column: pl.Series | None = None
) -> Cuts:
    """The bounds of each group."""
    rows = prepare_rows(recipe, column, weight_column)
    column, weights, offsets = rows.column, rows.weights, rows.offsets(offsets)
    if weights is None:
        column, offsets = take_sample(column, offsets, recipe.rule.lightgbm)

    def fit_run(run: tuple[int, int]) -> Cuts:
        start, stop = offsets[run[0]], offsets[run[1]]
        return _fit_run(
            column.slice(start, stop - start),
            offsets[run[0] : run[1] + 1] - start,
            recipe.rule,
            None if weights is None else weights[start:stop],
        )

    with errors_about(column.name):
        return Cuts.concat(parallel_map(fit_run, group_runs(offsets)))


def fit_counted(values: pl.Series, counts: pl.Series, offsets: Ints, recipe: NumberRecipe) -> Cuts:
    """The bounds of each group, from values in any order and the rows of each."""
    distinct = prepare_rows(recipe, values)
    values, offsets = distinct.column, distinct.offsets(offsets)
    counts = counts if distinct.kept is None else counts.filter(distinct.kept)

    def fit_run(run: tuple[int, int]) -> Cuts:
        start, stop = offsets[run[0]], offsets[run[1]]
        rows = Rows(
            to_floats(values.slice(start, stop - start)),
            to_floats(counts.slice(start, stop - start)),
            group_ids_of(offsets[run[0] : run[1] + 1] - start),
        )
        return apply_rule(count_rows(rows, run[1] - run[0]), recipe.rule).cuts

    return Cuts.concat(parallel_map(fit_run, group_runs(offsets)))


def _fit_run(column: pl.Series, offsets: Ints, rule: NumberRule, weights: Floats | None) -> Cuts:
    groups = len(offsets) - 1
    rounding = None
    if weights is not None:
        weights, rounding = make_exact(weights, offsets)

    if groups == 1 and len(column) > 2 * BLOCK_ROWS and worth_compiling(len(column) // 2):
        bounds = _fit_long(column, weights, rule, rounding)
        if bounds is not None:
            return bounds
    if weights is None:
        counts = count_groups(to_floats(column), offsets)
    else:
        counts = count_rows(Rows(to_floats(column), weights, group_ids_of(offsets)), groups)
    return _bounds_from(counts, rounding, rule)


def _bounds_from(counts: Counts, rounding: Rounding | None, rule: NumberRule) -> Cuts:
    return apply_rule(counts.weighed(rounding), rule).cuts


@cache
def _fractions() -> Floats:
    return np.random.default_rng(0).random(1 << 16)


def _scattered(length: int) -> Ints:
    """Positions for a sample. They steer only the speed; even steps would miss sorted ties."""
    size = max(_SAMPLE_ROWS, 2 * int(length**0.5))
    positions = np.sort((_fractions()[:size] * length).astype(np.int64))
    return positions[np.diff(positions, prepend=-1) > 0]


def _fit_long(
    column: pl.Series, weights: Floats | None, rule: NumberRule, rounding: Rounding | None
) -> Cuts | None:
    """Fit without sorting the column, by the route that a sample favours. None if sorting wins."""
    length, floats = len(column), float_reader(column)

    def read(rows: slice) -> Rows:
        return Rows(floats(rows), None if weights is None else weights[rows])

    sample = np.sort(floats(_scattered(length)))
    runs = count_groups(sample, np.array([0, len(sample)])).weights
    once, twice = int((runs == 1).sum()), int((runs == 2).sum())
    distinct = (
        len(runs) + once * once / (2 * twice) if twice else (length if once > 64 else len(runs))
    )
    if distinct < length / 12:

        def count(parts: Iterator[slice]) -> Rows:
            counter = HashCounter(int(distinct))
            for rows in parts:
                counter.add(read(rows))
            return counter.rows()

        return _bounds_from(
            count_rows(concat_rows(run_workers(count, blocks(length))), 1), rounding, rule
        )

    # More cells leave fewer rows to gather around each cut, but take longer to go through.
    cells = max(1 << 12, int(0.8 * (length * rule.max_bin) ** 0.5))
    # How often a light value repeats, erring high, as a sample can miss rare ties.
    repeats = 2 * (twice + 2) * length / (len(sample) * max(once, 1))
    slack = rule.max_bin * (repeats + (weights is not None)) / 3
    if rule.max_bin * (slack + 2 * length / cells) > length / 2:
        return None

    def scan(probe: Probe[Rows, State]) -> State:
        def worker(parts: Iterator[slice]) -> State:
            return reduce(probe.add, map(read, parts), probe.start())

        return reduce(probe.merge, run_workers(worker, blocks(length)))

    tally = GridTally(Grid.over(sample, cells))
    ranges = tally.finish(scan(tally), np.ones(1))
    passes = refine(
        replace(ranges, counts=ranges.counts.weighed(rounding)),
        rule,
        length // 2,
        slack,
        tally.grid,
    )
    try:
        probe = next(passes)
        while isinstance(probe, Gather):
            probe = passes.send(scan(probe))
    except StopIteration as finished:
        return finished.value
    return None  # It would have to look at most of the rows.
