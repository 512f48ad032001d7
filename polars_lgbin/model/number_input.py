"""Read the bounds and special values that users hand over."""

from typing import Any

import numpy as np
import polars as pl

from polars_lgbin.columns.typed import Typed, read_typed
from polars_lgbin.model.column_model import ColumnModel
from polars_lgbin.model.intervals import Intervals
from polars_lgbin.model.points import NO_POINTS, Points
from polars_lgbin.options import Missing, check_flag
from polars_lgbin.runtime.arrays import Ints, offsets_of, sizes_of


def read_bounds(
    typed: Typed, offsets: Ints, subject: str, specials: Points, left_closed: bool
) -> Intervals:
    """Check each group's bounds. They may leave out the final inf, and may end in NaN."""
    bounds = Points(typed.values, offsets, np.zeros(len(offsets) - 1, np.bool_), typed.exact)
    ends = offsets[1:] - 1
    ends_in_nan = sizes_of(offsets) > 0
    ends_in_nan[ends_in_nan] = np.isnan(bounds.values[ends[ends_in_nan]])
    if ends_in_nan.any():
        keep = np.ones(len(bounds), np.bool_)
        keep[ends[ends_in_nan]] = False
        bounds = bounds.filter(keep)
    if np.isnan(bounds.values).any():
        raise ValueError(f"{subject} hold a NaN before their end")
    _check_ascending(bounds, subject)
    bounds = _closed(bounds)
    if check_flag("left_closed", left_closed) and np.isinf(bounds.values).sum() > len(ends):
        raise ValueError(f"{subject} must be finite to be `left_closed`, but for a final inf")
    return Intervals(bounds, ends_in_nan, specials, bool(left_closed))


def typed_model(intervals: Intervals, missing: Missing) -> ColumnModel:
    """Bins for a column that has not been seen yet."""
    bounds, specials = (
        Typed(points.values, points.exact).dtype
        for points in (intervals.bounds, intervals.specials)
    )
    dtype = bounds if bounds.is_temporal() else specials
    return ColumnModel.of(dtype, intervals, missing, fitted=False)


def read_specials(values: Any) -> Points:
    """Special values in the order given, without repeats."""
    if isinstance(values, tuple) and not values:
        return NO_POINTS
    return distinct_specials(Points.typed(read_typed(values, "special_values")))


def distinct_specials(specials: Points) -> Points:
    if np.isnan(specials.values).any():
        raise ValueError("`special_values` must not hold NaN; see `missing`")
    if specials.exact is not None:  # Long integers may differ where their floats do not.
        keys = pl.DataFrame({"value": specials.values, "exact": specials.exact}).to_struct()
    else:
        keys = pl.Series(specials.values)
    return specials.filter(keys.is_first_distinct().to_numpy())


def in_order(typed: Typed) -> Typed:
    """The values in ascending order, without repeats."""
    if typed.exact is None:
        return Typed(np.unique(typed.values + 0.0)) if len(typed.values) else typed
    both = pl.DataFrame({"value": typed.values + 0.0, "exact": typed.exact})
    both = both.unique().sort(pl.all(), nulls_last=True)
    return Typed(both["value"].to_numpy(), both["exact"])


def _check_ascending(bounds: Points, subject: str) -> None:
    values, exact = bounds.values, bounds.exact
    falls = np.zeros(len(values) + 1, np.bool_)
    np.less(values[1:], values[:-1], out=falls[1:-1])
    if exact is not None and len(exact):
        falls[1:-1] |= (exact[1:] < exact[:-1]).fill_null(False).to_numpy()
    falls[bounds.offsets] = False
    if falls.any():
        at = int(falls.argmax())
        before, after = (
            values[each] if exact is None or exact[each] is None else exact[each]
            for each in (at - 1, at)
        )
        raise ValueError(
            f"{subject} must be sorted in ascending order, but {after} follows {before}"
        )


def _closed(bounds: Points) -> Points:
    """The bounds with inf at the end of every group."""
    offsets, exact = bounds.offsets, bounds.exact
    filled = sizes_of(offsets) > 0
    open_ended = ~filled
    open_ended[filled] = bounds.values[offsets[1:][filled] - 1] != np.inf
    if not open_ended.any():
        return bounds
    ends = offsets[1:][open_ended]
    if exact is not None:
        at = np.insert(np.arange(len(exact)), ends, len(exact))
        exact = pl.concat([exact, exact.clear(1)]).gather(at)
    values = np.insert(bounds.values, ends, np.inf)
    return Points(values, offsets + offsets_of(open_ended), bounds.as_float64, exact)
