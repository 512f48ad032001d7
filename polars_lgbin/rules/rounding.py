"""Move each cut to a round number nearby, without passing a fitted value."""

from __future__ import annotations

import math

import numpy as np

from polars_lgbin.rules.cuts import Cuts
from polars_lgbin.runtime.arrays import Floats, FloatsOut
from polars_lgbin.runtime.jit import Kernel, helper

_SHORT_DIGITS = 7
_FEWEST_DIGITS = 4
_MOST_DIGITS = 15
_POWERS_OF_TEN = np.array([float(f"1e{exponent}") for exponent in range(309)])
_DROPS_FRACTIONS = 1.5 * 2.0**52


def tolerances(cuts: Cuts) -> Floats:
    """How far each cut may move: short of the nearest value, and of halfway to the next bound."""
    with np.errstate(all="ignore"):
        gaps = np.abs(np.diff(cuts.uppers, prepend=np.inf, append=np.inf))
        apart = np.fmin(np.fmin(gaps[:-1], gaps[1:]), np.inf)
        return np.fmax(np.minimum(0.9 * cuts.clearances, 0.45 * apart), 0)


def short_decimals(cuts: Cuts) -> Floats:
    """Cuts of up to 7 digits lose only floating-point noise. Longer ones keep as few as 4."""
    rounded = cuts.uppers.copy()
    round_cuts.or_interpreted(len(rounded))(rounded, tolerances(cuts), _POWERS_OF_TEN)
    return rounded


@helper
def _to_places(value: float, places: int, powers: Floats) -> float:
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
