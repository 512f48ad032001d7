"""Move each cut from its midpoint to a round number or time, without passing a fitted value."""

from __future__ import annotations

import numpy as np
import polars as pl

from polars_lgbin._core.arrays import Floats
from polars_lgbin._core.floats import (
    SECONDS_PER_DAY,
    last_ticks,
    narrowed_bounds,
    ticks_per_second,
)
from polars_lgbin._greedy.cuts import Cuts
from polars_lgbin._kernels.arrow import to_seconds
from polars_lgbin._kernels.loops import round_cuts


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
    round_cuts(rounded, tolerances(cuts))
    return rounded
