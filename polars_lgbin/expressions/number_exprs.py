"""`fit_bounds`, `bucketize` and `bin`."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import polars as pl

from polars_lgbin.apply.labels import to_enum
from polars_lgbin.apply.numbers import Bucketizer, result_type
from polars_lgbin.columns.floats import to_floats
from polars_lgbin.columns.inputs import read_typed
from polars_lgbin.columns.kinds import check_number_column, check_typed, describe
from polars_lgbin.columns.lists import flatten, flatten_beside, nest
from polars_lgbin.columns.versions import choose_by_dtype
from polars_lgbin.expressions.callbacks import (
    IntoColumn,
    as_expr,
    as_weights,
    back_to_rows,
    map_groups,
    map_rows,
    value_counts,
)
from polars_lgbin.expressions.list_inputs import apply_fitted, unwrap_fit
from polars_lgbin.fitting.number_fit import fit_column, fit_counted
from polars_lgbin.options import (
    Counting,
    IndexType,
    Method,
    Missing,
    NumberRule,
    Output,
    Presentation,
    check_choice,
    check_index_type,
    missing_after,
)
from polars_lgbin.rules.bounds import Bounds
from polars_lgbin.runtime.arrays import Ints, one_group


def fit_bounds(
    column: IntoColumn,
    max_bin: int = 255,
    min_data_in_bin: int = 3,
    *,
    method: Method = "greedy",
    weights: IntoColumn | None = None,
    forced_bounds: Iterable[Any] = (),
    counting: Counting = "auto",
) -> pl.Expr:
    """Fit upper bounds: one `List(Float64)` for each frame or group, ending in `inf`.

    Parameters
    ----------
    column
        Numbers, Booleans, dates, times or durations. Temporal types count seconds.
    max_bin
        The most bins to make, from 1 to 1,000,000.
    min_data_in_bin
        The rows that a bin should hold.
    method
        `"greedy"`, or `"lightgbm"` or a `LightGBM` for that library's own bins.
    weights
        A weight `w` counts as `w` rows.
    forced_bounds
        Bounds that are always in the result.
    counting
        Who counts the values: `"polars"` in the query plan, or `"memory"` in our kernels. It never
        changes the result. Weights and LightGBM's sample need the rows, so always use memory.

    Examples
    --------
    >>> df = pl.DataFrame({"x": [0, 0, 0, 0, 1, 2, 7, 8, None]})
    >>> df.select(pl.col("x").lgbin.fit_bounds(3, 1)).item().to_list()
    [0.5, 4.5, inf]
    """
    fit = _Fit(max_bin, min_data_in_bin, method, weights, forced_bounds, counting)
    if counting == "auto" and fit.needs_only_counts:
        return choose_by_dtype(
            as_expr(column), lambda typed, dtype: fit.bounds(typed, _repeats_often(dtype))
        )
    return fit.bounds(as_expr(column), counting == "polars")


def bucketize(
    column: IntoColumn,
    bounds: IntoColumn | Iterable[Any],
    *,
    missing: Missing = "auto",
    output: Output = "index",
    dtype: IndexType = pl.UInt32,
) -> pl.Expr:
    """Give each row its bin: the first `i` with `value <= bounds[i]`.

    Parameters
    ----------
    column
        Numbers, Booleans, dates, times or durations.
    bounds
        Ascending bounds, with or without the final `inf`, as a sequence, array or Series; or an
        expression or column name that gives a list for each group or row. Null bounds give null.
    missing
        For null and NaN. `"auto"`: null, or the missing bin where the bounds end in NaN. `"bin"`:
        a bin after the last. `"null"`: always null. `"lightgbm"`: the missing bin, or else zero's.
    output
        `"index"`; `"interval"`, a struct of `bin`, `left` and `right`; or `"label"`, which is an
        Enum for fixed bounds and a String otherwise.
    dtype
        The integer type of the bins.

    Examples
    --------
    >>> df = pl.DataFrame({"x": [1.0, 2.5, 9.0, None]})
    >>> df.select(pl.col("x").lgbin.bucketize([2.5, 7]))["x"].to_list()
    [0, 0, 2, None]
    >>> df.select(pl.col("x").lgbin.bucketize([2.5, 7], output="label"))["x"].to_list()
    ['(-inf, 2.5]', '(-inf, 2.5]', '(7, inf]', None]
    """
    presentation = Presentation(missing, output, dtype)
    bounds = unwrap_fit(bounds, "bounds")
    if isinstance(bounds, str | pl.Expr):
        return _bucketize_by(as_expr(column), as_expr(bounds), presentation)

    typed = read_typed(bounds, "bounds")
    parsed = Bounds.parse(typed.values, one_group(len(typed.values)), "`bounds`")
    bucketizer = Bucketizer(parsed, presentation)
    bucketizer.check_fits("`bounds`")

    def apply(values: pl.Series) -> pl.Series:
        check_typed(values.name, values.dtype, typed.dtype, "`bounds`")
        return bucketizer.indices(values) if output == "label" else bucketizer.apply(values)

    column = as_expr(column)
    if output != "label":
        return map_rows(apply, [column], result_type(presentation))
    enums: dict[pl.DataType, pl.Series] = {}

    def label(values: pl.Series, bins: pl.Series) -> pl.Series:
        if values.dtype not in enums:
            enums[values.dtype] = to_enum(bucketizer.labels(values.dtype))
        labels = enums[values.dtype]
        return labels.gather(bins.clip(upper_bound=len(labels) - 1)).alias(values.name)

    # Labels show dates as dates, so their Enum depends on the column's type. Polars learns it by
    # calling `label` on made-up rows, and would hide the errors of `apply` if they came from there.
    return map_rows(label, [column, map_rows(apply, [column], pl.UInt32())], None)


def bin(
    column: IntoColumn,
    max_bin: int = 255,
    min_data_in_bin: int = 3,
    *,
    method: Method = "greedy",
    weights: IntoColumn | None = None,
    forced_bounds: Iterable[Any] = (),
    counting: Counting = "auto",
    missing: Missing = "auto",
    output: Output = "index",
    dtype: IndexType = pl.UInt32,
) -> pl.Expr:
    """Fit bounds and give each row its bin. The options are those of `fit_bounds` and `bucketize`.

    Examples
    --------
    >>> df = pl.DataFrame({"x": [0, 0, 0, 0, 1, 2, 7, 8, None]})
    >>> df.select(pl.col("x").lgbin.bin(3, 1))["x"].to_list()
    [0, 0, 0, 0, 1, 1, 2, 2, None]
    """
    fit = _Fit(max_bin, min_data_in_bin, method, weights, forced_bounds, counting)
    presentation = Presentation(missing_after(missing, fit.rule.lightgbm), output, dtype)
    if output != "label":
        extra = missing == "bin" and not (fit.rule.lightgbm and fit.rule.lightgbm.separates_missing)
        check_index_type(dtype, fit.rule.max_bin - 1 + extra, f"`max_bin={max_bin}`")
    column = as_expr(column)
    if counting == "polars" and fit.needs_only_counts:
        return _bucketize_by(column, fit.bounds(column, True), presentation)

    def fit_and_apply(groups: pl.Series, weight_groups: pl.Series | None = None) -> pl.Series:
        values, offsets = flatten(groups)
        bounds = fit.of_rows(values, offsets, weight_groups)
        bucketizer = Bucketizer(bounds, presentation)
        if output == "label" and (fit.rule.forced or not fit.needs_only_counts):
            bucketizer = bucketizer.with_leeway_of(values, offsets)  # The fit's misses some rows.
        return nest(bucketizer.apply(values, offsets), offsets)

    return back_to_rows(map_groups(fit_and_apply, [column, fit.weights], result_type(presentation)))


class _Fit:
    """The checked options of a fit, and its two routes."""

    def __init__(
        self,
        max_bin: int,
        min_data_in_bin: int,
        method: Method,
        weights: IntoColumn | None,
        forced_bounds: Iterable[Any],
        counting: Counting,
    ) -> None:
        check_choice("counting", counting, Counting)
        self._forced = read_typed(forced_bounds, "forced_bounds")
        self.rule = NumberRule.parse(max_bin, min_data_in_bin, method, self._forced.values.tolist())
        self.weights = as_weights(weights)
        self.needs_only_counts = weights is None and self.rule.lightgbm is None

    def bounds(self, column: pl.Expr, polars_counts: bool) -> pl.Expr:
        if polars_counts and self.needs_only_counts:
            counted = value_counts(column)
            return map_groups(self._from_counts, [counted], pl.Float64())
        return map_groups(self._from_rows, [column, self.weights], pl.Float64())

    def of_rows(self, values: pl.Series, offsets: Ints, weight_groups: pl.Series | None) -> Bounds:
        self._check(values)
        weights = flatten_beside(weight_groups, offsets, "weights", values.name)
        return fit_column(values, offsets, self.rule, weights)

    def _check(self, values: pl.Series) -> None:
        check_typed(values.name, values.dtype, self._forced.dtype, "`forced_bounds`")

    def _from_rows(self, groups: pl.Series, weight_groups: pl.Series | None = None) -> pl.Series:
        return bounds_column(self.of_rows(*flatten(groups), weight_groups), groups.name)

    def _from_counts(self, groups: pl.Series) -> pl.Series:
        pairs, offsets = flatten(groups)
        values, counts = pairs.struct.unnest()
        self._check(values)
        return bounds_column(fit_counted(values, counts, offsets, self.rule), groups.name)


def bounds_column(bounds: Bounds, name: str) -> pl.Series:
    """One list for each group."""
    listed, offsets = bounds.listed()
    return nest(pl.Series(name, listed), offsets)


def _repeats_often(dtype: pl.DataType | None) -> bool:
    return dtype is not None and (dtype.is_integer() or dtype in (pl.Boolean, pl.Date))


def _bucketize_by(column: pl.Expr, bounds: pl.Expr, presentation: Presentation) -> pl.Expr:
    row_by_row = bounds.meta.is_column()

    def apply(values: pl.Series, lists: pl.Series, offsets: Ints | None) -> pl.Series:
        subject = f"`bounds` for {describe(values.name)}"
        listed, bound_offsets = flatten(lists)
        check_number_column(lists.name, listed.dtype)
        check_typed(values.name, values.dtype, listed.dtype, "`bounds`")
        if listed.has_nulls():
            raise ValueError(f"{subject} must not hold a null")
        parsed = Bounds.parse(to_floats(listed), bound_offsets, subject)
        bucketizer = Bucketizer(parsed, presentation)
        # Rows that come in batches must not steer their labels, or the batches would disagree.
        if offsets is None or row_by_row:
            return bucketizer.apply(values, group_ids=np.arange(len(lists), dtype=np.uint32))
        if presentation.output == "label":
            bucketizer = bucketizer.with_leeway_of(values, offsets)
        return bucketizer.apply(values, offsets)

    return apply_fitted(column, bounds, "bounds", apply, result_type(presentation))
