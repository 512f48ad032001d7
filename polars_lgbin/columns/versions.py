"""Where the supported versions of Polars differ."""

from collections.abc import Callable

import polars as pl

HAS_PIPE_WITH_DTYPE = hasattr(pl.Expr, "pipe_with_dtype")


def choose_by_dtype(
    column: pl.Expr, build: Callable[[pl.Expr, pl.DataType | None], pl.Expr]
) -> pl.Expr:
    """Build an expression for the column's type, which is None where Polars cannot tell us."""
    return column.pipe_with_dtype(build) if HAS_PIPE_WITH_DTYPE else build(column, None)
