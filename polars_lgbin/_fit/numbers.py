"""Fit bounds to a numeric column in memory, by the fastest route that suits it.

Every route gives the same bounds. They differ in how they count the values:

- A single group without weights is counted outright if it holds integers of a narrow range. With
  kernels, other heavily tied values are hashed.
- With kernels, anything else is counted on a grid.
- Without kernels, or where a grid gives up, the column is sorted.
"""

from contextlib import nullcontext
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_lgbin._core.arrays import (
    NO_RANGE,
    Floats,
    Indices,
    Ints,
    group_ids_of,
    group_runs,
    large_empty,
    one_group,
)
from polars_lgbin._core.dtypes import errors_about
from polars_lgbin._core.floats import to_floats
from polars_lgbin._core.threads import parallel_map
from polars_lgbin._fit.few_values import (
    FEWEST_ROWS_TO_COUNT,
    FewValues,
    count_hashed,
    count_integers,
    seems_tied,
)
from polars_lgbin._fit.on_grid import (
    EITHER,
    FORMULA,
    MOST_LINKED_ROWS,
    MOST_SHORT_ROWS,
    PIECES,
    fit_groups,
    fit_long_column,
    fit_short_groups,
    look_up_in_place,
)
from polars_lgbin._fit.plan import NumberRecipe
from polars_lgbin._fit.rows import prepare_rows, take_sample
from polars_lgbin._greedy.cells import NO_CHAINS
from polars_lgbin._greedy.counts import Block, count_rows, sorted_cells
from polars_lgbin._greedy.cuts import Cuts, apply_rule, start_walk
from polars_lgbin._greedy.walk import STEPS_A_CUT, find_cuts
from polars_lgbin._greedy.weights import WeightRounding, make_exact
from polars_lgbin.options import NumberRule


class NumberFit(NamedTuple):
    cuts: Cuts
    ranges: Indices | None
    """Each row's range, if that was asked for and the route gave it cheaply. See `NO_RANGE`."""


def fit_numbers(
    column: pl.Series,
    offsets: Ints,
    recipe: NumberRecipe,
    weight_column: pl.Series | None = None,
    *,
    with_ranges: bool = False,
    at_once: bool = False,
) -> NumberFit:
    """Fit each group. Threads share out the groups, unless the caller wants them done `at_once`."""
    rule, given = recipe.rule, len(column)
    rows = prepare_rows(recipe, column, weight_column)
    column, weights, offsets = rows.column, rows.weights, rows.offsets(offsets)
    if weights is None and rule.lightgbm:
        column, offsets = take_sample(column, offsets, rule.lightgbm)
    length = int(offsets[-1])
    compiled = _chooses_kernels(rule, length, len(offsets) - 1)
    ranges = None
    if with_ranges and compiled and weights is None and length == given:
        ranges = large_empty(given, np.uint32)
    runs = [(0, len(offsets) - 1)] if at_once else group_runs(offsets)

    def fit_run(run: tuple[int, int]) -> NumberFit:
        part = slice(offsets[run[0]], offsets[run[1]])
        return _fit_run(
            column.slice(part.start, part.stop - part.start),
            None if weights is None else weights[part],
            offsets[run[0] : run[1] + 1] - part.start,
            rule,
            compiled,
            None if ranges is None else ranges[part],
        )

    if len(runs) == 1:
        cuts, ranges = _fit_run(column, weights, offsets, rule, compiled, ranges)
    else:
        fits = parallel_map(fit_run, runs)
        cuts = Cuts.concat([fit.cuts for fit in fits])
        ranges = ranges if all(fit.ranges is not None for fit in fits) else None
    if ranges is not None:
        for at, which in rows.specials:
            ranges[at] = NO_RANGE - len(recipe.specials) + which
    return NumberFit(cuts, ranges)


def _chooses_kernels(rule: NumberRule, rows: int, groups: int) -> bool:
    """Whether this fit uses kernels.

    LightGBM's forced bounds never do. One may lie next to zero, and only the sorting route first
    turns tiny and missing values into zeros, as that library does.
    """
    if rule.lightgbm and rule.forced:
        return False
    cuts = min(rows // max(1, rule.min_data_in_bin), groups * rule.max_bin)
    is_long = rows > groups * MOST_SHORT_ROWS
    # A long column takes a dozen kernels, and the walk is the one that costs most to compile.
    return (find_cuts if is_long else fit_groups).chosen_for(rows, STEPS_A_CUT * cuts)


def _fit_run(
    column: pl.Series,
    weights: Floats | None,
    offsets: Ints,
    rule: NumberRule,
    compiled: bool,
    ranges: Indices | None,
) -> NumberFit:
    """Fit a run of neighbouring groups, or one long group. Each route gives None if it declines."""
    cuts = rounding = None
    is_long = len(offsets) == 2 and offsets[-1] > MOST_SHORT_ROWS
    may_count = weights is None and len(offsets) == 2 and offsets[-1] >= FEWEST_ROWS_TO_COUNT
    if may_count and (few := count_integers(column, ranges, compiled)):
        return _by_counting(few, rule, ranges)
    grid_kind = EITHER
    if may_count and compiled:
        # On a short column, the formula's grid is as fast as hashing, so try that first.
        if not is_long:
            values = to_floats(column)
            if cuts := fit_short_groups(values, None, offsets, rule, None, ranges, FORMULA):
                return NumberFit(cuts, ranges)
            column, grid_kind = pl.Series(column.name, values), PIECES
        if seems_tied(column) and (few := count_hashed(column, ranges)):
            return _by_counting(few, rule, ranges)
    with nullcontext() if weights is None else errors_about(column.name):
        if weights is not None:
            weights, rounding = make_exact(weights, offsets)
        if compiled and not is_long:
            cuts = fit_short_groups(
                to_floats(column), weights, offsets, rule, rounding, ranges, grid_kind
            )
        elif compiled and offsets[-1] <= MOST_LINKED_ROWS:
            cuts = fit_long_column(column, weights, rule, rounding, ranges)
        if cuts is None:
            return NumberFit(_by_sorting(to_floats(column), weights, offsets, rule, rounding), None)
    return NumberFit(cuts, ranges)


def _by_counting(few: FewValues, rule: NumberRule, slots: Indices | None) -> NumberFit:
    """Finish a fit of few values.

    `slots` holds each row's slot, and is overwritten with its range.
    """
    cuts = apply_rule(few.counts, rule).cuts
    if slots is not None:
        for part, table in zip(few.parts, few.tables(cuts.uppers), strict=True):
            look_up_in_place(table, slots[part.rows])
    return NumberFit(cuts, slots)


def _by_sorting(
    values: Floats,
    weights: Floats | None,
    offsets: Ints,
    rule: NumberRule,
    rounding: WeightRounding | None,
) -> Cuts:
    groups = len(offsets) - 1
    if groups != 1 or weights is not None or rule.lightgbm:
        rows = Block(values, weights, None if groups == 1 else group_ids_of(offsets))
        return apply_rule(count_rows(rows, groups).weighed(rounding), rule).cuts
    walk = start_walk(rule, 1, len(values), None)
    find = find_cuts.or_interpreted(STEPS_A_CUT * len(walk.bounds))
    counted, missing = sorted_cells(values, rule.max_bin, writable=find is find_cuts)
    find(
        counted,
        NO_CHAINS,
        one_group(len(counted.low)),
        np.full(1, float(missing)),
        np.ones(1),
        walk,
    )
    return Cuts.of(walk, None)
