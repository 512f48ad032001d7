"""Counted values as LightGBM sees them."""

from dataclasses import replace

import numpy as np

from polars_lgbin.counts.value_counts import Counts
from polars_lgbin.options import LightGBM
from polars_lgbin.rules.greedy import ZERO
from polars_lgbin.runtime.arrays import Flags, Ints, offsets_after, offsets_of, sizes_of


def as_lightgbm_sees(counts: Counts, method: LightGBM) -> tuple[Counts, Ints, Flags]:
    """Tiny values become zero, as missing ones may, and values one float step apart the larger.

    Also gives where each entry went, and which ranges hold both zeros and other values.
    """
    is_zero = (counts.high >= -ZERO) & (counts.low <= ZERO)
    straddles_zero = is_zero & ((counts.low < -ZERO) | (counts.high > ZERO))
    low, high = np.where(is_zero, 0.0, counts.low), np.where(is_zero, 0.0, counts.high)
    weights, offsets, given = counts.weights, counts.offsets, np.ones(len(low), np.bool_)
    if not method.separates_missing and (adds := counts.missing > 0).any():
        places = (offsets[:-1] + sizes_of(offsets_after(high < 0, offsets)))[adds]
        low, high = np.insert(low, places, 0.0), np.insert(high, places, 0.0)
        weights = np.insert(weights, places, counts.missing[adds])
        given, offsets = np.insert(given, places, False), offsets + offsets_of(adds)

    opens = np.ones(len(low) + 1, np.bool_)
    with np.errstate(over="ignore"):
        np.greater(low[1:], np.nextafter(high[:-1], np.inf), out=opens[1:-1])
    opens[offsets] = True
    firsts, lasts = np.flatnonzero(opens[:-1]), np.flatnonzero(opens[1:])
    has_range = np.logical_or.reduceat(low < high, firsts)
    joined = replace(
        counts,
        low=np.where(has_range, low[firsts], high[lasts]),
        high=high[lasts],
        weights=np.add.reduceat(weights, firsts),
        offsets=offsets_after(opens[:-1], offsets),
    )
    return joined, (opens[:-1].cumsum() - 1)[given], straddles_zero
