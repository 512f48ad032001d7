"""Prepare rows for a fit: check them, weigh them, and leave out those that take no part.

A column in memory and a streamed batch both come through here.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_lgbin.columns.floats import nan_to_null, to_floats, viewed_as_floats, write_floats
from polars_lgbin.columns.inputs import read_weights
from polars_lgbin.columns.kinds import describe
from polars_lgbin.fitting.recipes import CategoryRecipe, NumberRecipe
from polars_lgbin.model.matching import SpecialMatcher
from polars_lgbin.options import INT32_MAX, LightGBM
from polars_lgbin.rules.sample import sample_groups
from polars_lgbin.runtime.arrays import (
    Flags,
    Floats,
    Indices,
    Ints,
    blocks,
    offsets_after,
    sizes_of,
)
from polars_lgbin.runtime.memory import large_empty
from polars_lgbin.runtime.threads import parallel_map


class FitRows(NamedTuple):
    column: pl.Series
    weights: Floats | None
    """0 for a row that takes no part."""
    kept: Flags | None
    """Which of the given rows these are, unless they are all."""
    specials: Sequence[tuple[Ints, Ints]] = ()
    """The positions of the special rows that stay as NaN, with their ranks, a block at a time."""

    def offsets(self, given: Ints) -> Ints:
        return given if self.kept is None else offsets_after(self.kept, given)

    def group_ids(self, given: Indices | None) -> Indices | None:
        return given if self.kept is None or given is None else given[self.kept]


def prepare_rows(
    recipe: NumberRecipe | CategoryRecipe, column: pl.Series, weight_column: pl.Series | None = None
) -> FitRows:
    """Special categories stay among the rows, as `cat_bins` reports their counts."""
    weights = None if weight_column is None else read_weights(weight_column, column.name)
    # Only LightGBM's rules count missing rows.
    if weights is not None and not recipe.rule.lightgbm and _may_have_missing(column):
        weights = weights * nan_to_null(column).is_not_null().to_numpy()
    if isinstance(recipe, CategoryRecipe):
        if recipe.rule.lightgbm and column.dtype.is_numeric():
            _check_codes(column, recipe.specials)
        return FitRows(nan_to_null(column), weights, None)
    if not len(recipe.specials):
        return FitRows(column, weights, None)
    matcher, floats = (
        SpecialMatcher(recipe.specials, column.dtype),
        large_empty(len(column), float),
    )

    def blank_out(rows: slice) -> tuple[Ints, Ints]:
        write_floats(column[rows], floats[rows])
        at, ranks = matcher.find(column, rows.start, floats[rows])
        floats[rows][at] = np.nan
        return rows.start + at, ranks

    specials = parallel_map(blank_out, blocks(len(column)))
    if weights is not None:
        weights = weights.copy()
        for at, _ in specials:
            weights[at] = 0
    if not recipe.rule.lightgbm:  # The greedy rule passes over missing rows, so none need move.
        return FitRows(pl.Series(column.name, floats), weights, None, specials)
    kept = np.ones(len(column), np.bool_)
    for at, _ in specials:
        kept[at] = False
    return FitRows(column.filter(kept), None if weights is None else weights[kept], kept)


def take_sample(
    column: pl.Series, offsets: Ints, lightgbm: LightGBM | None
) -> tuple[pl.Series, Ints]:
    """The unweighted rows of each group that the method looks at."""
    if lightgbm is None or sizes_of(offsets).max(initial=0) <= lightgbm.bin_construct_sample_cnt:
        return column, offsets
    size, seed = lightgbm.bin_construct_sample_cnt, lightgbm.data_random_seed
    positions, offsets = sample_groups(offsets, size, seed)
    if (floats := viewed_as_floats(column)) is not None:  # Polars would convert the positions.
        return pl.Series(column.name, floats.take(positions, mode="clip")), offsets
    return column.gather(positions), offsets


def _check_codes(column: pl.Series, specials: pl.Series | None) -> None:
    codes = to_floats(column)
    bad = (codes > INT32_MAX) | ((np.floor(codes) != codes) & (codes > -1))
    if specials is not None:
        bad &= ~np.isin(codes, to_floats(specials))
    if bad.any():
        raise ValueError(
            f"{describe(column.name)} holds {column[int(bad.argmax())]}, but LightGBM's"
            f" categories are whole numbers up to {INT32_MAX:,}; cast it to String"
        )


def _may_have_missing(column: pl.Series) -> bool:
    return column.has_nulls() or (column.dtype.is_float() and math.isnan(column.sum()))
