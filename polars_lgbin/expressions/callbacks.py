"""Call Python from a query, once for many groups."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import polars as pl

IntoColumn: TypeAlias = str | pl.Expr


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


def map_rows(
    function: Callable[..., pl.Series],
    inputs: Sequence[pl.Expr],
    dtype: pl.DataType | pl.DataTypeExpr | None,
) -> pl.Expr:
    """Call `function` on batches of rows. Filters and slices pass through, and the query streams.

    With no `dtype`, Polars learns it while planning, by calling `function` on made-up rows.
    """

    def call(columns: Sequence[pl.Series], **_: Any) -> pl.Series:
        return function(*columns)

    return pl.map_batches(inputs, call, dtype, is_elementwise=True)


def map_groups(
    function: Callable[..., pl.Series],
    inputs: Sequence[pl.Expr | None],
    item_type: pl.DataType | pl.DataTypeExpr,
) -> pl.Expr:
    """Call `function` on list columns with a row for each group; it returns one likewise.

    Inputs that are None are left out.
    """
    lists = [column.implode() for column in inputs if column is not None]
    if isinstance(item_type, pl.DataTypeExpr):
        return map_rows(function, lists, item_type.wrap_in_list())
    return map_rows(function, lists, pl.List(item_type))


def value_counts(column: pl.Expr) -> pl.Expr:
    return column.value_counts(name="lgbin:count")  # The column itself may be called "count".


def back_to_rows(lists: pl.Expr) -> pl.Expr:
    return lists.explode(empty_as_null=False)
