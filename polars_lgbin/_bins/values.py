"""The output `"value"`: a value that lies in each bin, in the column's own type."""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_lgbin._bins.model import ColumnModel
from polars_lgbin._bins.numbers import SpecialFinder
from polars_lgbin._bins.ranges import Ranges
from polars_lgbin._core.arrays import BigInts, Flags, Floats, Ints
from polars_lgbin._core.floats import (
    NARROW_FLOATS,
    as_integer_type,
    from_stored,
    last_units,
    narrowed,
    to_floats,
    unit_range,
    units_per_one,
)
from polars_lgbin._core.series import null_unless, nulls

_TINY = 1e-30  # LightGBM's bounds around zero are smaller, and say nothing of a column's scale.


def representative_values(model: ColumnModel, dtype: pl.DataType) -> pl.Series:
    """For each bin id, the middle of its first range, or its first special value or category.

    It is null if the bin has none that `dtype` can hold.
    """
    layout, matcher = model.layout, model.matcher
    bin_ids = layout.entry_bin_ids
    if isinstance(matcher, Ranges):
        dtype = pl.Float64() if dtype == pl.Null else dtype
        specials = _specials(matcher, dtype).gather(
            np.tile(np.arange(len(matcher.specials)), layout.groups)
        )
        values = pl.concat([_in_ranges(matcher, dtype), specials])
        bin_ids = np.append(bin_ids, layout.extra_bin_ids[:, :-1])
    else:
        values = matcher.values
    held = np.flatnonzero(values.is_not_null().to_numpy())
    places = np.full(layout.bin_offsets[-1], len(values))
    np.minimum.at(places, bin_ids[held], held)
    return pl.concat([values, nulls(values.dtype)]).gather(places)


def _in_ranges(ranges: Ranges, dtype: pl.DataType) -> pl.Series:
    """For each range, the stored value nearest its middle that is not a special value."""
    first, last = _held_by_ranges(ranges, dtype)
    wanted: NDArray[Any] = _middles(ranges.bounds.values, ranges.bounds.offsets, dtype)
    if dtype.is_float():
        with np.errstate(over="ignore"):
            wanted = wanted.astype(first.dtype)
    else:
        wanted = last_units(wanted + 0.5 / float(units_per_one(dtype)), as_integer_type(dtype))
        if dtype.is_temporal():
            wanted = _on_round_times(wanted, first, last, int(units_per_one(dtype)))
    wanted, is_held = np.minimum(np.maximum(wanted, first), last), first <= last
    if len(ranges.specials):
        matcher = SpecialFinder(ranges.specials, dtype)
        # A special value has a bin of its own, so walk away from it: up, and failing that down.
        for direction, end in ((1, last), (-1, first)):
            at = np.flatnonzero(is_held)
            while len(at):
                tried = from_stored(wanted[at], dtype)
                at = at[matcher.find(tried, 0, to_floats(tried))[0]]
                stuck, at = at[wanted[at] == end[at]], at[wanted[at] != end[at]]
                is_held[stuck] = direction > 0
                wanted[at] = _next(wanted[at], direction)
    return _only(wanted, is_held, dtype)


def _held_by_ranges(ranges: Ranges, dtype: pl.DataType) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return the first and last float or stored unit in each range.

    If it has none, `first > last`.
    """
    last: NDArray[Any]
    if dtype.is_float():
        thresholds = ranges.thresholds(dtype)
        with np.errstate(over="ignore"):
            last = thresholds.astype(NARROW_FLOATS.get(type(dtype), np.float64))
        last = np.where(last > thresholds, _next(last, -1), last)
        lowest, highest = -np.inf, np.inf
    else:
        last = ranges.limits(np.arange(len(ranges.bounds)), as_integer_type(dtype))
        lowest, highest = _held_by_type(dtype)
    first = _next(np.roll(last, 1), 1)
    is_past_the_end = np.roll(last, 1) == np.inf
    first[ranges.bounds.offsets[:-1]], is_past_the_end[ranges.bounds.offsets[:-1]] = lowest, 0
    last[is_past_the_end] = -np.inf
    return np.maximum(first, lowest), np.minimum(last, highest)


def _middles(uppers: Floats, offsets: Ints, dtype: pl.DataType) -> Floats:
    """The middle of each range. An open one is taken to be as wide as its neighbour, up to zero."""
    lowers = np.roll(uppers, 1)
    lowers[offsets[:-1]] = -np.inf
    with np.errstate(all="ignore"):
        halves = uppers / 2 - lowers / 2
        one = float(1 / units_per_one(dtype)) if dtype == pl.Date else 1.0
        steps = np.where(np.isfinite(halves) & (halves > _TINY), halves, one)
        below = uppers - np.roll(steps, -1)
        below = np.where(uppers >= 0, np.maximum(below, 0), below)
        middles = np.where(uppers == np.inf, lowers + np.roll(steps, 1), lowers / 2 + uppers / 2)
    return np.nan_to_num(np.where(lowers > -np.inf, middles, np.where(uppers < np.inf, below, 0)))


def _on_round_times(ticks: BigInts, first: BigInts, last: BigInts, per_second: int) -> BigInts:
    """Move to a whole second if the range has one, as Python and SQL lack the finest times."""
    for step in (per_second // 10**6, per_second // 10**3, per_second):
        if step > 1:
            near = ticks // step * step
            near = np.where(near < first, near + step, near)
            ticks = np.where((near >= first) & (near <= last), near, ticks)
    return ticks


def _specials(ranges: Ranges, dtype: pl.DataType) -> pl.Series:
    specials = ranges.specials
    if dtype.is_float():
        values = narrowed(specials.values, dtype)
        column = from_stored(values, dtype)
        return null_unless(column, pl.Series(to_floats(column) == values))
    first, last = specials.unit_ranges(np.arange(len(specials)), as_integer_type(dtype))
    lowest, highest = _held_by_type(dtype)
    first, last = np.maximum(first, lowest), np.minimum(last, highest)
    return _only(last, first <= last, dtype)


def _held_by_type(dtype: pl.DataType) -> tuple[Any, Any]:
    """The least and the most units of a type, as objects so that NumPy does not overflow."""
    if isinstance(dtype, pl.Decimal):
        ends = 1 - 10 ** (dtype.precision or 38), 10 ** (dtype.precision or 38) - 1
    else:
        ends = (0, 1) if dtype == pl.Boolean else unit_range(dtype)
    return np.array(ends[:1], object), np.array(ends[1:], object)


def _next(values: NDArray[Any], direction: int) -> NDArray[Any]:
    if values.dtype == object:
        return values + direction
    with np.errstate(over="ignore"):
        return np.nextafter(values, direction * np.inf)


def _only(values: NDArray[Any], is_held: Flags, dtype: pl.DataType) -> pl.Series:
    return null_unless(from_stored(np.where(is_held, values, 0), dtype), pl.Series(is_held))
