"""Numeric and temporal columns as Float64 arrays, in which NaN is missing."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_lgbin.columns.versions import decimals_to_floats
from polars_lgbin.runtime.arrays import Floats, FloatsOut, Ints
from polars_lgbin.runtime.jit import Kernel, helper, worth_compiling

SECONDS_PER_DAY = 86_400
_TICKS_PER_SECOND = {"ms": 10**3, "us": 10**6, "ns": 10**9}
_CONVERTED_WHOLE = 1 << 21
_NAN = pl.Series([np.nan])


def null_unless(column: pl.Series, keep: pl.Series) -> pl.Series:
    return column.zip_with(keep, column.clear(1))


def nan_to_null(column: pl.Series) -> pl.Series:
    return column.fill_nan(None) if column.dtype.is_float() else column


def ticks_per_second(dtype: pl.DataType) -> int:
    """For Datetime, Duration and Time."""
    return _TICKS_PER_SECOND[getattr(dtype, "time_unit", "ns")]


def with_one_zero(distinct: pl.Series) -> pl.Series:
    """Of -0.0 and 0.0, Polars keeps whichever came first. Row order must not show in a result."""
    return distinct.replace(0, 0) if distinct.dtype.is_float() else distinct


def physical(column: pl.Series) -> pl.Series:
    """`to_physical` runs a query even where it has nothing to do, which short columns feel."""
    dtype = column.dtype
    is_logical = dtype.is_temporal() or isinstance(dtype, pl.Categorical | pl.Enum | pl.Decimal)
    return column.to_physical() if is_logical else column


def to_floats(column: pl.Series) -> Floats:
    """Temporal types count seconds. The result may share the column's memory."""
    dtype = column.dtype
    if _is_plain(dtype) and not column.has_nulls():
        return _convert(physical(column).to_numpy(), dtype)
    if dtype.is_temporal():
        present, ticks = column.is_not_null(), column.to_physical()
        ticks = ticks.zip_with(present, pl.Series([0], dtype=ticks.dtype))
        return pl.Series(_convert(ticks.to_numpy(), dtype)).zip_with(present, _NAN).to_numpy()
    if isinstance(dtype, pl.Decimal):
        column = decimals_to_floats(column)
    elif not isinstance(dtype, pl.Float64):
        column = column.cast(pl.Float64)
    if column.has_nulls():  # Several times faster than leaving nulls to `to_numpy`.
        column = column.zip_with(column.is_not_null(), _NAN)
    return column.to_numpy()


def float_reader(column: pl.Series) -> Callable[[slice | Ints], Floats]:
    """A function from some rows to their floats.

    Converting a block at a time keeps memory flat. But threads queue for Python's lock after every
    call to Polars, so NumPy does it where it can, and a shorter column is converted whole.
    """
    dtype = column.dtype
    if _is_plain(dtype) and not column.has_nulls() and column.n_chunks() == 1:
        stored = physical(column).to_numpy()
        return lambda rows: _convert(stored[rows], dtype)
    if len(column) <= _CONVERTED_WHOLE:
        return to_floats(column).__getitem__
    return lambda rows: to_floats(column[rows] if isinstance(rows, slice) else column.gather(rows))


def _is_plain(dtype: pl.DataType) -> bool:
    """Whether NumPy can view the values as Polars stores them."""
    return not isinstance(dtype, pl.Decimal | pl.Int128 | pl.UInt128 | pl.Boolean | pl.Null)


def _convert(stored: NDArray[Any], dtype: pl.DataType) -> Floats:
    if isinstance(dtype, pl.Datetime | pl.Duration | pl.Time):
        return to_seconds(stored, ticks_per_second(dtype))
    floats = stored.astype(np.float64, copy=False)
    return floats * SECONDS_PER_DAY if isinstance(dtype, pl.Date) else floats


def stack(columns: list[pl.Series]) -> tuple[pl.Series, Ints]:
    """Columns of one length as the groups of one Float64 column, and their offsets."""
    stacked = np.concatenate([to_floats(column) for column in columns])
    return pl.Series(stacked), np.arange(len(columns) + 1) * len(columns[0])


def to_seconds(ticks: Ints, per_second: int) -> Floats:
    """`ticks / per_second`, correctly rounded, so that one instant is one number in every unit."""
    if not worth_compiling(len(ticks) // 32):
        return np.where(_fits_a_float(ticks), ticks / per_second, _in_two_parts(ticks, per_second))
    seconds = np.empty(len(ticks))
    _fill_seconds(ticks, per_second, seconds)
    return seconds


def last_ticks(bounds: Floats, per_second: int) -> Ints:
    """The largest number of ticks whose `to_seconds` is at most each bound, within Int64."""
    reach = 1 << 13  # The first guess is off by less than this.
    limit = 2.0**63 - 2 * reach
    with np.errstate(over="ignore"):
        ticks = np.clip(bounds * per_second, -limit, limit).astype(np.int64) - reach
    while reach:
        ticks += reach * (to_seconds(ticks + reach, per_second) <= bounds)
        reach //= 2
    return ticks


@helper
def _fits_a_float(ticks: Any) -> Any:
    return (ticks >= -(2**53)) & (ticks <= 2**53)


@helper
def _in_two_parts(ticks: Any, per_second: int) -> Any:
    """Whole seconds, near enough, plus the rest. Only their sum is rounded noticeably."""
    whole = np.int64(ticks * (1 / per_second))
    return whole + (ticks - whole * per_second) / per_second


@Kernel
def _fill_seconds(ticks: Ints, per_second: int, seconds: FloatsOut) -> None:
    for i in range(len(ticks)):
        tick = ticks[i]
        seconds[i] = tick / per_second if _fits_a_float(tick) else _in_two_parts(tick, per_second)
