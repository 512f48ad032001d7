"""`fit_bounds`, `bucketize` and `bin`."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from polars_lgbin.apply.column_applier import ColumnApplier
from polars_lgbin.columns.callbacks import (
    IntoColumn,
    ResultType,
    as_expr,
    as_weights,
    back_to_rows,
    map_groups,
    map_rows,
    value_counts,
)
from polars_lgbin.columns.kinds import blank_as_null, check_number_column, describe, is_number
from polars_lgbin.columns.lists import flatten, flatten_beside, nest
from polars_lgbin.columns.typed import Typed, read_typed
from polars_lgbin.columns.versions import checked_type, choose_by_dtype
from polars_lgbin.expressions.list_inputs import apply_fitted, unwrap_fit
from polars_lgbin.fitting.number_fit import NumberFit, fit_numbers
from polars_lgbin.fitting.recipes import NumberRecipe
from polars_lgbin.model.column_model import ColumnModel
from polars_lgbin.model.edits import with_labels
from polars_lgbin.model.number_input import read_bounds, read_specials, typed_model
from polars_lgbin.model.points import NO_POINTS
from polars_lgbin.one_step import bin_numbers
from polars_lgbin.options import (
    Counting,
    IndexType,
    Method,
    Missing,
    Output,
    check_choice,
    check_flag,
    check_index_type,
    check_output,
)
from polars_lgbin.runtime.arrays import Ints, one_group

_ONE_BIN = typed_model(read_bounds(Typed(np.empty(0)), one_group(0), "", NO_POINTS, False), "auto")


def fit_bounds(
    column: IntoColumn,
    max_bin: int = 255,
    min_data_in_bin: int = 3,
    *,
    method: Method = "greedy",
    weights: IntoColumn | None = None,
    forced_bounds: Iterable[Any] = (),
    special_values: Iterable[Any] = (),
    round_bounds: bool = False,
    counting: Counting = "auto",
) -> pl.Expr:
    """Fit upper bounds.

    Parameters
    ----------
    column
        Numbers, Booleans, dates, times or durations. Temporal types count seconds.
    max_bin
        The most bins to make, from 1 to 1,000,000.
    min_data_in_bin
        The rows that a bin should hold. It is no hard floor: the last bin, and one next to a very
        frequent value, may hold fewer. It also limits the bins of a short column or group to
        `rows // min_data_in_bin`, so by default 20 rows give 6 bins, not 10.
    method
        `"greedy"`, or `"lightgbm"` or a `LightGBM` for that library's own bins.
    weights
        A weight `w` counts as `w` rows.
    forced_bounds
        Bounds that are always in the result.
    special_values
        Values such as -999, which stay out of the fit. Pass them to `bucketize` too.
    round_bounds
        Move each cut from its midpoint to a round number or time nearby. No fitted row changes
        its bin. Forced bounds, and those of the LightGBM method, are never rounded.
    counting
        Who counts the values: `"polars"` in the query plan, or `"memory"` in our kernels. It never
        changes the result. Weights and LightGBM's sample need the rows, so always use memory.

    Returns
    -------
    Expr
        One `List(Float64)` for each frame or group, ending in `inf`.

    Examples
    --------
    >>> df = pl.DataFrame({"x": [0, 0, 0, 0, 1, 2, 7, 8, None]})
    >>> df.select(pl.col("x").lgbin.fit_bounds(3, 1)).item().to_list()
    [0.5, 4.5, inf]
    """
    recipe = NumberRecipe.parse(
        max_bin, min_data_in_bin, method, forced_bounds, special_values, round_bounds
    )
    fit = _Fit(recipe, weights, counting)

    def listed(fitted: _Fitted, name: str) -> pl.Series:
        model = fitted.recipe.model(fitted.dtype, [fitted.fit.cuts])
        return model.matcher.to_lists(model.layout).alias(name)

    def from_rows(groups: pl.Series, weight_groups: pl.Series | None = None) -> pl.Series:
        values, offsets = flatten(groups)
        return listed(fit.of_rows(_unless_blank(values), offsets, weight_groups), groups.name)

    def from_counts(groups: pl.Series) -> pl.Series:
        return listed(fit.of_counts(groups), groups.name)

    def build(column: pl.Expr, dtype: pl.DataType | None) -> pl.Expr:
        repeats_often = dtype is not None and (dtype.is_integer() or dtype in (pl.Boolean, pl.Date))
        if repeats_often:
            return map_groups(from_counts, [value_counts(column)], pl.Float64())
        if fit.polars_counts:
            return map_groups(
                from_counts, [value_counts(checked_type(column, _check_countable))], pl.Float64()
            )
        return map_groups(from_rows, [column, fit.weights], pl.Float64())

    if counting == "auto" and fit.needs_only_counts:
        return choose_by_dtype(as_expr(column), build)
    return build(as_expr(column), None)


def bucketize(
    column: IntoColumn,
    bounds: IntoColumn | Iterable[Any],
    *,
    labels: Iterable[str] | None = None,
    left_closed: bool = False,
    special_values: Iterable[Any] = (),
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
    labels
        A name for each range, or for every bin. It implies `output="label"`; bounds must be fixed.
    left_closed
        Put a value that equals a bound in the bin above it, so that a bin is `[a, b)`.
    special_values
        Values such as -999, which get a bin each after the ranges.
    missing
        For null and NaN. `"auto"`: null, or the missing bin where the bounds end in NaN. `"bin"`:
        a bin after the last. `"null"`: always null. `"lightgbm"`: the missing bin, or else zero's.
    output
        `"index"`; `"interval"`, a struct of `bin`, `left` and `right`; `"label"`, which is an
        ordered Enum for fixed bounds and a String otherwise; or a `"value"` that lies in the bin.
    dtype
        The integer type of the bins.

    Returns
    -------
    Expr
        The `output` of each row.

    Examples
    --------
    >>> df = pl.DataFrame({"x": [1.0, 2.5, 9.0, None]})
    >>> df.select(pl.col("x").lgbin.bucketize([2.5, 7]))["x"].to_list()
    [0, 0, 2, None]
    >>> df.select(pl.col("x").lgbin.bucketize([2.5, 7], output="label"))["x"].to_list()
    ['(-inf, 2.5]', '(-inf, 2.5]', '(7, inf]', None]
    >>> named = pl.col("x").lgbin.bucketize([2.5], labels=["low", "high"], left_closed=True)
    >>> df.select(named)["x"].to_list()
    ['low', 'high', 'high', None]
    """
    check_output(missing, output, dtype)
    check_flag("left_closed", left_closed)
    bounds, specials = unwrap_fit(bounds, "bounds"), read_specials(special_values)

    def model_of(typed: Typed, offsets: Ints, subject: str) -> ColumnModel:
        return typed_model(read_bounds(typed, offsets, subject, specials, left_closed), missing)

    def by_lists(values: pl.Series, lists: pl.Series, offsets: Ints | None) -> pl.Series:
        subject = f"`bounds` for {describe(values.name)}"
        listed, bound_offsets = flatten(lists)
        check_number_column(lists.name, listed.dtype)
        if listed.has_nulls():
            raise ValueError(f"{subject} must not hold a null")
        model = model_of(Typed.of(listed), bound_offsets, subject)
        group_ids = np.arange(len(lists), dtype=np.uint32) if offsets is None else None
        return ColumnApplier(model, output, dtype, once=True)(values, offsets, group_ids)

    if isinstance(bounds, str | pl.Expr):
        if labels is not None:
            raise ValueError("`labels` needs fixed `bounds`, as a query's may be any number")
        result_type = _result_type(output, dtype)
        return apply_fitted(as_expr(column), as_expr(bounds), "bounds", by_lists, result_type)

    typed = read_typed(bounds, "bounds")
    model = model_of(typed, one_group(len(typed.values)), "`bounds`")
    if labels is not None:
        if output not in ("index", "label"):
            raise ValueError(f"`labels` gives labels, so `output` cannot be {output!r}")
        model, output = with_labels(model, labels), "label"
    applier = ColumnApplier(model, output, dtype, as_enum=True)
    applier.check_fits("`bounds`")
    # Labels and intervals show dates as dates, so their type depends on the column's.
    fixed_type = applier.result_type(pl.Null()) if output == "index" else None
    return map_rows(applier, [as_expr(column)], fixed_type or applier.result_type)


def bin(
    column: IntoColumn,
    max_bin: int = 255,
    min_data_in_bin: int = 3,
    *,
    method: Method = "greedy",
    weights: IntoColumn | None = None,
    forced_bounds: Iterable[Any] = (),
    special_values: Iterable[Any] = (),
    round_bounds: bool = True,
    counting: Counting = "auto",
    missing: Missing = "auto",
    output: Output = "index",
    dtype: IndexType = pl.UInt32,
) -> pl.Expr:
    """Fit bounds and give each row its bin.

    Parameters
    ----------
    column
        Numbers, Booleans, dates, times or durations.
    max_bin
        The most bins to make.
    min_data_in_bin
        The rows that a bin should hold. It is no hard floor, and it limits short groups: by
        default 20 rows give 6 bins, not 10.
    method, weights, forced_bounds, round_bounds, counting
        As in `fit_bounds`.
    special_values
        Values such as -999, which stay out of the fit and get a bin each after the ranges.
    missing, output, dtype
        As in `bucketize`. Labels are Strings, as the bins are not known while Polars plans.

    Returns
    -------
    Expr
        The `output` of each row.

    Examples
    --------
    >>> df = pl.DataFrame({"x": [0, 0, 0, 0, 1, 2, 7, 8, None]})
    >>> df.select(pl.col("x").lgbin.bin(3, 1))["x"].to_list()
    [0, 0, 0, 0, 1, 1, 2, 2, None]
    """
    recipe = NumberRecipe.parse(
        max_bin, min_data_in_bin, method, forced_bounds, special_values, round_bounds, missing
    )
    check_output(missing, output, dtype)
    rule = recipe.rule
    if output in ("index", "interval"):
        extra = missing == "bin" and not (rule.lightgbm and rule.lightgbm.separates_missing)
        highest = rule.max_bin - 1 + len(recipe.specials) + extra
        check_index_type(dtype, highest, f"`max_bin={max_bin}`")
    if output == "index" and weights is None:  # Every row is fitted, so rounding would move none.
        recipe = replace(recipe, round_bounds=False)
    fit, column = _Fit(recipe, weights, counting), as_expr(column)

    def fit_and_apply(groups: pl.Series, beside: pl.Series | None = None) -> pl.Series:
        values, offsets = flatten(groups)
        values = _unless_blank(values)
        if fit.polars_counts and beside is not None:
            _, own, fitted = fit.of_counts(beside)
        else:
            _, own, fitted = fit.of_rows(values, offsets, beside, with_ranges=True)
        return nest(bin_numbers(values, own, fitted, output, dtype, offsets), offsets)

    inputs = [
        column,
        value_counts(checked_type(column, _check_countable)) if fit.polars_counts else fit.weights,
    ]
    return back_to_rows(map_groups(fit_and_apply, inputs, _result_type(output, dtype)))


class _Fitted(NamedTuple):
    dtype: pl.DataType
    recipe: NumberRecipe
    fit: NumberFit


class _Fit:
    """The two routes from groups of a query to their bounds."""

    def __init__(
        self, recipe: NumberRecipe, weights: IntoColumn | None, counting: Counting
    ) -> None:
        check_choice("counting", counting, Counting)
        self._recipe = recipe
        self.weights = as_weights(weights)
        self.needs_only_counts = weights is None and recipe.rule.lightgbm is None
        self.polars_counts = counting == "polars" and self.needs_only_counts

    def of_rows(
        self,
        values: pl.Series,
        offsets: Ints,
        weight_groups: pl.Series | None,
        with_ranges: bool = False,
    ) -> "_Fitted":
        recipe = self._recipe.for_column(name := values.name, dtype := values.dtype)
        weights = flatten_beside(weight_groups, offsets, "weights", name)
        fit = fit_numbers(values, offsets, recipe, weights, with_ranges=with_ranges)
        return _Fitted(dtype, recipe, fit)

    def of_counts(self, groups: pl.Series) -> "_Fitted":
        pairs, offsets = flatten(groups)
        values, counts = pairs.struct.unnest()
        values = _unless_blank(values)
        recipe = self._recipe.for_column(values.name, values.dtype)
        return _Fitted(values.dtype, recipe, fit_numbers(values, offsets, recipe, counts))


def _unless_blank(values: pl.Series) -> pl.Series:
    """A blank column of a type that cannot be binned is all missing."""
    return values if is_number(values.dtype) else blank_as_null(values)


def _check_countable(name: str, dtype: pl.DataType) -> None:
    """Other types are refused later, once it is known that they are not just blank."""
    if dtype == pl.Object:
        check_number_column(name, dtype)


def _result_type(output: Output, dtype: IndexType) -> ResultType:
    """The type of an output whose bounds come from the query."""
    applier = ColumnApplier(_ONE_BIN, output, dtype)
    if output in ("interval", "value"):
        return applier.result_type
    return pl.String() if output == "label" else applier.result_type(pl.Null())
