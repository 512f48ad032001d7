"""Check what comes beside a column: typed values, weights and targets."""

from collections.abc import Collection
from datetime import datetime
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_lgbin.columns.floats import to_floats
from polars_lgbin.columns.kinds import describe, is_number, kind_of
from polars_lgbin.runtime.arrays import Floats

_LARGEST_WEIGHT = 1e280  # So that no sum of weights overflows.


class Typed(NamedTuple):
    """Values that a user typed, as numbers, and the type that they had."""

    values: Floats
    dtype: pl.DataType


def read_typed(values: Any, argument: str) -> Typed:
    """A flat sequence of numbers, dates, times or durations."""
    problem = f"`{argument}` must be a flat sequence of numbers, or of dates, times or durations"
    if isinstance(values, str | bytes | dict | pl.DataFrame) or not hasattr(values, "__iter__"):
        raise TypeError(f"{problem}, not {type(values).__name__}")
    if isinstance(values, pl.Series | np.ndarray):
        column = _from_array(values)
    else:
        values = list(values)
        if all(isinstance(value, int | float) for value in values):
            return Typed(np.array(values, np.float64), pl.Float64())
        if isinstance(values[-1], float) and values[-1] == np.inf:  # It may close dates too.
            values.pop()
        column = typed_series(values, f"`{argument}`")
        if any(isinstance(value, datetime) and value.utcoffset() for value in values):
            # Polars calls a fixed offset UTC, which would pass for a column with no zone.
            zone = getattr(column.dtype, "time_zone", None)
            column = column.dt.convert_time_zone("Etc/UTC") if zone == "UTC" else column
    if not is_number(column.dtype):
        raise TypeError(f"{problem}, not of {column.dtype}")
    if column.has_nulls():
        raise ValueError(f"`{argument}` must not hold a null")
    return Typed(to_floats(column).copy(), column.dtype)


def typed_series(values: list[Any], subject: str) -> pl.Series:
    """Python values of one kind, in a type that holds them all."""
    # Given a mixed list, Polars would quietly turn 5 into a date, or a datetime into its day.
    parts = []
    for python_type, run in groupby(values, type):
        if issubclass(python_type, np.generic):
            parts.append(_from_array(np.array(list(run))))
        elif issubclass(python_type, pl.Expr | Collection) and not issubclass(python_type, str):
            raise TypeError(f"{subject} must be a flat sequence, not one of {python_type.__name__}")
        else:
            parts.append(pl.Series(list(run), dtype=pl.Int128 if python_type is int else None))
    kinds = sorted({kind_of(part.dtype) for part in parts if part.dtype != pl.Null})
    if len(kinds) > 1:
        raise TypeError(f"{subject} must be all of one type, not {' and '.join(kinds)}")
    frames = [part.to_frame() for part in parts or [pl.Series(dtype=pl.Null)]]
    column = pl.concat(frames, how="vertical_relaxed").to_series()
    if column.dtype == pl.Int128 and column.is_between(-(2**63), 2**63 - 1).all():
        return column.cast(pl.Int64)
    return column


def _from_array(array: pl.Series | NDArray[Any]) -> pl.Series:
    """Polars takes only some of NumPy's time units."""
    if isinstance(array, np.ndarray) and array.dtype.kind in "mM" and array.dtype != "M8[D]":
        unit = np.datetime_data(array.dtype)[0]
        array = array if unit in ("ms", "ns") else array.astype(f"{array.dtype.kind}8[us]")
    return pl.Series(array)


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
