"""Output tables of types that SQL has no common literal for."""

import polars as pl

from polars_lgbin.columns.floats import ticks_per_second, to_floats
from polars_lgbin.columns.kinds import is_text
from polars_lgbin.model.text import value_text

_MOMENT = "%Y-%m-%d %H:%M:%S%.f"


def sql_values(values: pl.Series, dialect: str) -> tuple[pl.Series, str | None]:
    """The values as integers, floats or text, and the SQL type that they are then cast to."""
    dtype = values.dtype
    if is_text(dtype) or dtype == pl.Null:
        return values.cast(pl.String), None
    if dtype.is_float():
        return values.cast(pl.Float64), None
    if dialect == "sqlite":
        return _for_sqlite(values), None
    if dtype.is_temporal():
        return _temporal(values, has_nanoseconds=dialect == "duckdb")
    if isinstance(dtype, pl.Decimal):
        sql_type = f"DECIMAL(38, {dtype.scale})"
    elif dtype == pl.Boolean:
        sql_type = "BOOLEAN"
    elif values.cast(pl.Int64, strict=False).count() == values.count():
        sql_type = "BIGINT"
    else:
        sql_type = (
            "NUMERIC" if dialect != "duckdb" else "U" * dtype.is_unsigned_integer() + "HUGEINT"
        )
    return values.cast(pl.String), sql_type


def _for_sqlite(values: pl.Series) -> pl.Series:
    """In the forms that its columns are read in: ISO 8601 text, and seconds for a duration."""
    if values.dtype.is_decimal() or values.dtype == pl.Duration:
        return pl.Series(to_floats(values), nan_to_null=True)
    if values.dtype.is_temporal():
        return _temporal(values, has_nanoseconds=True)[0]
    return values.cast(pl.Int8) if values.dtype == pl.Boolean else values


def _temporal(values: pl.Series, has_nanoseconds: bool) -> tuple[pl.Series, str]:
    dtype = values.dtype
    if dtype == pl.Date:
        return value_text(values), "DATE"
    per_second = ticks_per_second(dtype)
    is_fine = per_second == 10**9 and (values.to_physical() % 1000 != 0).any()
    is_naive = isinstance(dtype, pl.Datetime) and dtype.time_zone is None
    if is_fine and not (has_nanoseconds and is_naive):
        raise ValueError("some of its values need nanoseconds, which this SQL type cannot hold")
    if isinstance(dtype, pl.Duration):
        micros = values.dt.total_microseconds()
        return micros.cast(pl.String) + " microseconds", "INTERVAL"
    if dtype == pl.Time:
        return value_text(values), "TIME"
    if is_naive:
        return values.dt.to_string(_MOMENT), "TIMESTAMP_NS" if is_fine else "TIMESTAMP"
    return values.dt.convert_time_zone("UTC").dt.to_string(_MOMENT + "+00:00"), "TIMESTAMPTZ"
