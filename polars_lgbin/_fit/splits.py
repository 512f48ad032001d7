"""`cat_splits`: ways to split the kept categories in two, as a LightGBM tree tries at its root."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import polars as pl

from polars_lgbin._bins.categories import Categories
from polars_lgbin._bins.model import ColumnModel
from polars_lgbin._core.arrays import (
    Floats,
    Ints,
    group_ids_of,
    offsets_after,
    offsets_of,
    ranks_of,
    reduce_groups,
    sizes_of,
)
from polars_lgbin._core.inputs import read_target, read_weights
from polars_lgbin._greedy.weights import make_exact
from polars_lgbin._kernels.loops import scan_splits
from polars_lgbin._transform.appliers import ColumnApplier
from polars_lgbin.options import Objective, SplitRule


class Splits(NamedTuple):
    """Each group's candidate splits, best first."""

    offsets: Ints
    left: Ints
    """The categories on the left of each split, as positions among those of all groups."""
    left_offsets: Ints
    rows: Floats
    gains: Floats


def sums_by_category(
    values: pl.Series,
    offsets: Ints,
    categories: Categories,
    targets: pl.Series,
    weight_column: pl.Series | None,
    objective: Objective,
) -> tuple[Floats, Floats, Ints, Floats, Floats]:
    """Return the first five arguments of `find_splits`."""
    group_ids = group_ids_of(offsets)
    target = read_target(targets, binary=objective == "binary")
    if objective == "regression":  # Gains ignore a shift, and sums keep more digits near zero.
        target = target - reduce_groups(np.minimum, target, offsets)[group_ids]
    weights = np.ones(len(values))
    if weight_column is not None:
        weights, rounding = make_exact(read_weights(weight_column, values.name), offsets)
        weights /= rounding.row_weights[group_ids]

    applier = ColumnApplier(ColumnModel.of(values.dtype, categories, "lightgbm"))
    bins = applier(values, group_ids=group_ids).to_numpy()
    places = np.where(bins > 0, categories.offsets[group_ids] + bins, 0)
    (rows, group_rows), (sums, group_sums) = (
        (
            np.bincount(places, each, len(categories.values) + 1)[1:].astype(np.float64),
            reduce_groups(np.add, each, offsets),
        )
        for each in (weights, weights * target)
    )
    return rows, sums, categories.offsets, group_rows, group_sums


def find_splits(
    rows: Floats,
    sums: Floats,
    offsets: Ints,
    group_rows: Floats,
    group_sums: Floats,
    rule: SplitRule,
) -> Splits:
    """Find and rank the splits, from the rows and target sums of each category and group."""
    group_ids = group_ids_of(offsets)
    means = group_sums / np.where(group_rows > 0, group_rows, 1)
    row_hessians = means * (1 - means) if rule.objective == "binary" else np.ones(len(means))
    gradients, hessians = rows * means[group_ids] - sums, rows * row_hessians[group_ids]

    one_hot = sizes_of(offsets) < rule.max_cat_to_onehot
    tried = one_hot[group_ids] | (rows >= rule.cat_smooth)
    ratios = np.where(one_hot[group_ids], 0, _ratio(gradients, hessians + rule.cat_smooth))
    order = np.lexsort((ratios, group_ids))
    order = order[tried[order]]

    first, last, left_rows, left_gradients = scan_splits(
        rows[order], gradients[order], offsets_after(tried, offsets), one_hot, group_rows, rule
    )

    # The gradients of a group sum to zero, so the right has the left's square and the parent none.
    groups = group_ids[order[first]]
    l2 = np.where(one_hot[groups], 0, rule.cat_l2)
    gains = np.zeros(len(first))
    for side in (left_rows, group_rows[groups] - left_rows):
        gains += _ratio(left_gradients**2, side * row_hessians[groups] + l2)

    best = np.lexsort((-gains, groups))
    first, last = first[best], last[best]
    left_offsets = offsets_of(np.abs(last - first) + 1)
    candidates = group_ids_of(left_offsets)
    left = order[first[candidates] + np.sign(last - first)[candidates] * ranks_of(left_offsets)]
    by_group = offsets_of(np.bincount(groups, minlength=len(group_rows)))
    return Splits(by_group, left, left_offsets, left_rows[best], gains[best])


def _ratio(top: Floats, bottom: Floats) -> Floats:
    """Divide, with 0 for no Hessian.

    That is a 0/1 target that never varies, and has nothing to gain.
    """
    return np.divide(top, bottom, out=np.zeros(len(top)), where=bottom > 0)
