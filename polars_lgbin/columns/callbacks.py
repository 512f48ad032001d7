"""Call Python from a query, once for many groups."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import polars as pl

IntoColumn: TypeAlias = str | pl.Expr | pl.Series
ResultType: TypeAlias = pl.DataType | Callable[[pl.DataType], pl.DataType]
"""A type, or a function from the type of the first input to it."""


def as_expr(column: IntoColumn, argument: str = "column") -> pl.Expr:
    if isinstance(column, str):
        return pl.col(column)
    if isinstance(column, pl.Series):
        return pl.lit(column)
    if not isinstance(column, pl.Expr):
        raise TypeError(f"`{argument}` must be a column name or an expression, not {column!r}")
    return column.as_expr() if isinstance(column, pl.selectors.Selector) else column


def as_weights(weights: IntoColumn | None) -> pl.Expr | None:
    return None if weights is None else as_expr(weights, "weights")


def resolve_type(result_type: ResultType, given: pl.DataType) -> pl.DataType:
    return result_type if isinstance(result_type, pl.DataType) else result_type(given)


def map_rows(
    function: Callable[..., pl.Series],
    inputs: Sequence[pl.Expr],
    dtype: ResultType | pl.DataTypeExpr,
) -> pl.Expr:
    """Call `function` on batches of rows. Filters and slices pass through, and it streams."""
    if not isinstance(dtype, pl.DataType | pl.DataTypeExpr):
        inputs = [_nulls_of_type(inputs[0], dtype), *inputs]
        return map_rows(lambda _, *columns: function(*columns), inputs, pl.self_dtype())

    def call(columns: Sequence[pl.Series], **_: Any) -> pl.Series:
        return function(*columns)

    return pl.map_batches(inputs, call, dtype, is_elementwise=True)


def map_checked_rows(
    function: Callable[..., pl.Series], inputs: Sequence[pl.Expr], dtype: ResultType
) -> pl.Expr:
    """As `map_rows`, for a function that refuses some values of its last input.

    Polars would run it ahead of the filter or join that removes those, unless it sees that the
    expression can fail. It sees that in a strict cast, so one is added as an unused input.
    """
    can_fail = inputs[-1].is_null().cast(pl.UInt8).cast(pl.Int8)
    return map_rows(lambda *columns: function(*columns[:-1]), [*inputs, can_fail], dtype)


def map_groups(
    function: Callable[..., pl.Series],
    inputs: Sequence[pl.Expr | None],
    item_type: ResultType | pl.DataTypeExpr,
) -> pl.Expr:
    """Call `function` on list columns with a row for each group; it returns one likewise.

    Inputs that are None are left out.
    """
    lists = [column.implode() for column in inputs if column is not None]
    if isinstance(item_type, pl.DataTypeExpr):
        return map_rows(function, lists, item_type.wrap_in_list())
    if isinstance(item_type, pl.DataType):
        return map_rows(function, lists, pl.List(item_type))
    assert inputs[0] is not None
    lists.insert(0, _nulls_of_type(inputs[0].first(), item_type))
    return map_rows(lambda _, *columns: function(*columns), lists, pl.self_dtype().wrap_in_list())


def _nulls_of_type(column: pl.Expr, choose: Callable[[pl.DataType], pl.DataType]) -> pl.Expr:
    """A stand-in whose type Polars learns while it plans, by calling us on made-up rows.

    The real function cannot be the one that is called, as Polars would hide its errors.
    """

    def nulls(columns: Sequence[pl.Series], **_: Any) -> pl.Series:
        (values,) = columns
        return pl.Series(values.name, dtype=choose(values.dtype)).clear(len(values))

    return pl.map_batches([column], nulls, is_elementwise=True)


def value_counts(column: pl.Expr) -> pl.Expr:
    return column.value_counts(name="lgbin:count")  # The column itself may be called "count".


def back_to_rows(lists: pl.Expr) -> pl.Expr:
    return lists.explode(empty_as_null=False)
