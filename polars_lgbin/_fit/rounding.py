"""The checked options of one column's fit, and the model that its result becomes."""

from __future__ import annotations

import math

import numpy as np
import polars as pl

from polars_lgbin._core.arrays import Floats, FloatsOut
from polars_lgbin._core.floats import (
    SECONDS_PER_DAY,
    last_ticks,
    narrowed_bounds,
    ticks_per_second,
    to_seconds,
)
from polars_lgbin._core.kernels import Kernel, kernel_inline
from polars_lgbin._greedy.cuts import Cuts

_SHORT_DIGITS = 7
_FEWEST_DIGITS = 4
_MOST_DIGITS = 15
_POWERS_OF_TEN = np.array([float(f"1e{exponent}") for exponent in range(309)])
_DROPS_FRACTIONS = 1.5 * 2.0**52


def rounded_bounds(cuts: Cuts, dtype: pl.DataType) -> Floats:
    """The bounds of `cuts`, rounded for a column of this type."""
    if dtype.is_temporal():
        return _round_times(cuts, dtype)
    rounded = short_decimals(cuts)
    if (narrow := narrowed_bounds(rounded, dtype)) is rounded:
        return rounded
    with np.errstate(invalid="ignore"):
        return np.where(narrow - cuts.uppers < cuts.clearances, rounded, cuts.uppers)


def _round_times(cuts: Cuts, dtype: pl.DataType) -> Floats:
    """Move each cut to a whole second, ms or µs, or else to the stored value below it."""
    is_cut = cuts.clearances > 0
    seconds = np.where(is_cut, cuts.uppers, 0.0)
    if isinstance(dtype, pl.Date):
        return np.where(is_cut, seconds // SECONDS_PER_DAY * SECONDS_PER_DAY, cuts.uppers)
    per_second, tolerance = ticks_per_second(dtype), tolerances(cuts)
    is_cut &= np.abs(seconds) < 9e18 / per_second
    ticks = last_ticks(seconds * is_cut, per_second)
    for step in (per_second // 10**6, per_second // 10**3, per_second):
        if step > 1:
            near = (ticks + step // 2) // step * step
            ticks = np.where(
                np.abs(to_seconds(near, per_second) - seconds) <= tolerance, near, ticks
            )
    return np.where(is_cut, to_seconds(ticks, per_second), cuts.uppers)


def tolerances(cuts: Cuts) -> Floats:
    """How far each cut may move: not as far as the nearest value, nor halfway to another bound."""
    with np.errstate(all="ignore"):
        gaps = np.abs(np.diff(cuts.uppers, prepend=np.inf, append=np.inf))
        apart = np.fmin(np.fmin(gaps[:-1], gaps[1:]), np.inf)
        return np.fmax(np.minimum(0.9 * cuts.clearances, 0.45 * apart), 0)


def short_decimals(cuts: Cuts) -> Floats:
    """Round each cut.

    One of up to 7 digits loses only its float noise; a longer one keeps 4 or more.
    """
    rounded = cuts.uppers.copy()
    round_cuts.or_interpreted(len(rounded))(rounded, tolerances(cuts), _POWERS_OF_TEN)
    return rounded


@kernel_inline
def _to_places(value: float, places: int, powers: Floats) -> float:
    """Round to this many decimal places.

    Adding and subtracting a large number drops the fraction.
    """
    if abs(places) >= len(powers):
        return math.nan
    power = powers[abs(places)]
    scaled = value * power if places > 0 else value / power
    whole = (scaled + _DROPS_FRACTIONS) - _DROPS_FRACTIONS
    return whole / power if places > 0 else whole * power


@Kernel
def round_cuts(bounds: FloatsOut, tolerances: Floats, powers: Floats) -> None:
    for i in range(len(bounds)):
        bound, tolerance = bounds[i], tolerances[i]
        if tolerance == 0 or bound == 0 or not math.isfinite(bound):
            continue
        size = abs(bound)
        first_place = -1 - math.floor(math.log10(size))
        near = _to_places(bound, first_place + _SHORT_DIGITS, powers)
        if abs(near - bound) <= min(tolerance, 3 * (math.nextafter(size, math.inf) - size)):
            bounds[i] = near
            continue
        for digits in range(_FEWEST_DIGITS, _MOST_DIGITS + 1):
            near = _to_places(bound, first_place + digits, powers)
            if abs(near - bound) <= tolerance:
                bounds[i] = near
                break
