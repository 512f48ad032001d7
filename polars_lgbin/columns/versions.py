"""Where the supported versions of Polars differ."""

from collections.abc import Callable

import polars as pl

HAS_PIPE_WITH_DTYPE = hasattr(pl.Expr, "pipe_with_dtype")


def choose_by_dtype(
    column: pl.Expr, build: Callable[[pl.Expr, pl.DataType | None], pl.Expr]
) -> pl.Expr:
    """Build an expression for the column's type, which is None where Polars cannot tell us."""
    return column.pipe_with_dtype(build) if HAS_PIPE_WITH_DTYPE else build(column, None)


def decimals_to_floats(column: pl.Series) -> pl.Series:
    """The nearest floats. Polars 1 divides two floats, which misses where either was rounded."""
    if pl.__version__.startswith("1."):
        digits = column.to_physical().cast(pl.Float64).abs()
        if getattr(column.dtype, "scale", 0) > 22 or (digits >= 2.0**53).any():
            column = column.cast(pl.String)
    return column.cast(pl.Float64)


def checked_type(column: pl.Expr, check: Callable[[str, pl.DataType], None]) -> pl.Expr:
    """The column, once `check` has seen its type. Polars panics when asked to count Objects."""

    def keep_all(values: pl.Series) -> pl.Series:
        check(values.name, values.dtype)
        return pl.Series([True]).new_from_index(0, len(values))

    def while_planning(column: pl.Expr, dtype: pl.DataType | None) -> pl.Expr:
        if dtype is None:
            return pl.when(column.map_batches(keep_all, pl.Boolean, is_elementwise=True)).then(
                column
            )
        check(column.meta.output_name(raise_if_undetermined=False) or "", dtype)
        return column

    return choose_by_dtype(column, while_planning)
