"""Bounds as short text."""

import numpy as np
import polars as pl

from polars_lgbin.columns.floats import SECONDS_PER_DAY, last_ticks, ticks_per_second, to_seconds
from polars_lgbin.rules.bounds import Bounds
from polars_lgbin.rules.greedy import ZERO
from polars_lgbin.runtime.arrays import Flags, Floats, Ints

MISSING_LABEL = "missing"

_SHORT_DIGITS = 7
_FEWEST_DIGITS = 4
_YEAR_10000 = 253_402_300_800


def interval_labels(bounds: Bounds, at: Ints, first: Flags, dtype: pl.DataType) -> pl.Series:
    """`(left, right]` for the bins that end at `bounds.uppers[at]`. `first` ones open a group."""
    needed = np.zeros(len(bounds.uppers), np.bool_)
    needed[at] = needed[at[~first] - 1] = True
    text = _bound_text(bounds, np.flatnonzero(needed), dtype).append(pl.Series(["-inf"]))
    right = needed.cumsum()[at] - 1
    left = np.where(first, len(text) - 1, right - 1)
    return "(" + text.gather(left) + ", " + text.gather(right) + "]"


def value_text(values: Floats, dtype: pl.DataType, leeway: Floats | None = None) -> pl.Series:
    """Numbers, or seconds as the temporal `dtype` shows them."""
    text = pl.Series(values + 0.0).cast(pl.String).str.strip_suffix(".0")
    if not dtype.is_temporal():
        return text
    in_range = np.abs(values) < _YEAR_10000
    if isinstance(dtype, pl.Time):
        in_range = (values >= 0) & (values < SECONDS_PER_DAY)
    elif not isinstance(dtype, pl.Date):
        in_range &= np.abs(values) < 2**63 // ticks_per_second(dtype)
    seconds = np.where(in_range, values, 0.0)
    moments = _moment_text(seconds, np.zeros(len(values)) if leeway is None else leeway, dtype)
    return moments.zip_with(pl.Series(in_range), text)


def make_distinct(labels: pl.Series) -> pl.Series:
    """Number the repeats. Bins too narrow to hold a value can read alike."""
    if labels.n_unique() == len(labels):
        return labels
    numbered = labels + " #" + pl.int_range(len(labels), eager=True).cast(pl.String)
    return make_distinct(labels.zip_with(labels.is_first_distinct(), numbered))


def to_enum(labels: pl.Series) -> pl.Series:
    """One group's labels as an Enum in bin order."""
    labels = make_distinct(labels)
    return labels.cast(pl.Enum(labels))


def _bound_text(bounds: Bounds, at: Ints, dtype: pl.DataType) -> pl.Series:
    uppers = bounds.uppers
    values = uppers[at]
    with np.errstate(all="ignore"):
        # Rounding stops short of the nearest fitted value, and of halfway to the next bound.
        apart = np.fmin(
            np.abs(values - uppers[at - 1]), np.abs(uppers[(at + 1) % len(uppers)] - values)
        )
        leeway = np.minimum(0.9 * bounds.leeway[at], 0.45 * np.nan_to_num(apart, nan=np.inf))
        if dtype.is_temporal():
            return value_text(values, dtype, leeway)
        noise = np.fmin(np.fmin(3 * np.spacing(np.abs(values)), 0.45 * apart), leeway)
        shown = _rounded(values, noise, leeway)
    return value_text(np.where(np.abs(values) == ZERO, np.copysign(1e-35, values), shown), dtype)


def _rounded(values: Floats, noise: Floats, leeway: Floats) -> Floats:
    """Drop floating-point `noise`. A bound that is still long is rounded within its `leeway`."""
    shown = values.copy()
    left = np.flatnonzero(np.isfinite(values) & (values != 0))
    magnitude = np.floor(np.log10(np.abs(values)))
    wider = np.fmax(noise, leeway)
    tries = [(_SHORT_DIGITS, noise), *((digits, wider) for digits in range(_FEWEST_DIGITS, 16))]
    for digits, tolerance in tries:
        places, exact = digits - 1 - magnitude[left], values[left]
        power = 10.0 ** np.abs(places)
        near = np.where(places > 0, np.rint(exact * power) / power, np.rint(exact / power) * power)
        close = np.abs(near - exact) <= tolerance[left]
        shown[left[close]] = near[close]
        left = left[~close]
        if not len(left):
            break
    return shown


def _moment_text(seconds: Floats, leeway: Floats, dtype: pl.DataType) -> pl.Series:
    """A bound between two ticks shows as the earlier, which leaves every value on its side."""
    if isinstance(dtype, pl.Date):
        return pl.Series(seconds // SECONDS_PER_DAY).cast(pl.Int32).cast(pl.Date).cast(pl.String)
    per_second = ticks_per_second(dtype)
    ticks = last_ticks(seconds, per_second)
    for step in (per_second // 10**6, per_second // 10**3, per_second):
        if step > 1:
            near = (ticks + step // 2) // step * step
            close = np.abs(to_seconds(near, per_second) - seconds) <= np.nan_to_num(leeway)
            ticks = np.where(close, near, ticks)
    moments = pl.Series(ticks).cast(dtype)
    if isinstance(dtype, pl.Duration):
        return moments.dt.to_string("polars")
    if isinstance(dtype, pl.Time):
        return moments.dt.to_string("%H:%M:%S%.f")
    if getattr(dtype, "time_zone", None):
        return moments.dt.to_string("%Y-%m-%d %H:%M:%S%.f %Z")
    return moments.dt.to_string("%Y-%m-%d %H:%M:%S%.f").str.strip_suffix(" 00:00:00")
