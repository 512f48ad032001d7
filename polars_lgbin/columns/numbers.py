"""Numeric and temporal columns as Float64 arrays, in which NaN is missing."""

from __future__ import annotations

from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from polars_lgbin.runtime.arrays import Floats, FloatsOut, Ints
from polars_lgbin.runtime.jit import Kernel, helper, worth_compiling

SECONDS_PER_DAY = 86_400
_TICKS_PER_SECOND = {"ms": 10**3, "us": 10**6, "ns": 10**9}
_NAN = pl.Series([np.nan])
_LARGEST_WEIGHT = 1e280  # So that no sum of weights overflows.


class Typed(NamedTuple):
    """Values that a user typed, as numbers, and the type that they had."""

    values: Floats
    dtype: pl.DataType


def describe(name: str) -> str:
    return f"column {name!r}" if name else "the input"


def null_unless(column: pl.Series, keep: pl.Series) -> pl.Series:
    return column.zip_with(keep, column.clear(1))


def is_text(dtype: pl.DataType) -> bool:
    return isinstance(dtype, pl.String | pl.Categorical | pl.Enum)


def is_number(dtype: pl.DataType) -> bool:
    """Whether a column can be binned by bounds."""
    return dtype.is_numeric() or dtype.is_temporal() or isinstance(dtype, pl.Boolean | pl.Null)


def kind_of(dtype: pl.DataType) -> str:
    """Types of one kind can be compared with each other."""
    if isinstance(dtype, pl.Date | pl.Datetime):
        return "dates"
    if isinstance(dtype, pl.Duration):
        return "durations"
    if isinstance(dtype, pl.Time):
        return "times"
    return "text" if is_text(dtype) else "numbers" if is_number(dtype) else str(dtype)


def check_number_column(name: str, dtype: pl.DataType) -> None:
    if not is_number(dtype):
        hint = "; use `cat_bins` and `encode` for text" if is_text(dtype) else ""
        raise TypeError(f"{describe(name)} has type {dtype}, which cannot be binned{hint}")


def check_comparable(name: str, dtype: pl.DataType, other: pl.DataType, subject: str) -> None:
    """Refuse to compare a column with `subject`, of type `other`, where that has no meaning."""
    if isinstance(dtype, pl.Null) or isinstance(other, pl.Null):
        return
    if kind_of(dtype) != kind_of(other):
        raise TypeError(
            f"{describe(name)} holds {kind_of(dtype)} ({dtype}),"
            f" but {subject} are for {kind_of(other)} ({other})"
        )
    zones = {getattr(side, "time_zone", None) for side in (dtype, other)}
    if None in zones and zones - {None, "UTC"}:
        raise TypeError(
            f"{describe(name)} has type {dtype}, but {subject} are for {other};"
            " give both a time zone, or neither"
        )


def check_typed(name: str, dtype: pl.DataType, typed: pl.DataType, subject: str) -> None:
    """Plain numbers suit any column, as fitted bounds are plain numbers. Dates must match it."""
    check_number_column(name, dtype)
    if typed.is_temporal():
        check_comparable(name, dtype, typed, subject)


def ticks_per_second(dtype: pl.DataType) -> int:
    """For Datetime, Duration and Time."""
    return _TICKS_PER_SECOND[getattr(dtype, "time_unit", "ns")]


def to_floats(column: pl.Series) -> Floats:
    """Temporal types count seconds. The result may share the column's memory."""
    dtype = column.dtype
    if isinstance(dtype, pl.Datetime | pl.Duration | pl.Time):
        ticks = column.to_physical()
        if not ticks.has_nulls():
            return to_seconds(ticks.to_numpy(), ticks_per_second(dtype))
        present = ticks.is_not_null()
        ticks = ticks.zip_with(present, pl.Series([0]))
        seconds = pl.Series(to_seconds(ticks.to_numpy(), ticks_per_second(dtype)))
        return seconds.zip_with(present, _NAN).to_numpy()
    if isinstance(dtype, pl.Date):
        return to_floats(column.to_physical()) * SECONDS_PER_DAY
    if not isinstance(dtype, pl.Float64):
        column = column.cast(pl.Float64)
    if column.has_nulls():  # Several times faster than leaving nulls to `to_numpy`.
        column = column.zip_with(column.is_not_null(), _NAN)
    return column.to_numpy()


def stack(columns: list[pl.Series]) -> tuple[pl.Series, Ints]:
    """Columns of one length as the groups of one Float64 column, and their offsets."""
    stacked = np.concatenate([to_floats(column) for column in columns])
    return pl.Series(stacked), np.arange(len(columns) + 1) * len(columns[0])


def as_stored(values: tuple[float, ...], dtype: pl.DataType) -> tuple[float, ...]:
    """Typed numbers as a column of `dtype` holds them: a Float32 column has no -99.9."""
    if values and dtype.is_float():
        return tuple(pl.Series(values).cast(dtype).to_list())
    return values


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


def read_typed(values: Any, argument: str) -> Typed:
    """A flat sequence of numbers, dates, times or durations."""
    problem = f"`{argument}` must be a flat sequence of numbers, or of dates, times or durations"
    if isinstance(values, str | bytes | dict | pl.DataFrame) or not hasattr(values, "__iter__"):
        raise TypeError(f"{problem}, not {type(values).__name__}")
    if isinstance(values, pl.Series | np.ndarray):
        column = pl.Series(values)
    else:
        values = [value.item() if isinstance(value, np.number) else value for value in values]
        if all(isinstance(value, int | float) for value in values):
            return Typed(np.array(values, np.float64), pl.Float64())
        if values[-1] == np.inf:  # It may close a list of dates too.
            values.pop()
        column = typed_series(values, f"`{argument}`")
    if not is_number(column.dtype):
        raise TypeError(f"{problem}, not of {column.dtype}")
    if column.has_nulls():
        raise ValueError(f"`{argument}` must not hold a null")
    return Typed(to_floats(column).copy(), column.dtype)


def typed_series(values: list[Any], subject: str) -> pl.Series:
    """Python values of one kind, in a type that holds them all."""
    values = [value.item() if isinstance(value, np.generic) else value for value in values]
    # Given a mixed list, Polars would quietly turn 5 into a date, or a datetime into its day.
    parts = [
        pl.Series(list(run), dtype=pl.Int128 if python_type is int else None)
        for python_type, run in groupby(values, type)
    ]
    kinds = sorted({kind_of(part.dtype) for part in parts if part.dtype != pl.Null})
    if len(kinds) > 1:
        raise TypeError(f"{subject} must be all of one type, not {' and '.join(kinds)}")
    frames = [part.to_frame() for part in parts or [pl.Series(dtype=pl.Null)]]
    column = pl.concat(frames, how="vertical_relaxed").to_series()
    if column.dtype == pl.Int128 and column.is_between(-(2**63), 2**63 - 1).all():
        return column.cast(pl.Int64)
    return column


def read_target(target: pl.Series, binary: bool = False, allow_missing: bool = False) -> Floats:
    subject = f"`target` ({describe(target.name)})"
    if not (target.dtype.is_numeric() or target.dtype in (pl.Boolean, pl.Null)):
        raise TypeError(f"{subject} must be numbers or Booleans, not {target.dtype}")
    values = to_floats(target)
    if not allow_missing and np.isnan(values).any():
        raise ValueError(f"{subject} must not be null or NaN")
    if np.isinf(values).any():
        raise ValueError(f"{subject} must not be infinite")
    if binary and not is_binary(values):
        raise ValueError(f"{subject} must be 0 or 1, or Boolean, for the binary objective")
    return values


def is_binary(values: Floats) -> bool:
    return bool(((values == 0) | (values == 1)).all())


def read_weights(weights: pl.Series, column: str) -> Floats:
    subject = f"`weights` ({describe(weights.name)}) for {describe(column)}"
    if not (weights.dtype.is_numeric() or weights.dtype in (pl.Boolean, pl.Null)):
        raise TypeError(f"{subject} must be numbers, not {weights.dtype}")
    if weights.has_nulls():
        raise ValueError(f"{subject} must not be null")
    values = to_floats(weights)
    valid = (values >= 0) & (values <= _LARGEST_WEIGHT)
    if not valid.all():
        bad = values[valid.argmin()]
        cause = (
            "NaN" if np.isnan(bad)
            else "negative" if bad < 0
            else "infinite" if np.isinf(bad)
            else f"above {_LARGEST_WEIGHT:g}"
        )  # fmt: skip
        raise ValueError(f"{subject} must not be {cause}, but one is {bad}")
    return values
