"""Where a column's type and Float64 differ in what they can tell apart.

Integers, Decimals and temporal types store a whole number of *units*: ones, cents, days or ticks.
"""

import math
from fractions import Fraction
from typing import Any

import numpy as np
import polars as pl

from polars_lgbin.columns.floats import SECONDS_PER_DAY, last_ticks, ticks_per_second
from polars_lgbin.columns.typed import SHORT_DIGITS
from polars_lgbin.runtime.arrays import BigInts, Flags, Floats

NARROW_FLOATS: dict[Any, type[np.floating[Any]]] = {pl.Float32: np.float32, pl.Float16: np.float16}

_BEYOND_ANY_TYPE = 1e60
_LOW_BITS = (1 << 24) - 1


def stores_units(dtype: pl.DataType) -> bool:
    return dtype.is_integer() or dtype.is_temporal() or dtype.is_decimal()


def units_per_one(dtype: pl.DataType) -> Fraction:
    """How many units make 1, or a second."""
    if isinstance(dtype, pl.Date):
        return Fraction(1, SECONDS_PER_DAY)
    if dtype.is_temporal():
        return Fraction(ticks_per_second(dtype))
    return Fraction(10 ** getattr(dtype, "scale", 0))


def unit_range(dtype: pl.DataType) -> tuple[int, int]:
    """The least and the most units that a column can store."""
    if isinstance(dtype, pl.Time):
        return 0, SECONDS_PER_DAY * 10**9 - 1
    if dtype.is_temporal():
        dtype = pl.Int32() if isinstance(dtype, pl.Date) else pl.Int64()
    name = "Int128" if dtype.is_decimal() else str(dtype)
    bits = int(name.lstrip("UInt"))
    return (0, 2**bits - 1) if name.startswith("U") else (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)


def blurs_units(values: Floats, dtype: pl.DataType) -> Flags:
    """Whether, at each value, two stored values could read as one float."""
    size = np.abs(values)
    return (size >= 2.0**52 / float(units_per_one(dtype))) & (size < _BEYOND_ANY_TYPE)


def last_units(values: Floats, dtype: pl.DataType) -> BigInts:
    """For each value, the most units that read as a Float64 no larger than it."""
    scale = units_per_one(dtype)
    units = np.empty(len(values), object)
    by_hand = np.ones(len(values), np.bool_)
    if dtype.is_temporal():
        per_second = math.ceil(scale)
        by_hand = np.abs(values) > 9e18 / per_second
        units[:] = last_ticks(values, per_second) // scale.denominator
    units[by_hand] = [_last_unit(value, scale) for value in values[by_hand].tolist()]
    return units


def _last_unit(value: float, scale: Fraction) -> int | float:
    if abs(value) >= _BEYOND_ANY_TYPE:
        return math.copysign(math.inf, value)
    halfway = (Fraction(value) + Fraction(math.nextafter(value, math.inf))) / 2
    unit = math.floor(halfway * scale)
    return unit - (float(unit / scale) > value)


def round_parts(values: Floats, dtype: pl.DataType) -> tuple[Flags, Floats, Floats]:
    """Which values are short decimals or whole milliseconds; and each as `digits / 10**places`."""
    with np.errstate(all="ignore"):
        places = SHORT_DIGITS - 1 - np.floor(np.log10(np.abs(values) + (values == 0)))
        if dtype.is_temporal():
            places = np.where(np.abs(values) < 2.0**40, 3.0, 0.0)
        power = 10.0 ** np.abs(places)
        digits = np.rint(np.where(places > 0, values * power, values / power))
        back = np.where(places > 0, digits / power, digits * power)
    # A long integer reads as well with other last digits, so floats keep their meaning there.
    is_round = (back == values) & (np.abs(values) < _BEYOND_ANY_TYPE) & (not dtype.is_integer())
    return is_round, digits, places


def narrowed(values: Floats, dtype: pl.DataType) -> Floats:
    """Each value as a Float32 or Float16 column would store it, unless it over- or underflows."""
    if type(dtype) not in NARROW_FLOATS:
        return values
    with np.errstate(over="ignore", under="ignore"):
        near = values.astype(NARROW_FLOATS[type(dtype)]).astype(np.float64)
    return np.where(np.isinf(near) | (near == 0), values, near)


def narrowed_bounds(values: Floats, dtype: pl.DataType) -> Floats:
    """As `narrowed`, except for the bounds that a fit puts between two narrow floats.

    The greedy rule's lie exactly halfway, and LightGBM's one Float64 step above a short binary
    fraction. Rounding those could take them past a value that was counted above them.
    """
    near = narrowed(values, dtype)
    if near is values:
        return values
    with np.errstate(invalid="ignore", over="ignore"):
        mirrored = values + (values - near)
        like_lightgbm = np.nextafter(values, -np.inf).view(np.int64) & _LOW_BITS == 0
    return np.where((narrowed(mirrored, dtype) == mirrored) | like_lightgbm, values, near)
