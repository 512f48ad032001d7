"""The greedy rule, written for clarity alone, to hold the package against."""

import math
from bisect import bisect_left, bisect_right

import numpy as np
import polars as pl


def midpoint(a, b):
    middle = (a + b) / 2
    if math.isinf(middle):
        middle = a / 2 + b / 2
    return middle if a <= middle < b else a


def greedy_cuts(values, counts, max_bin, min_data):
    cuts, held = [], 0
    if len(values) <= max_bin:
        for i in range(len(values) - 1):
            held += counts[i]
            if held >= min_data:
                cuts.append(midpoint(values[i], values[i + 1]))
                held = 0
        return cuts
    total = sum(counts)
    if min_data > 0:
        max_bin = max(1, min(max_bin, int(total // min_data)))
    heavy = [count >= total / max_bin for count in counts]
    bins = max_bin - sum(heavy)
    rows = sum(count for count, is_heavy in zip(counts, heavy, strict=True) if not is_heavy)
    with np.errstate(all="ignore"):
        target = np.float64(rows) / bins
        for i in range(len(values) - 1):
            if len(cuts) == max_bin - 1:
                break
            held += counts[i]
            rows -= 0 if heavy[i] else counts[i]
            if heavy[i] or held >= target or (heavy[i + 1] and held >= max(1, target / 2)):
                cuts.append(midpoint(values[i], values[i + 1]))
                held = 0
                if not heavy[i]:
                    bins -= 1
                    target = np.float64(rows) / bins
    return cuts


def is_missing(value):
    return value is None or math.isnan(value)


def greedy_bounds(column, max_bin, min_data=3, forced=(), weights=None):
    """Weights must average 1 or more, and add up exactly."""
    rows = np.array(column, float)
    weights = np.ones(len(rows)) if weights is None else np.array(weights, float)
    takes_part = ~np.isnan(rows) & (weights > 0)
    distinct, places = np.unique(rows[takes_part] + 0.0, return_inverse=True)
    values, all_counts = distinct.tolist(), np.bincount(places, weights[takes_part]).tolist()
    fences = [*sorted(forced), math.inf]
    free = left = max_bin - len(fences)
    cuts, start = [], 0
    for fence in fences:
        stop = len(values) if fence == math.inf else bisect_right(values, fence)
        counts = all_counts[start:stop]
        due = math.floor(sum(counts) * free / max(1, sum(all_counts)) + 0.5)
        extra = left if fence == math.inf else min(left, due)
        found = greedy_cuts(values[start:stop], counts, extra + 1, min_data)
        cuts += found
        left -= len(found)
        start = stop
    return sorted({*cuts, *fences})


def bins_of(column, bounds):
    return [None if is_missing(value) else bisect_left(bounds, value) for value in column]


def greedy_bins(
    column, max_bin=255, min_data_in_bin=3, forced_bounds=(), special_values=(), weights=None
):
    """What `bin` gives for a Series. A row of weight 0 may differ, as `bin` rounds its bounds."""
    rows = column.cast(pl.Float64).to_numpy()
    ordinary = np.where(np.isin(rows, special_values), np.nan, rows)
    bounds = greedy_bounds(ordinary, max_bin, min_data_in_bin, forced_bounds, weights)
    bins = np.where(np.isnan(rows), np.nan, np.searchsorted(bounds, rows))
    for number, special in enumerate(special_values):
        bins[rows == special] = len(bounds) + number
    return pl.Series(column.name, bins, nan_to_null=True).cast(pl.UInt32)
