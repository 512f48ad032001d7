"""Call Python from a query, once for many groups."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeAlias

import polars as pl

from polars_lgbin.columns.versions import choose_by_dtype

IntoColumn: TypeAlias = str | pl.Expr | pl.Series
Weights: TypeAlias = IntoColumn | Literal[False] | None
"""Of a report or a merge. None stands for those of the fit, and False for none."""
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
        return _typed_by_first(map_rows, function, inputs, dtype)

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
    return _typed_by_first(map_groups, function, [e for e in inputs if e is not None], item_type)


def _typed_by_first(
    mapper: Callable[..., pl.Expr],
    function: Callable[..., pl.Series],
    inputs: Sequence[pl.Expr],
    choose: Callable[[pl.DataType], pl.DataType],
) -> pl.Expr:
    """Map with a type that depends on the first input's.

    Polars keeps a type that it has inferred for the life of the expression. So where it can tell
    us the input's type instead, the expression is built anew for each query.
    """
    first, *others = inputs

    def build(column: pl.Expr, dtype: pl.DataType | None) -> pl.Expr:
        if dtype is not None:
            return mapper(function, [column, *others], choose(dtype))
        if mapper is map_rows:
            typed, result_type = [_nulls_of_type(column, choose), *inputs], pl.self_dtype()
        else:
            typed = [_nulls_of_type(column, choose).first(), *(each.implode() for each in inputs)]
            result_type = pl.self_dtype().wrap_in_list()
        return map_rows(lambda _, *columns: function(*columns), typed, result_type)

    # A selector among the other inputs must expand in step with the first.
    in_step = any(other.meta.has_multiple_outputs() for other in others)
    return build(first, None) if in_step else choose_by_dtype(first, build)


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
