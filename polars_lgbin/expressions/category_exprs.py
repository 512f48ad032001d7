"""`cat_bins`, `encode` and `cat_splits`."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import polars as pl

from polars_lgbin.apply.column_applier import ColumnApplier
from polars_lgbin.columns.callbacks import (
    IntoColumn,
    ResultType,
    as_expr,
    as_weights,
    map_groups,
    map_rows,
    resolve_type,
    value_counts,
)
from polars_lgbin.columns.floats import to_floats
from polars_lgbin.columns.inputs import read_target, read_weights
from polars_lgbin.columns.kinds import check_category_column, describe
from polars_lgbin.columns.lists import distinct_lists, flatten, flatten_beside, nest
from polars_lgbin.columns.versions import checked_type
from polars_lgbin.counts.weights import make_exact
from polars_lgbin.expressions.list_inputs import apply_fitted, unwrap_fit
from polars_lgbin.fitting.category_fit import choose, fit_categories
from polars_lgbin.fitting.recipes import CategoryRecipe, Chosen
from polars_lgbin.fitting.rows import prepare_rows
from polars_lgbin.model.category_input import one_category_each, read_bins, read_fixed_bins
from polars_lgbin.model.category_map import CategoryMap
from polars_lgbin.model.column_model import ColumnModel
from polars_lgbin.options import (
    CategoryRule,
    IndexType,
    Method,
    Missing,
    Objective,
    Output,
    SplitRule,
    check_output,
    polars_type,
)
from polars_lgbin.rules.splits import find_splits
from polars_lgbin.runtime.arrays import Floats, Ints, group_ids_of, ranks_of, reduce_groups


def cat_bins(
    column: IntoColumn,
    min_frequency: float = 0.01,
    *,
    max_bin: int | None = None,
    max_cat_to_onehot: int = 4,
    method: Method = "greedy",
    weights: IntoColumn | None = None,
    min_data_in_bin: int = 3,
    special_values: Iterable[Any] = (),
) -> pl.Expr:
    """Rank categories by count.

    Kept categories get bins from 1. Bin 0 is left for the rare and the unseen.

    Parameters
    ----------
    column
        Text, Booleans, numbers or dates.
    min_frequency
        The share of the non-missing rows that a category needs. The LightGBM method ignores it.
    max_bin
        Keep at most `max_bin - 1` categories. For the LightGBM method, None means 255.
    max_cat_to_onehot
        A column with fewer categories than this is exempt from `min_frequency`.
    method
        `"greedy"`, or `"lightgbm"` or a `LightGBM` for that library's own bins.
    weights
        A weight `w` counts as `w` rows. `count` is then a Float64.
    min_data_in_bin
        For the LightGBM method only: the rows that a category needs.
    special_values
        Categories that stay out of the ranking and get a bin each after it, however rare.

    Returns
    -------
    Expr
        One `List(Struct{category, bin, count})` for each frame or group.

    Examples
    --------
    >>> df = pl.DataFrame({"x": ["b", "a", "b", None]})
    >>> df.select(pl.col("x").lgbin.cat_bins()).item().to_list()
    [{'category': 'b', 'bin': 1, 'count': 2}, {'category': 'a', 'bin': 2, 'count': 1}]
    """
    rule = CategoryRule.parse(min_frequency, max_bin, max_cat_to_onehot, min_data_in_bin, method)
    recipe, count_type = CategoryRecipe.parse(rule, special_values), _count_type(weights)

    def listed(name: str, chosen: Chosen) -> pl.Series:
        categories = chosen.categories
        fields = {
            "category": categories.values,
            "bin": pl.Series(ranks_of(categories.offsets) + 1, dtype=pl.UInt32),
            "count": pl.Series(chosen.rows).cast(count_type),
        }
        return nest(pl.DataFrame(fields).to_struct(name), categories.offsets)

    def from_counts(groups: pl.Series) -> pl.Series:
        pairs, offsets = flatten(groups)
        values, counts = pairs.struct.unnest()
        own = recipe.for_column(values.name, values.dtype)
        counted = {
            "group": group_ids_of(offsets),
            "category": prepare_rows(own, values).column,
            "weight": to_floats(counts),
        }
        return listed(groups.name, choose(pl.DataFrame(counted), len(groups), own))

    def from_rows(groups: pl.Series, weight_groups: pl.Series | None = None) -> pl.Series:
        values, offsets = flatten(groups)
        beside = flatten_beside(weight_groups, offsets, "weights", values.name)
        own = recipe.for_column(values.name, values.dtype)
        return listed(groups.name, fit_categories(values, offsets, own, beside))

    def item_type(category: pl.DataTypeExpr) -> pl.DataTypeExpr:
        return pl.struct_with_fields({"category": category, "bin": pl.UInt32, "count": count_type})

    given = pl.self_dtype().list.inner_dtype()
    column = checked_type(as_expr(column), check_category_column)
    if weights is None and rule.lightgbm is None:
        return map_groups(from_counts, [value_counts(column)], item_type(given.struct[0]))
    return map_groups(from_rows, [column, as_weights(weights)], item_type(given))


def cat_dicts(bins: pl.Series | Iterable[Any]) -> tuple[dict[Any, int], dict[int, Any]]:
    """Turn one result of `cat_bins` into dicts.

    Parameters
    ----------
    bins
        Any fixed `bins` that `encode` takes. No two categories may share a bin.

    Returns
    -------
    tuple
        `{category: bin}` and `{bin: category}`.

    Examples
    --------
    >>> df = pl.DataFrame({"x": ["b", "a", "b", None]})
    >>> cat_dicts(df.select(pl.col("x").lgbin.cat_bins())["x"])
    ({'b': 1, 'a': 2}, {1: 'b', 2: 'a'})
    """
    bin_to_category = one_category_each(read_fixed_bins(unwrap_fit(bins, "bins"), "auto"))
    return {category: bin for bin, category in bin_to_category.items()}, bin_to_category


def encode(
    column: IntoColumn,
    bins: IntoColumn | Mapping[Any, int] | Iterable[Any],
    *,
    missing: Missing = "auto",
    output: Output = "index",
    dtype: IndexType = pl.UInt32,
) -> pl.Expr:
    """Give each row the bin of its category, or 0 for a rare or unseen one.

    Parameters
    ----------
    column
        Text, Booleans, numbers or dates. Categories are matched by value.
    bins
        The result of `cat_bins`, a `{category: bin}` dict, or categories in the order of their
        bins; or an expression or column name that gives a list for each group or row.
    missing
        For null and NaN. `"auto"` and `"null"`: null. `"bin"`: a bin after the last.
        `"lightgbm"`: bin 0.
    output
        `"index"`; `"interval"`, a struct of `bin` and `category`; `"label"`, which is an ordered
        Enum for fixed bins and a String otherwise; or `"value"`, the bin's first category.
    dtype
        The integer type of the bins.

    Returns
    -------
    Expr
        The `output` of each row.

    Examples
    --------
    >>> df = pl.DataFrame({"x": ["a", "b", "new", None]})
    >>> df.select(pl.col("x").lgbin.encode({"b": 1, "a": 2}))["x"].to_list()
    [2, 1, 0, None]
    """
    check_output(missing, output, dtype)
    bins = unwrap_fit(bins, "bins")
    if not isinstance(bins, str | pl.Expr):
        applier = ColumnApplier(read_fixed_bins(bins, missing), output, dtype, as_enum=True)
        applier.check_fits("`bins`")
        return map_rows(applier, [as_expr(column)], applier.result_type(pl.Null()))

    def interval_type(given: pl.DataType) -> pl.DataType:
        return pl.Struct({"bin": dtype, "category": given})

    def apply(values: pl.Series, lists: pl.Series, offsets: Ints | None) -> pl.Series:
        lists, group_ids = distinct_lists(lists) if offsets is None else (lists, None)
        model = read_bins(*flatten(lists), f"`bins` for {describe(values.name)}", missing)
        binned = ColumnApplier(model, output, dtype, once=True)(values, offsets, group_ids)
        # The categories' type was not known while Polars planned, but a match fits the column's.
        return binned.cast(resolve_type(result_types[output], values.dtype), strict=False)

    result_types: dict[str, ResultType] = {
        "index": polars_type(dtype),
        "label": pl.String(),
        "interval": interval_type,
        "value": lambda given: given,
    }
    return apply_fitted(as_expr(column), as_expr(bins), "bins", apply, result_types[output])


def cat_splits(
    column: IntoColumn,
    target: IntoColumn,
    *,
    objective: Objective = "regression",
    min_frequency: float = 0.01,
    max_bin: int | None = None,
    max_cat_to_onehot: int = 4,
    method: Method = "greedy",
    weights: IntoColumn | None = None,
    min_data_in_bin: int = 3,
    min_data_in_leaf: int = 1,
    min_data_per_group: int = 100,
    max_cat_threshold: int = 32,
    cat_smooth: float = 10.0,
    cat_l2: float = 10.0,
) -> pl.Expr:
    """Split the categories in two, against a target.

    With fewer than `max_cat_to_onehot` kept categories, each is tried against the rest. With more,
    the candidates are LightGBM's. Rare and missing rows are always on the right.

    Parameters
    ----------
    column, min_frequency, max_bin, max_cat_to_onehot, method, weights, min_data_in_bin
        As in `cat_bins`, which chooses the categories.
    target
        Numbers without null or NaN; 0 and 1, or Booleans, for the binary objective.
    objective
        `"regression"` or `"binary"`.
    min_data_in_leaf
        The rows that each side needs.
    min_data_per_group
        The rows that the left gains between candidates, and that the right keeps.
    max_cat_threshold
        The most categories on the left.
    cat_smooth
        Smooths the order of the categories. One with fewer rows stays on the right.
    cat_l2
        L2 regularisation of the gain, except one against the rest.

    Returns
    -------
    Expr
        One `List(Struct{left, count, gain})` for each frame or group, best first.

    Examples
    --------
    >>> df = pl.DataFrame({"x": ["a", "a", "b", None], "y": [4, 4, 0, 0]})
    >>> df.select(pl.col("x").lgbin.cat_splits("y")).item()[0]
    {'left': ['a'], 'count': 2, 'gain': 16.0}
    """
    rule = CategoryRule.parse(min_frequency, max_bin, max_cat_to_onehot, min_data_in_bin, method)
    split_rule = SplitRule(
        objective, max_cat_to_onehot, min_data_in_leaf, min_data_per_group, max_cat_threshold,
        cat_smooth, cat_l2,
    )  # fmt: skip
    count_type = _count_type(weights)

    def split(
        groups: pl.Series, target_groups: pl.Series, weight_groups: pl.Series | None = None
    ) -> pl.Series:
        values, offsets = flatten(groups)
        beside = flatten_beside(weight_groups, offsets, "weights", values.name)
        targets = flatten_beside(target_groups, offsets, "target", values.name)
        assert targets is not None
        recipe = CategoryRecipe(rule, None, "auto").for_column(values.name, values.dtype)
        categories = fit_categories(values, offsets, recipe, beside).categories
        sums = _target_sums(values, offsets, categories, targets, beside, objective)
        found = find_splits(*sums, split_rule)
        fields = {
            "left": nest(categories.values.gather(found.left), found.left_offsets),
            "count": pl.Series(found.rows).cast(count_type),
            "gain": found.gains,
        }
        return nest(pl.DataFrame(fields).to_struct(groups.name), found.offsets)

    item_type = pl.struct_with_fields(
        {"left": pl.self_dtype(), "count": count_type, "gain": pl.Float64}
    )
    inputs = [as_expr(column), as_expr(target, "target"), as_weights(weights)]
    return map_groups(split, inputs, item_type)


def _count_type(weights: IntoColumn | None) -> IndexType:
    return pl.get_index_type() if weights is None else pl.Float64()


def _target_sums(
    values: pl.Series,
    offsets: Ints,
    categories: CategoryMap,
    targets: pl.Series,
    weight_column: pl.Series | None,
    objective: Objective,
) -> tuple[Floats, Floats, Ints, Floats, Floats]:
    """The rows and target sums of each kept category, their offsets, and those of each group."""
    group_ids = group_ids_of(offsets)
    target = read_target(targets, binary=objective == "binary")
    if objective == "regression":  # Gains ignore a shift, and sums keep more digits near zero.
        target = target - reduce_groups(np.minimum, target, offsets)[group_ids]
    weights = np.ones(len(values))
    if weight_column is not None:
        weights, rounding = make_exact(read_weights(weight_column, values.name), offsets)
        weights /= rounding.units[group_ids]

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
